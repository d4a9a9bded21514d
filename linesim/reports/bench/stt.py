"""Recognisers side by side."""

from collections.abc import Callable, Iterator

from rich.console import RenderableType
from rich.text import Text

from linesim.reports.bench.parts import compared, ending, errors, figure, heading, more, span, tables
from linesim.reports.text import one_line
from linesim.runs.bench.results import Spellings, SttBench, SttCell, Transcript, column_name

_MOST_TERMS, _MOST_SPELLINGS = 20, 5


def report(bench: SttBench) -> Iterator[RenderableType]:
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
