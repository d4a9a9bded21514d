"""What the reports say of quarantined, flaky and retried goldens and calls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from linesim.formatting import pluralise
from linesim.record.attempts import Attempt, Status, attempts_by_call
from linesim.record.call import CallSummary, CaseKey
from linesim.record.results import CALLS_TO_LEAVE_QUARANTINE, CaseResult, Quarantine
from linesim.record.run import CaseNamer, Run, worst
from linesim.reports.failures import call_failures
from linesim.reports.text import verdict_text

ALL_QUARANTINED = "every golden is quarantined, so none could fail the run"


class GateNote(NamedTuple):
    """What must be said of one golden that is quarantined, or that held only on a retry."""

    status: Status
    golden: str
    name: str
    """The golden's name, with its place in the matrix if the note is about only one."""
    text: str

    def __str__(self) -> str:
        return f"{verdict_text(self.status).capitalize()}: {self.name} {self.text}"


def result_text(result: CaseResult) -> str:
    """Return a result's status, with its true verdict where that would be hidden."""
    if result.status == "quarantined":
        return f"quarantined ({verdict_text(result.verdict)})"
    return verdict_text(result.status) + (" (flaky)" if result.flaky and result.fails_run else "")


def gate_counts(run: Run) -> list[str]:
    """Return the counts that must stand beside the run's verdict wherever that is shown alone."""
    counts = {"flaky": run.flaky, "quarantined": run.quarantined}
    return [f"{count:,} {word}" for word, count in counts.items() if count]


def format_retries(retries: int) -> str:
    """Return the words that follow a count of calls, which leaves the retries out."""
    return f", plus {retries:,} {'retry' if retries == 1 else 'retries'}" if retries else ""


def format_call_count(run: Run) -> str:
    """Return how many calls the run has, with its retries counted apart. The run's header is enough."""
    retries = sum(result.retries for result in run.results)
    return pluralise((len(run.calls) or run.placed or 0) - retries, "call") + format_retries(retries)


def gate_facts(call: CallSummary | Mapping[str, Any]) -> list[str]:
    """Return the words that follow the status of a call, or of the facts of its `judged` event."""
    facts = vars(call) if isinstance(call, CallSummary) else call
    if facts.get("quarantine") and facts["verdict"] != "skipped":
        return [verdict_text(facts["verdict"]), f"quarantine: {facts['quarantine']}"]
    return [f"attempt {facts.get('attempt')}"] if facts.get("retry_of") else []


def gate_notes(run: Run) -> list[GateNote]:
    return [*_retry_notes(run), *_quarantine_notes(run)]


def describe_quarantine(quarantine: Quarantine) -> str:
    """Return the reason as a sentence, and say how near the golden is to coming out."""
    reason = quarantine.reason if quarantine.reason.endswith(tuple(".!?")) else f"{quarantine.reason}."
    if quarantine.can_end:
        return f"{reason} It has held {CALLS_TO_LEAVE_QUARANTINE} calls in a row, so it can come out."
    return (
        f"{reason} It has held {pluralise(quarantine.held_in_a_row, 'call')} in a row, "
        f"and can come out at {CALLS_TO_LEAVE_QUARANTINE}."
    )


def _quarantine_notes(run: Run) -> Iterator[GateNote]:
    """Yield one note for each golden. It can come out only when it has held with every agent, line and caller."""
    by_name = defaultdict(list)
    for result in run.results:
        if result.status == "quarantined":
            by_name[result.name].append(result)
    for name, results in by_name.items():
        verdict = worst(result.verdict for result in results)
        outcome = {"held": "held", "broken": "broke"}.get(verdict, "was not judged")
        quarantines = (result.quarantine for result in results if result.quarantine)
        slowest = min(quarantines, key=lambda each: each.held_in_a_row)
        yield GateNote("quarantined", name, name, f"{outcome}. Reason: {describe_quarantine(slowest)}")


def _retry_notes(run: Run) -> Iterator[GateNote]:
    results = [result for result in run.results if result.flaky or result.status == "held_on_retry"]
    if not results:
        return
    namer = CaseNamer([result.case_key for result in run.results])
    mended: dict[CaseKey, list[CallSummary]] = defaultdict(list)
    for attempts in attempts_by_call(run.calls).values():
        if any(call.verdict == "held" for call in attempts):
            mended[attempts[0].case_key] += [call for call in attempts if call.verdict != "held"]
    for result in sorted(results, key=lambda result: not result.flaky):
        failed = sorted(mended[result.case_key], key=lambda call: not Attempt.of(call).has_failed)
        why = next((f" {failure}" for call in failed[:1] for failure in call_failures(call)), "")
        if result.flaky:
            rate = f" ({result.held} of {result.calls} calls held at once)" if result.calls > 1 else ""
            strict = ", which --fail-flaky does not allow" if result.fails_run else ""
            text = f"held only on a retry{rate}{strict}."
            text += f" It had failed on{why}" if why else ""
        else:
            text = "was called again after a fault of linesim's own, and not of the agent."
            text += f" It was not judged on{why}" if why else ""
        yield GateNote(
            "flaky" if result.flaky else "held_on_retry", result.name, namer(result.case_key), text
        )
