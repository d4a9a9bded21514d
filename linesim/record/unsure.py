"""Finds the times in a call that are unsure, and the least and the most that each may really be."""

from collections.abc import Sequence
from typing import NamedTuple

from linesim.audio.detector import Span
from linesim.audio.edges import MAX_GAP_POINTS, POINT_MS
from linesim.clock import TICK_MS
from linesim.record.call import CallRecord, CallSummary, Stall

UNSURE_MS = 40  # An edge that the audio fixes more closely than this is sure.

_AROUND_EDGE_MS = 100
_AFTER_LOSS_MS = 10  # A decoder takes this long to reach the true level after a loss.
_WORD_MS = 3 * TICK_MS  # A loss of this length can hide a whole sound.
_JOINED_MS = MAX_GAP_POINTS * POINT_MS


class Bounds(NamedTuple):
    """The least and the most that an unsure time may be, in milliseconds."""

    least: int
    most: int


def mark_unsure(record: CallRecord) -> None:
    """Set the bounds of each latency and each time to yield that is unsure."""
    for turn in record.turns:
        if turn.latency_ms is not None and (said := record.prompt_of(turn)) is not None:
            turn.latency_bounds_ms = interval_bounds(record, said.end_ms, said.end_ms + turn.latency_ms)
        if turn.yield_ms is not None:
            turn.yield_bounds_ms = interval_bounds(record, turn.start_ms, turn.start_ms + turn.yield_ms)


def slowest_reply_bounds(call: CallSummary) -> Bounds | None:
    """Return the bounds of the call's longest latency, or None if it is sure."""
    each = [turn.latency_bounds_ms or (ms, ms) for turn in call.turns if (ms := turn.latency_ms) is not None]
    least, most = (max((bounds[side] for bounds in each), default=0) for side in (0, 1))
    return None if least == most else Bounds(least, most)


def interval_bounds(record: CallRecord, start_ms: int, end_ms: int) -> Bounds | None:
    """Return the bounds of the time between two edges, or None if it is sure."""
    start, end = _edge_bounds(record, start_ms), _edge_bounds(record, end_ms)
    stalled_ms = sum(stall.late_ms for stall in stalls_at_edges(record.stalls, start_ms, end_ms))
    lengthened_ms = sum(stall.late_ms for stall in lengthening_stalls(record, start_ms, end_ms))
    bounds = Bounds(end.least - start.most - lengthened_ms, end.most - start.least + stalled_ms)
    return None if bounds.least == bounds.most else bounds


def lengthening_stalls(record: CallRecord, start_ms: int, end_ms: int) -> list[Stall]:
    """Return the stalls that may have made the time between two edges read too long.

    Messages that wait in a socket during a stall all seem to have come with the last, so a reply that begins with
    silence is late by a stall well before its edge. Only SIP is known to have each packet's own time.
    """
    at_edges = stalls_at_edges(record.stalls, start_ms, end_ms)
    if record.transport in (None, "sip"):
        return at_edges
    return [stall for stall in record.stalls if stall in at_edges or start_ms <= stall.at_ms <= end_ms]


def stalls_at_edges(stalls: Sequence[Stall], *edges_ms: int) -> list[Stall]:
    """Return the stalls of linesim's own clock that may have moved any of these edges."""
    return [
        stall
        for stall in stalls
        if any(-_AROUND_EDGE_MS <= ms - stall.at_ms <= stall.late_ms + _AROUND_EDGE_MS for ms in edges_ms)
    ]


def _edge_bounds(record: CallRecord, at_ms: int) -> Bounds:
    """Return the earliest and the latest time of an edge. Only one of the agent's speech can be in doubt."""
    lost = record.received.lost if record.received is not None else []
    for span in record.speech:
        if at_ms == span.start_ms:
            earliest, latest = span.start_bounds_ms or (at_ms, at_ms)
            lost_from = _before_losses(lost, earliest, at_ms)
            return _unless_sure(at_ms, Bounds(min(earliest, lost_from), latest), lost_from < at_ms)
        if at_ms == span.end_ms:
            earliest, latest = span.end_bounds_ms or (at_ms, at_ms)
            mirrored = [Span(-each.end_ms, -each.start_ms) for each in reversed(lost)]
            lost_until = -_before_losses(mirrored, -latest, -at_ms)
            return _unless_sure(at_ms, Bounds(earliest, max(latest, lost_until)), lost_until > at_ms)
    return Bounds(at_ms, at_ms)


def _before_losses(lost: Sequence[Span], earliest_ms: int, start_ms: int) -> int:
    """Return from when lost packets may have held the start of the speech, or `start_ms` if none can have."""
    for loss in reversed(lost):
        reach_ms = _JOINED_MS if loss.end_ms - loss.start_ms >= _WORD_MS else _AFTER_LOSS_MS
        if loss.start_ms < start_ms and loss.end_ms + reach_ms >= min(earliest_ms, start_ms):
            start_ms = loss.start_ms
    return start_ms


def _unless_sure(at_ms: int, bounds: Bounds, is_in_loss: bool) -> Bounds:
    is_unsure = is_in_loss or max(at_ms - bounds.least, bounds.most - at_ms) >= UNSURE_MS
    return bounds if is_unsure else Bounds(at_ms, at_ms)
