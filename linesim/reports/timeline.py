"""A call along its time, as the page and the video draw it. Times are milliseconds into the recording."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from linesim.clock import TICK_MS
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary, Turn
from linesim.record.reader import call_events
from linesim.record.store import call_folder

TimeRange = tuple[int, int]
"""Its start and its end."""

_BLOCK_SAMPLES = 1 << 18


@dataclass(frozen=True)
class Peaks:
    """Each side's loudest sample, from 0 to 1, in each of some equal parts of the recording."""

    duration_ms: int
    caller: list[float]
    agent: list[float]


@dataclass(frozen=True)
class Timeline:
    duration_ms: int
    peaks: Peaks | None
    """None without a recording."""
    turns: list[Turn]
    overlaps: list[TimeRange]
    lost: list[TimeRange]
    """The caller's packets that never left. Those in a row make one stretch."""


def call_timeline(call: CallSummary, run_folder: Path, parts: int = 600) -> Timeline:
    """A recording that has gone or is damaged gives no peaks."""
    try:
        peaks = read_peaks(call_folder(run_folder, call.id) / "call.wav", parts)
    except LinesimError:
        peaks = None
    ends_ms = [call.duration_ms or 0, *(turn.end_ms for turn in call.turns)]
    duration_ms = peaks.duration_ms if peaks else max(ends_ms)
    return Timeline(duration_ms, peaks, call.turns, overlaps(call), lost(call, run_folder))


def read_peaks(recording: Path, parts: int) -> Peaks:
    import soundfile

    try:
        with soundfile.SoundFile(recording) as file:
            if file.channels != 2 or not file.frames:
                raise LinesimError(f"{recording} does not hold the two sides of a call.")
            parts = min(parts, file.frames)
            edges = np.arange(parts + 1) * file.frames // parts
            stride = max(_BLOCK_SAMPLES // math.ceil(file.frames / parts), 1)
            found = []
            for first in range(0, parts, stride):
                own = edges[first : first + stride + 1] - edges[first]
                found.append(np.maximum.reduceat(np.abs(file.read(own[-1], "float32")), own[:-1]))
            caller, agent = np.concatenate(found).astype(float).round(4).T.tolist()
            return Peaks(round(file.frames * 1000 / file.samplerate), caller, agent)
    except (soundfile.SoundFileError, OSError, IndexError):
        raise LinesimError(f"{recording} cannot be read as audio.") from None


def overlaps(call: CallSummary) -> list[TimeRange]:
    """Where both made a sound. A pause within the agent's turn is none."""
    if call.mode == "written":
        return []
    sounding = [turn for turn in call.turns_of("caller") if turn.kind != "silence"]
    both = (
        (max(turn.start_ms, start_ms), min(turn.end_ms, end_ms))
        for start_ms, end_ms in _agent_speech(call)
        for turn in sounding
    )
    return _joined(stretch for stretch in both if stretch[0] < stretch[1])


def lost(call: CallSummary, run_folder: Path) -> list[TimeRange]:
    """The record has those within the caller's turns, and the events those between them too."""
    moments_ms = [at_ms for turn in call.turns for at_ms in turn.lost_ms or ()]
    for event in call_events(run_folder, call.id) if call.line.delivered.packets_lost != 0 else ():
        if event.type == "levels" and isinstance(told := event.facts.get("lost_ms"), list):
            moments_ms += [at_ms for at_ms in told if isinstance(at_ms, int)]
    return _joined((at_ms, at_ms + TICK_MS) for at_ms in moments_ms)


def _agent_speech(call: CallSummary) -> list[TimeRange]:
    if isinstance(call, CallRecord) and call.speech:
        return [(span.start_ms, span.end_ms) for span in call.speech]
    turns = call.turns_of("agent")
    whole = [(turn.start_ms, turn.end_ms) for turn in turns if not turn.phrases]
    return whole + [(phrase.start_ms, phrase.end_ms) for turn in turns for phrase in turn.phrases or ()]


def _joined(stretches: Iterable[TimeRange]) -> list[TimeRange]:
    joined: list[TimeRange] = []
    for start_ms, end_ms in sorted(stretches):
        if joined and start_ms <= joined[-1][1] + 1:  # each was rounded by itself
            joined[-1] = joined[-1][0], max(joined[-1][1], end_ms)
        else:
            joined.append((start_ms, end_ms))
    return joined
