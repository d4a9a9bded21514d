"""Merges what an agent sent during a call (a function's results, or RTVI) into its configured log."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from linesim.record.log import AgentLog, LogEvent
from linesim.record.turn import Turn

_ACTIONS = ("tool", "retrieved", "outcome", "transfer")
_UNORDERED = (
    "the log and the agent's replies each have tool calls that the other lacks, so their order is unknown"
)


def merge_logs(log: AgentLog, turns: Sequence[Turn], sent: AgentLog, sent_turns: Sequence[Turn]) -> AgentLog:
    """Return `log` with the actions that only `sent` has, each within its own step.

    `turns` and `sent_turns` are the same turns, with `log_index` pointing into `log` and into `sent`. Those in
    `turns` are changed to point into the merged log.
    """
    matches, events = _match_actions(sent, log), list(log.events)
    shared = sum(sent.events[index].type == "tool" for index in matches)
    only_sent, only_logged = len(sent.of("tool")) > shared, len(log.of("tool")) > shared
    starts = {own.log_index: turn.log_index for turn, own in zip(turns, sent_turns, strict=True)}
    has_outcome = bool(log.of("outcome"))
    # An event is sorted by the index of the log's event that it is or follows, and then by its own order.
    places: list[tuple[int, int]] = [(index, 0) for index in range(len(events))]
    reached, after = [], -1
    for index, event in enumerate(sent.events):
        if (start := starts.get(index)) is not None:
            after = max(after, start)
        reached.append((after, index + 1))
        if (match := matches.get(index)) is not None:
            after = max(after, match)
            events[match] = _with_all_args(events[match], event)
        elif event.type in _ACTIONS and not (event.type == "outcome" and has_outcome):
            events.append(event)
            places.append(reached[-1])
    ordered = sorted(places)
    shows_steps = any(turn.log_index is not None for turn in turns)
    for turn, own in zip(turns, sent_turns, strict=True):
        if turn.log_index is not None:
            turn.log_index = bisect_left(ordered, (turn.log_index, 0))
        elif own.log_index is not None and not shows_steps and not only_logged:
            turn.log_index = bisect_left(ordered, reached[min(own.log_index, len(reached) - 1)])
            turn.log_index_inferred = own.log_index_inferred
    outcomes = sent.of("outcome")
    return AgentLog(
        events=[events[index] for index in sorted(range(len(events)), key=places.__getitem__)],
        problem=log.problem or sent.problem,
        order_doubt=_UNORDERED if only_sent and only_logged else None,
        other_outcome=outcomes[-1].data if outcomes and has_outcome else None,
    )


def in_place_of_empty(log: AgentLog, sent: AgentLog) -> AgentLog | None:
    """Return what was sent in the call if the configured log has a problem and no events, and otherwise None.

    A platform keeps no transcript of an agent with zero retention. The result stays incomplete, as `log` is.
    """
    if log.problem is None or any(event.type != "end" for event in log.events):
        return None
    events = [event for event in sent.events if event.type != "end"]
    return log.model_copy(update={"events": [*events, *log.events]})


def _match_actions(sent: AgentLog, log: AgentLog) -> dict[int, int]:
    """Return, for the index of each action in `sent` that `log` has too, its index in `log`."""
    unpaired: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for index, event in enumerate(log.events):
        if event.type in ("tool", "retrieved"):
            unpaired[event.type, event.name].append(index)
    matches = {}
    for index, event in enumerate(sent.events):
        candidates = unpaired[event.type, event.name]
        if (match := next((n for n in candidates if _is_same(event, log.events[n])), None)) is not None:
            matches[index] = match
            candidates.remove(match)
    return matches


def _with_all_args(logged: LogEvent, sent: LogEvent) -> LogEvent:
    if isinstance(sent.args, dict) and isinstance(args := logged.args or {}, dict):
        return logged.model_copy(update={"args": sent.args | args})
    return logged


def _is_same(one: LogEvent, other: LogEvent) -> bool:
    """Return whether two events of one type and name can be one action. Either may leave arguments out."""
    if one.type == "retrieved":
        return getattr(one, "documents", None) == getattr(other, "documents", None)
    if isinstance(one.args, dict) and isinstance(other.args, dict):
        return all(other.args.get(key, value) == value for key, value in one.args.items())
    return one.args is None or other.args is None or one.args == other.args
