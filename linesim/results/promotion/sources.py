"""Makes a draft from each kind of source: a test call, an imported call, a transcript or export, and a recording."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linesim.audio.files import AUDIO_SUFFIXES
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.acoustics import NOISE_KINDS
from linesim.line.conditions import LINE_SETTINGS
from linesim.record.call import CallRecord
from linesim.record.pins import with_text_for_pins
from linesim.record.reader import find_call, open_call
from linesim.record.store import slug
from linesim.results.imports.exports import read_export_turns
from linesim.results.promotion.draft import Draft, refuse_existing, relative_path
from linesim.results.promotion.recordings import CHANNELS, StereoRecording
from linesim.results.promotion.steps import CallerAudio, draft_of_conversation, history_until
from linesim.runs.replay import recorded_line
from linesim.scenarios.defaults import without_project_expect
from linesim.scenarios.expressions import escape_tags
from linesim.scenarios.filling import map_texts
from linesim.scenarios.golden import HistoryMessage
from linesim.speech.engines import open_recogniser
from linesim.transcripts.files import SUFFIXES, read_transcript
from linesim.transcripts.speakers import UnknownCaller, assign_sides, caller_labels
from linesim.transcripts.utterance import Utterance
from linesim.userfiles.text import FileError


@dataclass(frozen=True)
class PromotionOptions:
    """What the user chose for a draft."""

    turn: int | None = None
    """With it, the draft has the history up to this turn of the caller's."""
    out: Path | None = None
    caller: str | None = None
    """The caller's label in a transcript, or the caller's channel in a recording."""
    language: str | None = None
    ask_caller: Callable[[UnknownCaller], str] | None = None
    """It has the user choose the caller. Without it, a source that leaves the caller in doubt is refused."""

    def choose_caller(self, doubt: UnknownCaller) -> str:
        if self.ask_caller is None:
            raise doubt
        return self.ask_caller(doubt)


def make_draft(project: Project, source: str, options: PromotionOptions) -> Draft:
    """Make a draft from a call's id or a file."""
    file, turn = Path(source), options.turn
    is_call = not file.is_file() or (file.name == "call.json" and (file.parent / "events.jsonl").is_file())
    if is_call and file.suffix.lower() in (*SUFFIXES, *AUDIO_SUFFIXES) and not file.exists():
        raise LinesimError(f"There is no file at {file}. Check the path.")
    call = find_call(project.folder, source) if is_call else None
    record = None if call is None else open_call(call)
    stem = slug(file.stem) if record is None else f"{slug(record.name)}-{record.id[-8:]}"
    path = options.out or project.folder / "goldens" / (
        f"{stem}-turn-{turn}.yaml" if turn else f"{stem}.yaml"
    )
    refuse_existing(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise LinesimError(f"{path} would not be read as a golden. Give --out a name that ends in .yaml.")
    if call is None or record is None:
        read = _from_transcript if file.suffix.lower() in SUFFIXES else _from_recording
        draft = read(file, project, path, options)
    elif record.imported is not None:
        draft = _from_imported_call(record, call, project, path, turn)
    else:
        return _from_test_call(record, project, path, turn)
    if options.language is not None:
        draft.golden = {"language": options.language} | {
            key: value for key, value in draft.golden.items() if key != "language"
        }
    return draft


def _from_test_call(record: CallRecord, project: Project, path: Path, turn: int | None) -> Draft:
    history = record.golden.history or []
    messages = history + [
        HistoryMessage(role="user" if each.speaker == "caller" else "assistant", content=text)
        for each in record.turns
        if (each.speaker == "agent" or each.is_speech or each.kind == "dtmf")
        and (text := each.heard or each.text)
    ]
    written, names = record.written_golden, record.test_data.pins if record.test_data else []
    written = with_text_for_pins(written, f"${{{names[0]}}}") if len(names) == 1 else written
    golden = without_project_expect(written).model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude={"name", "draft", "quarantine"}
    )
    source_folder = (project.folder / record.source).parent if record.source else project.folder
    steps = [
        *golden.get("input", []),
        *(step for rule in golden.get("when", []) for step in rule.get("steps", [rule])),
    ]
    for holder, key in [(golden, "audio"), *((step, "play") for step in steps)]:
        if key in holder:
            holder[key] = relative_path(source_folder / holder[key], path)
    if turn is not None:
        frozen = history_until(messages, turn + sum(each.role == "user" for each in history))
        golden = {"history": [message.model_dump() for message in frozen]}
    # The stored golden is already filled in, so any braces that it still has are text.
    golden = map_texts(golden, lambda leaf: leaf.text if leaf.kind == "fixed" else escape_tags(leaf.text))
    draft = Draft(path, golden, messages, is_private=False)
    if names:
        variables = " and ".join(f"${{{name}}}" for name in names)
        draft.to_check.append(
            f"The call is stored without its PINs. See that {variables} stands where it should."
        )
    if record.mode == "spoken":
        name, iteration = record.name, record.iteration
        if replays := record.golden.replays:
            name, iteration = replays.name, replays.iteration + iteration - 1
        golden |= {
            "line": _line_settings(record, project, draft),
            "seed": record.seed,
            "replays": {"name": name, "iteration": iteration},
        }
    return draft


