"""Judges a record in full: the judges that must wait on a model or on the user's code, and then the panel."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from linesim.errors import own_fault
from linesim.judges.actions import tools_unreadable, unreadable
from linesim.judges.assertions import assertion_checks
from linesim.judges.background import off_loop
from linesim.judges.checks import LEFT_OUT, Finding, Scope, scopes
from linesim.judges.model import ModelJudge
from linesim.judges.own import own_checks
from linesim.judges.panel import judge, verdict_of
from linesim.judges.redacted import allow_for_redaction
from linesim.record.call import CallRecord, Check
from linesim.scenarios.expect import Expect, ReplyExpect
from linesim.scenarios.golden import Golden
from linesim.scenarios.matchers import rubrics_in


def needs_model(golden: Golden) -> bool:
    expects = [*(step.expect for step in golden.input), golden.expect]
    return any(expect.rubric or any(_field_rubrics(expect)) for expect in expects) or any(
        assertion.kind == "llm-rubric" for assertion in golden.assertions
    )


@dataclass(frozen=True)
class Jury:
    """Rule judges compare a secret's real value. Models and the user's own code get the record redacted."""

    model: ModelJudge
    folder: Path = Path()
    """The project's: Python judges are imported from it, and a record's `source` is relative to it."""
    black_box: bool = False

    async def judge(self, record: CallRecord) -> None:
        """Fills in the record's checks and its verdict."""
        record.black_box |= self.black_box
        try:
            outside = [] if record.stopped is not None or not record.listened else await self._outside(record)
        except Exception as error:
            outside = [Check(judge="rubric", verdict="not_judged", reason=str(own_fault(error)))]
        judged = record.model_copy()
        await off_loop(self._judge_by_rules, judged, outside)
        record.checks, record.verdict = judged.checks, judged.verdict

    def _judge_by_rules(self, record: CallRecord, outside: list[Check]) -> None:
        judge(record, outside)
        if record.earlier:
            record.checks = allow_for_redaction(record, self.model.secrets)
            record.verdict = verdict_of(record)

    async def _outside(self, record: CallRecord) -> list[Check]:
        checks = [check for scope in scopes(record) for check in await self._rubric_checks(scope)]
        home = self.folder / Path(record.source or "golden").parent
        return [
            *checks,
            *await assertion_checks(record, self.model, home),
            *await own_checks(record, self.folder, self.model.secrets),
        ]

    async def _rubric_checks(self, scope: Scope) -> list[Check]:
        step = scope.step
        rubrics: list[tuple[str, Finding | None]] = [
            (f"Of the agent's reply to step {step}: {rubric}" if step else rubric, None)
            for rubric in scope.expect.rubric
        ]
        for source, rubric in _field_rubrics(scope.expect):
            rubrics.append((rubric, tools_unreadable(scope) if source == "tool" else unreadable(scope)))
        checks = []
        for rubric, hidden in rubrics:
            if self.model.model is not None and (hidden or scope.is_left_out):
                checks.append(scope.check("rubric", hidden or LEFT_OUT))
            else:
                checks.append(await self.model.check("rubric", rubric, scope.record, step))
        return checks


def _field_rubrics(expect: ReplyExpect) -> Iterator[tuple[str, str]]:
    """Yields each rubric that stands in a field's place, after the type of the event that has the field."""
    for tool in (*expect.tools, *expect.tools_in_order):
        for path, rubric in rubrics_in(tool.args):
            yield "tool", f'Of the argument "{path}" with which the agent called {tool.name}: {rubric}'
    for path, rubric in rubrics_in(expect.outcome if isinstance(expect, Expect) else None):
        yield "outcome", f'Of the field "{path}" in the agent\'s last outcome: {rubric}'
