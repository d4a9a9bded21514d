"""Judges a record in full: the judges that must wait on a model or on the user's code, and then the panel."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from linesim.errors import own_fault
from linesim.judges.assertions import assertion_checks
from linesim.judges.checks import NEEDS_AUDIO
from linesim.judges.model import ModelJudge
from linesim.judges.own import own_checks
from linesim.judges.panel import judge
from linesim.record.call import CallRecord, Check
from linesim.scenarios.golden import Golden
from linesim.scenarios.matchers import rubrics_in


def needs_model(golden: Golden) -> bool:
    return any(_rubrics(golden)) or any(assertion.kind == "llm-rubric" for assertion in golden.assertions)


@dataclass(frozen=True)
class Jury:
    model: ModelJudge
    folder: Path = Path()
    """The project's: Python judges are imported from it, and a record's `source` is relative to it."""

    async def judge(self, record: CallRecord) -> None:
        """Fills in the record's checks and its verdict."""
        try:
            outside = [] if record.stopped is not None or not record.listened else await self._outside(record)
        except Exception as error:
            outside = [Check(judge="rubric", verdict="not_judged", reason=str(own_fault(error)))]
        judge(record, outside)

    async def _outside(self, record: CallRecord) -> list[Check]:
        checks = []
        for step, rubric in _rubrics(record.golden):
            if step and record.mode == "written" and record.golden.input[step - 1].is_audio_only:
                checks.append(Check(judge="rubric", verdict="skipped", reason=NEEDS_AUDIO, step=step))
            else:
                checks.append(await self.model.check("rubric", rubric, record, step))
        home = self.folder / Path(record.source or "golden").parent
        return [
            *checks,
            *await assertion_checks(record, self.model, home),
            *await own_checks(record, self.folder),
        ]


def _rubrics(golden: Golden) -> Iterator[tuple[int | None, str]]:
    for step, expect in [*enumerate((step.expect for step in golden.input), 1), (None, golden.expect)]:
        yield from (
            (step, f"Of the agent's reply to step {step}: {rubric}" if step else rubric)
            for rubric in expect.rubric
        )
        for tool in (*expect.tools, *expect.tools_in_order):
            for path, rubric in rubrics_in(tool.args):
                yield step, f'Of the argument "{path}" with which the agent called {tool.name}: {rubric}'
    for path, rubric in rubrics_in(golden.expect.outcome):
        yield None, f'Of the field "{path}" in the agent\'s last outcome: {rubric}'
