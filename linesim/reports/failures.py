"""Groups the failures that have one cause, within a call and across calls, so that each cause is shown once.

Only what is shown to people is grouped. The records and JUnit XML keep every check.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from linesim.formatting import pluralise
from linesim.record.call import CallSummary, Check
from linesim.reports.text import check_title, first_items, problem_checks
from linesim.scenarios.voice import FAULT_KINDS

_EXPECT_WORDS = ("says", "says_any", "regex")
_EXPECT_ACTIONS = ("tools", "tools_in_order", "outcome", "retrieval", "transferred_to", "ended_by")
_SHARED_CAUSES = ("clock", "voice", "persona", "redacted")
_MAX_NAMED = 6
# The first group is a quotation, which is compared as it is. The rest differ between calls that fail alike.
_MEASUREMENT = re.compile(r'("[^"]*")|\b\d+:\d\d\b|\b\d[\d.,]{0,12} m?s\b|\bstep \d+(?: of \d+)?')


@dataclass
class Failure:
    """A check that broke or was not judged, with the other checks of its call that have the same cause."""

    check: Check
    others: list[Check] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{check_title(self.check)}: {self.check.reason}"

    @property
    def others_note(self) -> str | None:
        if not self.others:
            return None
        counts = Counter(check.judge for check in self.others)
        names = [judge if count == 1 else f"{count} of {judge}" for judge, count in counts.items()]
        if self.check.usual_cause and all(
            each.judge == self.check.judge and each.step for each in self.others
        ):
            names = [f"step {check.step}" for check in self.others]
        listed = ", ".join(first_items(names, _MAX_NAMED, "{} more"))
        return f"{pluralise(len(self.others), 'more check')} with this cause: {listed}"


def call_failures(call: CallSummary) -> list[Failure]:
    """Return one failure for each cause, the broken ones first."""
    failed = [
        check
        for verdict in ("broken", "not_judged")
        for check in call.checks
        if check.decides and check.verdict == verdict
    ]
    stop = next((check for check in failed if check.judge == "completed"), None)
    failures: dict[Hashable, Failure] = {}
    if stop is not None:
        # The voice judges run unasked, so nothing is lost where the stop left them without a verdict.
        failed = [each for each in failed if each.verdict == "broken" or each.judge not in FAULT_KINDS]
        # A script that ran to its end lacks a reply only because no words were found in a spoiled one.
        spoiled = (each for each in failed if call.stopped is None and _replaces_reply(call, each))
        failures["stop"] = Failure(next(spoiled, stop))
    for check in failed:
        if stop is not None and (check is failures["stop"].check or _follows_from_stop(call, check)):
            key: Hashable = "stop"
        elif check.verdict == "broken" and check.usual_cause is not None:
            causes = {(each.check.judge, each.check.usual_cause): key for key, each in failures.items()}
            key = causes.get((check.judge, check.usual_cause), (check.judge, check.usual_cause))
        elif check.cause in _SHARED_CAUSES and check.judge != "heard":
            key = next(
                (key for key, each in failures.items() if each.check.cause == check.cause), check.cause
            )
        else:
            key = check.verdict, check.reason
        if (failure := failures.setdefault(key, Failure(check))).check is not check:
            failure.others.append(check)
    return sorted(failures.values(), key=lambda failure: failure.check.verdict != "broken")


def failure_signature(call: CallSummary) -> Hashable:
    """Return a value that is equal for calls whose failures differ only in their measurements and steps."""
    reasons = {
        (check.judge, check.usual_cause or without_measurements(check.reason.replace(call.id, "")))
        for check in (failure.check for failure in call_failures(call))
    }
    return call.verdict, call.agent, frozenset(reasons) or call.id


def without_measurements(text: str) -> str:
    return _MEASUREMENT.sub(lambda match: match[1] or "", text)


def repeated_failure_notes(calls: Sequence[CallSummary]) -> Iterator[str]:
    """Yield a count for each failure and each warning that several calls share, the most frequent first."""
    failures: dict[Hashable, list[CallSummary]] = {}
    warnings: dict[str, list[str]] = {}
    for call in calls:
        if call.verdict in ("broken", "not_judged") and problem_checks(call):
            failures.setdefault(failure_signature(call), []).append(call)
        for key, warning in {without_measurements(each): each for each in call.warnings}.items():
            warnings.setdefault(key, []).append(warning)
    has_agents = len({call.agent for call in calls}) > 1
    for first, *others in sorted(failures.values(), key=len, reverse=True):
        if others:
            verdict = "broke" if first.verdict == "broken" else "were not judged"
            which = f"{len(others) + 1} calls to {first.agent}" if has_agents else f"{len(others) + 1} calls"
            yield f"{which} {verdict} alike. In {first.name}, {call_failures(first)[0]}"
    yield from (
        f"{len(each)} calls have the warning: {each[0]}" for each in warnings.values() if len(each) > 1
    )


def _replaces_reply(call: CallSummary, check: Check) -> bool:
    """Return whether the check is of a fault in the audio that came where a reply has no words."""
    is_fault = check.judge == "audio" and check.verdict == "broken"
    return is_fault and check.step is not None and call.turn("agent", check.step) is None


def _follows_from_stop(call: CallSummary, check: Check) -> bool:
    """Return whether the check failed for want of a reply that never came because the script stopped."""
    if check.verdict == "not_judged" or check.judge == "completed":
        return True
    if _replaces_reply(call, check) and call.stopped is not None:
        return call.stopped.cause == "silent" and call.stopped.step == check.step
    if check.judge not in (*_EXPECT_WORDS, *_EXPECT_ACTIONS) or call.stopped is None:
        return False
    replied = {turn.step for turn in call.turns_of("agent") if turn.step}
    if check.step is None:
        return check.judge in _EXPECT_WORDS or not replied
    is_cut_short = call.stopped.cause == "on_hold" and check.step == call.stopped.step
    return check.step not in replied or is_cut_short
