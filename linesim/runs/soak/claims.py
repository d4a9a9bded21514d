"""What a soak that holds has shown: a failure rate under the limit, for every golden, at the load asked for."""

import bisect
from collections.abc import Iterator, Sequence

from linesim.config.soak import SoakSettings
from linesim.record.soak import SoakSummary
from linesim.runs.call import Planned
from linesim.runs.statistics import interval
from linesim.runs.written import WrittenCase

_MOST_COUNTED = 10**12
_LOAD_TOLERANCE = 0.05
_LEAST_WAIT_S = 1.0


def with_concurrency(settings: SoakSettings, concurrency: int) -> SoakSettings:
    """Fills in the number of calls at once. One that was asked for stays, even if the cap is under it."""
    return settings.model_copy(update={"concurrency": max(concurrency, settings.concurrency or 1)})


def to_be_called(planned: Planned) -> bool:
    """Whether the soak owes this call. A golden that asks to be left out of this kind of run is not owed."""
    golden = getattr(planned.case, "golden", None)
    if golden is None:
        return True
    other_kind = golden.spoken_only if isinstance(planned.case, WrittenCase) else golden.history is not None
    return not (golden.draft or other_kind)


def calls_needed(share: float, failures: int = 0) -> int:
    """Returns the fewest calls with which so many failures have a 95% interval that ends within `share`."""
    return bisect.bisect_left(
        range(_MOST_COUNTED), True, max(failures, 1), key=lambda calls: interval(failures, calls)[1] <= share
    )


def reasons_it_cannot_hold(settings: SoakSettings, planned: Sequence[Planned]) -> Iterator[str]:
    """Yields what is known before dialling. Such a soak can still break, so it is worth placing."""
    cap, start = settings.cap, "this soak cannot hold"
    if settings.allowed_share and cap < (needed := calls_needed(settings.allowed_share)):
        yield (
            f"{start}: --max-failures {settings.max_failures} needs {needed:,} calls even if none fails, "
            f"and the cap is {cap:,}. Raise --max-calls"
        )
    if cap < (owed := sum(map(to_be_called, planned))):
        yield (
            f"{start}: it takes {owed:,} calls to call each golden on each line with each agent, "
            f"and the cap is {cap:,}. Raise --max-calls"
        )
    if cause := _capped_under_concurrency(settings):
        yield f"{start}: {cause}"


def gaps(summary: SoakSummary, *, concurrency_was_set: bool) -> Iterator[str]:
    """Yields what was asked of a soak that has ended, and was not done."""
    settings, load = summary.settings, summary.load
    if summary.ended == "usual_cap":
        yield f"the cap of {summary.cap:,} calls came before the duration was over (raise it with --max-calls)"
    if summary.uncalled:
        yield f"{summary.uncalled:,} of the goldens, counted on each line with each agent, had no call"
    if summary.ended == "max_calls" and settings.ramp > load.dialling_s:
        yield "the cap came before the ramp was over, so the full load was never reached"
    if cause := _capped_under_concurrency(settings):
        yield cause
    if settings.rate is not None:
        if load.missed > _LOAD_TOLERANCE * (due := load.missed + summary.total.calls):
            yield f"the rate was not reached: {load.missed:,} of {due:,} calls could not be dialled in time"
    elif concurrency_was_set and settings.most_at_once > 1:
        waited_s = load.waited_for_judging_s + load.waited_for_agent_s
        if waited_s > max(_LOAD_TOLERANCE * load.dialling_s, _LEAST_WAIT_S):
            yield (
                f"the load was not reached: fewer than {settings.most_at_once} calls were up "
                f"for {waited_s:.0f} of {load.dialling_s:.0f} s"
            )


def _capped_under_concurrency(settings: SoakSettings) -> str | None:
    if settings.rate is not None or settings.most_at_once <= settings.cap:
        return None
    return (
        f"the cap of {settings.cap:,} is under the {settings.most_at_once} calls at once that were asked for"
    )
