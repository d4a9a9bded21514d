"""Prints stored runs, and judges one again."""

import asyncio
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.store import RunStore
from linesim.record.stored import find_run, open_calls, open_head, open_run, run_folders
from linesim.reports.console import ConsoleReport, badge
from linesim.reports.text import counted, in_words, one_line
from linesim.runs.juries import open_jury
from linesim.runs.rejudge import judge_again, with_expectations
from linesim.runs.settings import with_run_flags
from linesim.runs.soak.recount import recount
from linesim.scenarios.load import load_goldens


def print_runs() -> None:
    console, folders = Console(highlight=False, soft_wrap=True), run_folders(Project.find().folder)
    for folder in folders:
        try:
            run = open_head(folder)
            about = f"{run.id}  {counted(run.placed or 0, 'call')}  {one_line(run.label or '')}".rstrip()
            console.print(Text.assemble(badge(run.verdict), about))
        except LinesimError as error:
            console.print(Text(one_line(str(error)), "yellow"))
    if not folders:
        console.print("There are no runs yet. `linesim test` makes one.")


def show_run(name: str, json: bool) -> None:
    folder = find_run(Project.find().folder, name)
    run = open_head(folder)
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
        return
    if run.soak is None or run.soak.ended is None:
        run = open_run(folder)
    if run.soak is not None and run.soak.ended is None:
        recount(run, folder)
    report = ConsoleReport(Console(highlight=False), folder, [call.cell for call in run.calls], with_ids=True)
    for call in run.calls if run.soak is None else ():
        report.call(call)
    report.summary(run)


def judge_run(name: str, paths: list[Path], flags: dict[str, Any]) -> int:
    """Returns the exit status."""
    project = with_run_flags(Project.find(), flags)
    folder = find_run(project.folder, name)
    run, console = open_run(folder), Console(highlight=False)
    if run.finished is None:
        raise LinesimError(f"The run {run.id} has not finished.")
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
