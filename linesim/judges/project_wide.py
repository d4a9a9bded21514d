"""Marks the checks that come from the `[expect]` of linesim.toml, and withdraws those that cannot apply to a call.

Such a check can fail a call. It never shows that the call did what its own golden or persona is about.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from linesim.judges.assertions import has_rubric
from linesim.judges.opening import why_opening_is_absent, why_opening_was_cut
from linesim.record.call import CallRecord, Check
from linesim.scenarios.call_rules import AgentEvent
from linesim.scenarios.defaults import without_project_expect
from linesim.scenarios.expect import Expect
from linesim.scenarios.golden import Golden

ApplyRules = Callable[[CallRecord], list[Check]]
_ORIGIN = " ([expect] in linesim.toml)"


def mark_project_checks(
    record: CallRecord, rule_checks: Sequence[Check], other_checks: Sequence[Check], apply_rules: ApplyRules
) -> None:
    """Mark each check that the call would not have had without `[expect]`. `apply_rules` made `rule_checks`."""
    if record.golden.own_expect is None:
        return
    own = without_project_expect(record.golden)
    for check in _absent_with(own, record, rule_checks, apply_rules):
        check.project_wide = True
    for check in other_checks:
        check.project_wide = _is_only_in(record.golden, own, check.judge)
    if (excuse := why_opening_is_absent(record) or why_opening_was_cut(record)) is not None:
        later = record.golden.model_copy(update={"expect": _after_opening(record)})
        for check in _absent_with(later, record, rule_checks, apply_rules):
            if check.project_wide and check.verdict in ("broken", "not_judged"):
                check.verdict, check.reason = excuse.verdict, f"{excuse.reason}; {check.reason}"
    for check in (*rule_checks, *other_checks):
        if check.project_wide and check.verdict in ("broken", "not_judged"):
            # A verdict on masked words is carried over from an earlier judging, with its reason.
            check.reason = check.reason.removesuffix(_ORIGIN) + _ORIGIN


def _absent_with(
    golden: Golden, record: CallRecord, checks: Sequence[Check], apply_rules: ApplyRules
) -> Iterator[Check]:
    """Yield the checks that the rules do not make when the call is judged by a golden that expects less."""
    fewer = apply_rules(record.model_copy(update={"golden": golden}))
    made = Counter((check.judge, check.step, check.reason) for check in fewer)
    for check in checks:
        if made[key := (check.judge, check.step, check.reason)]:
            made[key] -= 1
        elif check.judge != "completed" and not check.step:
            yield check


def _is_only_in(golden: Golden, own: Golden, judge: str) -> bool:
    """Return whether only the project asks for a judge that is not a rule: a model, a function or a plugin."""
    if judge == "rubric":
        return not has_rubric(own)
    if judge == "python":
        return not (own.expect.python or any(each.kind == "python" for each in own.assertions))
    return judge in golden.expect.judge_settings and judge not in own.expect.judge_settings


def _after_opening(record: CallRecord) -> Expect:
    """Return the call's expectations, without those that words of the agent's opening could have met."""
    expect = record.golden.expect
    kept: dict[str, object] = {
        "must": [rule for rule in expect.must if rule.after or not _is_speech(rule)],
        "never": [rule for rule in expect.never if not _is_speech(rule.before)],
    }
    if expect.greeting is not None:
        has_words = record.turn("agent", 0) is not None  # What is forbidden can still be found in a part.
        prohibitions = expect.greeting.model_copy(update={"says": [], "says_any": [], "regex": []})
        kept["greeting"] = prohibitions if has_words else None
    if record.imported is not None:  # There `says` covers the greeting too.
        kept |= {"says": [], "says_any": [], "regex": []}
    return expect.model_copy(update=kept)


def _is_speech(event: AgentEvent | None) -> bool:
    return event is not None and bool(event.says or event.regex)
