"""Colours, signs and small drawings. No meaning rests on a colour alone."""

import re
from collections.abc import Sequence

from rich.text import Text
from textual.theme import Theme

from linesim.record.call import Verdict
from linesim.reports.text import in_words

INK, QUIET, FAINT = "#d8dee9", "#8b95a7", "#4a5468"
GROUND, RAISED, CHOSEN = "#11151c", "#1c2330", "#27364f"
CALLER, AGENT = "#5fb8ff", "#c69bff"
GREEN, RED, AMBER = "#5fd38d", "#ff6b7a", "#f2c261"

THEME = Theme(
    "linesim",
    primary=CALLER,
    secondary=AGENT,
    accent=CALLER,
    warning=AMBER,
    error=RED,
    success=GREEN,
    foreground=INK,
    background=GROUND,
    surface=RAISED,
    panel=RAISED,
    variables={"quiet": QUIET, "faint": FAINT},
)

COLOURS: dict[Verdict, str] = {"held": GREEN, "broken": RED, "not_judged": AMBER, "skipped": QUIET}
SIGNS: dict[Verdict, str] = {"held": "✓", "broken": "✗", "not_judged": "?", "skipped": "-"}
UNMEASURED = "–"
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_FULL = re.compile("█+")


def badge(verdict: Verdict) -> Text:
    return Text(f"{SIGNS[verdict]} {in_words(verdict)}", COLOURS[verdict])


def fitted(text: Text, width: int, *, right: bool = False) -> Text:
    text = text.copy()
    text.truncate(max(width, 0), overflow="ellipsis" if width > 0 else "crop")
    text.align("right" if right else "left", max(width, 0))
    return text


def apart(left: Text, right: Text, width: int) -> Text:
    """One at each end of a line. The left one gives way."""
    return Text.assemble(fitted(left, width - right.cell_len - 1), " ", right)


def block(share: float, row: int, rows: int) -> str:
    """One cell of an upright bar, counting rows from the top. Anything at all shows as a sliver."""
    eighths = max(round(min(share, 1) * rows * 8), 1) - (rows - 1 - row) * 8
    return _EIGHTHS[min(max(eighths, 0), 8)]


def solid(text: Text, colour: str, start: int = 0, stop: int | None = None) -> Text:
    """Colours upright bars. Full cells are filled behind too, since many fonts leave gaps between lines."""
    text.stylize(colour, start, stop)
    for full in _FULL.finditer(text.plain, start, len(text) if stop is None else stop):
        text.stylize(f"on {colour}", *full.span())
    return text


def bar(parts: Sequence[tuple[float, str]], width: int) -> Text:
    """Shares, each in its colour. One failure in thousands still gets a cell."""
    cells = [max(round(min(share, 1) * width), 1) if share > 0 else 0 for share, _ in parts]
    cells[cells.index(max(cells))] -= max(sum(cells) - width, 0)
    filled = [("━" * count, colour) for count, (_, colour) in zip(cells, parts, strict=True)]
    return Text.assemble(*filled, ("─" * (width - sum(cells)), FAINT))


def clock(seconds: float) -> str:
    minutes, second = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def in_ms(value: int | None) -> str:
    return UNMEASURED if value is None else f"{value} ms"
