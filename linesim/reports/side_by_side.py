"""Several runs in one table, a column each, for changing one setting at a time."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median

from rich import box
from rich.table import Table
from rich.text import Text

from linesim.errors import LinesimError
from linesim.record.call import CaseKey, Timing
from linesim.record.log import LogEvent
from linesim.record.reader import open_call
from linesim.record.run import CaseNamer, Run
from linesim.record.store import call_folder
from linesim.reports.console import result_cell
from linesim.reports.text import format_pass_rate, one_line, unjudged_in
from linesim.results.comparison import agent_word_error_rate, key_matcher

Row = tuple[str, Sequence[str | Text]]

_MOST_OPENED, _MOST_STAGES, _MOST_GOLDENS = 500, 20, 60
_NOTHING = "-"


def runs_table(runs: Sequence[Run], folders: Sequence[Path]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("", *(f"{one_line(run.label)}\n{run.id}" if run.label else run.id for run in runs)):
        table.add_column(Text(heading), overflow="fold")
    for rows in (_settings(runs), _measures(runs), _stages(runs, folders), _goldens(runs)):
        for name, cells in rows:
            table.add_row(
                *(each if isinstance(each, Text) else Text(one_line(each)) for each in (name, *cells))
            )
        table.add_section()
    return table


def _settings(runs: Sequence[Run]) -> Iterator[Row]:
    """Only those that differ."""
    each = [
        {
            "agent": ", ".join(dict.fromkeys(result.agent for result in run.results)),
            "line": "; ".join(dict.fromkeys(result.line for result in run.results)),
            "fault": ", ".join(run.setup.faults),
            "prompt": run.setup.prompt or "",
        }
        | {name: str(value) for name, value in run.setup.settings.items()}
        for run in runs
    ]
    for name in dict.fromkeys(name for settings in each for name in settings):
        if len(set(values := [settings.get(name) or _NOTHING for settings in each])) > 1:
            yield name, values


def _measures(runs: Sequence[Run]) -> Iterator[Row]:
    verdicts = [[call.verdict for call in run.calls if call.verdict != "skipped"] for run in runs]
    yield "calls held", [format_pass_rate(each.count("held"), len(each)) for each in verdicts]
    if any("not_judged" in each for each in verdicts):
        yield "not judged", [str(each.count("not_judged")) for each in verdicts]
    timings = [Timing.of([each for call in run.calls for each in call.latencies_ms]) for run in runs]
    yield "latency p50", [_ms(timing.latency_p50_ms) for timing in timings]
    yield "latency p95", [_ms(timing.latency_p95_ms) for timing in timings]
    if set(rates := [agent_word_error_rate(run.calls) for run in runs]) != {None}:
        yield "words misheard", [_NOTHING if rate is None else f"{rate:.1%}" for rate in rates]


def _stages(runs: Sequence[Run], folders: Sequence[Path]) -> Iterator[Row]:
    each = [_medians_ms(_timings(run, folder)) for run, folder in zip(runs, folders, strict=True)]
    for stage in list(dict.fromkeys(stage for medians in each for stage in medians))[:_MOST_STAGES]:
        yield f"its {stage[:40]}, p50", [_ms(medians.get(stage)) for medians in each]


def _timings(run: Run, folder: Path) -> Iterator[LogEvent]:
    for call in run.calls[:: -(-len(run.calls) // _MOST_OPENED) or 1]:
        with contextlib.suppress(LinesimError):
            log = open_call(call_folder(folder, call.id)).log
            yield from log.of("timing") if log else ()


def _medians_ms(timings: Iterable[LogEvent]) -> dict[str, float]:
    stages = defaultdict(list)
    for event in timings:
        for stage, ms in event.stages_ms():
            stages[stage].append(ms)
    return {stage: median(values) for stage, values in stages.items()}


def _goldens(runs: Sequence[Run]) -> Iterator[Row]:
    """Where there are many, only those that differ."""
    key = key_matcher(runs)
    each = [_results(run, key) for run in runs]
    cells = list(dict.fromkeys(cell for results in each for cell in results))
    naming = CaseNamer(cells)
    if len(cells) > _MOST_GOLDENS:
        cells = [cell for cell in cells if len({cell in found and found[cell].style for found in each}) > 1]
    for cell in cells[:_MOST_GOLDENS]:
        yield naming(cell), [found.get(cell, _NOTHING) for found in each]


def _results(run: Run, key: Callable[[CaseKey], CaseKey]) -> dict[CaseKey, Text]:
    unjudged = unjudged_in(run)
    return {key(result.cell): result_cell(result, unjudged[result.cell]) for result in run.results}


def _ms(value: float | None) -> str:
    return _NOTHING if value is None else f"{value:.0f} ms"
