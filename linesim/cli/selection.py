"""What `linesim test` does for `--list` and `--failed`."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text

from linesim.cli.display import Output, RunDisplay
from linesim.cli.session import run_mode
from linesim.config.options import LINE_OPTIONS, flag
from linesim.config.project import Project
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.reader import find_run, open_run
from linesim.record.run import CaseNamer, Run
from linesim.record.status import HELD
from linesim.record.store import write_atomically
from linesim.reports.junit import render_nothing_to_repeat
from linesim.reports.text import first_items, one_line, verdict_text
from linesim.results.recovery import use_run
from linesim.runs.cases import skip_reason
from linesim.runs.modes.selection import earlier_run
from linesim.runs.modes.selection.failures import select_failures
from linesim.runs.modes.selection.planned import PlannedCase, plan_without_agents
from linesim.runs.modes.selection.shards import cases_in_shard
from linesim.runs.plan import Notice, RunPlan, load_project, plan_run
from linesim.scenarios.documents import SUFFIXES
from linesim.scenarios.load import LoadedGolden, load_goldens, select_goldens

_FROM_THE_EARLIER_RUN = {"line", *LINE_OPTIONS, "seed", "iterations", "draws", "caller_voice", "pace"}
_MAX_NAMED, _MAX_COLUMN_WIDTH = 10, 56


def list_suite(spec: RunSpec, output: Output) -> int:
    """Print what the spec would run, and return the exit status."""
    plan = plan_without_agents(spec, *load_project(spec))
    _print_list(plan, cases_in_shard(plan), output)
    return HELD


def repeat_failures(asked: RunSpec, output: Output, options: Mapping[str, Any], *, only_list: bool) -> int:
    """Repeat the failures of the run that is among the asked paths, or else of the latest. Return the exit status."""
    for name in (name for name in options if name in _FROM_THE_EARLIER_RUN):
        raise LinesimError(f"{flag(name)} does not go with --failed, which takes it from the earlier run.")
    names = [each for each in asked.paths if not _is_golden_path(Path(each))]
    paths = [Path(each) for each in asked.paths if each not in names]
    named = load_goldens(paths) if paths else []
    project = Project.find([loaded.document.path for loaded in named], asked.agents)
    project.secrets.register_from(asked.agents)
    with use_run(project, _run_name(project, names, paths)) as folder:
        earlier_run.check_repeatable(run := open_run(folder))
        run = earlier_run.with_asked_agents(project, run, asked.agents)
        if not run.interrupted and not any(result.fails_run for result in run.results):
            agents = list(map(project.secrets.redact, asked.agents))
            return _say_nothing_failed(run, agents, output, only_list=only_list)
        suite = earlier_run.load_current_goldens(project, run, folder)
        chosen = _chosen_goldens(asked, named, suite)
        spec = earlier_run.repeated_spec(project, run, asked, chosen or suite)
        plan = (plan_without_agents if only_list else plan_run)(spec, project, chosen or suite)
        mode = select_failures(plan, run, folder, is_narrowed=chosen is not None)
    if only_list:
        for notice in mode.plan.notices:
            RunDisplay(output).say(notice.label, project.secrets.redact(notice.text))
        _print_list(
            mode.plan, [PlannedCase(each.loaded, each.key, len(each.calls)) for each in mode.failed], output
        )
        return HELD
    notices = [*mode.plan.notices, *_tolerated_notices(run)]
    return run_mode(
        replace(mode, plan=replace(mode.plan, notices=notices)), replace(output, voice=spec.voice)
    )


def _is_golden_path(path: Path) -> bool:
    return not (path / "run.json").is_file() and (path.exists() or path.suffix.lower() in SUFFIXES)


def _run_name(project: Project, names: Sequence[str], paths: Sequence[Path]) -> str:
    if len(names) > 1:
        raise LinesimError(
            f'--failed takes one run, and neither "{names[0]}" nor "{names[1]}" is a file of goldens.'
        )
    for path in () if names else paths:
        run = None
        with contextlib.suppress(LinesimError):
            run = find_run(project.folder, str(path))
        if run is not None:
            raise LinesimError(
                f'"{path}" is both a path and the name of a run. For the run, give --failed {run.name}. '
                f"For the goldens, give --failed last {path}."
            )
    return names[0] if names else "last"


def _chosen_goldens(
    asked: RunSpec, named: list[LoadedGolden], suite: list[LoadedGolden]
) -> list[LoadedGolden] | None:
    """Return the goldens to which the command narrows the failures, or None if it does not."""
    if not (named or asked.grep or asked.tags or asked.exclude_tags):
        return None
    return select_goldens(named or suite, asked.grep, asked.tags, None, asked.exclude_tags)


def _say_nothing_failed(run: Run, agents: Sequence[str], output: Output, *, only_list: bool) -> int:
    if run.exit_status != HELD:
        among = f" with {', '.join(agents)}" if agents else ""
        raise LinesimError(
            f"The run {run.id} was {verdict_text(run.verdict)}, but no golden failed it{among}, so there is "
            f"nothing to repeat. `linesim runs show {run.id}` says why."
        )
    part = f", which was only shard {run.setup.shard}" if run.setup.shard else ""
    if run.setup.failures_of is not None:
        part = f", which repeated only the failures of run {run.setup.failures_of}"
    display, note = RunDisplay(output), f"Nothing failed in run {run.id}{part}. No call was placed."
    for notice in _tolerated_notices(run):
        display.say(*notice)
    display.console.print(Text(one_line(note)), soft_wrap=True)
    if output.json:
        print(json.dumps({"calls": 0, "goldens": []} if only_list else None, indent=2))
    if output.junit and not only_list:
        write_atomically(output.junit, render_nothing_to_repeat(note))
    return HELD


def _tolerated_notices(run: Run) -> Iterator[Notice]:
    """Name the goldens that had a failed call and did not fail the run."""
    namer, names = CaseNamer([result.case_key for result in run.results]), []
    for result in run.results:
        if not result.fails_run and result.verdict != "skipped" and result.held < result.calls:
            why = "within its pass rate" if result.status == "held" else verdict_text(result.status)
            names.append(f"{namer(result.case_key)} ({why})")
    if names:
        listed = ", ".join(first_items(names, _MAX_NAMED, "{} more"))
        yield Notice("Note", f"not repeated, since they did not fail the run: {listed}")


def _print_list(plan: RunPlan, cases: Sequence[PlannedCase], output: Output) -> None:
    by_golden = defaultdict(list)
    for case in cases:
        by_golden[case.loaded.golden.name].append(case)
    entries = plan.project.secrets.redact_all([_entry(plan, each) for each in by_golden.values()])
    calls = sum(case.calls for case in cases)
    if output.json:
        print(json.dumps({"calls": calls, "goldens": entries}, indent=2))
        return
    rows = [["golden", "calls", "file", "tags", ""], *map(_row, entries)] if entries else []
    widths = [min(max(map(len, column)), _MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    shard = f" in shard {plan.spec.shard}" if plan.spec.shard else ""
    kind = "call" if plan.spec.voice else "text call"
    print(f"{pluralise(len(entries), 'golden')}, {pluralise(calls, kind)}{shard}. Nothing was run.")


def _entry(plan: RunPlan, cases: Sequence[PlannedCase]) -> dict[str, Any]:
    loaded, golden = cases[0].loaded, cases[0].loaded.golden
    return {
        "name": golden.name,
        "file": plan.project.relative(loaded.document.path),
        "tags": list(golden.tags),
        "calls": sum(case.calls for case in cases),
        "draft": bool(golden.draft),
        "quarantine": golden.quarantine,
        "skipped": skip_reason(golden, spoken=plan.spec.voice),
    }


def _row(entry: Mapping[str, Any]) -> list[str]:
    marks = [f"skipped: {entry['skipped']}"] if entry["skipped"] else []
    marks += [f"quarantined: {entry['quarantine']}"] if entry["quarantine"] else []
    cells = entry["name"], f"{entry['calls']:>5,}", entry["file"], ", ".join(entry["tags"]), "; ".join(marks)
    return [cell if number == 1 else one_line(cell) for number, cell in enumerate(cells)]
