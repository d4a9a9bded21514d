"""Prints stored runs, and judges one again."""

import asyncio
import sys
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from linesim.config.project import Project
from linesim.config.secrets import REDACTED
from linesim.errors import LinesimError
from linesim.record.control import in_use
from linesim.record.reader import find_run, open_calls, open_run
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.reports.console import ConsoleReport
from linesim.reports.text import one_line, verdict_text
from linesim.results.recovery import open_and_recover
from linesim.results.rejudging import goldens_to_judge_by, judge_again, with_expectations
from linesim.runs.evaluation import open_evaluator
from linesim.runs.modes.soak.verdict import recount
from linesim.runs.settings import stored_settings, with_settings

_JUDGE_SETTINGS = ("judge_model", "model_judge", "allow_missing_credentials", "black_box")


def show_run(name: str, json: bool) -> None:
    project = Project.find()
    with in_use(folder := find_run(project.folder, name)):
        _show(project, folder, json)


def _show(project: Project, folder: Path, json: bool) -> None:
    run = open_and_recover(folder, project)
    if json:
        sys.stdout.buffer.write((folder / "run.json").read_bytes())
        return
    if run.soak is None or not run.soak.reason:
        run = open_run(folder)
    if run.soak is not None and not run.soak.reason:
        recount(run, folder)
    report = ConsoleReport(Console(highlight=False), folder, [call.cell for call in run.calls], with_ids=True)
    for call in run.calls if run.kind in ("test", "simulate") else ():
        report.call(call)
    report.summary(run)


def judge_run(name: str, paths: list[Path], flags: dict[str, Any]) -> int:
    """Returns the exit status."""
    project = Project.find()
    with in_use(folder := find_run(project.folder, name)):
        return _judge(project, folder, paths, flags)


def _judge(project: Project, folder: Path, paths: list[Path], flags: dict[str, Any]) -> int:
    open_and_recover(folder, project)
    run, console = open_run(folder), Console(highlight=False)
    if run.finished is None:
        raise LinesimError(f"The run {run.id} has not finished.")
    if run.kind == "margin":
        raise LinesimError(
            "Each verdict of a margin chose its next call, so none can be changed. Search again."
        )
    project, calls = _with_judge_settings(project, run, flags), open_calls(folder, run)
    newer = goldens_to_judge_by(paths, calls) if paths else {}
    records = [(record, with_expectations(record, newer, project.config.budgets)) for record in calls]
    report = ConsoleReport(console, folder, [call.cell for call in run.calls])

    async def judge() -> None:
        async with open_evaluator(project, [golden for _, golden in records]) as jury:
            on_call = report.call if run.soak is None else lambda call: None
            await judge_again(run, records, jury, RunStore(folder, project.secrets), on_call)

    asyncio.run(judge())
    if paths and (kept := sorted({call.name for call in calls} - newer.keys())):
        console.print(Text(one_line(f"Judged by their old expectations: {', '.join(kept)}.")), soft_wrap=True)
    console.print(
        f"It was {verdict_text(run.earlier[-1].verdict)} before. The earlier verdicts are kept in its records."
    )
    report.summary(run)
    return run.exit_status


def _with_judge_settings(project: Project, run: Run, flags: dict[str, Any]) -> Project:
    """The run's own settings stand over linesim.toml, and under the flags. A model named now is kept with it."""
    if "judge_model" in flags:
        flags = {"model_judge": True} | flags
    own = {name: value for name, value in stored_settings(project, run).items() if name in _JUDGE_SETTINGS}
    settings = own | flags
    if REDACTED in (settings.get("judge_model") or "") and settings.get("model_judge", True):
        raise LinesimError(
            "A secret was struck from the address of that run's judge model. Give it again with --judge-model."
        )
    if "judge_model" in flags:
        run.setup.settings.update({name: flags[name] for name in ("judge_model", "model_judge")})
        project.secrets.register_from(flags["judge_model"])
    return with_settings(project, settings)
