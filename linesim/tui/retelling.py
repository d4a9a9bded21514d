"""Events for what is stored. A record may have been judged again since, or be older than the journal."""

import wave
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from linesim.audio.samples import from_int16
from linesim.caller.gauge import Gauge
from linesim.record.call import CallRecord
from linesim.record.events import Event, judged, transcribed
from linesim.tui.source import Listed


def past_run(run: Listed, journal: Sequence[Event], calls: Sequence[dict[str, Any]]) -> Iterator[Event]:
    """Each call comes once, as it was last judged."""
    head = {"id": run.id, "label": run.label, "kind": run.kind}
    last = {event.type: event for event in journal if not event.call_id}
    yield last.get("run_started") or Event("", "run_started", None, head)
    if "soak" in last:
        yield last["soak"]
    yield from (Event.from_line(call | {"type": "judged"}) for call in calls)
    finished = {call["call"] for call in calls}
    yield from (event for event in journal if event.type == "planned" and event.call_id not in finished)
    if run.verdict is not None:
        yield Event("", "run_ended", None, {"verdict": run.verdict, "interrupted": run.interrupted})


def past_call(record: CallRecord, told: Sequence[Event], recording: Path | None = None) -> list[Event]:
    has_levels = any(event.type == "levels" for event in told)
    levels = [] if has_levels or recording is None else _levels(record, recording)
    return [*told, *levels, transcribed(record), judged(record)]


def _levels(record: CallRecord, recording: Path) -> list[Event]:
    """Of the packets lost, a record has only those under the caller's words."""
    lost_ms = [at_ms for turn in record.turns for at_ms in turn.lost_ms or ()]
    found: list[dict[str, Any]] = [{"start_ms": 0, "step_ms": 1, "lost_ms": lost_ms}]
    try:
        with wave.open(str(recording)) as file:
            gauge = Gauge(file.getframerate(), 10, found.append)
            while frames := file.readframes(10 * file.getframerate()):
                gauge.add(*from_int16(np.frombuffer(frames, "<i2")).reshape(-1, 2).T)
            gauge.flush()
    except (OSError, EOFError, ValueError, wave.Error):
        return []
    return [Event(record.id, "levels", None, facts) for facts in found]
