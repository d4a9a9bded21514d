"""Collects what a load test saw at each moment, and gives each moment the load that the agent then had.

The load counts the calls that the agent took, from their dialling to their end. A call that it refused or left
unanswered is no load on it, and counts only in its own moment.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linesim.record.call import CallSummary, Check
from linesim.runs.modes.soak.machine import Overload
from linesim.runs.modes.soak.onset import Values
from linesim.runs.modes.soak.tally import CallConditions, causes_of, has_own_doubt, shows_only_in_words

_RATE_WINDOW_S = 1.0
_AROUND_WAIT_MS = 100
_ROUNDING_MS = 2  # A call must not overlap the one that takes its place.

Flags = NDArray[np.bool_]


class Outcome(IntEnum):
    """How a call went. The first four were answered and had their replies, and differ in what their words showed."""

    UNTRANSCRIBED = 0
    WORDS_HELD = 1
    WORDS_FAILED = 2
    WORDS_NOT_JUDGED = 3
    FAILED = 4
    NOT_JUDGED = 5


class Wait(IntEnum):
    """What the caller began to wait for at a moment."""

    ANSWER = 0
    GREETING = 1
    REPLY = 2


@dataclass(frozen=True)
class Calls:
    """A column for each fact, with a row for each call."""

    start_s: Values
    end_s: Values
    """It equals the start if the agent did not take the call."""
    outcome: Values
    packets: Values
    packets_lost: Values
    was_late: Values
    was_full: Values


@dataclass(frozen=True)
class Moments:
    """A column for each fact, with a row for each moment at which a caller began to wait for the agent."""

    call: Values
    at_s: Values
    wait: Values
    group: Values
    """The waits of one step of one golden, with one agent on one line, have one number."""
    wait_ms: Values
    """It is NaN if nothing was timed."""
    is_doubtful: Values
    """Whether linesim was late, or its machine full, during the wait."""
    failure: Values
    """It is 1 at the moment of a call's failure, NaN after that, and otherwise 0."""
    calls_at_once: Values
    calls_a_second: Values

    def where(self, chosen: Flags) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))


class _Moment(NamedTuple):
    wait: Wait
    step: int
    at_ms: int
    wait_ms: int | None


class LoadObservations:
    """Keeps a few numbers for each call and for each wait in it, which is about 400 bytes for a call of three steps."""

    def __init__(self) -> None:
        self.is_spoken = True
        self.uninspected = self.own_faults = 0
        self._calls, self._moments = array("d"), array("d")
        self._groups: dict[tuple[object, ...], int] = {}
        self._count = 0

    def add(self, call: CallSummary, conditions: CallConditions) -> None:
        if call.verdict == "skipped" or not call.was_placed:
            return
        self.is_spoken = call.mode == "spoken"
        self.uninspected += conditions.lacks_inspection
        if call.stopped is not None and (call.stopped.cause == "fault" or call.stopped.dial_cause == "local"):
            self.own_faults += 1
        overload, outcome, at_s = conditions.overload or Overload(), _outcome(call), conditions.at_s
        moments = list(_moments_of(call))
        failed = _index_of_failure(call, moments) if outcome == Outcome.FAILED else len(moments)
        for index, (wait, step, at_ms, wait_ms) in enumerate(moments):
            edges = at_ms - _AROUND_WAIT_MS, at_ms + max(wait_ms or 0, 0) + _AROUND_WAIT_MS
            is_doubtful = overload.was_late(*edges) or overload.was_full(*edges)
            group = self._groups.setdefault((call.case_key, wait, step), len(self._groups))
            timed_ms = np.nan if wait_ms is None else wait_ms
            failure = np.nan if index > failed else float(index == failed)
            self._moments.extend(
                (self._count, at_s + at_ms / 1000, wait, group, timed_ms, is_doubtful, failure)
            )
        was_taken = call.answered_ms is not None or bool(call.turns)
        end_s = (
            at_s + max((call.duration_ms or 0) - _ROUNDING_MS, moments[-1].at_ms + 1) / 1000
            if was_taken
            else at_s
        )
        packets = (call.received.packets, call.received.packets_lost) if call.received else (0, 0)
        was_late = overload.is_late or bool(overload.stalls_ms)
        self._calls.extend((at_s, end_s, outcome, *packets, was_late, bool(overload.full_ms)))
        self._count += 1

    def tables(self) -> tuple[Calls, Moments]:
        calls = Calls(*np.array(self._calls).reshape(-1, len(fields(Calls))).T)
        columns = np.array(self._moments).reshape(-1, len(fields(Moments)) - 2).T
        own, at_s = columns[0].astype(int), columns[1]
        is_taken = calls.end_s > calls.start_s
        begun, ended = (
            np.searchsorted(np.sort(times[is_taken]), at_s, "right") for times in (calls.start_s, calls.end_s)
        )
        at_once = begun - ended + np.where(is_taken[own], 0.0, 1.0)
        return calls, Moments(*np.vstack([columns, at_once, _dial_rates(np.sort(calls.start_s), at_s)]))


def _dial_rates(dials_s: Values, at_s: Values) -> Values:
    """Return the calls that were dialled in the second before each time. Each call is spread over the gap before it."""
    if not len(dials_s):
        return at_s
    late, early = (np.interp(at_s - ago_s, dials_s, np.arange(len(dials_s))) for ago_s in (0, _RATE_WINDOW_S))
    return (late - early) / _RATE_WINDOW_S


def _outcome(call: CallSummary) -> Outcome:
    if call.verdict == "broken":
        return Outcome.WORDS_FAILED if shows_only_in_words(call) else Outcome.FAILED
    if call.verdict == "held":
        return Outcome.WORDS_HELD
    if has_own_doubt(call):
        return Outcome.NOT_JUDGED
    return Outcome.WORDS_NOT_JUDGED if call.listened else Outcome.UNTRANSCRIBED


def _moments_of(call: CallSummary) -> Iterator[_Moment]:
    yield _Moment(Wait.ANSWER, -1, 0, call.answered_ms)
    if call.answered_ms is not None:
        yield _Moment(Wait.GREETING, 0, call.answered_ms, call.timing.greeting_ms)
    for said in call.turns_of("caller"):
        if said.takes_floor:
            reply = call.reply_to(said)
            yield _Moment(Wait.REPLY, said.step, said.end_ms, None if reply is None else reply.latency_ms)


def _index_of_failure(call: CallSummary, moments: list[_Moment]) -> int:
    """Return the moment at which the call first failed. A failure of the whole call counts at its last."""

    def index_of(check: Check) -> int:
        if check.step is not None:
            return max(index for index, each in enumerate(moments) if each.step <= check.step)
        if check.at_ms is not None and call.stopped is None:
            return max((n for n, each in enumerate(moments) if each.at_ms <= check.at_ms), default=0)
        return len(moments) - 1

    return min(map(index_of, causes_of(call).values()), default=len(moments) - 1)
