"""Places a call's retrials."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.call import CallRecord
from linesim.runs.call import Planned
from linesim.runs.plan import Case
from linesim.runs.stage import Stage
from linesim.scenarios.golden import Replay
from linesim.scenarios.load import Found
from linesim.speech.engines import Recogniser
from linesim.speech.spoken import base_language
from linesim.userfiles.document import Document

_PHONE_RATE = 8000


@dataclass(frozen=True)
class Bench:
    """What the retrials of all a run's calls share."""

    project: Project
    stage: Stage
    written_stage: Callable[[str], Stage]
    """For that agent."""
    place: Callable[[Planned], Awaitable[CallRecord]]
    recogniser: Callable[[], Recogniser]


class CallLab:
    def __init__(self, bench: Bench, record: CallRecord) -> None:
        self._bench, self._record = bench, record
        golden, first = record.golden, record.golden.replays or Replay(name=record.name)
        replays = Replay(name=first.name, iteration=first.iteration + record.iteration - 1)
        source = bench.project.folder / (record.source or "golden")
        self._found = Found(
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
