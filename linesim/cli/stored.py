"""Prints stored runs, and judges one again."""

import asyncio
import sys
from pathlib import Path
from typing import Any

from rich.console import Console

from linesim.cli.listing import settled
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.store import RunStore
from linesim.record.stored import find_run, open_calls, open_run
from linesim.reports.console import ConsoleReport
from linesim.reports.text import in_words
from linesim.runs.juries import open_jury
from linesim.runs.rejudge import judge_again, with_expectations
from linesim.runs.settings import with_run_flags
from linesim.runs.soak.recount import recount
from linesim.scenarios.load import load_goldens


def show_run(name: str, json: bool) -> None:
    project = Project.find()
    folder = find_run(project.folder, name)
    run = settled(folder, project)
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
        return
    if run.soak is None or run.soak.ended is None:
        run = open_run(folder)
    if run.soak is not None and run.soak.ended is None:
        recount(run, folder)
    report = ConsoleReport(Console(highlight=False), folder, [call.cell for call in run.calls], with_ids=True)
    for call in run.calls if run.kind in ("test", "simulate") else ():
        report.call(call)
    report.summary(run)


def judge_run(name: str, paths: list[Path], flags: dict[str, Any]) -> int:
    """Returns the exit status."""
    project = with_run_flags(Project.find(), flags)
    folder = find_run(project.folder, name)
    settled(folder, project)
    run, console = open_run(folder), Console(highlight=False)
    if run.finished is None:
        raise LinesimError(f"The run {run.id} has not finished.")
    if run.kind == "margin":
        raise LinesimError(
            "Each verdict of a margin chose its next call, so none can be changed. Search again."
        )
    newer = {found.golden.name: found.golden for found in load_goldens(paths)} if paths else {}
    records = [
        (record, with_expectations(record, newer, project.config.budgets))
        for record in open_calls(folder, run)
    ]
    report = ConsoleReport(console, folder, [call.cell for call in run.calls])

    async def judge() -> None:
        async with open_jury(project, [golden for _, golden in records]) as jury:
            on_call = report.call if run.soak is None else lambda call: None
            await judge_again(run, records, jury, RunStore(folder, project.secrets), on_call)

    asyncio.run(judge())
    report.summary(run)
    console.print(
        f"It was {in_words(run.earlier[-1].verdict)} before. The earlier verdicts are kept in its records."
    )
    return run.exit_status
