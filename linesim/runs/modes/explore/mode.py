"""Places the calls that walk a keypad menu, one at a time, and keeps its tree in the run."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from linesim.config.project import Project
from linesim.config.spec import ExploreSettings, RunSpec
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.language.menu_wording import ends_call, navigates
from linesim.language.menus import read_menu
from linesim.record.call import CallRecord, Check
from linesim.record.menu import MenuNode
from linesim.record.run import Run, worst
from linesim.runs.call import Call
from linesim.runs.cases import Planner, SpokenSetup
from linesim.runs.modes.explore.outcomes import Finding
from linesim.runs.modes.explore.search import MenuSearch
from linesim.runs.plan import Notice, plan_run
from linesim.runs.runner import Runner, Workload
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import LoadedGolden
from linesim.scenarios.step import Step
from linesim.userfiles.validation import Document

_MAX_FAILURES_IN_A_ROW = 3
_BEFORE_KEY_MS = 200  # A key is rendered this long before it is sent.


class ExploreMode:
    """Walks the menu of one agent."""

    def __init__(self, spec: RunSpec, project: Project) -> None:
        if len(set(spec.agents)) > 1:
            raise LinesimError("A menu is explored at one agent. Give --agent once.")
        self._settings = spec.explore or ExploreSettings()
        self._search = MenuSearch(self._settings)
        spec = spec.with_defaults(
            iterations=1, retries=0, concurrency=1, **({"recognise": 1} if spec.voice else {})
        )
        golden = Golden(name="menu", input=[Step(dtmf="0")])  # Each call replaces the step with its own.
        self.plan = plan_run(spec, project, [LoadedGolden(golden, Document(Path("menu"), {}, {}), ())])
        self.root = self._search.root

    def prepare(self, planner: Planner) -> Workload:
        case = replace(planner.cases(self.plan.goldens)[0], source=None, keypad_caller=self._search.walk)
        if isinstance(case.setup, SpokenSetup) and case.setup.agent.calls_us:
            raise LinesimError("That agent calls linesim, and a menu can only be explored by calling it.")
        calls, keys = pluralise(self._settings.max_calls, "call"), pluralise(self._settings.depth, "key")
        return Workload(
            [case], 1, [Notice("Cap", f"{calls} at most, one at a time, with up to {keys} in each")]
        )

    async def run(self, runner: Runner) -> None:
        runner.writer.run.menu, runner.writer.conclude = self.root, self._conclude
        why = "the run was interrupted"
        try:
            why = await self._place_calls(runner) or why
        finally:
            self._search.finish(why)

    async def _place_calls(self, runner: Runner) -> str | None:
        """Return the limit that ended the calls, if one did."""
        search, failures = self._search, 0
        for number in range(1, self._settings.max_calls + 1):
            if runner.minutes.is_reached:
                return "--max-minutes was reached"
            if failures == _MAX_FAILURES_IN_A_ROW:
                return f"{failures} calls in a row failed"
            if runner.interrupted.is_set() or not search.begin_call():
                return None
            session = await runner.dial(replace(runner.workload.cases[0], iteration=number))
            record = session.call.record
            if search.keypad is not None and search.keypad.steps:
                record.golden = record.golden.model_copy(update={"input": search.keypad.steps})
            failures = failures + 1 if search.finding is None else 0
            search.end_call(record.id, await self._finding(runner, session.call), record.transferred_to)
            await runner.conclude(session, review=partial(_judge_by_menu, search.target))
        return f"--max-calls {self._settings.max_calls} was reached"

    async def _finding(self, runner: Runner, call: Call) -> Finding:
        """Return what the call found, unless it failed, or linesim itself may have caused its dead end."""
        finding, record = self._search.finding, call.record
        if finding is None:
            return Finding("unknown", record.stopped.reason if record.stopped else str(call.case.obstacle))
        if finding.outcome != "dead_end" or record.mode == "written" or self._search.target is self.root:
            return finding
        key = record.turns_of("caller")[-1]
        if any(
            key.start_ms - _BEFORE_KEY_MS < each.at_ms + each.late_ms and each.at_ms < key.end_ms
            for each in record.stalls
        ):
            doubt = "linesim's own clock was late while it pressed the key"
        elif any(each.start_ms < key.start_ms < each.end_ms for each in record.speech):
            doubt = "the key was pressed while the agent spoke"
        elif finding.may_be_transfer and not (record.shows_transfers or record.transport == "sip"):
            doubt = f"a transfer looks the same over {record.transport}"
        elif not await self._is_key_confirmed(runner, call, key.step - 1):
            doubt = "a second recogniser did not hear the menu offer that key"
        else:
            return finding
        return Finding("unknown", f"{finding.reason}, but {doubt}")

    async def _is_key_confirmed(self, runner: Runner, call: Call, step: int) -> bool:
        """Return whether another recogniser hears the key offered, and not as a way to repeat or to leave."""
        node, record = self._search.target, call.record.copy_with_turns()
        if runner.media is None or (turn := record.turn("agent", step)) is None:
            return False
        await runner.media[1].hear_again(record, turn := turn.model_copy(deep=True), call.recording)
        opinions = zip(*(phrase.transcripts for phrase in turn.phrases or []), strict=False)
        labels = [
            read_menu(" ".join(each.text for each in texts)).label_of(node.keys[-1]) for texts in opinions
        ]
        kind = navigates(node.label), ends_call(node.label)
        return any(label is not None and (navigates(label), ends_call(label)) == kind for label in labels)

    def _conclude(self, run: Run) -> None:
        run.verdict = worst(node.verdict for node in self.root.walk())


def _judge_by_menu(node: MenuNode, record: CallRecord) -> None:
    """A call is judged only on where it ended, since no golden says what the agent should have done."""
    outcome = node.outcome.replace("_", " ")
    found = (
        node.reason if node.outcome == "unknown" else f"{outcome} ({node.reason})" if node.reason else outcome
    )
    record.verdict = node.verdict
    record.checks = [Check(judge="menu", verdict=node.verdict, reason=f"{node.name}: {found}")]
