"""How the attempts at one call count, when `--retries` has placed it more than once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from linesim.record.call import CallSummary, Verdict

Status = Literal["held", "broken", "not_judged", "skipped", "flaky", "held_on_retry", "quarantined"]
"""What is shown for a call or a golden in place of its bare verdict. `held_on_retry` is for a golden whose attempts
before the one that held were spoiled by linesim itself, and so say nothing against the agent."""

_OWN_CAUSES = ("clock", "recogniser", "voice", "persona")


class Attempt(NamedTuple):
    """What counting needs to know of one attempt."""

    id: str
    verdict: Verdict
    is_own_fault: bool

    @classmethod
    def of(cls, call: CallSummary) -> "Attempt":
        return cls(call.id, call.verdict, is_own_fault(call))

    @property
    def has_failed(self) -> bool:
        """Whether it did not hold, for a reason that may lie with the agent."""
        return self.verdict in ("broken", "not_judged") and not self.is_own_fault


def is_own_fault(call: CallSummary) -> bool:
    """Return whether the call was not judged for a reason that is known to be linesim's own."""
    if call.verdict != "not_judged":
        return False
    stop = call.stopped
    if stop is not None and (stop.cause == "fault" or stop.dial_cause == "local"):
        return True
    unjudged = [check for check in call.checks if check.decides and check.verdict == "not_judged"]
    if stop is not None:  # The other checks went unjudged because of the stop.
        unjudged = [check for check in unjudged if check.judge == "completed"]
    return bool(unjudged) and all(check.cause in _OWN_CAUSES for check in unjudged)


def counted_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """Return the one attempt that counts in rates. A retry replaces only an attempt that linesim itself spoiled."""
    return min(attempts, key=lambda each: (each.verdict != "broken", not each.has_failed, each.is_own_fault))


def attempts_by_call(calls: Iterable[CallSummary]) -> dict[str, list[CallSummary]]:
    """Return the attempts at each call in the order in which they were placed, under the id of the first."""
    groups: dict[str, list[CallSummary]] = {}
    for call in calls:
        groups.setdefault(call.retry_of or call.id, []).append(call)
    return {first: sorted(group, key=lambda call: call.attempt or 1) for first, group in groups.items()}


def counted_calls(calls: Sequence[CallSummary]) -> list[CallSummary]:
    """Return the calls that count in rates, which are one for each call that was planned."""
    if not any(call.retry_of for call in calls):
        return list(calls)
    ids = {counted_attempt([*map(Attempt.of, group)]).id for group in attempts_by_call(calls).values()}
    return [call for call in calls if call.id in ids]


def is_flaky(call: CallSummary, earlier: Iterable[CallSummary]) -> bool:
    """Return whether the call held after one of the `earlier` attempts at it had failed."""
    return call.verdict == "held" and any(Attempt.of(each).has_failed for each in earlier)


def call_status(call: CallSummary | Mapping[str, Any]) -> Status:
    """Return the status of a call, or of the facts of its `judged` event."""
    facts = vars(call) if isinstance(call, CallSummary) else call
    verdict: Verdict = facts["verdict"]
    if facts.get("quarantine") and verdict != "skipped":
        return "quarantined"
    return "flaky" if facts.get("flaky") else verdict
