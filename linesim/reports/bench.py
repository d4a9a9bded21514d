"""Shows the results of `linesim bench stt` and `linesim bench tts` in the terminal."""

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
    BenchRate,
    BenchResult,
    FailureSource,
    LineScore,
    SttAttempt,
    SttResult,
    SttScore,
    TermSpellings,
    TtsAttempt,
    TtsResult,
    TtsScore,
    column_name,
)
from linesim.bench.values import ambiguity
from linesim.formatting import pluralise
from linesim.reports.text import one_line

_STYLES = {"measured": "", "held": "green", "broken": "bold red", "not_judged": "yellow"}
_MAX_COLUMNS = 4
_MAX_ERRORS = 5
_MAX_FAILURES = 8
_MAX_SPELLINGS = 5
_MAX_TERMS = 20

_CAUSES: dict[FailureSource, tuple[str, str]] = {
    "voice": ("likely the voice", "wrong on the clean line too, where the listener got the control right"),
    "line": ("the line", "right on the clean line"),
    "listener": (
        "perhaps the listener",
        "it missed the control too, or got this very reading right on a worse line",
    ),
}


def stt_report(bench: SttResult) -> Iterator[RenderableType]:
    yield from _table_by_line(bench, "Word error rate", _word_errors)
    yield from _differences(bench, "the word error rate")
    if bench.spellings:
        yield from _table_by_line(bench, "Key terms and numbers heard", _key_terms)
        yield from _spelling_table(bench)
    elif any(cell.judged for cell in bench.results):
        yield Text("\nThere are no key terms or numbers in this speech. --term names some.", "dim")
    yield from _table_by_line(bench, "Median time for a clip", _time)
    for name in bench.takes_no_vocabulary if bench.vocabulary else ():
        yield Text(
            one_line(f'{name} has no parameter "vocabulary", so it was not tried with the hint.'), "yellow"
        )
    yield from _errors((_name(each), each.error) for each in bench.transcripts)
    limits = [] if bench.max_wer is None else [f"a word error rate of {bench.max_wer * 100:g}% at most"]
    limits += [] if bench.pass_rate is None else [f"{bench.pass_rate * 100:g}% of key terms heard"]
    cells = [(_name(cell), cell) for cell in bench.results]
    yield from _conclusion(bench, " and ".join(limits), "--max-wer or --pass-rate", cells)


def tts_report(bench: TtsResult) -> Iterator[RenderableType]:
    voices = list(dict.fromkeys(cell.voice for cell in bench.results))
    totals = [cell for cell in bench.results if cell.kind is None and cell.voice != CONTROL]
    yield _heading("Values heard right")
    yield from _tables(["line", "kind"], voices, _tts_rows(bench))
    yield Text(
        one_line(
            f"The control is {bench.control_voice} dictating each value, with its digits and letters spelt out. "
            f"It shows how much the listener, {bench.listener}, misses with that help."
        ),
        "dim",
    )
    yield from _differences(bench, "the share heard right")
    tested = [voice for voice in voices if voice != CONTROL]
    yield _heading("Failures by cause, and time")
    yield from _tables([""], tested, _cause_rows(tested, totals))
    for cause in _CAUSES:
        yield from _failures(cause, [each for each in bench.readings if each.cause == cause])
    yield from _errors((each.voice, each.error) for each in bench.readings)
    limit = "" if bench.pass_rate is None else f"{bench.pass_rate * 100:g}% of values heard right"
    yield from _conclusion(bench, limit, "--pass-rate", [(cell.voice, cell) for cell in totals])


def _name(each: SttScore | TermSpellings | SttAttempt) -> str:
    return column_name(each.recogniser, each.hinted)


def _columns(bench: SttResult) -> list[str]:
    return list(dict.fromkeys(map(_name, bench.results)))


def _table_by_line(
    bench: SttResult, title: str, shown: Callable[[SttResult, SttScore], Text]
) -> Iterator[RenderableType]:
    rows: list[list[Text | str]] = [
        [line, *(shown(bench, cell) for cell in bench.results if cell.line == line)] for line in bench.lines
    ]
    yield _heading(title)
    yield from _tables(["line"], _columns(bench), rows)


