"""The `linesim runs merge` command."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer

from linesim.cli.options import with_options
from linesim.errors import LinesimError
from linesim.formatting import pluralise


@with_options(["label", "out", "json", "junit"])
def merge(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Every shard, by its id or its folder.")
    ],
    *,
    options: dict[str, Any],
) -> None:
    """Merge the runs of `linesim test --shard` into one run, with their recordings. The shards are not changed.

    Exits as the whole suite would have, and with 2 when a shard is missing, unfinished or from another suite.
    """
    from linesim.cli.display import Output, RunDisplay
    from linesim.config.project import Project
    from linesim.record.control import in_use
    from linesim.record.reader import find_run
    from linesim.reports.console import ConsoleReport
    from linesim.reports.gate import format_call_count
    from linesim.reports.text import verdict_text
    from linesim.results.merging import merge_shards

    project, output = Project.find(), Output.from_options(options)
    for name in names:
        if Path(name).is_dir() and not (Path(name) / "run.json").is_file():
            raise LinesimError(
                f"{name} has no run.json. Give each shard's own folder, as in {Path(name, '*')}."
            )
    folders = [find_run(project.folder, name) for name in names]
    with contextlib.ExitStack() as stack:
        for folder in folders:
            stack.enter_context(in_use(folder))
        store = merge_shards(project, folders, output.out, options.get("label"))
    run, display = store.load_run(), RunDisplay(output)
    display.say("Merge", f"{pluralise(len(folders), 'shard')}, {format_call_count(run)}")
    if lost := sum(
        call.recording is None and call.answered_ms is not None for call in run.calls if call.mode == "spoken"
    ):
        display.say("Note", f"the shards have no recording of {pluralise(lost, 'call')}")
    for earlier in run.earlier:
        display.say(
            "Note", f"a shard was judged again. Before that the suite was {verdict_text(earlier.verdict)}"
        )
    display.console.print()
    report = ConsoleReport(
        display.console, store.folder, [call.case_key for call in run.calls if call.retry_of is None]
    )
    for call in run.calls:
        report.call(call)
    report.summary(run)
    display.write_results(store.run_file.read_bytes())
    raise typer.Exit(run.exit_status)
