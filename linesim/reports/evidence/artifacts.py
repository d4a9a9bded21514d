"""Writes one call's artifacts.

What a stored call has to show, and whether what it lacks is missing, never came, or does not apply.
"""

import json
import wave
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, StoredModel
from linesim.record.events import Event
from linesim.record.reader import call_events
from linesim.record.store import EVENTS, write_atomically, writing
from linesim.reports.evidence.index import ARTIFACT_FILES, Artifact, ArtifactName, ArtifactState, IndexedCall
from linesim.reports.evidence.measurements import barge_in_result, stage_timings
from linesim.reports.timeline import call_timeline, read_peaks

SOUND: tuple[ArtifactName, ...] = ("caller_audio", "agent_audio", "video")

_SHORT_BY_MS = 500
_RESTORE = "Restore the file, or place the call again"

ARTIFACTS = "artifacts"

_PRESENT: tuple[ArtifactState, str | None] = "present", None
_OF_THE_RECORD = ("transcribed", "judged")


@dataclass
class CallSources:
    record: CallRecord
    """As it is shown, with its secrets struck."""
    folder: Path
    events: list[Event]
    gaps: dict[ArtifactName, tuple[ArtifactState, str]] = field(default_factory=dict)
    missing: list[tuple[tuple[ArtifactName, ...], str]] = field(default_factory=list)
    """With why, and how to get them."""

    @property
    def recording(self) -> Path:
        return self.folder / "call.wav"

    @property
    def was_answered(self) -> bool:
        return self.record.answered_ms is not None or any(event.type == "answered" for event in self.events)

    @property
    def was_placed(self) -> bool:
        return self.record.was_placed or self.record.duration_ms is not None

    def lacks(self, names: tuple[ArtifactName, ...], state: ArtifactState, reason: str) -> None:
        self.gaps |= dict.fromkeys(names, (state, reason))


def find_sources(record: CallRecord, folder: Path, *, has_log: bool) -> CallSources:
    """`has_log` says whether a log is configured for its agent."""
    sources = CallSources(record, folder, call_events(folder.parent.parent, folder.name))
    _look_for_events(sources)
    if sources.was_placed:
        _look_for_sound(sources)
        _look_for_log(sources, has_log)
    else:
        sources.lacks((*SOUND, "agent_log"), "not_applicable", "the call was skipped, and never placed")
    return sources


def _look_for_events(sources: CallSources) -> None:
    path, types = sources.folder / EVENTS, {event.type for event in sources.events}
    if "judged" not in types or (sources.record.answered_ms is not None and "answered" not in types):
        state = "is cut short or damaged" if path.exists() else "has gone"
        sources.missing.append((("events",), f"{path} {state}. {_RESTORE}"))
        return
    with path.open("rb") as file:
        if damaged := sum(1 for _ in file) - len(sources.events):
            sources.lacks(("events",), "partial", f"{damaged} of their lines could not be read")


def _look_for_sound(sources: CallSources) -> None:
    record = sources.record
    no_packets = record.received is not None and not record.received.packets
    if record.mode == "written":
        sources.lacks(SOUND, "not_applicable", "the call was written (--voice places a real one)")
    elif not sources.was_answered and (record.received is None or no_packets):
        sources.lacks(SOUND, "never_came", "the call was never answered")
    elif problem := _problem_with_recording(sources):
        sources.missing.append((SOUND, problem))
    elif no_packets:
        sources.lacks(("agent_audio",), "never_came", "not one audio packet came from the agent")
    elif not sources.was_answered:
        sources.lacks(
            ("caller_audio",), "never_came", "the call was never answered, and had only early media"
        )
    elif record.duration_ms is None:
        sources.lacks(SOUND, "partial", "linesim was stopped during the call")


def _problem_with_recording(sources: CallSources) -> str | None:
    record, path = sources.record, sources.recording
    if record.recording is None:
        return (
            "its recording was deleted, by a soak or by `runs prune`. "
            "Place the call again (in a soak, with --keep-audio 100%)"
        )
    if not path.is_file():
        return f"{path} has gone. {_RESTORE}"
    try:
        length_ms = read_peaks(path, 1000).duration_ms
    except LinesimError as error:
        return f"{error} {_RESTORE}"
    if length_ms < (record.duration_ms or 0) - _SHORT_BY_MS:
        return f"{path} holds {length_ms} ms of a call of {record.duration_ms} ms. {_RESTORE}"
    return None


