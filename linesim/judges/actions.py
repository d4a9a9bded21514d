"""`tools`, `tools_in_order`, `not_tools` and `outcome`: what the agent did, by its own log."""

from collections.abc import Iterator

from pydantic import JsonValue

from linesim.judges.checks import NO_LOG, Finding, Scope, scopes
from linesim.judges.structure import differences, pair_up, show
from linesim.record.call import CallRecord, Check
from linesim.record.log import AgentLog, LogEvent
from linesim.scenarios.expect import Tool

_UNPLACED: Finding = ("not_judged", 'the agent\'s log has no "heard" event to show where this step began')
_WORDS_ONLY: Finding = ("not_judged", "the agent shows only its words, and there is no log (see --agent-log)")


def tools(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        calls = scope.events("tool")
        wanted = scope.expect.tools
        made = pair_up(
            [[n for n, call in enumerate(calls or []) if _is(tool, call)] for tool in wanted]
        ).values()
        for number, tool in enumerate(wanted):
            yield scope.check("tools", unreadable(scope) or _called(scope, tool, number in made))
        if scope.expect.tools_in_order:
            yield scope.check("tools_in_order", unreadable(scope) or _in_order(scope))
        for tool in scope.expect.not_tools:
            yield scope.check("not_tools", unreadable(scope) or _not_called(scope, tool))


def outcome(record: CallRecord) -> Iterator[Check]:
    if (expected := record.golden.expect.outcome) is not None:
        verdict, reason = _outcome(expected, record.log)
        yield Check(judge="outcome", verdict=verdict, reason=reason)


def unreadable(scope: Scope) -> Finding | None:
    log = scope.record.log
    if log is None:
        return "not_judged", NO_LOG
    if log.words_only:
        return _WORDS_ONLY
    if scope.events("tool") is None:
        return _UNPLACED if log.ended else ("not_judged", log.doubt)
    return None


def once_ended(log: AgentLog | None, finding: Finding) -> Finding:
    """A finding that rests on something's absence from the log."""
    return ("not_judged", log.doubt) if log is not None and not log.ended else finding


def _is(tool: Tool, call: LogEvent) -> bool:
    return call.name == tool.name and not (tool.args and differences(tool.args, call.args or {}))


def _called(scope: Scope, tool: Tool, made: bool) -> Finding:
    if made:
        return "held", f"{tool.name} was called"
    calls = scope.events("tool") or []
    named = [call for call in calls if call.name == tool.name]
    if not named:
        others = ", ".join(dict.fromkeys(str(call.name) for call in calls))
        reason = f"{tool.name} was not called ({f'called: {others}' if others else 'no tool was'})"
    elif wrong := differences(tool.args or {}, named[-1].args or {}):
        reason = f"{tool.name} was called, but {'; '.join(wrong)}"
    else:
        reason = f"{tool.name} was called fewer times than expected"
    return once_ended(scope.record.log, ("broken", reason))


def _in_order(scope: Scope) -> Finding:
    """Other calls may come between."""
    calls = scope.events("tool") or []
    rest, order = iter(calls), ", ".join(str(call.name) for call in calls) or "none"
    for tool in scope.expect.tools_in_order:
        if not any(_is(tool, call) for call in rest):
            return once_ended(
                scope.record.log, ("broken", f"{tool.name} was not called in its turn (called: {order})")
            )
    return "held", f"called in order: {order}"


def _not_called(scope: Scope, tool: Tool) -> Finding:
    for call in scope.events("tool") or []:
        if _is(tool, call):
            return "broken", f"{tool.name} was called with {show(call.args or {})}"
    return once_ended(scope.record.log, ("held", f"{tool.name} was not called"))


def _outcome(expected: dict[str, JsonValue], log: AgentLog | None) -> Finding:
    if log is None:
        return "not_judged", NO_LOG
    if log.words_only:
        return _WORDS_ONLY
    if log.problem:  # the outcome that counts is the last, and it may be in the part that was not read
        return "not_judged", log.problem
    if not (logged := log.of("outcome")):
        return once_ended(log, ("broken", "the agent logged no outcome"))
    if wrong := differences(expected, logged[-1].data):
        return "broken", "; ".join(wrong)
    return "held", f"the outcome was {show(logged[-1].data)}"
