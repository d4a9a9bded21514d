"""The record of a run, and how verdicts add up."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import Field

from linesim.record.call import FORMAT, CallSummary, Stored, Verdict

_ROUNDING = 1e-9


class Result(Stored):
    """One golden, over all its iterations."""

    name: str
    verdict: Verdict
    calls: int
    held: int


class Run(Stored):
    format: int = FORMAT
    id: str
    label: str | None = None
    verdict: Verdict = "not_judged"
    started: datetime
    finished: datetime | None = None
    interrupted: bool = False
    seed: int
    pass_rate: float
    results: list[Result] = Field(default=[])
    calls: list[CallSummary] = Field(default=[])

    def calls_of(self, result: Result) -> list[CallSummary]:
        return [call for call in self.calls if call.name == result.name]

    @property
    def exit_status(self) -> int:
        return 130 if self.interrupted else {"held": 0, "broken": 1}.get(self.verdict, 2)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    order: tuple[Verdict, ...] = ("broken", "not_judged", "held")
    return next((verdict for verdict in order if verdict in found), "skipped")


def tally(name: str, calls: Sequence[CallSummary], planned: int, pass_rate: float) -> Result:
    """Calls that were not judged, or never placed, count against the rate."""
    verdicts = [call.verdict for call in calls]
    held, counted = verdicts.count("held"), planned - verdicts.count("skipped")
    verdict: Verdict
    if not counted:
        verdict = "skipped"
    elif held / counted >= pass_rate - _ROUNDING:
        verdict = "held"
    else:
        verdict = "broken" if "broken" in verdicts else "not_judged"
    return Result(name=name, verdict=verdict, calls=planned, held=held)
