"""Explains a run's failures. The retrials are a run of their own, inside its folder, and change no verdict."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.blame import Blame
from linesim.record.call import CallRecord, CallSummary
from linesim.record.run import Run
from linesim.record.store import call_folder
from linesim.record.stored import open_call
from linesim.runs.blame.lab import Bench, CallLab
from linesim.runs.blame.reasoning import Inquest, is_explicable, most_calls
from linesim.runs.blame.words import damaged_words
from linesim.runs.call import Desk, Planned
from linesim.runs.ledger import keeping
from linesim.runs.replay import line_of
from linesim.runs.rig import recogniser_of
from linesim.runs.stage import Request, Stage, WrittenStage
from linesim.runs.suite import Lines

MOST_EXPLAINED = 10


@dataclass(frozen=True)
class Failure:
    record: CallRecord
    line: Line

    @classmethod
    def of(cls, request: Request, folder: Path, call: CallSummary) -> "Failure":
        record = open_call(call_folder(folder, call.id))
        return cls(record, line_of(request.project, record, request.lines))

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
    record, lab = failure.record, CallLab(bench, failure.record)
    try:
        blame = await Inquest(record, failure.line, lab).hold()
        if (case := lab.case(failure.line)) is not None:
            blame.words = await asyncio.to_thread(lambda: list(damaged_words(record, case)))
    except LinesimError as error:
        return Blame(call=record.id, name=record.name, cause="unknown", reason=str(error))
    return blame
