"""Prints runs side by side, and how each differs from the first."""

import contextlib
import json
from pathlib import Path

from rich.console import Console
from rich.text import Text

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.control import in_use
from linesim.record.reader import find_run, open_run
from linesim.record.status import exit_status
from linesim.reports import analyses
from linesim.reports.side_by_side import runs_table
from linesim.reports.text import one_line
from linesim.results.comparison import compare_runs
from linesim.results.recovery import open_and_recover

_MOST_RUNS = 12


def diff_runs(names: list[str], as_json: bool) -> int:
    """Returns the exit status."""
    if len(names) > _MOST_RUNS:
        raise LinesimError(f"Give {_MOST_RUNS} runs at most.")
    project = Project.find()
    folders = [find_run(project.folder, name) for name in names + ["last"] * (len(names) == 1)]
    with contextlib.ExitStack() as stack:
        for folder in folders:
            stack.enter_context(in_use(folder))
            open_and_recover(folder, project)
        return _diff(folders, as_json)


def _diff(folders: list[Path], as_json: bool) -> int:
    runs = [open_run(folder) for folder in folders]
    if any(run.id == runs[0].id for run in runs[1:]):
        raise LinesimError(
            f"That would compare the run {runs[0].id} with itself. Name the earlier run, and then the later one."
        )
    comparisons = [compare_runs(runs[0], run) for run in runs[1:]]
    if as_json:
        print(json.dumps([each.model_dump(mode="json") for each in comparisons], indent=2))
    else:
        console = Console(highlight=False)
        console.print(runs_table(runs, folders))
        for run, comparison in zip(runs[1:], comparisons, strict=True):
            console.print(Text(f"\n{one_line(run.label or run.id)}" * (len(comparisons) > 1), "bold"))
            console.print(*analyses.comparison_lines(comparison), sep="\n", soft_wrap=True)
    return exit_status(each.verdict for each in comparisons)
