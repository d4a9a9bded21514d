"""Lists stored runs and their calls. It reads no call's record, so that thousands take no time."""

import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.control import in_use, is_running
from linesim.record.following import listed_calls
from linesim.record.run import Run
from linesim.record.stored import CLOCK_TOLERANCE, find_run, open_head, run_folders
from linesim.reports.text import counted, in_words, one_line

_COLOURS = {"held": "32", "broken": "1;31", "not judged": "33", "running": "36", "damaged": "33"}


def print_runs(name: str | None, with_calls: bool) -> None:
    project = Project.find()
    folders = run_folders(project.folder) if name is None else [find_run(project.folder, name)]
    for folder in folders:
        try:
            sys.stdout.writelines([_about(folder, project), *(_calls(folder) if with_calls or name else ())])
        except LinesimError as error:
            if name is not None:
                raise
            sys.stdout.write(_row("damaged", folder.name, str(error)))
    if not folders:
        print("There are no runs yet. `linesim test` makes one.")


def settled(folder: Path, project: Project) -> Run:
    """The run without its calls. If its process died, it is closed first."""
    run = open_head(folder)
    if run.finished is not None:
        return run
    from linesim.record.store import RunStore, StoreError
    from linesim.runs.recovery import recover

    try:
        with in_use(folder):
            return recover(RunStore(folder, project.secrets))
    except StoreError:  # on a disk that is full or read-only, it can still be looked at
        return run


def _about(folder: Path, project: Project) -> str:
    run = settled(folder, project)
    state = "running" if run.finished is None and is_running(folder) else in_words(run.verdict)
    facts = [run.id, "" if run.kind == "test" else run.kind, counted(run.placed or 0, "call")]
    if run.interrupted:
        facts.append("interrupted")
    if run.started.astimezone(UTC) > datetime.now(UTC) + CLOCK_TOLERANCE:
        facts.append("dated in the future")
    return _row(state, *facts, run.label or "")


def _calls(folder: Path) -> Iterator[str]:
    for call in listed_calls(folder):
        yield "  " + _row(in_words(call["verdict"]), call["call"], call["line"], call["reason"] or "")


def _row(state: str, *facts: str) -> str:
    badge = f"{state:<12}"
    if (
        state in _COLOURS and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    ):  # rich takes seconds for so many
        badge = f"\x1b[{_COLOURS[state]}m{badge}\x1b[0m"
    return badge + "  ".join(one_line(fact) for fact in facts if fact) + "\n"
