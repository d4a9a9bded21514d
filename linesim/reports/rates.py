"""Pass rates, for every report."""

from collections import Counter

from linesim.record.run import Cell, Result, Run
from linesim.reports.text import in_words, rate_in_words


def unjudged_in(run: Run) -> Counter[Cell]:
    """How many of each cell's calls were not judged, or never placed. An interval over those would be made up."""
    missing = Counter({result.cell: result.calls for result in run.results})
    return missing - Counter(call.cell for call in run.calls if call.verdict != "not_judged")


def omitted_in_words(run: Run) -> str | None:
    """Says that a report shows only some of the run's calls, or returns None if it shows them all."""
    if (run.placed or 0) <= len(run.calls):
        return None
    return (
        f"This shows only {len(run.calls):,} of the run's {run.placed:,} calls. "
        f"The whole run was {in_words(run.verdict)}."
    )


def held_in_words(result: Result, unjudged: int) -> str:
    if unjudged:
        return f"{result.held} of {result.calls} ({unjudged} not judged)"
    return rate_in_words(result.held, result.calls)


def flaky_cells(run: Run) -> set[Cell]:
    """Those in which the same call both held and broke."""
    broke = {(call.cell, call.variant) for call in run.calls if call.verdict == "broken"}
    return {call.cell for call in run.calls if call.verdict == "held" and (call.cell, call.variant) in broke}
