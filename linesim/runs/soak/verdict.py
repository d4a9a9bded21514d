"""Whether a soak held. Calls that were not judged count against what it allows, and an early stop never passes."""

from linesim.config.soak import SoakSettings
from linesim.judges.checks import Finding
from linesim.record.run import Result, Run
from linesim.record.soak import SoakSummary
from linesim.runs.soak.counts import Counts
from linesim.runs.soak.tally import Tally

_ROUNDING = 1e-9


def conclude(run: Run, summary: SoakSummary, tally: Tally) -> None:
    """Each result has the allowance applied to its own calls. Only the total decides."""
    tally.fill(summary)
    run.soak = summary
    run.verdict, summary.reason = _of_soak(summary, tally.total)
    run.results = [
        Result(
            name=cell[0],
            agent=cell[1],
            line=cell[2],
            verdict=_of_calls(counts, summary.settings)[0] if counts.calls else "skipped",
            calls=counts.calls + tally.skipped[cell],
            held=counts.held,
        )
        for cell, counts in tally.cells.items()
        if counts.calls or tally.skipped[cell]
    ]


def _of_soak(summary: SoakSummary, total: Counts) -> Finding:
    verdict, reason = _of_calls(total, summary.settings)
    if summary.given_up:
        refusing = f"{' and '.join(summary.given_up)} kept refusing calls, so linesim stopped dialling"
        return "broken" if total.broken else "not_judged", f"{refusing}; {reason}"
    if verdict == "held" and summary.ended in (None, "interrupted"):
        return "not_judged", f"it did not come to its end; so far {reason}"
    if verdict == "held" and summary.ended == "usual_cap":
        cap = (
            f"the cap of {summary.cap:,} calls came before the duration was over (raise it with --max-calls)"
        )
        return "not_judged", f"{cap}; so far {reason}"
    return verdict, reason


def _of_calls(counts: Counts, settings: SoakSettings) -> Finding:
    if not counts.judged:
        return "not_judged", "no call was judged"
    broke, limit = _broke(counts), f"--max-failures {settings.max_failures}"
    if counts.failures > settings.allowed_failures(counts.judged) + _ROUNDING:
        return "broken", f"{broke}, over {limit}"
    if counts.unlistened and not counts.sample:
        return "not_judged", "no call that was listened to has a verdict. Raise --recognise, or place more"
    if counts.failures_at_worst > settings.allowed_failures(counts.calls) + _ROUNDING:
        return "not_judged", f"{broke}, but {counts.not_judged:,} more were not judged, too many for {limit}"
    return "held", f"{broke}, within {limit}"


def _broke(counts: Counts) -> str:
    hidden = round(counts.failures) > counts.broken
    estimate = f" (about {counts.failures:,.0f}, going by those that were listened to)" * hidden
    return f"{counts.broken:,} of {counts.judged:,} call{'s' * (counts.judged != 1)} broke{estimate}"
