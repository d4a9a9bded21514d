"""A pane of lines. Only those in sight are drawn, and only when they have changed.

Colours, signs and small drawings. No meaning rests on a colour alone.
"""

import re
from collections.abc import Callable, Sequence

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.theme import Theme

from linesim.record.call import Verdict
from linesim.reports.text import verdict_text

Draw = Callable[[int, int], Sequence[Text]]
"""Takes the width and the height."""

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


class Pane(ScrollView, can_focus=False):
    def __init__(self, draw: Draw, *, id: str) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._lines: Sequence[Text] = []
        self._titles = Text(), Text()

    def redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if width > 0 and (lines := self._draw(width, height)) != self._lines:
            self._lines, self.virtual_size = lines, Size(width, len(lines))
            self.refresh()

    def entitle(self, title: Text, subtitle: Text | None = None) -> None:
        """Without a lower border, both stand on the upper one."""
        if not self.styles.border_bottom[0]:
            title, subtitle = Text.assemble(" ", title, *(("  ", subtitle) if subtitle else ()), " "), None
        if (titles := (title, subtitle or Text())) != self._titles:
            self._titles = titles
            self.border_title, self.border_subtitle = titles

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        at = y + self.scroll_offset.y
        return self._strip(self._lines[at] if at < len(self._lines) else Text())

    def _strip(self, line: Text) -> Strip:
        segments = Text.assemble(line).render(self.app.console)
        return (
            Strip(segments).apply_style(self.rich_style).adjust_cell_length(self.size.width, self.rich_style)
        )


class Scroller(Pane, can_focus=True):
    """Keeps to its end as lines come, unless the user has scrolled away."""

    follows = False

    def redraw(self) -> None:
        at_end = self.scroll_offset.y >= self.max_scroll_y
        super().redraw()
        if self.follows and at_end:
            self.scroll_to(y=max(len(self._lines) - self.size.height, 0), animate=False)


def badge(verdict: Verdict) -> Text:
    return Text(f"{SIGNS[verdict]} {verdict_text(verdict)}", COLOURS[verdict])


def fitted(text: Text, width: int, *, right: bool = False) -> Text:
    text = text.copy()
    text.truncate(max(width, 0), overflow="ellipsis" if width > 0 else "crop")
    text.align("right" if right else "left", max(width, 0))
    return text


def justified(left: Text, right: Text, width: int) -> Text:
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


def clock_time(seconds: float) -> str:
    minutes, second = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def in_ms(value: int | None) -> str:
    return UNMEASURED if value is None else f"{value} ms"