def _word_errors(bench: SttResult, cell: SttScore) -> Text:
    rate = cell.word_error_rate
    return _figure(
        cell, f"{rate.share:.1%} {_interval(rate)}" if rate else "", coloured=bench.pass_rate is None
    )


def _key_terms(bench: SttResult, cell: SttScore) -> Text:
    words = _count_with_interval(cell.key_terms) if cell.key_terms else "none"
    return _figure(cell, words, coloured=bench.max_wer is None)


def _time(bench: SttResult, cell: SttScore) -> Text:
    return _figure(cell, f"{cell.median_ms} ms", coloured=False)


def _spelling_table(bench: SttResult) -> Iterator[RenderableType]:
    """Yield a table of how each term was written, with the terms that were missed most at the top."""
    by_term: dict[str, dict[str, TermSpellings]] = {}
    for each in bench.spellings:
        by_term.setdefault(each.term, {})[_name(each)] = each
    terms = sorted(
        by_term, key=lambda term: -sum(sum(each.wrong.values()) for each in by_term[term].values())
    )
    rows: list[list[Text | str]] = [
        [term, *(_spelling_counts(by_term[term].get(column)) for column in _columns(bench))]
        for term in terms[:_MAX_TERMS]
    ]
    yield _heading("Spellings, over all lines (* is wrong)")
    yield from _tables(["term"], _columns(bench), rows)
    yield from _omitted(len(terms) - _MAX_TERMS)


def _spelling_counts(spellings: TermSpellings | None) -> Text:
    if spellings is None:
        return Text("not judged", "yellow")
    parts = [Text(f"{count}× {one_line(each)}") for each, count in spellings.right.items()]
    parts += [
        Text(f"{count}× {one_line(each) or '(nothing)'} *", "red") for each, count in spellings.wrong.items()
    ]
    if len(parts) > _MAX_SPELLINGS:
        parts[_MAX_SPELLINGS:] = [Text(f"and {len(parts) - _MAX_SPELLINGS} more", "dim")]
    return Text("\n").join(parts)


def _tts_rows(bench: TtsResult) -> list[list[Text | str]]:
    rows: dict[tuple[str, str], list[Text | str]] = {}
    for cell in bench.results:
        label = "" if any(line == cell.line for line, _ in rows) else cell.line
        row = rows.setdefault((cell.line, cell.kind or "all"), [label, cell.kind or "all"])
        row.append(_figure(cell, _count_with_interval(cell.right) if cell.right else ""))
    return list(rows.values())


def _cause_rows(voices: list[str], totals: list[TtsScore]) -> list[list[Text | str]]:
    own = [[cell for cell in totals if cell.voice == voice] for voice in voices]
    rows: list[list[Text | str]] = [
        [name, *(_failure_count(cells, cause) for cells in own)] for cause, (name, _) in _CAUSES.items()
    ]
    times = ["not measured" if cells[0].median_ms is None else f"{cells[0].median_ms} ms" for cells in own]
    return [*rows, ["median time to speak", *times]]


def _failure_count(cells: list[TtsScore], cause: FailureSource) -> str:
    judged = any(cell.judged for cell in cells)
    return str(sum(cell.causes.get(cause, 0) for cell in cells)) if judged else "not judged"


def _failures(cause: FailureSource, readings: list[TtsAttempt]) -> Iterator[Text]:
    """Yield each voice's first failure on each item, alternating between the kinds of item."""
    firsts: dict[tuple[str, int], TtsAttempt] = {}
    for each in readings:
        firsts.setdefault((each.voice, each.item), each)
    if firsts:
        name, meaning = _CAUSES[cause]
        yield Text.assemble(_heading(name.capitalize()), f": {meaning}")
    by_kind = [[each for each in firsts.values() if each.kind == kind] for kind in KINDS]
    for each in [each for turn in zip_longest(*by_kind) for each in turn if each][:_MAX_FAILURES]:
        audio = f" ({each.audio})" if each.audio else ""
        yield Text(one_line(f"{each.voice}, on {each.line}{audio}"), "dim")
        yield Text(f"  written  {one_line(each.text)}\n  heard    {one_line(each.heard or '(nothing)'):.300}")
        if reason := ambiguity(each.heard or "", each.kind):
            yield Text(f"           ({reason})", "dim")
    yield from _omitted(len(firsts) - _MAX_FAILURES)


