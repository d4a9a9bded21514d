"""The results of a bench, for the terminal.

What the reports of both benches are made of.

Recognisers side by side.

Voices side by side, with the control beside them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from linesim.bench.items import KINDS
from linesim.bench.scores import (
    CONTROL,
    Bench,
    Cause,
    Cell,
    Rate,
    Reading,
    Spellings,
    SttBench,
    SttCell,
    Transcript,
    TtsBench,
    TtsCell,
    column_name,
)
from linesim.bench.values import doubt
from linesim.reports.text import one_line, pluralise

_STYLES = {"measured": "", "held": "green", "broken": "bold red", "not_judged": "yellow"}
_MOST_COLUMNS = 4
_MOST_ERRORS = 5

_MOST_TERMS, _MOST_SPELLINGS = 20, 5

_CAUSES: dict[Cause, tuple[str, str]] = {
    "voice": ("likely the voice", "wrong on the clean line too, where the listener got the control right"),
    "line": ("the line", "right on the clean line"),
    "listener": (
        "perhaps the listener",
        "it missed the control too, or got this very reading right on a worse line",
    ),
}
_MOST_FAILURES = 8


def heading(words: str) -> Text:
    return Text(f"\n{words}", "bold")


def tables(
    corner: Sequence[str], columns: Sequence[str], rows: Sequence[Sequence[Text | str]]
) -> Iterator[Table]:
    """Each row begins with a cell for each heading of the corner. Columns that would not fit go below."""
    for start in range(0, len(columns), _MOST_COLUMNS):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in (*corner, *columns[start : start + _MOST_COLUMNS]):
            table.add_column(Text(one_line(name)), overflow="fold")
        for row in rows:
            cells = [*row[: len(corner)], *row[len(corner) + start :][:_MOST_COLUMNS]]
            table.add_row(*(Text(one_line(cell)) if isinstance(cell, str) else cell for cell in cells))
        yield table


def span(rate: Rate) -> str:
    return f"({rate.low * 100:.0f}-{rate.high:.0%})"


def figure(cell: Cell, words: str, *, coloured: bool = True) -> Text:
    """A figure from only some of the clips says so, since those that failed may have been the hard ones."""
    if cell.judged < cell.asked:
        return Text(
            f"{words}, {cell.asked - cell.judged} not judged" if cell.judged else "not judged", "yellow"
        )
    return Text(words, _STYLES[cell.verdict] if coloured else "")


def compared(bench: Bench, what: str) -> Iterator[Text]:
    if bench.differences:
        yield heading(f"Against {one_line(bench.differences[0].against)}, over all lines")
    for each in bench.differences:
        change = (
            f"{abs(each.by) * 100:.1f} points {'higher' if each.by > 0 else 'lower'}"
            if each.by
            else "the same"
        )
        odds = "p < 0.001" if each.p < 0.001 else f"p = {each.p:.3f}"
        doubt = "which stands out from the noise" if each.stands_out else "which could be chance"
        yield Text(one_line(f"{each.name}: {what} is {change}" + f", {doubt} ({odds})" * bool(each.by) + "."))


def errors(failures: Iterable[tuple[str, str | None]]) -> Iterator[Text]:
    """From who was asked, and the error if there was one."""
    counts = Counter(failure for failure in failures if failure[1])
    if counts:
        yield heading("Not judged")
    for (who, error), count in counts.most_common(_MOST_ERRORS):
        yield Text(one_line(f"{who}, {pluralise(count, 'time')}: {error}"), "yellow")
    yield from more(len(counts) - _MOST_ERRORS)


def more(left: int) -> Iterator[Text]:
    if left > 0:
        yield Text(f"And {left} more, which --json and --out have.", "dim")


def ending(bench: Bench, limits: str, gates: str, cells: Iterable[tuple[str, Cell]]) -> Iterator[Text]:
    yield Text("\nIn brackets, 95% intervals.", "dim")
    for name, cell in cells if limits else ():
        if cell.verdict in ("broken", "not_judged"):
            words = f"{cell.verdict.replace('_', ' ')}: {name}, on {cell.line}"
            yield Text(one_line(words), _STYLES[cell.verdict])
    words = {
        "measured": f"Measured, with no limit to keep: {gates} sets one.",
        "held": f"Held on every line: {limits}.",
        "broken": f"Broken. Required on every line: {limits}.",
        "not_judged": "Not all could be judged." + f" Required on every line: {limits}." * bool(limits),
    }[bench.verdict]
    yield Text("Stopped early. " * bench.interrupted + words, _STYLES[bench.verdict])


def stt_report(bench: SttBench) -> Iterator[RenderableType]:
    yield from _by_line(bench, "Word error rate", _word_errors)
    yield from compared(bench, "the word error rate")
    if bench.spellings:
        yield from _by_line(bench, "Key terms and numbers heard", _key_terms)
        yield from _spellings(bench)
    elif any(cell.judged for cell in bench.results):
        yield Text("\nThere are no key terms or numbers in this speech. --term names some.", "dim")
    yield from _by_line(bench, "Median time for a clip", _time)
    for name in bench.takes_no_vocabulary if bench.vocabulary else ():
        yield Text(
            one_line(f'{name} has no parameter "vocabulary", so it was not tried with the hint.'), "yellow"
        )
    yield from errors((_name(each), each.error) for each in bench.transcripts)
    limits = [] if bench.max_wer is None else [f"a word error rate of {bench.max_wer * 100:g}% at most"]
    limits += [] if bench.pass_rate is None else [f"{bench.pass_rate * 100:g}% of key terms heard"]
    cells = [(_name(cell), cell) for cell in bench.results]
    yield from ending(bench, " and ".join(limits), "--max-wer or --pass-rate", cells)


def _name(each: SttCell | Spellings | Transcript) -> str:
    return column_name(each.recogniser, each.hinted)


def _columns(bench: SttBench) -> list[str]:
    return list(dict.fromkeys(map(_name, bench.results)))


def _by_line(
    bench: SttBench, title: str, shown: Callable[[SttBench, SttCell], Text]
) -> Iterator[RenderableType]:
    rows: list[list[Text | str]] = [
        [line, *(shown(bench, cell) for cell in bench.results if cell.line == line)] for line in bench.lines
    ]
    yield heading(title)
    yield from tables(["line"], _columns(bench), rows)


def _word_errors(bench: SttBench, cell: SttCell) -> Text:
    rate = cell.word_error_rate
    return figure(cell, f"{rate.share:.1%} {span(rate)}" if rate else "", coloured=bench.pass_rate is None)


def _key_terms(bench: SttBench, cell: SttCell) -> Text:
    rate = cell.key_terms
    words = f"{rate.count} of {rate.total} {span(rate)}" if rate else "none"
    return figure(cell, words, coloured=bench.max_wer is None)


def _time(bench: SttBench, cell: SttCell) -> Text:
    return figure(cell, f"{cell.median_ms} ms", coloured=False)


def _spellings(bench: SttBench) -> Iterator[RenderableType]:
    """The terms that were missed most come first."""
    by_term: dict[str, dict[str, Spellings]] = {}
    for each in bench.spellings:
        by_term.setdefault(each.term, {})[_name(each)] = each
    terms = sorted(
        by_term, key=lambda term: -sum(sum(each.wrong.values()) for each in by_term[term].values())
    )
    rows: list[list[Text | str]] = [
        [term, *(_counts(by_term[term].get(column)) for column in _columns(bench))]
        for term in terms[:_MOST_TERMS]
    ]
    yield heading("Spellings, over all lines (* is wrong)")
    yield from tables(["term"], _columns(bench), rows)
    yield from more(len(terms) - _MOST_TERMS)


def _counts(spellings: Spellings | None) -> Text:
    if spellings is None:
        return Text("not judged", "yellow")
    parts = [Text(f"{count}× {one_line(each)}") for each, count in spellings.right.items()]
    parts += [
        Text(f"{count}× {one_line(each) or '(nothing)'} *", "red") for each, count in spellings.wrong.items()
    ]
    left = len(parts) - _MOST_SPELLINGS
    return Text("\n").join(parts[:_MOST_SPELLINGS] + [Text(f"and {left} more", "dim")] * (left > 0))


def tts_report(bench: TtsBench) -> Iterator[RenderableType]:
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
