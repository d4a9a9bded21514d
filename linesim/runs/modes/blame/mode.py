"""Explains a run's failures. The retrials are a run of their own, inside its folder, and change no verdict.

Places a call's retrials.

Which lost packets fell on which word.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from linesim.audio.samples import Audio
from linesim.clock import TICK_MS
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.blame import Blame, DamagedWord
from linesim.record.call import CallRecord, CallSummary
from linesim.record.reader import open_call
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.record.writer import keeping
from linesim.runs.call import Desk, Planned
from linesim.runs.cases import Case
from linesim.runs.modes.blame.diagnosis import Diagnosis, is_explicable, most_calls
from linesim.runs.modes.suite import Lines
from linesim.runs.replay import recorded_line
from linesim.runs.runtime import recogniser_of
from linesim.runs.stage import Request, Stage, WrittenStage
from linesim.scenarios.golden import ReplayedCall
from linesim.scenarios.load import LoadedGolden
from linesim.speech.engines import Recogniser
from linesim.speech.spoken import base_language
from linesim.speech.word_timing import word_times
from linesim.userfiles.validation import Document

_PHONE_RATE = 8000

MOST_EXPLAINED = 10


@dataclass(frozen=True)
class Bench:
    """What the retrials of all a run's calls share."""

    project: Project
    stage: Stage
    written_stage: Callable[[str], Stage]
    """For that agent."""
    place: Callable[[Planned], Awaitable[CallRecord]]
    recogniser: Callable[[], Recogniser]


class RetryRunner:
    def __init__(self, bench: Bench, record: CallRecord) -> None:
        self._bench, self._record = bench, record
        golden, first = record.golden, record.golden.replays or ReplayedCall(name=record.name)
        replays = ReplayedCall(name=first.name, iteration=first.iteration + record.iteration - 1)
        source = bench.project.folder / (record.source or "golden")
        self._found = LoadedGolden(
            golden.model_copy(update={"replays": replays, "line": None}), Document(source, {}, {}), ()
        )

    async def again(self, line: Line) -> CallRecord:
        return await self._bench.place(self._planned(self._bench.stage, line))

    async def written(self) -> CallRecord | None:
        try:
            planned = self._planned(self._bench.written_stage(self._record.agent), Line())
        except LinesimError:
            return None
        return await self._bench.place(planned)

    async def read_back(self, sentence: str) -> str:
        case, recogniser = self.case(Line()), self._bench.recogniser()
        assert case is not None
        audio, language = (
            case.rehearsal.second_voice().say(sentence),
            base_language(case.golden.main_language),
        )
        return await asyncio.to_thread(recogniser.transcribe, audio.at(_PHONE_RATE), language=language)

    def case(self, line: Line) -> Case | None:
        """None for a written call."""
        case = self._planned(self._bench.stage, line).case
        return case if isinstance(case, Case) else None

    def _planned(self, stage: Stage, line: Line) -> Planned:
        own = [each for each in stage.plan([self._found], lines=[line]) if each.cell[1] == self._record.agent]
        if not own:
            raise LinesimError(f'The agent "{self._record.agent}" cannot be called again.')
        planned = own[0].with_seed(self._record.seed)
        if isinstance(planned.case, Case):
            return replace(planned, case=replace(planned.case, crowded=False, recognise=1))
        return planned


def damaged_words(record: CallRecord, case: Case) -> Iterator[DamagedWord]:
    """The words are placed in the clean speech, where they are plain. A packet counts for the word at its middle."""
    for turn in record.turns_of("caller"):
        if not (turn.lost_ms and turn.text and turn.is_speech) or turn.kind == "answer":
            continue
        speech, rate = case.script.speech[turn.step - 1], case.line.rate
        if speech.keys:
            continue
        sound = Audio(speech.samples[speech.start : speech.end], rate)
        for word, start_s, end_s in word_times(turn.text, sound, case.rehearsal.voice):
            start_ms, end_ms = (turn.start_ms + round(each * 1000) for each in (start_s, end_s))
            if lost := [at_ms for at_ms in turn.lost_ms if start_ms <= at_ms + TICK_MS / 2 < end_ms]:
                yield DamagedWord(step=turn.step, word=word, start_ms=start_ms, end_ms=end_ms, lost_ms=lost)


@dataclass(frozen=True)
class Failure:
    record: CallRecord
    line: Line

    @classmethod
    def of(cls, request: Request, folder: Path, call: CallSummary) -> "Failure":
        record = open_call(call_folder(folder, call.id))
        return cls(record, recorded_line(request.project, record, request.lines))

    @property
    def most_calls(self) -> int:
        return most_calls(self.record, self.line)


def worth_explaining(run: Run) -> list[CallSummary]:
    """One call for each golden, agent and line, since retrials cost money. A broken one comes first."""
    chosen: dict[tuple[str, str, str], CallSummary] = {}
    for call in sorted(run.calls, key=lambda call: call.verdict != "broken"):
        if is_explicable(call.verdict, call.checks):
            chosen.setdefault(call.cell, call)
    return list(chosen.values())


class _Interrupted(Exception):
    pass


async def explain(
    failures: Sequence[Failure],
    request: Request,
    stage: Stage,
    retrials: Run,
    desk: Desk,
    on_blame: Callable[[Blame], None],
) -> list[Blame]:
    """One call at a time, so that no retrial is slowed by another."""
    lines, blames, project = Lines(desk, 1), [], request.project
    async with keeping(retrials, desk) as ledger, contextlib.AsyncExitStack() as stages:

        async def place(planned: Planned) -> CallRecord:
            if (record := await lines.call(planned)) is not None:
                ledger.add(record)
            if record is None or desk.interrupted.is_set():
                raise _Interrupted
            return record

        def written_stage(agent: str) -> Stage:
            written = WrittenStage(replace(request, voice=False, agents=[agent]))
            stages.push_async_callback(written.aclose)
            return written

        bench = Bench(project, stage, written_stage, place, partial(recogniser_of, project))
        with contextlib.suppress(_Interrupted):
            for failure in failures:
                blames.append(await blame_for(failure, bench))
                blames[-1].folder = f"{desk.store.folder.parent.name}/{desk.store.folder.name}"
                on_blame(blames[-1])
    return blames


async def blame_for(failure: Failure, bench: Bench) -> Blame:
    record, lab = failure.record, RetryRunner(bench, failure.record)
    try:
        blame = await Diagnosis(record, failure.line, lab).hold()
        if (case := lab.case(failure.line)) is not None:
            blame.words = await asyncio.to_thread(lambda: list(damaged_words(record, case)))
    except LinesimError as error:
        return Blame(call=record.id, name=record.name, cause="unknown", reason=str(error))
    return blame