def _heading(words: str) -> Text:
    return Text(f"\n{words}", "bold")


def _tables(
    corner: Sequence[str], columns: Sequence[str], rows: Sequence[Sequence[Text | str]]
) -> Iterator[Table]:
    """Yield as many tables as the columns need. Each repeats the leading columns, which `corner` names."""
    for start in range(0, len(columns), _MAX_COLUMNS):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in (*corner, *columns[start : start + _MAX_COLUMNS]):
            table.add_column(Text(one_line(name)), overflow="fold")
        for row in rows:
            cells = [*row[: len(corner)], *row[len(corner) + start :][:_MAX_COLUMNS]]
            table.add_row(*(Text(one_line(cell)) if isinstance(cell, str) else cell for cell in cells))
        yield table


def _interval(rate: BenchRate) -> str:
    return f"({rate.low * 100:.0f}-{rate.high:.0%})"


def _count_with_interval(rate: BenchRate) -> str:
    return f"{rate.count} of {rate.total} {_interval(rate)}"


def _figure(cell: LineScore, words: str, *, coloured: bool = True) -> Text:
    """Style a figure. If some clips were not judged it says so, since those may have been the hard ones."""
    if cell.judged < cell.asked:
        return Text(
            f"{words}, {cell.asked - cell.judged} not judged" if cell.judged else "not judged", "yellow"
        )
    return Text(words, _STYLES[cell.verdict] if coloured else "")


def _differences(bench: BenchResult, what: str) -> Iterator[Text]:
    if bench.differences:
        yield _heading(f"Against {one_line(bench.differences[0].against)}, over all lines")
    for each in bench.differences:
        change = "the same"
        if each.by:
            odds = "p < 0.001" if each.p < 0.001 else f"p = {each.p:.3f}"
            weight = "which stands out from the noise" if each.stands_out else "which could be chance"
            change = (
                f"{abs(each.by) * 100:.1f} points {'higher' if each.by > 0 else 'lower'}, {weight} ({odds})"
            )
        yield Text(one_line(f"{each.name}: {what} is {change}."))


def _errors(failures: Iterable[tuple[str, str | None]]) -> Iterator[Text]:
    """Yield the commonest errors, given each attempt's engine and its error, if any."""
    counts = Counter(failure for failure in failures if failure[1])
    if counts:
        yield _heading("Not judged")
    for (who, error), count in counts.most_common(_MAX_ERRORS):
        yield Text(one_line(f"{who}, {pluralise(count, 'time')}: {error}"), "yellow")
    yield from _omitted(len(counts) - _MAX_ERRORS)


def _omitted(left: int) -> Iterator[Text]:
    if left > 0:
        yield Text(f"And {left} more, which --json and --out have.", "dim")


def _conclusion(
    bench: BenchResult, limits: str, flags: str, cells: Iterable[tuple[str, LineScore]]
) -> Iterator[Text]:
    yield Text("\nIn brackets, 95% intervals.", "dim")
    for name, cell in cells if limits else ():
        if cell.verdict in ("broken", "not_judged"):
            words = f"{cell.verdict.replace('_', ' ')}: {name}, on {cell.line}"
            yield Text(one_line(words), _STYLES[cell.verdict])
    required = f" Required on every line: {limits}." if limits else ""
    words = {
        "measured": f"Measured, with no limit to keep: {flags} sets one.",
        "held": f"Held on every line: {limits}.",
        "broken": f"Broken.{required}",
        "not_judged": f"Not all could be judged.{required}",
    }[bench.verdict]
    yield Text(f"Stopped early. {words}" if bench.interrupted else words, _STYLES[bench.verdict])
