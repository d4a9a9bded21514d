"""Places the turns of a call and the events of the agent's log on the scales that show their order."""

import math
from collections.abc import Hashable
from functools import cached_property

from linesim.formatting import format_moment
from linesim.judges.alignment import events_of_unknown_step
from linesim.judges.log_clock import LOGGED_WITHIN_MS, logged_times_ms, times_in_recording
from linesim.judges.order import LOG, TIME, Interval, Occurrence, precedes
from linesim.record.branches import written_as
from linesim.record.call import CallRecord
from linesim.record.turn import Turn

Positions = dict[Hashable, Interval]

TURNS = "turns"
"""The scale of indices in the record's turns. It is used only where no audio shows that turns overlap."""
STAGE = "stage"
"""The scale that has the conversation, then the end of the call, and then what was still to come."""
DURING, AT_THE_END, AFTER_THE_END = (Interval(stage, stage) for stage in range(3))

_ROUNDING_MS = 1000  # A transcript may give its times in whole seconds.
_NEAR_ENOUGH_MS = 6000  # An event whose time is known less well than this is named by its step.


class CallPositions:
    """The positions of one call's turns and logged events."""

    def __init__(self, record: CallRecord) -> None:
        self.record, self.events = record, record.log.events if record.log else []
        self._has_edges = record.has_moments and (record.imported is None or record.imported.times != "none")

    @cached_property
    def is_log_of_replies(self) -> bool:
        """Whether the log holds only what a text agent returned with its replies, and so did before each of them."""
        return self.record.mode == "written" and not any(
            turn.heard is not None or turn.log_index_inferred for turn in self.record.turns
        )

    def of_turn(self, index: int, start_ms: float, end_ms: float) -> Positions:
        """Return the positions of something that happened in this turn, between these times."""
        record = self.record
        positions: Positions = {STAGE: DURING}
        if not record.is_transcribed_by_linesim:
            positions[TURNS] = Interval(index, index)
        if self._has_edges:
            positions[TIME] = Interval(start_ms, end_ms)
        elif record.has_moments:
            later = (turn.start_ms for turn in record.turns[index + 1 :] if turn.takes_floor)
            until_ms = next(later, record.duration_ms or math.inf)
            start_ms = min(start_ms, end_ms)
            positions[TIME] = Interval(start_ms - _ROUNDING_MS, max(until_ms, start_ms) + _ROUNDING_MS)
        return positions

    @cached_property
    def caller_turns(self) -> dict[int, Positions]:
        """The positions of the end of each of the caller's turns, by its index in the record's turns."""
        turns = {index: turn for index, turn in enumerate(self.record.turns) if turn.speaker == "caller"}
        logged = {index: place for index, turn in turns.items() if (place := self._in_log(turn)) is not None}
        positions = {}
        for index, turn in turns.items():
            least = max((place.least for at, place in logged.items() if at < index), default=-math.inf)
            most = min((place.most for at, place in logged.items() if at > index), default=math.inf)
            start_ms = turn.end_ms if self._has_edges else turn.start_ms
            positions[index] = self.of_turn(index, start_ms, turn.end_ms)
            positions[index][LOG] = logged.get(index, Interval(least, most))
        return positions

    def _in_log(self, turn: Turn) -> Interval | None:
        """A turn lies just before the first event that belongs to it, or among those that may be earlier."""
        if turn.log_index is None:
            return None
        unknown = events_of_unknown_step(self.record, turn.step - 1) if turn.log_index_inferred else iter(())
        among = {id(event) for event in unknown}
        if turn.log_index_inferred and turn.attempt:
            among = {id(event) for event in self.events if event.type not in ("said", "heard")}
        last = turn.log_index
        for index in range(turn.log_index, len(self.events)):
            if self.events[index].type in ("said", "heard"):
                break
            last = index + 1 if id(self.events[index]) in among else last
        return Interval(turn.log_index - 0.5, last - 0.5)

    def log_around(self, positions: Positions) -> Interval:
        """Return the part of the log between the caller's turns that came before and after these positions."""
        own, least, most = Occurrence("", positions), -math.inf, math.inf
        for turn in self.caller_turns.values():
            is_earlier = precedes(Occurrence("", turn), own)
            if is_earlier is True:
                least = max(least, turn[LOG].least)
            elif is_earlier is False:
                most = min(most, turn[LOG].most)
        return Interval(least, most)

    def logged(self, index: int, what: str) -> Occurrence:
        """Return the log's event with this index. The caller's turns around it limit its time."""
        record, least_ms, most_ms, step = self.record, 0.0, math.inf, 0
        for at, positions in self.caller_turns.items():
            turn = record.turns[at]
            if positions[LOG].most < index:
                least_ms, step = turn.start_ms - (0 if self._has_edges else _ROUNDING_MS), turn.step
            elif index < positions[LOG].least and turn.log_index is not None and TIME in positions:
                most_ms = min(most_ms, positions[TIME].most + LOGGED_WITHIN_MS)
        places: Positions = {LOG: self._among_tools(index)}
        at_ms, when = None, self.in_step(step) if step else ""
        if record.has_moments:
            time = Interval(least_ms, most_ms)
            if (by_clock := self._times.get(index)) is not None:
                time = time.overlap(Interval(*by_clock)) or time
            places[TIME], at_ms = time, round(max(time.least, 0))
            if time.most - time.least <= _NEAR_ENOUGH_MS:
                when = f" at {format_moment((time.least + time.most) / 2)}"
            elif step:
                when += f" (after {format_moment(time.least)})"
        own = self._own_times.get(index)
        logged_ms = None if own is None else Interval(*own)
        return Occurrence(what + when, places, None, at_ms, logged_ms, is_logged=True, identity=(LOG, index))

    def is_backdated(self, index: int) -> bool:
        """Return whether the event's own time is before that of an event which the log has earlier."""
        own = self._own_times.get(index)
        return own is not None and any(
            least > own[1] for other, (least, _) in self._own_times.items() if other < index
        )

    def _among_tools(self, index: int) -> Interval:
        """In a log that was merged from two sources, an event may lie anywhere between the caller's turns."""
        if self.record.log is None or self.record.log.order_doubt is None:
            return Interval(index, index)
        starts = [positions[LOG].least for positions in self.caller_turns.values()]
        return Interval(
            max((start + 0.25 for start in starts if start < index), default=-math.inf),
            min((start - 0.25 for start in starts if start > index), default=math.inf),
        )

    @cached_property
    def _times(self) -> dict[int, tuple[float, float]]:
        return times_in_recording(self.record)

    @cached_property
    def _own_times(self) -> dict[int, tuple[float, float]]:
        """The times in a log that was merged from two sources may be those of two clocks."""
        is_merged = self.record.log is not None and self.record.log.order_doubt is not None
        return {} if is_merged else logged_times_ms(self.record)

    def in_step(self, step: int) -> str:
        if not step:
            return " in the greeting"
        written = written_as(self.record.branches, step)
        return f" in step {step}" if written is None else f" in step {step} ({written})"

    def when(self, turn: Turn, at_ms: float) -> str:
        """Return the words for a moment of this turn, as in " at 0:12", or for its step if the call has no times."""
        return f" at {format_moment(at_ms)}" if self.record.has_moments else self.in_step(turn.step)
