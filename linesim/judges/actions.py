"""The judges of what the agent did, by its own log: its tool calls, its outcome and its retrievals."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import JsonValue

from linesim.judges.alignment import events_of_unknown_step
from linesim.judges.checks import (
    NO_LOG,
    Judgement,
    Scope,
    broken,
    held,
    not_judged,
    rule,
    scopes,
    without_log_evidence,
)
from linesim.judges.fields import FieldComparison
from linesim.judges.log_clock import moments_note
from linesim.judges.platform_record import REDACTED_BY_PLATFORM, has_redacted_args, outcome_gap
from linesim.judges.structure import describe_differences, pair_up, show
from linesim.judges.tool_calls import (
    MAY_BE_OMITTED,
    MAY_BE_ONE_CALL,
    count_calls,
    doubt_about_args,
    doubt_about_name,
    fits,
    has_args,
    plain_name,
    times_in_words,
)
from linesim.record.call import CallRecord, Check
from linesim.record.log import LogEvent
from linesim.record.redaction import without_secret_fields
from linesim.scenarios.expect import ExpectedRetrieval, ExpectedTool
from linesim.userfiles.patterns import PatternTimeout

_STEP_NOT_IN_LOG = 'the agent\'s log has no "heard" or "said" event to show where this step began'
_STEP_UNKNOWN = (
    "{} was called between two replies, and the log does not show in which step. "
    'Log a "heard" event for each step, or give the events an "at" in seconds'
)
_WORDS_ONLY = "the agent shows only its words, and there is no log (see --agent-log)"
_TOOLS_HIDDEN = (
    "the agent does not show its tool calls, and there is no log (see --agent-log). "
    'A function shows them by returning "tools", even an empty list'
)

_Scores = dict[str, float | None]


@rule("tools", needs={"log"})
def tools(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        expect = scope.expect
        if not (expect.tools or expect.tools_in_order or expect.not_tools):
            continue
        hidden, calls = tools_unreadable(scope), scope.events("tool") or []
        for judgement in [hidden] * len(expect.tools) if hidden else _judge_tools(scope, calls):
            yield scope.check("tools", judgement)
        if expect.tools_in_order:
            unreadable = hidden or _args_redacted(record, calls, expect.tools_in_order)
            in_order = unreadable or _unless_timed_out(_in_order_in_step, scope, calls)
            yield scope.check("tools_in_order", in_order)
        for tool in expect.not_tools:
            yield scope.check("not_tools", hidden or _unless_timed_out(_not_called, scope, calls, tool))


@rule("outcome", needs={"log"})
def outcome(record: CallRecord) -> Iterator[Check]:
    if (expected := record.golden.expect.outcome) is not None:
        scope = Scope(record, record.golden.expect)
        yield scope.check("outcome", log_unreadable(scope) or _unless_timed_out(_outcome, record, expected))


@rule("retrieval", needs={"log"})
def retrieval(record: CallRecord) -> Iterator[Check]:
    for scope in scopes(record):
        if scope.expect.retrieval is not None:
            yield scope.check("retrieval", log_unreadable(scope) or _retrieval(scope, scope.expect.retrieval))


def log_unreadable(scope: Scope) -> Judgement | None:
    """Return the judgement for a step or a call of which no log shows what the agent did."""
    record, log = scope.record, scope.record.log
    if log is None:
        return without_log_evidence(record, NO_LOG)
    if log.words_only:
        return without_log_evidence(record, _WORDS_ONLY)
    if scope.events("tool") is None:
        return without_log_evidence(record, _STEP_NOT_IN_LOG if log.ended else log.incomplete_reason)
    return None


def tools_unreadable(scope: Scope) -> Judgement | None:
    """Return the judgement for a step or a call of which no log shows the tool calls."""
    unreadable, log = log_unreadable(scope), scope.record.log
    if unreadable is None and log is not None and log.hides_tools:
        return without_log_evidence(scope.record, _TOOLS_HIDDEN)
    return unreadable


def _if_log_complete(record: CallRecord, judgement: Judgement) -> Judgement:
    """Return a judgement that rests on something's absence from the log, if the log can show an absence."""
    gap = record.log and record.log.omission_reason
    return without_log_evidence(record, gap) if gap else judgement


