"""Decides each golden's result from its calls. Every front end and every report shows these results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pydantic import Field

from linesim.record.attempts import Attempt, Status, counted_attempt
from linesim.record.call import CallSummary, CaseKey, Verdict
from linesim.record.stored import StoredModel

CALLS_TO_LEAVE_QUARANTINE = 20
"""After so many calls have held in a row, the failure rate is under 14% with 95% confidence."""

_ROUNDING = 1e-9


class Quarantine(StoredModel):
    """Why a golden does not decide the run, and how near it is to coming out."""

    reason: str
    golden_digest: str | None = None
    held_calls: list[str] = Field(default=[])
    """The ids of this run's calls that count towards coming out, as far as they are needed."""
    skipped_judges: list[str] = Field(default=[])
    """These calls count in a later run only if that skips the same judges."""
    has_failed: bool = False
    """Whether it broke in this run, more often than its own pass rate allows. The count then starts again."""
    held_in_a_row: int = 0
    """How many calls have held, in this run and in the stored runs before it, up to the number that is needed."""

    @property
    def can_end(self) -> bool:
        return self.held_in_a_row >= CALLS_TO_LEAVE_QUARANTINE


class CaseResult(StoredModel):
    """The result of one golden with one agent, line, voice and pace, over all its iterations."""

    name: str
    agent: str
    line: str
    voice: str | None = None
    pace: float = 1
    verdict: Verdict
    calls: int
    held: int
    """Neither count includes retries: a call that failed and then held is one call that did not hold."""
    pass_rate: float | None = None
    """It is set if the golden has a pass rate of its own, and is the one that applied."""
    retries: int = 0
    replaced: int = 0
    """How many of its calls count by a retry, because linesim itself spoiled another attempt."""
    flaky: bool = False
    """Whether it failed, and held only on a retry. Its verdict is then `held`, except with --fail-flaky."""
    quarantine: Quarantine | None = None

    @classmethod
    def of(cls, key: CaseKey, verdict: Verdict, calls: int, held: int) -> "CaseResult":
        name, agent, line, voice, pace = key
        return cls(
            name=name,
            agent=agent,
            line=line,
            voice=voice or None,
            pace=pace,
            verdict=verdict,
            calls=calls,
            held=held,
        )

    @property
    def case_key(self) -> CaseKey:
        return CaseKey(self.name, self.agent, self.line, self.voice or "", self.pace)

    @property
    def status(self) -> Status:
        if self.quarantine is not None and self.verdict != "skipped":
            return "quarantined"
        if self.verdict == "held" and (self.flaky or self.replaced):
            return "flaky" if self.flaky else "held_on_retry"
        return self.verdict

    @property
    def fails_run(self) -> bool:
        return self.status in ("broken", "not_judged")


@dataclass
class _CaseCounts:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    """The verdicts of the calls that could not be retried."""
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    pass_rate: float | None = None
    quarantine: Quarantine | None = None


class ResultTally:
    """Counts calls in any order. Its memory grows with their number only in a run that allows retries."""

    def __init__(self, calls: Iterable[CallSummary] = ()) -> None:
        self._cases: dict[CaseKey, _CaseCounts] = defaultdict(_CaseCounts)
        for call in calls:
            self.add(call)

    def __bool__(self) -> bool:
        return bool(self._cases)

    def add(self, call: CallSummary) -> None:
        case = self._cases[call.case_key]
        case.pass_rate = call.pass_rate
        if call.attempt is None:
            case.verdicts[call.verdict] += 1
        else:
            case.attempts.setdefault(call.retry_of or call.id, []).append(Attempt.of(call))
        if call.quarantine is not None:
            case.quarantine = case.quarantine or Quarantine(
                reason=call.quarantine, golden_digest=call.golden_digest
            )
            skipped = {*case.quarantine.skipped_judges, *(check.judge for check in call.skipped_checks)}
            case.quarantine.skipped_judges = sorted(skipped)
            if call.verdict == "held" and len(case.quarantine.held_calls) < CALLS_TO_LEAVE_QUARANTINE:
                case.quarantine.held_calls.append(call.id)

    def results(
        self, planned: Mapping[CaseKey, int], pass_rate: float, *, fail_flaky: bool = False
    ) -> list[CaseResult]:
        """`planned` has how many calls each case was to get, and `pass_rate` is for those with none of their own."""
        return [
            _result(key, self._cases.get(key) or _CaseCounts(), planned.get(key, 0), pass_rate, fail_flaky)
            for key in dict.fromkeys([*planned, *self._cases])
        ]


def case_result(key: CaseKey, verdicts: Counter[Verdict], planned: int, pass_rate: float) -> CaseResult:
    """Return one case's result. Calls that were not judged, or never placed, count against the rate."""
    held, counted = verdicts["held"], planned - verdicts["skipped"]
    verdict: Verdict
    if not counted:
        verdict = "skipped"
    elif _meets(held, counted, pass_rate):
        verdict = "held"
    else:
        verdict = "broken" if verdicts["broken"] else "not_judged"
    return CaseResult.of(key, verdict, planned, held)


def _result(key: CaseKey, case: _CaseCounts, planned: int, run_rate: float, fail_flaky: bool) -> CaseResult:
    rate, groups = case.pass_rate or run_rate, case.attempts.values()
    verdicts = case.verdicts + Counter(counted_attempt(group).verdict for group in groups)
    result = case_result(key, verdicts, max(planned, verdicts.total()), rate)
    result.pass_rate, result.retries = case.pass_rate, sum(len(group) - 1 for group in groups)
    result.replaced = sum(
        any(each.is_own_fault for each in group) and not counted_attempt(group).is_own_fault
        for group in groups
    )
    # A pass rate under 100% is already an allowance for failures, so no retry makes up for one.
    if result.fails_run and rate == 1:
        held_at_last = case.verdicts["held"] + sum(
            any(each.verdict == "held" for each in group) for group in groups
        )
        result.flaky = held_at_last == result.calls - verdicts["skipped"]
        if result.flaky and not fail_flaky:
            result.verdict = "held"
    if (quarantine := case.quarantine) is not None:
        judged = verdicts["held"] + verdicts["broken"]
        has_failed = judged > 0 and not _meets(verdicts["held"], judged, case.pass_rate or 1)
        held_calls = [] if has_failed else list(quarantine.held_calls)
        result.quarantine = quarantine.model_copy(
            update={"has_failed": has_failed, "held_calls": held_calls, "held_in_a_row": len(held_calls)}
        )
    return result


def _meets(held: int, calls: int, pass_rate: float) -> bool:
    return held / calls >= pass_rate - _ROUNDING
