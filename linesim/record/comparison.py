"""The record of how a run differs from an earlier one."""

from typing import Literal

from pydantic import Field

from linesim.record.call import Verdict
from linesim.record.stored import StoredModel

Measure = Literal["failure_rate", "latency_ms", "word_error_rate"]

_NAMES: dict[Measure, str] = {
    "failure_rate": "the failure rate",
    "latency_ms": "the latency",
    "word_error_rate": "the agent's word error rate",
}


class MeasureChange(StoredModel):
    """One measure in both runs, and whether the difference stands out from the noise."""

    measure: Measure
    judge: str | None = None
    """Between two imports, this is the judge whose failure rate it is."""
    before: float
    after: float
    calls_before: int
    calls_after: int
    p: float | None
    """The one-sided p-value of the difference, or None if there are too few calls for one."""
    stands_out: bool

    @property
    def is_worse(self) -> bool:
        return self.stands_out and self.after > self.before

    def in_words(self) -> str:
        before, after = (
            f"{x:.0f} ms" if self.measure == "latency_ms" else f"{x:.1%}" for x in (self.before, self.after)
        )
        shift = f"stayed at {after}" if before == after else f"went from {before} to {after}"
        chance = ""
        if self.p is not None and before != after:
            chance = f", p = {self.p:.1g}" if self.p >= 1e-4 else ", p < 0.0001"
        name = _NAMES[self.measure] + (f" of `{self.judge}`" if self.judge else "")
        return f"{name} {shift} ({self.calls_before} and {self.calls_after} calls{chance})"


class VerdictChange(StoredModel):
    """A golden whose verdict changed. Its verdict is None in a run that lacks it."""

    name: str
    before: Verdict | None
    after: Verdict | None


class Comparison(StoredModel):
    """The comparison of two runs, which are named by their ids."""

    before: str
    after: str
    verdict: Verdict
    """This is `broken` for a regression, and `not_judged` if one was neither shown nor ruled out."""
    changes: list[MeasureChange] = Field(default=[])
    flips: list[VerdictChange] = Field(default=[])
    flaky: list[str] = Field(default=[])
    """The goldens that held only on a retry in the later run. Their failed attempts are the ones compared."""
    quarantined: list[str] = Field(default=[])
    """The goldens that are quarantined in the later run, and so were not compared."""
    unsettled: bool = False
    """Whether a golden went from held to broken in too few calls to tell that from chance."""
    calls_to_settle: int | None = None
    """How many calls of each golden, in each run, would be enough to tell."""