def _unless_timed_out(find: Callable[..., Judgement], *arguments: object) -> Judgement:
    """Return what `find` returns, or `not_judged` if a `$regex` of the user's runs out of time."""
    try:
        return find(*arguments)
    except PatternTimeout as error:
        return not_judged(str(error))


def _unplaced_calls(record: CallRecord, step: int | None) -> list[LogEvent]:
    """Return the calls that count as the next step's, but may be this step's. The greeting has none."""
    return [event for event in events_of_unknown_step(record, step) if event.type == "tool"] if step else []


def _judge_tools(scope: Scope, calls: list[LogEvent]) -> Iterator[Judgement]:
    """A tool with `times` counts every call that fits it, also one that satisfies another tool of the list."""
    wanted = scope.expect.tools
    uncounted = iter(_called_in_step(scope, calls, [tool for tool in wanted if tool.times is None]))
    for tool in wanted:
        if tool.times is None:
            judgement = next(uncounted)
        else:
            judgement = _unless_timed_out(_called_times if tool.times else _not_called, scope, calls, tool)
        yield judgement if tool.times == 0 else _args_redacted(scope.record, calls, [tool]) or judgement


def _args_redacted(record: CallRecord, calls: list[LogEvent], wanted: list[ExpectedTool]) -> Judgement | None:
    """Return the judgement for tools of which a platform's record does not show an expected argument."""
    for tool in wanted:
        if any(call.name == tool.name and has_redacted_args(call, tool.args or ()) for call in calls):
            return without_log_evidence(record, f"{tool.name} was called, but {REDACTED_BY_PLATFORM}")
    return None


def _called_times(scope: Scope, calls: list[LogEvent], tool: ExpectedTool) -> Judgement:
    record, times = scope.record, tool.times or 0
    fitting = [call for call in calls if fits(record, tool, call)]
    of_step_before = {id(call) for call in _unplaced_calls(record, scope.step and scope.step - 1)}
    placed = [call for call in fitting if id(call) not in of_step_before]
    unplaced = [call for call in _unplaced_calls(record, scope.step) if fits(record, tool, call)]
    fewest, most = count_calls(record, placed)[0], count_calls(record, fitting + unplaced)[1]
    called = f"{tool.name} was called{' with those arguments' if tool.args else ''}"
    if fewest > times:
        when = moments_note(record, placed)
        return broken(f"{called} {times_in_words(fewest)}, not {times_in_words(times)}{when}")
    if most == 0:
        return _called(record, calls, tool, made=False)
    if most < times:
        when = moments_note(record, fitting + unplaced)
        return _if_log_complete(
            record, broken(f"{called} {times_in_words(most)}, not {times_in_words(times)}{when}")
        )
    if fewest < most:
        is_placed = not unplaced and len(placed) == len(fitting)
        return without_log_evidence(
            record, (MAY_BE_ONE_CALL if is_placed else _STEP_UNKNOWN).format(tool.name)
        )
    for call in calls:
        if plain_name(str(call.name)) != plain_name(tool.name) or fits(record, tool, call):
            continue
        if tool.args and (doubt := doubt_about_args(tool, call)):
            return not_judged(doubt)
        if has_args(tool, call, FieldComparison(record.golden.main_language, generous=True)):
            other = f"{call.name} with {show(without_secret_fields(call.args or {}))}"
            return not_judged(f"{called} {times_in_words(times)}, but {other} may be one more such call")
    return _if_log_complete(record, held(f"{called} {times_in_words(times)}"))


def _called_in_step(scope: Scope, calls: list[LogEvent], wanted: list[ExpectedTool]) -> list[Judgement]:
    """A tool that is missing does not break the step if a call that cannot be placed would supply it."""
    record = scope.record
    judgements = _all_called(record, calls, wanted)
    if unplaced := _unplaced_calls(record, scope.step):
        for number, at_best in enumerate(_all_called(record, calls + unplaced, wanted)):
            if judgements[number].verdict == "broken" and at_best.verdict != "broken":
                judgements[number] = without_log_evidence(record, _STEP_UNKNOWN.format(wanted[number].name))
    return judgements


