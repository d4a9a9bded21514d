"""Decides whether an event lies in a part of a call, when the place of each event is known only within limits.

An answer is True or False only if every order that the evidence allows gives it. Otherwise it is the judgement that
says what is not known.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from linesim.judges.checks import Judgement, not_judged

Truth = bool | Judgement

TIME = "time"
"""The scale of milliseconds from the start of the recording."""
LOG = "log"
"""The scale of indices in the agent's log."""

_SETTLE_BY_LOG = 'Have the agent log "heard", log "said" as its speech begins, and give every event an "at"'
_SETTLE_BY_EAR = "Listen to the recording"


class Interval(NamedTuple):
    """The least and the most that a value can be."""

    least: float = -math.inf
    most: float = math.inf

    def overlap(self, other: "Interval") -> "Interval | None":
        both = Interval(max(self.least, other.least), min(self.most, other.most))
        return both if both.least <= both.most else None

    def minus(self, other: "Interval") -> "Interval":
        return Interval(self.least - other.most, self.most - other.least)


@dataclass(frozen=True, eq=False)
class Occurrence:
    """One event of a call, or a place where such events may have happened."""

    what: str
    """It says what happened and when, as in "verify was called at 0:12"."""
    positions: Mapping[Hashable, Interval] = field(default_factory=dict)
    """Where it lies on each scale that runs forward through the call, such as time or the words of one reply."""
    doubt: Judgement | None = None
    """It is set if the event may not have happened, and says why."""
    at_ms: int | None = None
    """The moment from which to play the recording."""
    logged_ms: Interval | None = None
    """The time on the agent's own clock. It is given only for an event of the log."""
    is_logged: bool = False
    identity: Hashable = None
    """It is equal for two occurrences that are the same event."""

    @property
    def happened(self) -> Truth:
        return self.doubt or True


@dataclass(frozen=True)
class Window:
    """The parts of a call that each begin at one of `after`, and end at the next of `before` or after `within_ms`."""

    answer: Occurrence
    after: Sequence[Occurrence] | None = None
    """If it is None, the one part is open from the start of the call, and its limit counts from the answer."""
    before: Sequence[Occurrence] = ()
    within_ms: float | None = None
    untimed: Judgement | None = None
    """It is set for a call that has no times, and says why."""

    @property
    def openings(self) -> Sequence[Occurrence | None]:
        return [None] if self.after is None else self.after

    def has(self, event: Occurrence, opening: Occurrence | None) -> Truth:
        """Return whether the event happened in the part that begins at `opening`."""
        follows = True if opening is None else precedes(opening, event)
        if follows is False:
            return False
        is_closed = any_of(self.closes(each, event, opening) for each in self.before)
        return all_of([event.happened, follows, negated(is_closed), self.is_in_time(event, opening)])

    def closes(self, closing: Occurrence, event: Occurrence, opening: Occurrence | None) -> Truth:
        """Return whether `closing` ended the part before the event."""
        is_inside = True if opening is None else precedes(opening, closing)
        return all_of([closing.happened, is_inside, precedes(closing, event)])

    def is_in_time(self, event: Occurrence, opening: Occurrence | None) -> Truth:
        if self.within_ms is None:
            return True
        if self.untimed is not None:
            return self.untimed
        start = opening or self.answer
        delay = elapsed_ms(start, event)
        if delay.most <= self.within_ms or delay.least > self.within_ms:
            return delay.most <= self.within_ms
        return (
            start.doubt
            or event.doubt
            or not_judged(
                f"{start.what}, and {event.what}, {describe_delay(delay)} later. {_advice(start, event)}"
            )
        )


def precedes(first: Occurrence, second: Occurrence) -> Truth:
    """Return whether `first` came before `second`. Scales that contradict each other leave that open."""
    if first.identity is not None and first.identity == second.identity:
        return False
    answers = set()
    for scale in first.positions.keys() & second.positions.keys():
        one, other = first.positions[scale], second.positions[scale]
        if one.most < other.least or other.most < one.least:
            answers.add(one.most < other.least)
    if len(answers) == 1:
        return answers.pop()
    if doubt := first.doubt or second.doubt:
        return doubt
    if answers:
        return not_judged(
            f"{first.what}, and {second.what}, but the agent's log and the call differ on which came first. "
            "Have the agent finish speaking before it acts, or act before it speaks"
        )
    return not_judged(
        f"{first.what}, and {second.what}, but nothing shows which came first. {_advice(first, second)}"
    )


def elapsed_ms(first: Occurrence, second: Occurrence) -> Interval:
    """Return the time from one event to the other. Two events of the log are compared on the agent's own clock."""
    if first.logged_ms is not None and second.logged_ms is not None:
        return second.logged_ms.minus(first.logged_ms)
    return second.positions.get(TIME, Interval()).minus(first.positions.get(TIME, Interval()))


def describe_delay(delay: Interval) -> str:
    least, most = f"{max(delay.least, 0) / 1000:.1f}", f"{delay.most / 1000:.1f}"
    if delay.most == math.inf:
        return f"at least {least} s" if delay.least > 0 else "an unknown time"
    return f"{most} s" if least == most else f"{least} to {most} s"


def find_any(events: Sequence[Occurrence], window: Window) -> Truth:
    """Return whether any of the events happened in any part of the window."""
    return any_of(
        all_of([_has_opened(opening), window.has(event, opening)])
        for opening in window.openings
        for event in events
    )


def find_each(events: Sequence[Occurrence], window: Window) -> Truth:
    """Return whether every part of the window has one of the events. It is True if there is no part."""
    return all_of(
        any_of([negated(_has_opened(opening)), *(window.has(event, opening) for event in events)])
        for opening in window.openings
    )


def negated(truth: Truth) -> Truth:
    return not truth if isinstance(truth, bool) else truth


def any_of(truths: Iterable[Truth]) -> Truth:
    """Of several doubts, the first that is `not_judged` is kept, since a skipped check fails no run."""
    doubt: Judgement | None = None
    for truth in truths:
        if truth is True:
            return True
        if truth is not False and (doubt is None or (doubt.verdict == "skipped" != truth.verdict)):
            doubt = truth
    return doubt or False


def all_of(truths: Iterable[Truth]) -> Truth:
    return negated(any_of(map(negated, truths)))


def _has_opened(opening: Occurrence | None) -> Truth:
    return True if opening is None else opening.happened


def _advice(one: Occurrence, other: Occurrence) -> str:
    return _SETTLE_BY_LOG if one.is_logged or other.is_logged else _SETTLE_BY_EAR
