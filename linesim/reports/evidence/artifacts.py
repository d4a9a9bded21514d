"""Writes one call's artifacts."""

import json
import wave
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from linesim.config.secrets import Secrets
from linesim.record.call import Stored
from linesim.record.events import Event
from linesim.record.store import write_whole, writing
from linesim.reports.evidence.barge_in import barge_in_of
from linesim.reports.evidence.index import FILES, Artifact, IndexedCall, Name, State
from linesim.reports.evidence.sources import Sources
from linesim.reports.evidence.stages import stages_of
from linesim.reports.timeline import timeline_of

ARTIFACTS = "artifacts"

_PRESENT: tuple[State, str | None] = "present", None
_OF_THE_RECORD = ("transcribed", "judged")


def write_call(sources: Sources, out: Path, secrets: Secrets) -> IndexedCall:
    record, barge_in = sources.record, barge_in_of(sources.record)
    log = record.log.events if record.log else []
    writers: dict[Name, Callable[[Path], None]] = {
        "record": lambda path: _write_json(path, record.model_copy(update={"recording": None})),
        "caller_audio": lambda path: _write_side(path, sources.recording, 0),
        "agent_audio": lambda path: _write_side(path, sources.recording, 1),
        "events": lambda path: _write_lines(path, map(secrets.strike_all, _of_transport(sources.events))),
        "stages": lambda path: _write_json(path, stages_of(record, sources.events)),
        "barge_in": lambda path: _write_json(path, barge_in),
        "agent_log": lambda path: _write_lines(path, (event.model_dump(mode="json") for event in log)),
        "video": lambda path: _write_video(path, sources),
    }
    artifacts = {}
    for name, write in writers.items():
        state, reason = sources.gaps.get(name, _PRESENT)
        path = f"{ARTIFACTS}/{sources.folder.name}/{FILES[name]}" if state in ("present", "partial") else None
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


def _write_json(path: Path, stored: Stored) -> None:
    write_whole(path, json.dumps(stored.model_dump(mode="json"), indent=2, ensure_ascii=False) + "\n")


def _write_lines(path: Path, lines: Iterable[Any]) -> None:
    write_whole(path, (f"{json.dumps(line)}\n".encode() for line in lines))


def _write_side(path: Path, recording: Path, channel: int) -> None:
    """Sample for sample."""
    import soundfile

    with soundfile.SoundFile(recording) as source, wave.open(str(path), "wb") as file:
        file.setparams((1, 2, source.samplerate, source.frames, "NONE", ""))
        for block in source.blocks(1 << 18, dtype="int16"):
            file.writeframesraw(block[:, channel].tobytes())


def _write_video(path: Path, sources: Sources) -> None:
    from linesim.reports.evidence.video import write_video  # which `runs verify` need not load

    timeline = timeline_of(sources.record, sources.folder.parents[1], 1100)
    write_video(path, sources.record, timeline, sources.recording)
