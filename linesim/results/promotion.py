"""Turns a call, a recording or a transcript into a draft of a golden."""

import io
import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from linesim.audio.detector import Span, SpeechDetector
from linesim.audio.files import read_audio
from linesim.audio.levels import at_speech_level
from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.line.conditions import LINE_SETTINGS
from linesim.line.measurement import RequestedLine
from linesim.record.call import CallRecord
from linesim.scenarios.golden import HistoryMessage, role_of
from linesim.speech.engines import Recogniser
from linesim.userfiles.loaders import load_yaml
from linesim.userfiles.text import FileError, read_text

_MARGIN_MS = 200
_SPEAKER = re.compile(r"\s*(?:[\[(]?[\d:.]+[\])]?\s+)?(\w+)\s*:\s*(.*)")


@dataclass
class Draft:
    golden: dict[str, Any]
    conversation: list[HistoryMessage]
    clips: dict[str, Audio] = field(default_factory=dict)
    """By the name that the golden plays each under."""

    def text(self, name: str) -> str:
        said = [
            f"#   {'caller' if each.role == 'user' else 'agent'}: {_comment(each.content)}"
            for each in self.conversation
        ]
        yaml, body = YAML(), io.StringIO()
        yaml.width = 120
        yaml.dump({"name": name, "draft": True, **self.golden}, body)
        advice = (
            "# A draft, which runs skip. Check the steps, write under `expect` what should have happened,"
        )
        return "\n".join([advice, "# and take `draft` out. This is what did happen:", *said, body.getvalue()])


def from_call(record: CallRecord, source: Path, target: Path, turn: int | None) -> Draft:
    """`source` and `target` are the folders of the call's golden and of the new one."""
    messages = [*(record.golden.history or [])]
    for each in record.turns:
        if (each.speaker == "agent" or each.is_speech or each.kind == "dtmf") and (each.heard or each.text):
            messages.append(
                HistoryMessage(
                    role="user" if each.speaker == "caller" else "assistant",
                    content=each.heard or each.text or "",
                )
            )
    golden = record.golden.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude={"name", "draft"}
    )
    for holder, key in [(golden, "audio"), *((step, "play") for step in golden.get("input", []))]:
        if key in holder:
            holder[key] = Path(os.path.relpath(source / holder[key], target)).as_posix()
    if turn is not None:
        golden = _frozen(messages, turn + sum(each.role == "user" for each in record.golden.history or []))
    if record.mode == "spoken":
        replays = record.golden.replays
        name, iteration = (
            (replays.name, replays.iteration + record.iteration - 1)
            if replays
            else (record.name, record.iteration)
        )
        golden |= {
            "line": _settings(record.line.asked),
            "seed": record.seed,
            "replays": {"name": name, "iteration": iteration},
        }
    return Draft(golden, messages)


def from_transcript(path: Path, turn: int | None) -> Draft:
    messages = _messages(path)
    if not any(message.role == "user" for message in messages):
        raise FileError(
            path, None, 'has nothing that a caller said. Begin each line with "Caller:" or "Agent:".'
        )
    steps = [{"say": message.content} for message in messages if message.role == "user"]
    return Draft({"input": steps} if turn is None else _frozen(messages, turn), messages)


def from_recording(
    path: Path, caller: int, recogniser: Recogniser, language: str, clips: str, turn: int | None
) -> Draft:
    """`caller` is the caller's channel. Clips are named `clips`-1.wav and so on."""
    sides = [at_speech_level(read_audio(path, channel=channel)) for channel in (caller, 1 - caller)]
    spans = sorted(
        ((span, side) for side in (0, 1) for span in _speech(sides[side])), key=lambda each: each[0].start_ms
    )
    draft = Draft({"language": language, "input": []}, [])
    for side, group in itertools.groupby(spans, key=lambda each: each[1]):
        run = [span for span, _ in group]
        start, end = (
            ms * sides[side].rate // 1000
            for ms in (max(run[0].start_ms - _MARGIN_MS, 0), run[-1].end_ms + _MARGIN_MS)
        )
        clip = Audio(sides[side].samples[start:end], sides[side].rate)
        if text := recogniser.transcribe(clip, language=language):
            draft.conversation.append(HistoryMessage(role="assistant" if side else "user", content=text))
            if not side:
                draft.clips[name := f"{clips}-{len(draft.clips) + 1}.wav"] = clip
                draft.golden["input"].append({"play": name, "transcript": text})
    if not draft.clips:
        raise LinesimError(
            f"No speech was found on the caller's channel of {path}. Try the other with --caller."
        )
    if draft.conversation[0].role == "user":
        draft.golden["greeting"] = False
    return draft if turn is None else Draft(_frozen(draft.conversation, turn), draft.conversation)


def _speech(audio: Audio) -> list[Span]:
    finder = SpeechDetector(audio.rate)
    for start in range(0, len(audio.samples), audio.rate // 5):
        finder.feed(audio.samples[start : start + audio.rate // 5])
    finder.finish()
    return finder.spans


def _messages(path: Path) -> list[HistoryMessage]:
    if path.suffix.lower() != ".txt":
        documents = load_yaml(path)
        data = documents[0].data if documents else []
        data = data.get("messages") if isinstance(data, dict) else data
        if not isinstance(data, list):
            raise FileError(path, 1, "a transcript is a list of messages, each with a role and its content.")
        return [documents[0].read(HistoryMessage, each, (index,)) for index, each in enumerate(data)]
    said: list[list[str]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        found = _SPEAKER.fullmatch(line)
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


def _frozen(messages: list[HistoryMessage], turn: int) -> dict[str, Any]:
    callers = [index for index, message in enumerate(messages) if message.role == "user"]
    if not 1 <= turn <= len(callers):
        raise LinesimError(f"--turn: the caller has only {len(callers)} turns.")
    return {"history": [message.model_dump() for message in messages[: callers[turn - 1] + 1]]}


def _settings(asked: RequestedLine) -> dict[str, Any]:
    given = asked.model_dump(exclude_defaults=True)
    return {name: given[field] for name, field in LINE_SETTINGS.items() if field in given}


def _comment(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300]