def _look_for_log(sources: CallSources, has_log: bool) -> None:
    record, log = sources.record, sources.record.log
    own: tuple[ArtifactName, ...] = ("agent_log",)
    cause = record.stopped and record.stopped.cause
    if log is not None and log.events and not log.words_only:
        if not log.ended:
            sources.lacks(own, "partial", log.incomplete_reason)
    elif log is not None and log.problem:
        cure = "A log is read as its call ends, so mend that (or --agent-log) and place the call again"
        sources.missing.append((own, f"{log.problem}. {cure}"))
    elif cause == "unreachable" or (record.mode == "spoken" and not sources.was_answered):
        sources.lacks(own, "never_came", "the call was never answered")
    elif has_log and cause in ("interrupted", "fault"):
        sources.missing.append((own, "the call was stopped before its log was read. Place it again"))
    elif log is None or log.words_only:
        sources.lacks(own, "not_applicable", "no log was configured for the agent (--agent-log gives one)")
    elif has_log:
        sources.missing.append((own, "it was empty. See that the agent writes it, and place the call again"))
    else:
        sources.lacks(own, "never_came", "the agent sent none over the call")


def write_artifacts(sources: CallSources, out: Path, secrets: Secrets) -> IndexedCall:
    record, barge_in = sources.record, barge_in_result(sources.record)
    log = record.log.events if record.log else []
    writers: dict[ArtifactName, Callable[[Path], None]] = {
        "record": lambda path: _write_json(path, record.model_copy(update={"recording": None})),
        "caller_audio": lambda path: _write_side(path, sources.recording, 0),
        "agent_audio": lambda path: _write_side(path, sources.recording, 1),
        "events": lambda path: _write_lines(path, map(secrets.redact_all, _of_transport(sources.events))),
        "stages": lambda path: _write_json(path, stage_timings(record, sources.events)),
        "barge_in": lambda path: _write_json(path, barge_in),
        "agent_log": lambda path: _write_lines(path, (event.model_dump(mode="json") for event in log)),
        "video": lambda path: _write_video(path, sources),
    }
    artifacts = {}
    for name, write in writers.items():
        state, reason = sources.gaps.get(name, _PRESENT)
        path = (
            f"{ARTIFACTS}/{sources.folder.name}/{ARTIFACT_FILES[name]}"
            if state in ("present", "partial")
            else None
        )
        if path is not None:
            with writing(out / path):
                write(out / path)
        artifacts[name] = Artifact(state=state, path=path, reason=reason)
    if not barge_in.measured:  # its file says so too, for a reader who looks only there
        artifacts["barge_in"].state = "not_applicable" if barge_in.verdict == "skipped" else "never_came"
        artifacts["barge_in"].reason = barge_in.reason
    return IndexedCall(id=record.id, name=record.name, verdict=record.verdict, artifacts=artifacts)


def _of_transport(events: Iterable[Event]) -> Iterator[dict[str, Any]]:
    for event in events:
        if event.type == "levels" and event.facts.get("lost_ms"):
            yield {"type": "packets_lost", "at_ms": event.at_ms, "lost_ms": event.facts["lost_ms"]}
        elif event.type not in ("levels", *_OF_THE_RECORD):
            yield event.as_json()


def _write_json(path: Path, stored: StoredModel) -> None:
    write_atomically(path, json.dumps(stored.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n")


def _write_lines(path: Path, lines: Iterable[Any]) -> None:
    write_atomically(path, (f"{json.dumps(line)}\n".encode() for line in lines))


def _write_side(path: Path, recording: Path, channel: int) -> None:
    """Sample for sample."""
    import soundfile

    with soundfile.SoundFile(recording) as source, wave.open(str(path), "wb") as file:
        file.setparams((1, 2, source.samplerate, source.frames, "NONE", ""))
        for block in source.blocks(1 << 18, dtype="int16"):
            file.writeframesraw(block[:, channel].tobytes())


def _write_video(path: Path, sources: CallSources) -> None:
    from linesim.reports.evidence.video import write_video  # which `runs verify` need not load

    timeline = call_timeline(sources.record, sources.folder.parents[1], 1100)
    write_video(path, sources.record, timeline, sources.recording)
