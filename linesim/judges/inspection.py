"""Reads the agent's side of a recording once, in segments of bounded length, for all the voice judges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from linesim.audio.files import read_channel
from linesim.audio.samples import SPEECH_RATE
from linesim.judges.audio import AudioInspector
from linesim.judges.repetition import RepetitionInspector
from linesim.judges.voice import Inspector, Segment
from linesim.record.call import CallRecord
from linesim.record.findings import Finding
from linesim.record.turn import Turn

_INSPECTORS: tuple[type[Inspector], ...] = (AudioInspector, RepetitionInspector)

_AGENT_CHANNEL = 1
_MARGIN_MS = 400
_MAX_SEGMENT_MS = 60_000
_MIN_SEGMENT_MS = 100


def inspect_recording(record: CallRecord, recording: Path) -> list[Finding]:
    """Return what the inspectors find. Settings are not applied here, so that they can be changed later."""
    inspectors = [inspector(record) for inspector in _INSPECTORS]
    findings = []
    for segment in read_segments(record, recording):
        found = [finding for inspector in inspectors for finding in inspector.inspect(segment)]
        # Whatever resembles a cut in a phrase that loops comes at a steady beat, as the cuts between two replies do.
        loops = any(finding.kind == "loop" for finding in found)
        findings += [finding for finding in found if not (loops and finding.kind == "two_voices")]
    return findings


def inspect_gaps(record: CallRecord, recording: Path) -> list[Finding]:
    """Return the gaps and the lost packets in the agent's turns. A load test can afford this for every call."""
    inspector, segments = AudioInspector(record), read_segments(record, recording, only_turns=True)
    return [finding for segment in segments for finding in inspector.inspect_gaps(segment)]


def read_segments(record: CallRecord, recording: Path, *, only_turns: bool = False) -> Iterator[Segment]:
    """Yield the agent's audio from the answer on, since ringback and early media are the network's."""
    import soundfile

    end_ms = round(soundfile.info(recording).duration * 1000)
    starts, ends = [span.start_ms for span in record.speech], [span.end_ms for span in record.speech]
    for first_ms, last_ms, step, turn in _stretches(record, end_ms):
        while last_ms - first_ms >= _MIN_SEGMENT_MS and (turn is not None or not only_turns):
            cut_ms = last_ms
            if last_ms - first_ms > _MAX_SEGMENT_MS:
                cut_ms = _pause_before(record, first_ms + _MAX_SEGMENT_MS, starts)
            audio = read_channel(recording, _AGENT_CHANNEL, first_ms, cut_ms)
            speech = record.speech[bisect_right(ends, first_ms) : bisect_left(starts, cut_ms)]
            yield Segment(audio.at(min(audio.rate, SPEECH_RATE)), first_ms, step, turn, speech)
            first_ms = cut_ms


def _stretches(record: CallRecord, end_ms: int) -> Iterator[tuple[int, int, int, Turn | None]]:
    """Yield the start, the end and the step of each of the agent's turns, and of the stretches between them."""
    turns = record.turns_of("agent")
    said = [turn for turn in record.turns_of("caller") if turn.takes_floor]
    starts = [turn.start_ms for turn in said]

    def between(first_ms: int, last_ms: int) -> Iterator[tuple[int, int, int, None]]:
        first, last = bisect_right(starts, first_ms), bisect_left(starts, last_ms)
        for index, (start_ms, stop_ms) in enumerate(
            pairwise([first_ms, *starts[first:last], last_ms]), first
        ):
            yield start_ms, stop_ms, said[index - 1].step if index else 0, None

    at_ms = record.answered_ms or 0
    for turn, following in pairwise([*turns, None]):
        assert turn is not None
        first_ms = max(turn.start_ms - _MARGIN_MS, min(at_ms, turn.start_ms))
        limit_ms = end_ms if following is None else max(turn.end_ms, (turn.end_ms + following.start_ms) // 2)
        yield from between(at_ms, first_ms)
        at_ms = min(turn.end_ms + _MARGIN_MS, limit_ms, end_ms)
        yield first_ms, at_ms, turn.step, turn
    yield from between(at_ms, end_ms)


def _pause_before(record: CallRecord, limit_ms: int, starts: list[int]) -> int:
    """Return the middle of the last pause before the limit, or the limit if there is no pause near it."""
    if (index := bisect_right(starts, limit_ms) - 1) < 1 or starts[index] < limit_ms - _MAX_SEGMENT_MS // 4:
        return limit_ms
    return max((record.speech[index - 1].end_ms + starts[index]) // 2, limit_ms - _MAX_SEGMENT_MS // 2)
