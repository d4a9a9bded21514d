"""Everything that can be settled before dialling: which calls to place, and the audio that they will say."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from linesim.caller.script import Script
from linesim.caller.synthesis import StepSynthesiser, opening
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.acoustics import PreparedSpeech
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan
from linesim.line.seeding import SeededRandom
from linesim.record.run import CaseKey
from linesim.runs.agents import Agent
from linesim.scenarios.expect import Budgets
from linesim.scenarios.golden import Golden, ReplayedCall, Step
from linesim.scenarios.load import LoadedGolden
from linesim.speech.engines import VoiceSource
from linesim.userfiles.validation import KeyPath

MAX_CALLS = 100_000


@dataclass(frozen=True)
class Case:
    """One call to place."""

    agent: Agent
    script: Script
    line: LinePlan
    rehearsal: StepSynthesiser
    source: str | None
    iteration: int = 1
    crowded: bool = False
    recognise: float = 1.0

    @property
    def listened(self) -> bool:
        """Whether it is in the sample of calls that are transcribed."""
        return self.line.randomness.of("call", "recognition").random() < self.recognise

    @property
    def golden(self) -> Golden:
        return self.script.golden

    @property
    def cell(self) -> CaseKey:
        return self.golden.name, self.agent.name, self.line.line.label

    @property
    def inapplicable(self) -> str | None:
        """Why the call is skipped, if it is."""
        if self.golden.history is not None:
            return "a frozen conversation can only be written"
        if self.golden.pickup != "hello" and not self.agent.calls_us:
            return f"`pickup: {self.golden.pickup}` is for an agent that calls us"
        return None

    def with_seed(self, seed: int) -> "Case":
        return replace(self, line=replace(self.line, randomness=replace(self.line.randomness, seed=seed)))


def check_size(calls: int) -> None:
    if calls > MAX_CALLS:
        raise LinesimError(f"That is {calls:,} calls. A run places {MAX_CALLS:,} at most.")


def with_defaults(golden: Golden, budgets: Budgets | None, language: str | None) -> Golden:
    given = budgets.model_dump(exclude_none=True) if budgets and golden.input else {}
    unset = {name: value for name, value in given.items() if getattr(golden.expect, name) is None}
    languages = golden.language or ([language] if language else [])
    return golden.model_copy(update={"expect": golden.expect.model_copy(update=unset), "language": languages})


def line_for(project: Project, found: LoadedGolden, asked: Line) -> Line:
    """The golden's own, where the run names none."""
    if found.golden.line is None or not asked.is_unnamed_and_clean:
        return asked
    try:
        return project.resolve_line(found.golden.line, found.document.path.parent)
    except LinesimError as error:
        raise found.error(("line",), str(error)) from None


def check_recordings(goldens: Sequence[LoadedGolden]) -> None:
    """A missing file is reported at once, before any model is fetched."""
    for found in goldens:
        steps = [(("input", index, "play"), step.play) for index, step in enumerate(found.golden.input)]
        for place, written in [(("audio",), found.golden.audio), *steps]:
            if written is not None and not (path := found.path_of(written)).is_file():
                cause = f"there is no audio file at {path}. Paths are relative to the golden's own file."
                raise found.error(place, cause)


class Planner:
    def __init__(self, project: Project, casting: VoiceSource) -> None:
        self._project, self._run, self._casting = project, project.config.run, casting

    def cases(
        self, goldens: Sequence[LoadedGolden], agents: Sequence[Agent], lines: Sequence[Line], pace: float = 1
    ) -> list[Case]:
        """The whole matrix. A golden has the same chance on every line and with every agent."""
        check_size(len(goldens) * len(agents) * len(lines) * self._run.iterations)
        cells = [
            self._case(found, agent, line, pace)
            for agent, line, found in itertools.product(agents, lines, goldens)
        ]
        return [
            replace(
                cell,
                iteration=iteration,
                line=replace(cell.line, randomness=self._chance(cell.golden, iteration)),
            )
            for iteration in range(1, self._run.iterations + 1)
            for cell in cells
        ]

    def _chance(self, golden: Golden, iteration: int) -> SeededRandom:
        seed = self._run.seed if golden.seed is None or "seed" in self._run.model_fields_set else golden.seed
        replays = golden.replays or ReplayedCall(name=golden.name)
        return SeededRandom(seed, replays.name, replays.iteration + iteration - 1)

    def _case(self, found: LoadedGolden, agent: Agent, line: Line, pace: float) -> Case:
        golden = with_defaults(
            found.golden.as_recorded(), self._project.config.budgets, agent.target.settings.language
        )
        plan = LinePlan.of(line_for(self._project, found, line), SeededRandom(), agent.transport.rate)
        language = golden.main_language
        voice = self._casting.caller(language if any(step.spoken for step in golden.input) else "en")
        rehearsal = StepSynthesiser(
            voice, partial(self._casting.bystander, language), plan.rate, plan.line.handset, language, pace
        )
        timeout_ms = golden.reply_timeout_ms or max(
            self._run.reply_timeout_ms, _longest_budget_ms(golden) + 1000
        )
        script = Script(golden, [], [], timeout_ms, golden.reply_gap_ms or self._run.reply_gap_ms)
        source, crowded = self._project.relative(found.document.path), self._run.is_crowded
        case = Case(agent, script, plan, rehearsal, source, crowded=crowded, recognise=self._run.recognise)
        return case if case.inapplicable or golden.draft else replace(case, script=_rehearsed(found, case))


def _rehearsed(found: LoadedGolden, case: Case) -> Script:
    golden, rehearsal, first = case.golden, case.rehearsal, None

    def speech(place: KeyPath, step: Step) -> PreparedSpeech:
        try:
            return rehearsal.step(step, found.path_of)
        except LinesimError as error:
            raise found.error(place, str(error)) from None

    steps = [speech(("input", n), step) for n, step in enumerate(golden.input)]
    answers = [speech(("when", n), Step(say=when.say)) for n, when in enumerate(golden.when)]
    if case.agent.calls_us and (
        golden.pickup == "voicemail" or (golden.pickup == "hello" and golden.greeting)
    ):
        first = rehearsal.sound(opening(golden.pickup, rehearsal.voice), golden.pickup)
    return replace(case.script, speech=steps, answers=answers, opening=first)


def _longest_budget_ms(golden: Golden) -> float:
    names, steps = ("latency_ms", "answer_ms", "greeting_ms"), range(len(golden.input) + 1)
    return max(golden.budget(name, step) or 0 for name in names for step in steps)
