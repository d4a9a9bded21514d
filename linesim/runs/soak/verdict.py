"""Whether a soak held. Calls that were not judged count against what it allows, and an early stop never passes."""

import math
from dataclasses import replace

from linesim.config.soak import SoakSettings
from linesim.judges.checks import Finding
from linesim.record.run import Result, Run
from linesim.record.soak import SoakSummary
from linesim.runs.soak.claims import calls_needed, gaps
from linesim.runs.soak.counts import Counts
from linesim.runs.soak.tally import Tally

_ROUNDING = 1e-9


def conclude(run: Run, summary: SoakSummary, tally: Tally) -> None:
    """Each result has the allowance applied to its own calls. Only the total decides."""
    tally.fill(summary)
    run.soak = summary
    run.verdict, summary.reason = _of_soak(summary, tally.total, "concurrency" in run.setup.settings)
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


def _of_soak(summary: SoakSummary, total: Counts, concurrency_was_set: bool) -> Finding:
    verdict, reason = _of_calls(total, summary.settings)
    if summary.given_up:
        refusing = f"{' and '.join(summary.given_up)} kept refusing calls, so linesim stopped dialling"
        return "broken" if total.broken else "not_judged", f"{refusing}; {reason}"
    if verdict != "held":
        return verdict, reason
    if summary.ended in (None, "interrupted"):
        return "not_judged", f"it did not come to its end; so far {reason}"
    found = [*gaps(summary, concurrency_was_set=concurrency_was_set), *_too_few(total, summary.settings)]
    return ("not_judged", f"{'; '.join(found)}; so far {_broke(total)}") if found else (verdict, reason)


def _too_few(counts: Counts, settings: SoakSettings) -> list[str]:
    """A share is a claim about the agent, so its whole interval must fit. A count is one about these calls."""
    if not (share := settings.allowed_share):
        return []
    at_worst = replace(counts, broken_in_words=counts.broken_in_words + counts.not_judged, not_judged=0)
    if (high := at_worst.rate()["high"]) <= share + _ROUNDING:
        return []
    needed = calls_needed(share, at_worst.broken)
    if counts.unlistened:  # Only the sample bounds the failures that show in words.
        needed = max(math.ceil(needed * counts.calls / at_worst.sample), counts.calls + 1)
    return [
        f"the failure rate may be up to {high:.1%}, and to show that it is within --max-failures "
        f"{settings.max_failures} takes {'about ' if counts.unlistened else ''}{needed:,} calls, if no more fail"
    ]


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
    broke = f"{counts.broken:,} of {counts.judged:,} {'call' if counts.judged == 1 else 'calls'} broke"
    if round(counts.failures) > counts.broken:
        return f"{broke} (about {counts.failures:,.0f}, going by those that were listened to)"
    return broke