def _in_order_in_step(scope: Scope, calls: list[LogEvent]) -> Judgement:
    record, wanted = scope.record, scope.expect.tools_in_order
    judgement = _in_order(record, calls, wanted)
    unplaced = _unplaced_calls(record, scope.step) if judgement.verdict == "broken" else []
    if unplaced and _in_order(record, calls + unplaced, wanted).verdict != "broken":
        return without_log_evidence(record, _STEP_UNKNOWN.format(unplaced[0].name))
    return judgement


def _may_be_of_step_before(scope: Scope, call: LogEvent, tool: ExpectedTool) -> bool:
    """Return whether the call may belong to the step before, and that step allows it."""
    if not scope.step:
        return False
    is_unplaced = any(call is other for other in _unplaced_calls(scope.record, scope.step - 1))
    return is_unplaced and tool not in scope.record.golden.input[scope.step - 2].expect.not_tools


def _all_called(record: CallRecord, calls: list[LogEvent], wanted: list[ExpectedTool]) -> list[Judgement]:
    """Return a judgement for each tool. One call satisfies only one of them."""
    try:
        fitting = [[n for n, call in enumerate(calls) if fits(record, tool, call)] for tool in wanted]
    except PatternTimeout as error:
        return [not_judged(str(error))]
    made = set(pair_up(fitting).values())
    return [
        _unless_timed_out(_called, record, calls, tool, number in made) for number, tool in enumerate(wanted)
    ]


def _called(record: CallRecord, calls: list[LogEvent], tool: ExpectedTool, made: bool) -> Judgement:
    if made:
        return held(f"{tool.name} was called")
    named = [call for call in calls if call.name == tool.name]
    if not named:
        others = ", ".join(dict.fromkeys(str(call.name) for call in calls))
        reason = f"{tool.name} was not called ({f'called: {others}' if others else 'no tool was'})"
    elif wrong := _what_differs(record, tool.args or {}, named[-1].args or {}):
        reason = f"{tool.name} was called, but {wrong}{moments_note(record, named[-1:])}"
    else:
        reason = f"{tool.name} was called fewer times than expected{moments_note(record, named)}"
    return _if_log_complete(record, broken(reason))


def _in_order(record: CallRecord, calls: list[LogEvent], wanted: list[ExpectedTool]) -> Judgement:
    """No listed tool may come before its turn. Other tools, and repeats of earlier ones, may come between."""
    assert record.log is not None
    if doubt := record.log.problem or record.log.order_doubt:
        return without_log_evidence(record, doubt)
    order, done = ", ".join(str(call.name) for call in calls) or "none", 0
    for call in calls:
        fitting = [number for number, tool in enumerate(wanted) if fits(record, tool, call)]
        if done in fitting:
            done += 1
        elif fitting and fitting[0] > done:
            early = f"{call.name} was called{moments_note(record, [call])}"
            return broken(f"{early} before {wanted[done].name} (called: {order})")
    if done < len(wanted):
        reason = f"{wanted[done].name} was not called in its turn (called: {order})"
        return _if_log_complete(record, broken(reason))
    if record.log.unknown_event:  # It may be a call that came before its turn.
        return without_log_evidence(record, record.log.unknown_event)
    return held(f"called in order: {order}")


def _not_called(scope: Scope, calls: list[LogEvent], tool: ExpectedTool) -> Judgement:
    record, log, name = scope.record, scope.record.log, plain_name(tool.name)
    assert log is not None
    generously = FieldComparison(record.golden.main_language, generous=True)
    named = [call for call in calls if plain_name(str(call.name)) == name]
    forbidden = [call for call in named if has_args(tool, call, generously)]
    for call in forbidden:
        if not _may_be_of_step_before(scope, call, tool):
            args = show(without_secret_fields(call.args or {}))
            return broken(f"{call.name} was called with {args}{moments_note(record, [call])}")
    if forbidden:
        return without_log_evidence(record, _STEP_UNKNOWN.format(forbidden[0].name))
    for call in named:
        if doubt := doubt_about_args(tool, call):
            return not_judged(doubt)
    for call in _unplaced_calls(record, scope.step):
        is_named = plain_name(str(call.name)) == name
        if is_named and (has_args(tool, call, generously) or doubt_about_args(tool, call)):
            return without_log_evidence(record, _STEP_UNKNOWN.format(call.name))
    called = dict.fromkeys(str(call.name) for call in log.of("tool"))
    if name not in map(plain_name, called):
        expects = [part.expect for part in scopes(record)]
        expected = {each.name for expect in expects for each in (*expect.tools, *expect.tools_in_order)}
        if doubt := doubt_about_name(tool.name, called, expected):
            return not_judged(doubt)
        if log.may_omit_tools:
            return without_log_evidence(record, log.omission_reason or MAY_BE_OMITTED.format(tool.name))
    return _if_log_complete(record, held(f"{tool.name} was not called"))


