"""Voices side by side, with the control beside them."""

from collections.abc import Iterator
from itertools import zip_longest

from rich.console import RenderableType
from rich.text import Text

from linesim.reports.bench.parts import compared, ending, errors, figure, heading, more, span, tables
from linesim.reports.text import one_line
from linesim.runs.bench.items import KINDS
from linesim.runs.bench.results import CONTROL, Cause, Reading, TtsBench, TtsCell
from linesim.runs.bench.values import doubt

_CAUSES: dict[Cause, tuple[str, str]] = {
    "voice": ("likely the voice", "wrong on the clean line too, where the listener got the control right"),
    "line": ("the line", "right on the clean line"),
    "listener": (
        "perhaps the listener",
        "it missed the control too, or got this very reading right on a worse line",
    ),
}
_MOST_FAILURES = 8


def report(bench: TtsBench) -> Iterator[RenderableType]:
    voices = list(dict.fromkeys(cell.voice for cell in bench.results))
    totals = [cell for cell in bench.results if cell.kind is None and cell.voice != CONTROL]
    yield heading("Values heard right")
    yield from tables(["line", "kind"], voices, _rows(bench))
    yield Text(
        one_line(
            f"The control is {bench.control_voice} dictating each value, with its digits and letters spelt out. "
            f"It shows how much the listener, {bench.listener}, misses with that help."
        ),
        "dim",
    )
    yield from compared(bench, "the share heard right")
    tested = [voice for voice in voices if voice != CONTROL]
    yield heading("Failures by cause, and time")
    yield from tables([""], tested, _summary(tested, totals))
    for cause in _CAUSES:
        yield from _failures(cause, [each for each in bench.readings if each.cause == cause])
    yield from errors((each.voice, each.error) for each in bench.readings)
    limit = "" if bench.pass_rate is None else f"{bench.pass_rate * 100:g}% of values heard right"
    yield from ending(bench, limit, "--pass-rate", [(cell.voice, cell) for cell in totals])


def _rows(bench: TtsBench) -> list[list[Text | str]]:
    rows: dict[tuple[str, str], list[Text | str]] = {}
    for cell in bench.results:
        first = not any(line == cell.line for line, _ in rows)
        row = rows.setdefault((cell.line, cell.kind or "all"), [cell.line * first, cell.kind or "all"])
        rate = cell.right
        row.append(figure(cell, f"{rate.count} of {rate.total} {span(rate)}" if rate else ""))
    return list(rows.values())


def _summary(voices: list[str], totals: list[TtsCell]) -> list[list[Text | str]]:
    own = [[cell for cell in totals if cell.voice == voice] for voice in voices]
    rows: list[list[Text | str]] = [
        [name, *(_count(cells, cause) for cells in own)] for cause, (name, _) in _CAUSES.items()
    ]
    times = ["not measured" if cells[0].median_ms is None else f"{cells[0].median_ms} ms" for cells in own]
    return [*rows, ["median time to speak", *times]]


def _count(cells: list[TtsCell], cause: Cause) -> str:
    judged = any(cell.judged for cell in cells)
    return str(sum(cell.causes.get(cause, 0) for cell in cells)) if judged else "not judged"


def _failures(cause: Cause, readings: list[Reading]) -> Iterator[Text]:
    """Each voice's failure on an item is shown once, on the first line where it came. The kinds take turns."""
    firsts: dict[tuple[str, int], Reading] = {}
    for each in readings:
        firsts.setdefault((each.voice, each.item), each)
    if firsts:
        name, meaning = _CAUSES[cause]
        yield Text.assemble(heading(name.capitalize()), f": {meaning}")
    by_kind = [[each for each in firsts.values() if each.kind == kind] for kind in KINDS]
    for each in [each for turn in zip_longest(*by_kind) for each in turn if each][:_MOST_FAILURES]:
        yield Text(one_line(f"{each.voice}, on {each.line}" + f" ({each.audio})" * bool(each.audio)), "dim")
        yield Text(f"  written  {one_line(each.text)}\n  heard    {one_line(each.heard or '(nothing)'):.300}")
        if reason := doubt(each.heard or "", each.kind):
            yield Text(f"           ({reason})", "dim")
    yield from more(len(firsts) - _MOST_FAILURES)
