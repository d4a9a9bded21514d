"""Converts the times in an agent's log to times in the call's recording.

The agent's clock is not linesim's, so the events that clearly are lines of the caller's show how the two relate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import median

from linesim.formatting import format_moment
from linesim.record.call import CallRecord
from linesim.record.log import LogEvent
from linesim.record.turn import Turn

_LEAST_UNIX_MS = 1e11
_EARLY_MS = 1000
LOGGED_WITHIN_MS = 4000
"""An agent logs a line between its start and this long after its end."""
_STARTED_LATE_MS = 100  # A call's `started` is read just after its recording begins.
_USUAL_DELAY_MS = 700
_MAX_MOMENTS = 4
_MAX_AFTER_END_MS = 600_000


@dataclass(frozen=True)
class LogClock:
    """The time on the agent's clock, in milliseconds, at which the recording began."""

    origin_ms: float

    @classmethod
    def find(cls, record: CallRecord, lines: Sequence[tuple[Turn, LogEvent]]) -> "LogClock | None":
        """Return None if the log has no times, or if they do not fit the `lines` that it clearly has.

        A clock that agrees with linesim's, or that counts from the start of the call, is preferred to an estimate.
        """
        times = [at for event in (record.log.events if record.log else ()) if (at := _ms(event)) is not None]
        if record.mode != "spoken" or len(set(times)) < min(len(times), 2) or not times:
            return None
        timed = [(turn, event, at) for turn, event in lines if (at := _ms(event)) is not None]
        origins = [record.started.timestamp() * 1000, 0.0]
        if timed:
            origins.append(median(at - turn.end_ms for turn, _, at in timed) - _USUAL_DELAY_MS)
        end_ms = max([record.duration_ms or 0, *(turn.end_ms for turn in record.turns)])
        for clock in map(cls, origins):
            fitting = sum(clock.may_be_of(event, turn) for turn, event, _ in timed)
            if -_EARLY_MS <= median(times) - clock.origin_ms <= end_ms + LOGGED_WITHIN_MS and (
                not timed or 2 * fitting > len(timed)
            ):
                return clock
        return None

    def time_of(self, event: LogEvent) -> int | None:
        return None if (at := _ms(event)) is None else max(round(at - self.origin_ms), 0)

    def may_be_of(self, event: LogEvent, turn: Turn) -> bool:
        """Return whether the event's time, if it has one, allows it to be what the agent heard of the turn."""
        at_ms = self.time_of(event)
        return at_ms is None or turn.start_ms - _EARLY_MS <= at_ms <= turn.end_ms + LOGGED_WITHIN_MS


def moments_note(record: CallRecord, events: Sequence[LogEvent]) -> str:
    """Return when the events happened, as in " (at 0:12 and 0:14)", or "" unless each one's time is known."""
    if not events or (clock := LogClock.find(record, _logged_lines(record))) is None:
        return ""
    end_ms = max([record.duration_ms or 0, *(turn.end_ms for turn in record.turns)])
    times_ms = sorted(at - clock.origin_ms for event in events if (at := _ms(event)) is not None)
    # A log that was merged from two sources may have the times of two clocks.
    if len(times_ms) < len(events) or times_ms[0] < -_EARLY_MS or times_ms[-1] > end_ms + LOGGED_WITHIN_MS:
        return ""
    moments = list(dict.fromkeys(format_moment(min(at_ms, end_ms)) for at_ms in times_ms))
    *earlier, last = moments if len(moments) <= _MAX_MOMENTS else [*moments[:_MAX_MOMENTS], "later"]
    return f" (at {', '.join(earlier)} and {last})" if earlier else f" (at {last})"


def logged_times_ms(record: CallRecord) -> dict[int, tuple[float, float]]:
    """Return the earliest and the latest time of each event on the agent's clock, by its index in the log."""
    events = record.log.events if record.log else []
    times = {index: at for index, event in enumerate(events) if (at := _ms(event)) is not None}
    if len(times) > 1 and len(set(times.values())) == 1:  # They were all stamped when the log was written.
        return {}
    is_rounded = all(at % 1000 == 0 for at in times.values())
    return {index: (at - 500, at + 1000) if is_rounded else (at - 1, at + 1) for index, at in times.items()}


def times_in_recording(record: CallRecord) -> dict[int, tuple[float, float]]:
    """Return the earliest and the latest time of each event in the recording, if the clocks can be tied."""
    if (origin := _origin_limits(record)) is None:
        return {}
    end_ms = max([record.duration_ms or 0, *(turn.end_ms for turn in record.turns)])
    times = {
        at: (least - origin[1], most - origin[0]) for at, (least, most) in logged_times_ms(record).items()
    }
    # A log that was merged from two sources may have the times of two clocks.
    return {at: time for at, time in times.items() if time[1] >= 0 and time[0] <= end_ms + _MAX_AFTER_END_MS}


def _origin_limits(record: CallRecord) -> tuple[float, float] | None:
    """Return the earliest and the latest time on the agent's clock at which the recording can have begun."""
    lines = _logged_lines(record)
    if (clock := LogClock.find(record, lines)) is None:
        return None
    origin_ms = clock.origin_ms
    is_ours = origin_ms == record.started.timestamp() * 1000
    if is_ours and record.agent_is_local:
        return origin_ms - _STARTED_LATE_MS, origin_ms
    timed = [(turn, at) for turn, event in lines if (at := _ms(event)) is not None]
    if not timed or not record.is_transcribed_by_linesim:
        # An agent that counts from the start of the call may count from its answer.
        return origin_ms - _EARLY_MS - (0 if is_ours else record.answered_ms or 0), origin_ms + _EARLY_MS
    least = max(at - turn.end_ms for turn, at in timed) - LOGGED_WITHIN_MS
    most = min(at - turn.start_ms for turn, at in timed)
    if is_ours and least <= origin_ms <= most:
        return max(least, origin_ms - _EARLY_MS), min(most, origin_ms + _EARLY_MS)
    return (least, most) if least <= most else None


def _logged_lines(record: CallRecord) -> list[tuple[Turn, LogEvent]]:
    logged = record.log.events if record.log else []
    return [
        (turn, logged[turn.log_index])
        for turn in record.turns_of("caller")
        if turn.heard and turn.log_index is not None and turn.log_index < len(logged)
    ]


def _ms(event: LogEvent) -> float | None:
    """Read `at` as seconds, as Unix time in milliseconds, or in ISO 8601."""
    if isinstance(event.at, float):
        return event.at if abs(event.at) >= _LEAST_UNIX_MS else event.at * 1000
    try:
        moment = datetime.fromisoformat(event.at or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
    except (ValueError, OverflowError):
        return None
