"""The record of a run, and how verdicts add up."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from pydantic import Field

from linesim.config.spec import RunKind, RunSpec
from linesim.record.blame import Blame
from linesim.record.call import FORMAT, CallSummary, CaseKey, EarlierVerdict, Verdict
from linesim.record.callers import CallerResult, CallerTally
from linesim.record.comparison import Comparison
from linesim.record.imported import ImportSummary
from linesim.record.margin import Margin
from linesim.record.menu import MenuNode
from linesim.record.results import CaseResult, ResultTally
from linesim.record.shard import SuiteDigest
from linesim.record.soak import SoakSummary
from linesim.record.status import HELD, NOT_JUDGED, exit_status
from linesim.record.stored import StoredModel


class CaseNamer:
    """Names a case by its golden, and by its agent, line, voice and pace where those vary in the run."""

    def __init__(self, keys: Collection[CaseKey]) -> None:
        self.varying = [axis for axis in CaseKey._fields[1:] if len({getattr(key, axis) for key in keys}) > 1]
        self.is_matrix = bool(self.varying)

    def __call__(self, key: CaseKey) -> str:
        return (
            f"{key.scenario} [{'; '.join(map(key.label, self.varying))}]" if self.is_matrix else key.scenario
        )

    def row(self, key: CaseKey) -> str:
        """Return the heading of the key's row in a table. Voices are many, so they share no column with other axes."""
        is_in_row = "voice" in self.varying and len(self.varying) > 1
        return f"{key.scenario} [{key.label('voice')}]" if is_in_row else key.scenario

    def column(self, key: CaseKey) -> str:
        axes = [axis for axis in self.varying if axis != "voice"] or self.varying or ["line"]
        return ", ".join(map(key.label, axes))


class Run(StoredModel):
    """What run.json holds."""

    format: int = FORMAT
    id: str
    label: str | None = None
    kind: RunKind = "test"
    verdict: Verdict = "not_judged"
    started: datetime
    finished: datetime | None = None
    interrupted: bool = False
    error: str | None = None
    """The cause, if it was a failure of linesim's or of the disk that interrupted the run."""
    seed: int
    pass_rate: float
    setup: RunSpec = RunSpec()
    results: list[CaseResult] = Field(default=[])
    voices: dict[str, str] = Field(default={})
    """The words that describe each voice of a run that names several, where linesim knows the voice."""
    callers: list[CallerResult] = Field(default=[])
    """How each agent did with each voice and at each pace, in a run that has several."""
    margins: list[Margin] = Field(default=[])
    baseline: Comparison | None = None
    blames: list[Blame] = Field(default=[])
    soak: SoakSummary | None = None
    menu: MenuNode | None = None
    imports: ImportSummary | None = None
    suite: SuiteDigest | None = None
    """It is set for a shard."""
    merged: list[str] = Field(default=[])
    """The ids of the shards that this run was merged from."""
    placed: int | None = None
    """How many calls it has, for a reader that leaves them out."""
    calls: list[CallSummary] = Field(default=[])
    earlier: list[EarlierVerdict] = Field(default=[])

    def work_out_verdict(self, planned: Mapping[CaseKey, int], tally: ResultTally | None = None) -> None:
        """Work out the results and the verdict, from the `tally` or else from the calls.

        `planned` has how many calls each case was to get. A quarantined golden has no part in the verdict.
        """
        if tally is None:
            tally = ResultTally(self.calls)
            self.compare_callers()
        fail_flaky = bool(self.setup.settings.get("fail_flaky"))
        self.results = tally.results(planned, self.pass_rate, fail_flaky=fail_flaky)
        deciding = (result.verdict for result in self.results if result.status != "quarantined")
        verdict = worst(deciding) if tally and not self.is_all_quarantined else "not_judged"
        if self.imports is not None and self.imports.earlier:
            verdict = worst([*(result.verdict for result in self.results), *self.imports.earlier])
        if self.is_idle_shard:
            verdict = "skipped"
        self.verdict = "not_judged" if self.interrupted and verdict == "held" else verdict

    def compare_callers(self, tally: CallerTally | None = None) -> None:
        """Work out `callers`, from the tally or else from the calls. A margin search breaks calls on purpose."""
        if tally is None:
            tally = CallerTally()
            for call in self.calls:
                tally.add(call)
        self.callers = [] if self.kind == "margin" else tally.results(self.voices)

    @property
    def flaky(self) -> int:
        """The number of results that held only on a retry."""
        return sum(result.flaky for result in self.results)

    @property
    def quarantined(self) -> int:
        """The number of results that are quarantined."""
        return sum(result.status == "quarantined" for result in self.results)

    @property
    def is_all_quarantined(self) -> bool:
        """Whether every golden that was called is quarantined, so that nothing could have failed the run."""
        return {result.status for result in self.results} - {"skipped"} == {"quarantined"}

    @property
    def is_idle_shard(self) -> bool:
        """Whether it is a finished shard that got no golden, or only skipped and quarantined ones. That is no error."""
        is_whole = self.suite is not None and self.finished is not None and not self.interrupted
        return is_whole and all(result.status in ("skipped", "quarantined") for result in self.results)

    @property
    def exit_status(self) -> int:
        if self.error is not None:
            return NOT_JUDGED
        if self.is_idle_shard:
            return HELD
        return exit_status([self.verdict], interrupted=self.interrupted)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    present = set(verdicts)
    order: tuple[Verdict, ...] = ("broken", "not_judged", "held")
    return next((verdict for verdict in order if verdict in present), "skipped")
