"""Draws the tree of an explored keypad menu as plain text."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from linesim.formatting import format_moment, pluralise
from linesim.record.menu import MenuNode, MenuOutcome
from linesim.record.run import Run
from linesim.reports.text import one_line, run_seconds, run_status, truncate

_MAX_LABEL, _MAX_QUOTED = 60, 100
_TITLES: dict[MenuOutcome, str] = {
    "data": "asks for data",
    "question": "asks the caller to speak",
    "dead_end": "DEAD END",
    "unknown": "not judged",
    "not_pressed": "not pressed",
    "unexplored": "not explored",
}
_STYLES = {"broken": "bold red", "not_judged": "yellow", "skipped": "dim", "held": "green"}


def menu_lines(run: Run, root: MenuNode) -> Iterator[Text]:
    """Yield the tree, and last the run's verdict with the totals."""
    yield from _node_lines(root, "", "")
    yield Text()
    size = f"{pluralise(run.placed or 0, 'call')}, {run_seconds(run):.0f} s"
    yield Text.assemble((f"{run_status(run)}: ", _STYLES[run.verdict]), f"{menu_totals(root)} ({size})")


def menu_totals(root: MenuNode) -> str:
    nodes = list(root.walk())
    counts = Counter(node.outcome for node in nodes)
    totals = [pluralise(counts["menu"], "menu"), pluralise(counts["dead_end"], "dead end")]
    totals.append(pluralise(counts["loop"], "loop"))
    left: tuple[MenuOutcome, ...] = ("not_pressed", "unexplored", "unknown")
    totals += [f"{counts[each]} {_TITLES[each]}" for each in left if counts[each]]
    if unread := sum(node.unread for node in nodes):
        totals.append(f"{pluralise(unread, 'choice')} not made out")
    return ", ".join(totals)


def describe_node(node: MenuNode) -> str:
    title = _TITLES.get(node.outcome, node.outcome)
    return one_line(f"{title} ({node.reason})" if node.reason else title)


def _node_lines(node: MenuNode, branch: str, indent: str) -> Iterator[Text]:
    title = f"{node.keys[-1]} {truncate(one_line(node.label), _MAX_LABEL)}" if node.keys else "greeting"
    yield Text.assemble(branch, (title.strip(), "bold"), ": ", (describe_node(node), _STYLES[node.verdict]))
    under = indent + ("│  " if node.choices else "   ")
    heard = [f'"{truncate(one_line(node.text), _MAX_QUOTED)}"'] if node.text else []
    if node.call is not None:
        heard.append(node.call if node.at_ms is None else f"{node.call} at {format_moment(node.at_ms)}")
    if heard:
        yield Text.assemble(under, (" ".join(heard), "dim"))
    if node.unread:
        note = f"The key of {pluralise(node.unread, 'more choice')} could not be made out."
        yield Text.assemble(under, (note, _STYLES["not_judged"]))
    for choice in node.choices:
        is_last = choice is node.choices[-1]
        yield from _node_lines(
            choice, indent + ("└─ " if is_last else "├─ "), indent + ("   " if is_last else "│  ")
        )
