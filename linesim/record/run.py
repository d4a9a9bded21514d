"""The record of a run, and how verdicts add up."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from pydantic import Field

from linesim.config.spec import RunKind, RunSpec
from linesim.record.blame import Blame
from linesim.record.call import FORMAT, CallSummary, CaseKey, EarlierVerdict, StoredModel, Verdict
from linesim.record.comparison import Comparison
from linesim.record.margin import Margin
from linesim.record.soak import SoakSummary
from linesim.record.status import NOT_JUDGED, exit_status

_ROUNDING = 1e-9


class CaseNamer:
    """Names a case by its golden, and by its agent and line where those vary in the run."""

    def __init__(self, keys: Sequence[CaseKey]) -> None:
        self._varying = [part for part in (1, 2) if len({key[part] for key in keys}) > 1]
        self.is_matrix = bool(self._varying)

    def __call__(self, key: CaseKey) -> str:
        return f"{key[0]} [{'; '.join(key[part] for part in self._varying)}]" if self.is_matrix else key[0]


class CaseResult(StoredModel):
    """The result of one golden with one agent on one line, over all its iterations."""

    name: str
    agent: str
    line: str
    verdict: Verdict
    calls: int
    held: int

    @property
    def case_key(self) -> CaseKey:
        return CaseKey(self.name, self.agent, self.line)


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
    margins: list[Margin] = Field(default=[])
    baseline: Comparison | None = None
    blames: list[Blame] = Field(default=[])
    soak: SoakSummary | None = None
    placed: int | None = None
    """How many calls it has, for a reader that leaves them out."""
    calls: list[CallSummary] = Field(default=[])
    earlier: list[EarlierVerdict] = Field(default=[])

    def work_out_verdict(
        self, planned: Mapping[CaseKey, int], counted: Mapping[CaseKey, Counter[Verdict]] | None = None
    ) -> None:
        """Work out the results and the verdict, from the calls or else from their verdicts as `counted`.

        `planned` has how many calls each case was to get.
        """
        by_key = {key: Counter[Verdict]() for key in planned} | dict(counted or {})
        for call in self.calls if counted is None else ():
            by_key.setdefault(call.case_key, Counter())[call.verdict] += 1
        self.results = [
            case_result(key, verdicts, max(planned.get(key, 0), verdicts.total()), self.pass_rate)
            for key, verdicts in by_key.items()
        ]
        verdict = worst(result.verdict for result in self.results) if any(by_key.values()) else "not_judged"
        self.verdict = "not_judged" if self.interrupted and verdict == "held" else verdict

    def calls_of(self, result: CaseResult) -> list[CallSummary]:
        return [call for call in self.calls if call.case_key == result.case_key]

    @property
    def exit_status(self) -> int:
        if self.error is not None:
            return NOT_JUDGED
        return exit_status([self.verdict], interrupted=self.interrupted)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    present = set(verdicts)
    order: tuple[Verdict, ...] = ("broken", "not_judged", "held")
    return next((verdict for verdict in order if verdict in present), "skipped")


def case_result(key: CaseKey, verdicts: Counter[Verdict], planned: int, pass_rate: float) -> CaseResult:
    """Return one case's result. Calls that were not judged, or never placed, count against the rate."""
    held, counted = verdicts["held"], planned - verdicts["skipped"]
    verdict: Verdict
    if not counted:
        verdict = "skipped"
    elif held / counted >= pass_rate - _ROUNDING:
        verdict = "held"
    else:
        verdict = "broken" if verdicts["broken"] else "not_judged"
    name, agent, line = key
    return CaseResult(name=name, agent=agent, line=line, verdict=verdict, calls=planned, held=held)
