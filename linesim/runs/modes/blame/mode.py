"""Retries a run's failures. The retries are a run of their own inside its folder, and change no verdict."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from linesim.audio.samples import Audio
from linesim.clock import TICK_MS
from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.errors import LinesimError
from linesim.language.tables import base_language
from linesim.line.conditions import Line
from linesim.record.blame import Blame, DamagedWord
from linesim.record.branches import index_in_golden
from linesim.record.call import CallRecord, CallSummary, CaseKey
from linesim.record.pins import has_pins, with_text_for_pins
from linesim.record.reader import open_call
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.runs.call import Interrupted
from linesim.runs.callers import CallerProfile
from linesim.runs.cases import Case, Planner, SpokenSetup, TextPlanner
from linesim.runs.data.cases import with_recorded_data
from linesim.runs.modes.blame.diagnosis import Diagnosis, is_explicable
from linesim.runs.plan import RunPlan
from linesim.runs.replay import recorded_line
from linesim.runs.runner import Runner
from linesim.scenarios.filling import PIN_PLACEHOLDER
from linesim.scenarios.golden import ReplayedCall
from linesim.scenarios.load import LoadedGolden
from linesim.speech.word_timing import word_times
from linesim.userfiles.validation import Document

MAX_EXPLAINED = 10

_PHONE_RATE = 8000


@dataclass(frozen=True)
class FailedCall:
    """A stored call that is to be explained, with the line that it had."""

    record: CallRecord
    line: Line

    @classmethod
    def load(cls, plan: RunPlan, folder: Path, call: CallSummary) -> "FailedCall":
        record = open_call(call_folder(folder, call.id))
        return cls(record, recorded_line(plan.project, record, plan.lines))

    def golden(self, project: Project) -> LoadedGolden:
        """Return a golden that says the same steps with the same noise and losses, on any line."""
        record, first = self.record, self.record.golden.replays or ReplayedCall(name=self.record.name)
        replays = ReplayedCall(name=first.name, iteration=first.iteration + record.iteration - 1)
        golden = record.written_golden.model_copy(update={"replays": replays, "line": None})
        if has_pins(record):  # A mask has no tones. Each retry takes the PINs from the environment.
            golden = with_text_for_pins(golden, PIN_PLACEHOLDER)
        return LoadedGolden(golden, Document(project.folder / (record.source or "golden"), {}, {}), ())


class RetryRunner:
    """Places the retries of one failed call."""

    def __init__(self, runner: Runner, failure: FailedCall) -> None:
        self._runner, self._failure, self._record = runner, failure, failure.record

    async def explain(self) -> Blame:
        record, line = self._record, self._failure.line
        try:
            blame = await Diagnosis(record, line, self).run()
            if isinstance(setup := self._case(self._runner.planner, line).setup, SpokenSetup):
                blame.words = await asyncio.to_thread(lambda: list(_damaged_words(record, setup)))
        except Interrupted:
            raise
        except LinesimError as error:
            return Blame(call=record.id, name=record.name, cause="unknown", reason=str(error))
        return blame

    async def on_line(self, line: Line) -> CallRecord:
        return await self._place(self._case(self._runner.planner, line))

    async def as_usual_caller(self) -> CallRecord | None:
        case = self._case(self._runner.planner, Line(), CallerProfile(pace=1))
        assert isinstance(case.setup, SpokenSetup)
        is_the_same = (case.setup.synthesiser.voice.name, 1) == (self._record.voice, self._record.pace)
        return None if is_the_same else await self._place(case)

    async def in_text(self) -> CallRecord | None:
        plan = self._runner.plan
        text_plan = replace(plan, spec=plan.spec.changed(voice=False, agents=[self._record.agent]))
        async with contextlib.aclosing(TextPlanner(text_plan)) as planner:
            try:
                case = self._case(planner, Line())
            except LinesimError:
                return None
            return await self._place(case)

    async def read_back(self, sentence: str) -> str:
        setup = self._case(self._runner.planner, Line()).setup
        assert isinstance(setup, SpokenSetup) and self._runner.media is not None
        audio = setup.synthesiser.second_voice().say(sentence).at(_PHONE_RATE)
        return await self._runner.media[1].recognise(audio, base_language(self._record.golden.main_language))

    def _case(self, planner: Planner, line: Line, caller: CallerProfile | None = None) -> Case:
        plan = self._runner.plan
        golden, caller = self._failure.golden(plan.project), caller or plan.callers.profile_of(self._record)
        for case in planner.cases([golden], lines=[line], callers=[caller]):
            if case.key.agent == self._record.agent:
                return case.with_seed(self._record.seed)
        raise LinesimError(f'The agent "{self._record.agent}" cannot be called again.')

    async def _place(self, case: Case) -> CallRecord:
        record = await self._runner.place(with_recorded_data(case, self._record, self._runner.plan.project))
        if record is None or self._runner.interrupted.is_set():
            raise Interrupted
        return record


def worth_explaining(run: Run) -> list[CallSummary]:
    """Return one call for each cell of the matrix, since retries cost money. A broken one is preferred."""
    chosen: dict[CaseKey, CallSummary] = {}
    for call in sorted(run.calls, key=lambda call: call.verdict != "broken"):
        if is_explicable(call.verdict, call.checks):
            chosen.setdefault(call.case_key, call)
    return list(chosen.values())


async def explain(
    runner: Runner, failures: Sequence[FailedCall], on_blame: Callable[[Blame], None]
) -> list[Blame]:
    """Explain each failure in turn with the runner from `Runner.for_retries`, until it is interrupted."""
    blames, folder = [], runner.store.folder
    async with runner.writing():
        with contextlib.suppress(Interrupted):
            for failure in failures:
                blames.append(blame := await RetryRunner(runner, failure).explain())
                blame.folder = f"{folder.parent.name}/{folder.name}"
                on_blame(blame)
    return blames


def _damaged_words(record: CallRecord, setup: SpokenSetup) -> Iterator[DamagedWord]:
    """Yield the words that lost packets fell on. Words are timed in the clean speech, and a packet by its middle."""
    for turn in record.turns_of("caller"):
        if (
            not (turn.lost_ms and turn.text and turn.is_speech)
            or turn.kind == "answer"
            or REDACTED in turn.text
        ):
            continue
        index = index_in_golden(setup.script.golden, record.branches, turn.step)
        speech, rate = setup.script.speech[index], setup.line.rate
        if speech.keys:
            continue
        sound = Audio(speech.samples[speech.start : speech.end], rate)
        for word, start_s, end_s in word_times(turn.text, sound, setup.synthesiser.voice):
            start_ms, end_ms = (turn.start_ms + round(each * 1000) for each in (start_s, end_s))
            if lost := [at_ms for at_ms in turn.lost_ms if start_ms <= at_ms + TICK_MS / 2 < end_ms]:
                yield DamagedWord(step=turn.step, word=word, start_ms=start_ms, end_ms=end_ms, lost_ms=lost)
