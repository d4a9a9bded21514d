"""`linesim runs import`, which makes a stored run from calls that linesim did not place."""

import shutil
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from linesim.cli.options import option, with_options


class CallerChannel(StrEnum):
    """A channel of a stereo recording."""

    left = "left"
    right = "right"


@with_options(
    ["label", "out", "json", "junit"],
    ["stt", "judge_model", "no_model_judge", "allow_missing_credentials", "black_box"],
)
def import_calls(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Recordings, transcripts, exports, or folders of them."),
    ],
    expect: Annotated[
        Path | None, option("What every call must meet, as under a golden's `expect`.", "FILE")
    ] = None,
    caller_channel: Annotated[
        CallerChannel | None, option("The caller's channel in a recording that has no transcript.")
    ] = None,
    caller: Annotated[
        str | None, option("The caller's label in a transcript, if it is not plain.", "NAME")
    ] = None,
    language: Annotated[
        str, typer.Option(metavar="CODES", help="The languages that the agent may speak, the main one first.")
    ] = "en",
    again: Annotated[
        bool, typer.Option("--again", help="Import the calls that earlier runs have too.")
    ] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Judge real calls, from their recordings, their transcripts, or exports of Vapi, Retell, ElevenLabs or LiveKit.

    It exits as `test` does. A call that was imported before is skipped, and its stored verdict still counts.
    """
    import asyncio

    from rich.console import Console

    from linesim.cli.display import Output
    from linesim.cli.process import exit_on_interrupt, raise_on_interrupt
    from linesim.config.project import Project
    from linesim.config.spec import RunSpec
    from linesim.record.store import write_atomically
    from linesim.reports.imports import ImportReport
    from linesim.reports.junit import render_junit
    from linesim.results.imports.importer import Importer, ImportRequest
    from linesim.runs.runtime import interruptible
    from linesim.runs.settings import with_settings

    output, spec = Output.from_options(options), RunSpec.from_options(options)
    project = with_settings(Project.find(), spec.settings)
    project.secrets.register_from(project.config.run.judge_model)
    request = ImportRequest(
        paths,
        expect,
        caller,
        None if caller_channel is None else "left" if caller_channel is CallerChannel.left else "right",
        [code.strip() for code in language.split(",") if code.strip()] or ["en"],
        again,
        spec.label,
        output.out,
    )
    raise_on_interrupt()
    importer = Importer(project, request)
    report = ImportReport(Console(stderr=output.json, highlight=False), importer.store.folder)

    async def carry_out() -> None:
        with interruptible(importer.interrupted):
            await importer.carry_out(report.call)
        exit_on_interrupt()

    asyncio.run(carry_out())
    run, store = importer.run, importer.store
    is_kept = bool(run.placed) or output.out is not None
    report.summary(run, is_kept=is_kept)
    if output.json:
        with store.run_file.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    if output.junit is not None:
        write_atomically(output.junit, render_junit(store.load_run()))
    if not is_kept:  # `last` should go on meaning the run that has the calls.
        shutil.rmtree(store.folder, ignore_errors=True)
    raise typer.Exit(run.exit_status)