def _outcome(record: CallRecord, expected: dict[str, JsonValue]) -> Judgement:
    log = record.log
    assert log is not None
    if not log.ended:  # The outcome that counts is the last, and it may be in the part that was not read.
        return without_log_evidence(record, log.incomplete_reason)
    logged = log.of("outcome")
    if gap := outcome_gap(log, expected):  # A field that is there can still be wrong.
        known = logged[-1].data if logged and isinstance(logged[-1].data, dict) else {}
        wrong = _what_differs(record, {key: expected[key] for key in expected if key in known}, known)
        return broken(wrong) if wrong else without_log_evidence(record, gap)
    if not logged:
        return _if_log_complete(record, broken("the agent logged no outcome"))
    if wrong := _what_differs(record, expected, logged[-1].data):
        return broken(f"{wrong}{moments_note(record, logged[-1:])}")
    if log.other_outcome is not None and (wrong := _what_differs(record, expected, log.other_outcome)):
        return not_judged(f"the log has the expected outcome, but in the one that the agent sent, {wrong}")
    return held(f"the outcome was {show(without_secret_fields(logged[-1].data))}")


def _what_differs(record: CallRecord, expected: JsonValue, actual: JsonValue) -> str:
    return describe_differences(expected, actual, record.golden.main_language)


def _retrieval(scope: Scope, wanted: ExpectedRetrieval) -> Judgement:
    record = scope.record
    found = _best_scores([getattr(event, "documents", None) for event in scope.events("retrieved") or []])
    if found is None:
        return not_judged('a "retrieved" event needs "documents": a list of {id, score}')
    if lacking := [name for name in wanted.ids if name not in found]:
        reason = f"{', '.join(lacking)} was not retrieved (got: {', '.join(found) or 'nothing'})"
        return _if_log_complete(record, broken(reason))
    scores = {name: score for name, score in found.items() if score is not None}
    if len(scores) < len(found) and (wanted.least_score is not None or wanted.none_above is not None):
        return not_judged("the log gives no score for some of the documents")
    if wanted.least_score is not None:
        for name in wanted.ids or [max(scores, key=scores.__getitem__, default="")]:
            if name not in scores:
                return _if_log_complete(record, broken("nothing was retrieved"))
            if scores[name] < wanted.least_score:
                reason = f"{name} scored {scores[name]:g}, under {wanted.least_score:g}"
                return _if_log_complete(record, broken(reason))
    if wanted.none_above is not None:
        for name, score in scores.items():
            if score > wanted.none_above and name not in wanted.ids:
                return broken(f"{name} scored {score:g}, over {wanted.none_above:g}")
        if record.log is not None and not record.log.of("retrieved"):
            reason = 'the log has no "retrieved" event. Log one with no documents when nothing was found'
            return without_log_evidence(record, reason)
        return _if_log_complete(record, held(f"nothing else scored over {wanted.none_above:g}"))
    return held(f"retrieved {', '.join(found)}")


def _best_scores(retrievals: list[Any]) -> _Scores | None:
    """Return each document's best score, or None if the events cannot be read."""
    scores: _Scores = {}
    for documents in retrievals:
        if not isinstance(documents, list):
            return None
        for document in documents:
            fields = document if isinstance(document, dict) else {"id": document}
            name, score = fields.get("id"), fields.get("score")
            if name is None or not isinstance(score, int | float | None):
                return None
            known = [each for each in (scores.get(str(name)), score) if each is not None]
            scores[str(name)] = max(known, default=None)
    return scores
