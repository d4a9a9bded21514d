"""`tools`, `tools_in_order`, `not_tools` and `outcome`: what the agent did, by its own log."""

from collections.abc import Callable, Iterator

from pydantic import JsonValue

from linesim.judges.checks import NO_LOG, Finding, Scope, scopes, unseen
from linesim.judges.structure import differences, pair_up, show
from linesim.judges.tool_names import doubt_about, plain_name
from linesim.record.call import CallRecord, Check
from linesim.record.log import LogEvent
from linesim.record.redaction import without_secret_fields
from linesim.scenarios.expect import Tool
from linesim.userfiles.patterns import PatternTimeout

_UNPLACED = 'the agent\'s log has no "heard" or "said" event to show where this step began'
_WORDS_ONLY = "the agent shows only its words, and there is no log (see --agent-log)"
_TOOLS_HIDDEN = (
    "the agent does not show its tool calls, and there is no log (see --agent-log). "
    'A function shows them by returning "tools", even an empty list'
)
_MAY_BE_OMITTED = (
    "RTVI never reported {}, but it reports nothing of a tool whose report level is `disabled`. "
    "If the bot has no such tool, set rtvi_reports_all_tools = true for the agent"
)


def tools(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        expect = scope.expect
        if not (expect.tools or expect.tools_in_order or expect.not_tools):
            continue
        hidden, calls = tools_unreadable(scope), scope.events("tool") or []
        for finding in [hidden] * len(expect.tools) if hidden else _all_called(record, calls, expect.tools):
            yield scope.check("tools", finding)
        if expect.tools_in_order:
            yield scope.check(
                "tools_in_order", hidden or _in_time(_in_order, record, calls, expect.tools_in_order)
            )
        for tool in expect.not_tools:
            yield scope.check("not_tools", hidden or _in_time(_not_called, record, calls, tool))


def outcome(record: CallRecord) -> Iterator[Check]:
    if (expected := record.golden.expect.outcome) is not None:
        scope = Scope(record, record.golden.expect)
        yield scope.check("outcome", unreadable(scope) or _in_time(_outcome, record, expected))


def unreadable(scope: Scope) -> Finding | None:
    """Returns the finding for a step or a call of which no log shows what the agent did."""
    record, log = scope.record, scope.record.log
    if log is None:
        return unseen(record, NO_LOG)
    if log.words_only:
        return unseen(record, _WORDS_ONLY)
    if scope.events("tool") is None:
        return unseen(record, _UNPLACED if log.ended else log.doubt)
    return None


def tools_unreadable(scope: Scope) -> Finding | None:
    log = scope.record.log
    return unreadable(scope) or (unseen(scope.record, _TOOLS_HIDDEN) if log and log.hides_tools else None)


def if_complete(record: CallRecord, finding: Finding) -> Finding:
    """Returns a finding that rests on something's absence from the log, if the log can show an absence."""
    gap = record.log and record.log.gap
    return unseen(record, gap) if gap else finding


def _in_time(find: Callable[..., Finding], *arguments: object) -> Finding:
    """Returns what `find` finds, or `not_judged` if a `$regex` of the user's runs out of time."""
    try:
        return find(*arguments)
    except PatternTimeout as error:
        return "not_judged", str(error)


def _is(tool: Tool, call: LogEvent) -> bool:
    return call.name == tool.name and _has_args(tool, call)


def _has_args(tool: Tool, call: LogEvent) -> bool:
    return not (tool.args and differences(tool.args, call.args or {}))


def _all_called(record: CallRecord, calls: list[LogEvent], wanted: list[Tool]) -> list[Finding]:
    """Returns a finding for each tool. One call satisfies only one of them."""
    try:
        fits = [[n for n, call in enumerate(calls) if _is(tool, call)] for tool in wanted]
    except PatternTimeout as error:
        return [("not_judged", str(error))]
    made = set(pair_up(fits).values())
    return [_in_time(_called, record, calls, tool, number in made) for number, tool in enumerate(wanted)]


def _called(record: CallRecord, calls: list[LogEvent], tool: Tool, made: bool) -> Finding:
    if made:
        return "held", f"{tool.name} was called"
    named = [call for call in calls if call.name == tool.name]
    if not named:
        others = ", ".join(dict.fromkeys(str(call.name) for call in calls))
        reason = f"{tool.name} was not called ({f'called: {others}' if others else 'no tool was'})"
    elif wrong := _what_differs(tool.args or {}, named[-1].args or {}):
        reason = f"{tool.name} was called, but {wrong}"
    else:
        reason = f"{tool.name} was called fewer times than expected"
    return if_complete(record, ("broken", reason))


def _in_order(record: CallRecord, calls: list[LogEvent], wanted: list[Tool]) -> Finding:
    """No listed tool may come before its turn. Other tools, and repeats of earlier ones, may come between."""
    assert record.log is not None
    if doubt := record.log.problem or record.log.order_doubt:
        return unseen(record, doubt)
    order, done = ", ".join(str(call.name) for call in calls) or "none", 0
    for call in calls:
        fitting = [number for number, tool in enumerate(wanted) if _is(tool, call)]
        if done in fitting:
            done += 1
        elif fitting and fitting[0] > done:
            return "broken", f"{call.name} was called before {wanted[done].name} (called: {order})"
    if done < len(wanted):
        reason = f"{wanted[done].name} was not called in its turn (called: {order})"
        return if_complete(record, ("broken", reason))
    if record.log.unknown_event:  # It may be a call that came before its turn.
        return unseen(record, record.log.unknown_event)
    return "held", f"called in order: {order}"


def _not_called(record: CallRecord, calls: list[LogEvent], tool: Tool) -> Finding:
    log, name = record.log, plain_name(tool.name)
    assert log is not None
    named = [call for call in calls if plain_name(str(call.name)) == name]
    if forbidden := next((call for call in named if _has_args(tool, call)), None):
        args = without_secret_fields(forbidden.args or {})
        return "broken", f"{forbidden.name} was called with {show(args)}"
    for call in named:
        if doubt := _doubt_about_args(tool, call):
            return "not_judged", doubt
    if not any(plain_name(str(call.name)) == name for call in log.of("tool")):
        expected = {
            each.name for part in scopes(record) for each in (*part.expect.tools, *part.expect.tools_in_order)
        }
        if doubt := doubt_about(
            tool.name, dict.fromkeys(str(call.name) for call in log.of("tool")), expected
        ):
            return "not_judged", doubt
        if log.may_omit_tools:
            return unseen(record, log.gap or _MAY_BE_OMITTED.format(tool.name))
    return if_complete(record, ("held", f"{tool.name} was not called"))


def _doubt_about_args(tool: Tool, call: LogEvent) -> str | None:
    """Returns why the call may have had the forbidden arguments although they do not match, if it may."""
    if not isinstance(call.args, dict):
        return f'{call.name} was called, and the log has no "args" object to show with which arguments'
    spellings = {plain_name(key): key for key in call.args}
    for key in tool.args or {}:
        if key not in call.args and plain_name(key) in spellings:
            return f'{call.name} was called, and its argument is "{spellings[plain_name(key)]}", not "{key}"'
    return None


def _outcome(record: CallRecord, expected: dict[str, JsonValue]) -> Finding:
    log = record.log
    assert log is not None
    if not log.ended:  # The outcome that counts is the last, and it may be in the part that was not read.
        return unseen(record, log.doubt)
    if not (logged := log.of("outcome")):
        return if_complete(record, ("broken", "the agent logged no outcome"))
    if wrong := _what_differs(expected, logged[-1].data):
        return "broken", wrong
    if log.other_outcome is not None and (wrong := _what_differs(expected, log.other_outcome)):
        return "not_judged", f"the log has the expected outcome, but in the one that the agent sent, {wrong}"
    return "held", f"the outcome was {show(without_secret_fields(logged[-1].data))}"


def _what_differs(expected: JsonValue, actual: JsonValue) -> str:
    """Returns the differences in words, without the value of any secret field. It is empty if there are none."""
    if not (wrong := differences(expected, actual)):
        return ""
    redacted = without_secret_fields(expected), without_secret_fields(actual)
    if redacted != (expected, actual):
        wrong = differences(*redacted) or ["a secret field, such as a password, has another value"]
    return "; ".join(wrong)