def _line_settings(record: CallRecord, project: Project, draft: Draft) -> dict[str, Any]:
    """A record has only the names of a noise recording and a capture, so their files are looked for."""
    line = record.line.asked.model_dump(exclude_defaults=True)
    files = [key for key in ("noise", "capture") if line.get(key) not in (None, *NOISE_KINDS)]
    try:
        line |= {
            key: relative_path(Path(getattr(recorded_line(project, record), key)), draft.path)
            for key in files
        }
    except LinesimError:
        draft.to_check.append(
            f"Under `line`, fill in the path of {' and '.join(line[key] for key in files)}."
        )
    return {setting: line[key] for setting, key in LINE_SETTINGS.items() if key in line}


def _from_imported_call(
    record: CallRecord, call: Path, project: Project, path: Path, turn: int | None
) -> Draft:
    assert record.imported is not None
    utterances = _utterances_of(record, is_timed=record.imported.has_moments)
    file = call / "call.wav"
    if record.imported.audio == "stereo" and record.recording is not None and file.is_file():
        recording = StereoRecording(file)
        audio = CallerAudio(recording.audio["left"], project.folder / "fixtures")
        draft = draft_of_conversation(recording.with_all_speech(utterances, "left"), path, turn, audio)
        draft.to_check += recording.sounds_left_out("left")
    else:
        draft = draft_of_conversation(utterances, path, turn)
    draft.golden = {"language": record.golden.main_language} | draft.golden
    return draft


def _utterances_of(record: CallRecord, *, is_timed: bool) -> list[Utterance]:
    """Return a call's turns, with each phrase of the agent's by itself where its words are known."""
    utterances = []
    for turn, following in zip(record.turns, [*record.turns[1:], None], strict=False):
        phrases = turn.phrases if turn.phrases and all(each.text for each in turn.phrases) else None
        pieces = [(each.text, each.start_ms, each.end_ms) for each in phrases or ()]
        for text, start_ms, end_ms in pieces or [(turn.text, turn.start_ms, turn.end_ms)]:
            # A turn whose end is not known is stored with no length, or with a millisecond's.
            start, end = (start_ms, end_ms if end_ms > start_ms + 1 else None) if is_timed else (None, None)
            is_cut = end_ms == turn.end_ms and (
                turn.cut_short or (following is not None and following.kind == "interrupt")
            )
            words = f"[DTMF {text}]" if turn.kind == "dtmf" else text or ""
            utterances.append(Utterance(turn.speaker, words, start, end, cut_off=is_cut))
    return utterances


def _from_transcript(file: Path, project: Project, path: Path, options: PromotionOptions) -> Draft:
    exported = read_export_turns(file)
    utterances, caller = read_transcript(file) if exported is None else exported, options.caller
    try:
        callers = caller_labels(utterances, caller)
    except UnknownCaller as doubt:
        callers = caller_labels(utterances, caller := options.choose_caller(doubt))
    if not callers:
        raise FileError(
            file, None, 'has nothing that a caller said. Begin each turn with "Caller:" or "Agent:".'
        )
    draft = draft_of_conversation(assign_sides(utterances, caller), path, options.turn)
    agents = list(dict.fromkeys(each.speaker for each in utterances if each.speaker not in callers))
    if exported is None and agents:
        draft.reading = f"The caller is {_quoted(callers)}, and the agent is {_quoted(agents)}."
    return draft


def _from_recording(file: Path, project: Project, path: Path, options: PromotionOptions) -> Draft:
    """Transcribe a stereo recording, and cut each of the caller's turns out as a clip for the golden to play."""
    if options.caller is not None and options.caller.lower() not in CHANNELS:
        raise LinesimError(f'--caller is "left" or "right" for a recording, and not "{options.caller}".')
    recording, language = StereoRecording(file), options.language or "en"
    recogniser = open_recogniser(project.config.run.stt, project.secrets, language=language)
    problem = f"Nothing in {file} shows which channel is the caller's."
    channel = options.caller or options.choose_caller(
        UnknownCaller(recording.first_words(recogniser, language), problem)
    )
    channel = channel.lower()
    if not recording.has_speech(channel):
        raise LinesimError(
            f"No speech was found on the {channel} channel of {file}. Try the other with --caller."
        )
    audio = CallerAudio(recording.audio[channel], project.folder / "fixtures")
    draft = draft_of_conversation(
        recording.transcribe(channel, recogniser, language), path, options.turn, audio
    )
    draft.golden = {"language": language} | draft.golden
    draft.to_check += recording.sounds_left_out(channel)
    return draft


def _quoted(labels: list[str]) -> str:
    return " and ".join(f'"{label}"' for label in labels)
