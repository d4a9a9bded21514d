"""Turns a call, a recording or a transcript into a draft of a golden."""

import io
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.files import read_audio, wav_bytes
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import LINE_SETTINGS
from linesim.record.call import CallRecord
from linesim.record.reader import find_call, open_call
from linesim.record.store import slug, write_atomically, writing
from linesim.scenarios.golden import HistoryMessage, role_of
from linesim.speech.engines import open_recogniser
from linesim.userfiles.loaders import load_yaml
from linesim.userfiles.output import create_private_folder
from linesim.userfiles.text import FileError, read_text

_TRANSCRIPT_SUFFIXES = (".txt", ".json", ".yaml", ".yml")
_SHARED_FOLDERS = ("goldens", "fixtures")
"""The user's own files go in these too, so git is never told to ignore all of one, even when it is new."""
_CLIP_MARGIN_MS = 200
_SPEAKER_LINE = re.compile(r"\s*(?:[\[(]?[\d:.]+[\])]?\s+)?(\w+)\s*:\s*(.*)")
_HEADER = """\
# A draft, which runs skip. Check the steps, write under `expect` what should have happened,
# and take `draft` out. This is what did happen:"""


@dataclass
class Draft:
    """A golden for the user to confirm, with the conversation that it was made from."""

    path: Path
    golden: dict[str, Any]
    conversation: list[HistoryMessage]
    clips: dict[Path, Audio] = field(default_factory=dict)
    is_private: bool = True
    """Whether it may hold a customer's words or voice, which git must ignore."""

    def write(self, project: Project) -> Iterator[Path]:
        """Write the clips and then the golden, and yield the path of each once it is written."""
        for path in self.clips:
            _refuse_existing(path)
        files = {path: wav_bytes(clip) for path, clip in self.clips.items()}
        files[self.path] = project.secrets.redact(self._text()).encode(errors="replace")
        shared = [(project.folder / name).resolve() for name in _SHARED_FOLDERS]
        for path, data in files.items():
            if self.is_private:  # Git is told to ignore the file before it exists.
                with writing(path):
                    if path.parent.resolve() in shared:
                        path.parent.mkdir(exist_ok=True)
                    create_private_folder(path.parent, [path.name])
            write_atomically(path, [data], private=self.is_private)
            yield path

    def _text(self) -> str:
        comments = [
            f"#   {'caller' if each.role == 'user' else 'agent'}: {_comment(each.content)}"
            for each in self.conversation
        ]
        yaml, body = YAML(), io.StringIO()
        yaml.width = 120
        yaml.dump({"name": self.path.stem, "draft": True, **self.golden}, body)
        return "\n".join([_HEADER, *comments, body.getvalue()])


def make_draft(
    project: Project, source: str, turn: int | None, out: Path | None, caller_channel: int, language: str
) -> Draft:
    """Make a draft from a call's id or a file. With a `turn`, it has the history up to that turn of the caller's."""
    file = Path(source)
    is_call = not file.is_file() or file.name == "call.json"
    record = open_call(find_call(project.folder, source)) if is_call else None
    stem = slug(file.stem) if record is None else f"{slug(record.name)}-{record.id[-8:]}"
    path = out or project.folder / "goldens" / (f"{stem}-turn-{turn}.yaml" if turn else f"{stem}.yaml")
    _refuse_existing(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise LinesimError(f"{path} would not be read as a golden. Give --out a name that ends in .yaml.")
    if record is not None:
        return _from_call(record, project, path, turn)
    if file.suffix.lower() in _TRANSCRIPT_SUFFIXES:
        draft = _from_transcript(file, path)
    else:
        draft = _from_recording(file, project, path, caller_channel, language)
    if turn is not None:
        draft.golden, draft.clips = _history_until(draft.conversation, turn), {}
    return draft


def _from_call(record: CallRecord, project: Project, path: Path, turn: int | None) -> Draft:
    history = record.golden.history or []
    messages = history + [
        HistoryMessage(role="user" if each.speaker == "caller" else "assistant", content=text)
        for each in record.turns
        if (each.speaker == "agent" or each.is_speech or each.kind == "dtmf")
        and (text := each.heard or each.text)
    ]
    golden = record.golden.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude={"name", "draft"}
    )
    source_folder = (project.folder / record.source).parent if record.source else project.folder
    for holder, key in [(golden, "audio"), *((step, "play") for step in golden.get("input", []))]:
        if key in holder:
            holder[key] = _relative(source_folder / holder[key], path)
    if turn is not None:
        golden = _history_until(messages, turn + sum(each.role == "user" for each in history))
    if record.mode == "spoken":
        name, iteration = record.name, record.iteration
        if replays := record.golden.replays:
            name, iteration = replays.name, replays.iteration + iteration - 1
        line = record.line.asked.model_dump(exclude_defaults=True)
        golden |= {
            "line": {setting: line[key] for setting, key in LINE_SETTINGS.items() if key in line},
            "seed": record.seed,
            "replays": {"name": name, "iteration": iteration},
        }
    return Draft(path, golden, messages, is_private=False)


