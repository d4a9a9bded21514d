"""The `linesim runs` commands, which work on stored runs."""

import contextlib
import json
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from linesim.cli.imports import import_calls
from linesim.cli.merge import merge
from linesim.cli.options import AgentLog, Explain, Json, with_options
from linesim.cli.promote import promote
from linesim.cli.prune import prune
from linesim.cli.report import report, verify
from linesim.errors import LinesimError

runs = typer.Typer(help="Work on stored runs.", no_args_is_help=True, rich_markup_mode=None)

RunName = Annotated[str, typer.Argument(metavar="RUN", help="An id, a label, a folder, or last.")]

_MAX_RUNS_COMPARED = 12
_STATE_COLOURS = {
    "held": "32",
    "broken": "1;31",
    "not judged": "33",
    "running": "36",
    "damaged": "33",
    "flaky": "33",
    "quarantined": "35",
}


@runs.command("list")
def list_runs(
    run: Annotated[str | None, typer.Argument(metavar="RUN", help="Only this run, with its calls.")] = None,
    calls: Annotated[bool, typer.Option("--calls", help="List each run's calls too.")] = False,
) -> None:
    """List the project's runs, the newest first."""
    from linesim.config.project import Project
    from linesim.record.attempts import call_status
    from linesim.record.call import CaseKey
    from linesim.record.control import is_running
    from linesim.record.reader import CLOCK_TOLERANCE, find_run, finished_calls, run_folders
    from linesim.reports.gate import format_call_count, gate_counts, gate_facts
    from linesim.reports.scope import scope_label
    from linesim.reports.text import describe_caller, one_line, run_subjects, verdict_text
    from linesim.results.recovery import open_and_recover

    # The rows are coloured by hand, because rich takes seconds over thousands of them.
    colours = _STATE_COLOURS if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else {}

    def row(state: str, *facts: str | None) -> str:
        badge = f"\x1b[{colours[state]}m{state:<11} \x1b[0m" if state in colours else f"{state:<11} "
        return badge + "  ".join(one_line(fact) for fact in facts if fact)

    def rows(folder: Path) -> list[str]:
        header = open_and_recover(folder, project)
        state = "running" if header.finished is None and is_running(folder) else verdict_text(header.verdict)
        facts = [
            header.id,
            "" if header.kind == "test" else header.kind,
            format_call_count(header),
            *run_subjects(header),
            *gate_counts(header),
            scope_label(header),
        ]
        if header.interrupted:
            facts.append("interrupted")
        if header.started.astimezone(UTC) > datetime.now(UTC) + CLOCK_TOLERANCE:
            facts.append("dated in the future")
        return [row(state, *facts, header.label)] + [
            "  "
            + row(
                verdict_text(call_status(call)),
                call["call"],
                call["agent"],
                call["line"],
                *describe_caller(CaseKey.from_facts(call)),
                *gate_facts(call),
                call["reason"],
            )
            for call in (finished_calls(folder) if calls or run else ())
        ]

    project = Project.find()
    folders = run_folders(project.folder) if run is None else [find_run(project.folder, run)]
    for folder in folders:
        try:
            print("\n".join(rows(folder)))
        except LinesimError as error:
            if run is not None:
                raise
            print(row("damaged", folder.name, str(error)))
    if not folders:
        print("There are no runs yet. `linesim test` makes one.")


@runs.command()
def show(run: RunName = "last", as_json: Json = False, explain: Explain = False) -> None:
    """Show a run's verdicts, with the id of each call.

    It checks nothing, so it exits with 0 whatever they are. With --explain it exits as `runs explain` does.
    """
    from linesim.config.project import Project
    from linesim.record.status import HELD
    from linesim.results.recovery import use_run

    status = HELD
    if explain:
        from linesim.cli.session import explain_stored

        with contextlib.redirect_stdout(sys.stderr):
            status = explain_stored(run)
    with use_run(Project.find(), run) as folder:
        if as_json:
            sys.stdout.buffer.write((folder / "run.json").read_bytes())
        else:
            _print_run(folder)
    raise typer.Exit(status)


@runs.command()
def explain(
    run: Annotated[str, typer.Argument(metavar="RUN|CALL", help="A run, or the id of one call.")] = "last",
    agent_log: AgentLog = None,
) -> None:
    """Place a stored run's broken calls again, to find out why they broke.

    Exits with 0 when every cause was found, and with 2 when one was not.
    """
    from linesim.cli.session import explain_stored

    raise typer.Exit(explain_stored(run, agent_log))


