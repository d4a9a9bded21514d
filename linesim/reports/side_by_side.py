"""Shows several runs in one table, with a column for each, to compare the effect of one setting."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from linesim.errors import LinesimError
from linesim.record.log import LogEvent
from linesim.record.reader import open_call
from linesim.record.run import CaseNamer, Run
from linesim.record.store import call_folder
from linesim.record.summary import RunSummary
from linesim.reports.console import empty_table, result_cells
from linesim.reports.text import format_pass_rate, median_stages_ms, one_line
from linesim.results.comparison import agent_word_error_rate, key_matchers

_Row = tuple[str, Sequence[str | Text]]

_MAX_OPENED_CALLS, _MAX_STAGES, _MAX_GOLDENS = 500, 20, 60
_BLANK = "-"


def runs_table(runs: Sequence[Run], folders: Sequence[Path]) -> Table:
    table = empty_table(["", *(f"{one_line(run.label)}\n{run.id}" if run.label else run.id for run in runs)])
    summaries = [RunSummary.from_run(run) for run in runs]
    measures = _measure_rows(runs, summaries)
    goldens = () if runs[0].kind == "import" else _golden_rows(runs, summaries)
    for rows in (_setting_rows(runs), measures, _stage_rows(runs, folders), goldens):
        for name, cells in rows:
            table.add_row(
                *(each if isinstance(each, Text) else Text(one_line(each)) for each in (name, *cells))
            )
        table.add_section()
    return table


def _setting_rows(runs: Sequence[Run]) -> Iterator[_Row]:
    """Yield the settings that differ between the runs."""
    columns = [
        {
            "agent": ", ".join(dict.fromkeys(result.agent for result in run.results)),
            "line": "; ".join(dict.fromkeys(result.line for result in run.results)),
            "fault": ", ".join(run.setup.faults),
            "prompt": run.setup.prompt or "",
        }
        | {name: str(value) for name, value in run.setup.settings.items()}
        for run in runs
    ]
    for name in dict.fromkeys(name for column in columns for name in column):
        if len(set(values := [column.get(name) or _BLANK for column in columns])) > 1:
            yield name, values


def _measure_rows(runs: Sequence[Run], summaries: Sequence[RunSummary]) -> Iterator[_Row]:
    counts = [summary.calls for summary in summaries]
    yield "calls held", [format_pass_rate(each["held"], each.attempted) for each in counts]
    if any(each["not_judged"] for each in counts):
        yield "not judged", [str(each["not_judged"]) for each in counts]
    yield "latency p50", [_format_ms(summary.timing.latency_p50_ms) for summary in summaries]
    yield "latency p95", [_format_ms(summary.timing.latency_p95_ms) for summary in summaries]
    if runs[0].kind != "import" and set(rates := [agent_word_error_rate(run.calls) for run in runs]) != {
        None
    }:
        yield "words misheard", [_BLANK if rate is None else f"{rate:.1%}" for rate in rates]


def _stage_rows(runs: Sequence[Run], folders: Sequence[Path]) -> Iterator[_Row]:
    columns = [median_stages_ms(timings) for timings in map(_sample_timings, runs, folders)]
    for stage in list(dict.fromkeys(stage for column in columns for stage in column))[:_MAX_STAGES]:
        yield f"its {stage[:40]}, p50", [_format_ms(column.get(stage)) for column in columns]


def _sample_timings(run: Run, folder: Path) -> Iterator[LogEvent]:
    for call in run.calls[:: math.ceil(len(run.calls) / _MAX_OPENED_CALLS) or 1]:
        with contextlib.suppress(LinesimError):
            log = open_call(call_folder(folder, call.id)).log
            yield from log.of("timing") if log else ()


def _golden_rows(runs: Sequence[Run], summaries: Sequence[RunSummary]) -> Iterator[_Row]:
    """Yield each golden's verdicts. If there are many goldens, yield only those whose verdicts differ."""
    matchers = key_matchers(runs)
    columns = [
        {match(key): cell for key, cell in cells.items()}
        for match, cells in zip(matchers, map(result_cells, runs, summaries), strict=True)
    ]
    keys = list(dict.fromkeys(key for column in columns for key in column))
    namer = CaseNamer(keys)
    if len(keys) > _MAX_GOLDENS:
        verdicts = [
            {match(result.case_key): result.verdict for result in run.results}
            for match, run in zip(matchers, runs, strict=True)
        ]
        keys = [key for key in keys if len({column.get(key) for column in verdicts}) > 1]
    for key in keys[:_MAX_GOLDENS]:
        yield namer(key), [column.get(key, _BLANK) for column in columns]


def _format_ms(value: float | None) -> str:
    return _BLANK if value is None else f"{value:.0f} ms"