def _from_transcript(file: Path, path: Path) -> Draft:
    messages = _read_text_transcript(file) if file.suffix.lower() == ".txt" else _read_messages(file)
    steps = [{"say": message.content} for message in messages if message.role == "user"]
    if not steps:
        raise FileError(
            file, None, 'has nothing that a caller said. Begin each line with "Caller:" or "Agent:".'
        )
    return Draft(path, {"input": steps}, messages)


def _from_recording(file: Path, project: Project, path: Path, caller_channel: int, language: str) -> Draft:
    """Transcribe a stereo recording, and cut each of the caller's turns out as a clip for the golden to play."""
    recogniser = open_recogniser(project.config.run.stt, project.secrets)
    channels = {"user": caller_channel, "assistant": 1 - caller_channel}
    sides = {role: at_speech_level(read_audio(file, channel=channel)) for role, channel in channels.items()}
    speech = [(span, role) for role, audio in sides.items() for span in _detect_speech(audio)]
    speech.sort(key=lambda each: each[0].start_ms)
    draft = Draft(path, {"language": language, "input": []}, [])
    for role, group in itertools.groupby(speech, key=lambda each: each[1]):
        spans, audio = [span for span, _ in group], sides[role]
        start = max(spans[0].start_ms - _CLIP_MARGIN_MS, 0) * audio.rate // 1000
        end = (spans[-1].end_ms + _CLIP_MARGIN_MS) * audio.rate // 1000
        clip = Audio(audio.samples[start:end], audio.rate)
        if text := recogniser.transcribe(clip, language=language):
            draft.conversation.append(HistoryMessage(role=role, content=text))
            if role == "user":
                name = _relative(
                    project.folder / "fixtures" / f"{path.stem}-{len(draft.clips) + 1}.wav", path
                )
                draft.clips[Path(os.path.normpath(path.parent / name))] = clip
                draft.golden["input"].append({"play": name, "transcript": text})
    if not draft.clips:
        raise LinesimError(
            f"No speech was found on the caller's channel of {file}. Try the other with --caller."
        )
    if draft.conversation[0].role == "user":
        draft.golden["greeting"] = False
    return draft


def _detect_speech(audio: Audio) -> list[Span]:
    detector = SpeechDetector(audio.rate)
    for start in range(0, len(audio.samples), audio.rate // 5):
        detector.feed(audio.samples[start : start + audio.rate // 5])
    detector.finish()
    return detector.spans


def _read_messages(path: Path) -> list[HistoryMessage]:
    documents = load_yaml(path)
    data = documents[0].data if documents else []
    data = data.get("messages") if isinstance(data, dict) else data
    if not isinstance(data, list):
        raise FileError(path, 1, "a transcript is a list of messages, each with a role and its content.")
    return [documents[0].read(HistoryMessage, each, (index,)) for index, each in enumerate(data)]


def _read_text_transcript(path: Path) -> list[HistoryMessage]:
    said: list[list[str]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        found = _SPEAKER_LINE.fullmatch(line)
        if found and role_of(found[1]) in ("user", "assistant"):
            said.append([found[1], found[2]])
        elif said:
            said[-1][1] += f" {line}"
        elif line.strip():
            raise FileError(
                path, number, 'nobody is named as saying this. Begin it with "Caller:" or "Agent:".'
            )
    return [
        HistoryMessage(role=role_of(who), content=" ".join(text.split()))
        for who, text in said
        if text.strip()
    ]


def _history_until(messages: list[HistoryMessage], turn: int) -> dict[str, Any]:
    callers = [index for index, message in enumerate(messages) if message.role == "user"]
    if not 1 <= turn <= len(callers):
        raise LinesimError(f"--turn: the caller has only {len(callers)} turns.")
    return {"history": [message.model_dump() for message in messages[: callers[turn - 1] + 1]]}


def _relative(file: Path, golden: Path) -> str:
    return Path(os.path.relpath(file, golden.parent)).as_posix()


def _refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise LinesimError(f"{path} exists already. Give --out another name.")


def _comment(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300]
