"""A call's timeline, as the page and the video draw it. Times are milliseconds into the recording."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from linesim.clock import TICK_MS
from linesim.errors import LinesimError
from linesim.record.call import CallRecord, CallSummary
from linesim.record.reader import call_events
from linesim.record.store import call_folder

TimeRange = tuple[int, int]

_BLOCK_SAMPLES = 1 << 18


@dataclass(frozen=True)
class Peaks:
    """Each side's loudest sample, from 0 to 1, in each of several equal parts of the recording."""

    duration_ms: int
    caller: list[float]
    agent: list[float]


@dataclass(frozen=True)
class Timeline:
    """What happened along a call. `peaks` is None if its recording is missing or damaged."""

    duration_ms: int
    peaks: Peaks | None
    overlaps: list[TimeRange]
    lost: list[TimeRange]
    """The caller's packets that were never sent. Consecutive ones make one range."""


def call_timeline(call: CallSummary, run_folder: Path, parts: int = 600) -> Timeline:
    try:
        peaks = read_peaks(call_folder(run_folder, call.id) / "call.wav", parts)
    except LinesimError:
        peaks = None
    ends_ms = [call.duration_ms or 0, *(turn.end_ms for turn in call.turns)]
    duration_ms = peaks.duration_ms if peaks else max(ends_ms)
    return Timeline(duration_ms, peaks, _overlaps(call), _lost_packets(call, run_folder))


def read_peaks(recording: Path, parts: int) -> Peaks:
    try:
        with soundfile.SoundFile(recording) as file:
            if file.channels != 2 or not file.frames:
                raise LinesimError(f"{recording} does not hold the two sides of a call.")
            parts = min(parts, file.frames)
            edges = np.arange(parts + 1) * file.frames // parts
            stride = max(_BLOCK_SAMPLES // math.ceil(file.frames / parts), 1)
            found = []
            for first in range(0, parts, stride):
                starts = edges[first : first + stride + 1] - edges[first]
                found.append(np.maximum.reduceat(np.abs(file.read(starts[-1], "float32")), starts[:-1]))
            caller, agent = np.concatenate(found).astype(float).round(4).T.tolist()
            return Peaks(round(file.frames * 1000 / file.samplerate), caller, agent)
    except (soundfile.SoundFileError, OSError, IndexError):
        raise LinesimError(f"{recording} cannot be read as audio.") from None


def _overlaps(call: CallSummary) -> list[TimeRange]:
    """Return the ranges in which both sides made a sound. A pause within the agent's turn does not count."""
    if call.mode == "written":
        return []
    audible = [turn for turn in call.turns_of("caller") if turn.kind != "silence"]
    both = (
        (max(turn.start_ms, start_ms), min(turn.end_ms, end_ms))
        for start_ms, end_ms in _agent_speech(call)
        for turn in audible
    )
    return _merge_ranges((start_ms, end_ms) for start_ms, end_ms in both if start_ms < end_ms)


def _lost_packets(call: CallSummary, run_folder: Path) -> list[TimeRange]:
    """Combine the record's losses, which are within the caller's turns, with the events', which cover the rest."""
    times_ms = [at_ms for turn in call.turns for at_ms in turn.lost_ms or ()]
    for event in call_events(run_folder, call.id) if call.line.delivered.packets_lost != 0 else ():
        if event.type == "levels" and isinstance(lost_ms := event.facts.get("lost_ms"), list):
            times_ms += [at_ms for at_ms in lost_ms if isinstance(at_ms, int)]
    return _merge_ranges((at_ms, at_ms + TICK_MS) for at_ms in times_ms)


def _agent_speech(call: CallSummary) -> list[TimeRange]:
    if isinstance(call, CallRecord) and call.speech:
        return [(span.start_ms, span.end_ms) for span in call.speech]
    turns = call.turns_of("agent")
    whole = [(turn.start_ms, turn.end_ms) for turn in turns if not turn.phrases]
    return whole + [(phrase.start_ms, phrase.end_ms) for turn in turns for phrase in turn.phrases or ()]


def _merge_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    merged: list[TimeRange] = []
    for start_ms, end_ms in sorted(ranges):
        if merged and start_ms <= merged[-1][1] + 1:  # The two times were rounded separately.
            merged[-1] = merged[-1][0], max(merged[-1][1], end_ms)
        else:
            merged.append((start_ms, end_ms))
    return merged
