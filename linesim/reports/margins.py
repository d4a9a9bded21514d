"""Margins in words."""

from collections.abc import Iterator

from rich.text import Text

from linesim.record.margin import Margin, Search
from linesim.record.run import Naming, Run
from linesim.reports.text import STYLES, counted, in_words, one_line
from linesim.runs.margin import scales

_INDENT = " " * 12


def names(run: Run) -> list[str]:
    cells = [(margin.name, margin.agent, margin.line) for margin in run.margins]
    return list(map(Naming(cells), cells))


def headline(margin: Margin) -> str:
    reaches = [_reach(search) for search in margin.searches if search.found]
    return f"holds {' and '.join(reaches)}" if reaches else "has no margin"


def detail(search: Search) -> str:
    parts = [_interval(search)] * search.found + [search.reason] * bool(search.reason)
    return f"{search.vary.replace('-', ' ')}: {'; '.join(parts)} ({counted(len(search.trials), 'call')})"


def lines(run: Run) -> Iterator[Text]:
    for name, margin in zip(names(run), run.margins, strict=True):
        badge = f"{in_words(margin.verdict):<{len(_INDENT)}}", STYLES[margin.verdict]
        yield Text.assemble(badge, (one_line(name), "bold"), " ", headline(margin))
        for search in margin.searches:
            style = "dim" if search.verdict == "held" else STYLES[search.verdict]
            yield Text(_INDENT + one_line(detail(search)), style)
    if run.margins:
        alone = " Each figure is for that impairment alone." * (len(run.margins[0].searches) > 1)
        meaning = f'"Holds" means {run.margins[0].pass_rate:.0%} of calls, and "surely" 95% sure.'
        yield Text(f"\n{meaning}{alone}", "dim")


def _reach(search: Search) -> str:
    if not search.level and (search.level is None or search.vary == "packet-loss"):
        return f"only with no {'noise' if search.level is None else 'loss'}"
    return f"{'down' if search.vary == 'background-noise' else 'up'} to {scales.in_words(search.vary, search.level)}"


def _interval(search: Search) -> str:
    scale = scales.SCALES[search.vary]
    low = (
        "is sure of no level"
        if search.at_least is None
        else f"surely holds at {scale.in_words(search.at_least)}"
    )
    if search.at_most is None:
        return f"{low}, and may outlast the scale, which ends at {scale.in_words(scale.levels[-1])}"
    return f"{low}, and mostly breaks by {scale.in_words(search.at_most)}"
