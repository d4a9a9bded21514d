"""Carries every search of a run out, side by side."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from linesim.line.conditions import Line
from linesim.record.call import CallRecord
from linesim.record.margin import Margin, SearchResult
from linesim.record.run import Run, worst
from linesim.record.writer import Ledger, keeping
from linesim.runs.call import Desk, Planned
from linesim.runs.modes.margin.search import MarginSearch, SearchSpec
from linesim.runs.modes.suite import Lines


@dataclass(frozen=True)
class Subject:
    """A golden with an agent."""

    name: str
    agent: str
    base: Line
    plan: Callable[[Line], Planned]


class Margins:
    def __init__(
        self, run: Run, desk: Desk, quests: Sequence[SearchSpec], on_call: Callable[[CallRecord], None]
    ) -> None:
        self._run, self._desk, self._quests, self._on_call = run, desk, quests, on_call

    async def find(self, subjects: Sequence[Subject], concurrency: int) -> None:
        lines = Lines(self._desk, concurrency)
        async with keeping(self._run, self._desk) as ledger:
            ledger.conclude = conclude
            self._run.margins = await asyncio.gather(
                *(self._margin(each, lines, ledger) for each in subjects)
            )

    async def _margin(self, subject: Subject, lines: Lines, ledger: Ledger) -> Margin:
        searches = await asyncio.gather(
            *(self._search(subject, quest, lines, ledger) for quest in self._quests)
        )
        levels = {
            quest.scale.field: search.level for quest, search in zip(self._quests, searches, strict=True)
        }
        return Margin(
            name=subject.name,
            agent=subject.agent,
            line=subject.base.label,
            verdict=worst(search.verdict for search in searches),
            pass_rate=self._quests[0].pass_rate,
            searches=searches,
            **levels,
        )

    async def _search(
        self, subject: Subject, quest: SearchSpec, lines: Lines, ledger: Ledger
    ) -> SearchResult:
        seed = self._run.seed

        async def place(step: int) -> CallRecord | None:
            nonlocal seed
            try:
                record = await lines.call(
                    subject.plan(quest.scale.line_at(subject.base, step)).with_seed(seed)
                )
                if record is not None:
                    ledger.add(record)
                    self._on_call(record)
            except Exception as error:
                self._desk.fail(error)
                return None
            seed += 1
            return None if self._desk.interrupted.is_set() else record

        return await MarginSearch(quest).search(place)


def conclude(run: Run) -> None:
    """Calls that broke are how a margin is found, so they do not decide the run."""
    run.verdict = worst(margin.verdict for margin in run.margins) if run.margins else "not_judged"