@runs.command()
def diff(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="The baseline, then the others (last).")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparisons as JSON.")] = False,
) -> None:
    """Put runs side by side, and say how each differs from the first.

    Exits with 1 for a regression that stands out from the noise, and with 2 when not all could be compared,
    or a golden newly broke in too few calls to tell that from chance.
    """
    from rich.console import Console
    from rich.text import Text

    from linesim.config.project import Project
    from linesim.record.reader import open_run
    from linesim.record.status import exit_status
    from linesim.reports.analyses import comparison_lines
    from linesim.reports.side_by_side import runs_table
    from linesim.reports.text import one_line
    from linesim.results.comparison import compare_runs
    from linesim.results.recovery import use_run

    if len(names) > _MAX_RUNS_COMPARED:
        raise LinesimError(f"Give {_MAX_RUNS_COMPARED} runs at most.")
    project, names = Project.find(), [*names, "last"] if len(names) == 1 else names
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(use_run(project, name)) for name in names]
        baseline, *others = map(open_run, folders)
        if any(run.id == baseline.id for run in others):
            raise LinesimError(
                f"That would compare the run {baseline.id} with itself. Name the earlier run, and then the later one."
            )
        comparisons = [compare_runs(baseline, run) for run in others]
        if as_json:
            print(json.dumps([each.model_dump(mode="json") for each in comparisons], indent=2))
        else:
            console = Console(highlight=False)
            console.print(runs_table([baseline, *others], folders))
            for run, comparison in zip(others, comparisons, strict=True):
                console.print(Text(f"\n{one_line(run.label or run.id)}" if len(others) > 1 else "", "bold"))
                console.print(*comparison_lines(comparison), sep="\n", soft_wrap=True)
    raise typer.Exit(exit_status(each.verdict for each in comparisons))


@runs.command()
@with_options(["judge_model", "no_model_judge", "allow_missing_credentials", "black_box", "stt"])
def judge(
    run: RunName = "last",
    goldens: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Judge by these goldens as they are now.")
    ] = None,
    expect: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Judge an import's calls by these expectations.")
    ] = None,
    no_transcribe: Annotated[
        bool, typer.Option("--no-transcribe", help="Judge the stored transcripts, and load no recogniser.")
    ] = False,
    *,
    options: dict[str, Any],
) -> None:
    """Judge a stored run again, without calling. Its earlier verdicts are kept.

    Calls with checks on words are transcribed again from their recordings, by default with --stt careful.
    """
    import asyncio

    from rich.console import Console
    from rich.text import Text

    from linesim.config.project import Project
    from linesim.config.spec import RunSpec
    from linesim.reports.console import ConsoleReport
    from linesim.reports.imports import ImportReport
    from linesim.reports.redaction import project_secrets
    from linesim.reports.text import one_line, verdict_text
    from linesim.results.recovery import use_run
    from linesim.results.rejudging import Rejudge

    def note(text: str) -> None:
        console.print(Text(one_line(project.secrets.redact(text))), soft_wrap=True)

    project, console, flags = Project.find(), Console(highlight=False), RunSpec.from_options(options).settings
    if no_transcribe and "stt" in flags:
        raise LinesimError("--stt does nothing with --no-transcribe. Give only one of them.")
    with use_run(project, run) as folder:
        rejudge = Rejudge(project, folder, goldens or [], flags)
        if expect is not None:
            rejudge.replace_expectations(expect)
        if not no_transcribe:
            project_secrets(project)  # A new transcript may have a secret that the first one misheard.
            asyncio.run(rejudge.transcribe(note))
        stored = rejudge.run
        keys = [call.case_key for call in stored.calls if call.retry_of is None]
        display = ImportReport(console, folder) if stored.imports else ConsoleReport(console, folder, keys)
        asyncio.run(rejudge.judge(display.call if stored.soak is None else lambda call: None))
        if goldens and rejudge.not_replaced:
            note(f"Judged by their old expectations: {', '.join(rejudge.not_replaced)}.")
        if rejudge.api_calls:
            console.print("Calls made with linesim.call have no expectations, so they stay unjudged.")
        before = verdict_text(stored.earlier[-1].verdict)
        console.print(f"It was {before} before. The earlier verdicts are kept in its records.")
        display.summary(stored)
    raise typer.Exit(stored.exit_status)


def _print_run(folder: Path) -> None:
    from rich.console import Console

    from linesim.record.reader import open_run, open_run_header
    from linesim.reports.console import ConsoleReport
    from linesim.reports.imports import ImportReport
    from linesim.runs.modes.soak.verdict import recount

    run = open_run_header(folder)
    if run.soak is None or not run.soak.reason:  # A soak with a conclusion is shown without its many calls.
        run = open_run(folder)
    if run.soak is not None and not run.soak.reason:
        recount(run, folder)
    keys = [call.case_key for call in run.calls if call.retry_of is None]
    console = Console(highlight=False)
    display = (
        ImportReport(console, folder, lists_all=True)
        if run.imports
        else ConsoleReport(console, folder, keys, with_ids=True)
    )
    for call in run.calls if run.kind in ("test", "simulate", "import") else ():
        display.call(call)
    display.summary(run)


runs.command("import")(import_calls)
for command in (merge, promote, report, verify, prune):
    runs.command()(command)
