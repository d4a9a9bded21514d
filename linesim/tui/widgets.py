"""The pane that every part of the screen is built on, and helpers that draw text and bars."""

import re
from collections.abc import Callable, Sequence

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from linesim.record.attempts import Status
from linesim.reports.text import verdict_text
from linesim.tui.theme import FAINT, SIGNS, STATUS_COLOURS, UNMEASURED

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_FULL = re.compile("█+")


class Pane(ScrollView, can_focus=False):
    """Shows the lines that `draw(width, height)` returns. Only visible lines are rendered, and only on a change."""

    def __init__(self, draw: Callable[[int, int], Sequence[Text]], *, id: str) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._lines: Sequence[Text] = []
        self._titles = Text(), Text()

    def redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if width > 0 and (lines := self._draw(width, height)) != self._lines:
            self._lines, self.virtual_size = lines, Size(width, len(lines))
            self.refresh()

    def set_titles(self, title: Text, subtitle: Text | None = None) -> None:
        """Set the titles. If there is no bottom border, both go on the top one."""
        if not self.styles.border_bottom[0]:
            title, subtitle = Text.assemble(" ", title, *(("  ", subtitle) if subtitle else ()), " "), None
        if (titles := (title, subtitle or Text())) != self._titles:
            self._titles = titles
            self.border_title, self.border_subtitle = titles

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        at = y + self.scroll_offset.y
        line = self._lines[at] if at < len(self._lines) else Text()
        strip = Strip(Text.assemble(line).render(self.app.console)).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)


class ScrollingPane(Pane, can_focus=True):
    """A pane that can follow its last line, unless the user has scrolled away from it."""

    follows = False

    def redraw(self) -> None:
        at_end = self.scroll_offset.y >= self.max_scroll_y
        super().redraw()
        if self.follows and at_end:
            self.scroll_to(y=max(len(self._lines) - self.size.height, 0), animate=False)


def badge(status: Status) -> Text:
    return Text(f"{SIGNS[status]} {verdict_text(status)}", STATUS_COLOURS[status])


def fitted(text: Text, width: int, *, right: bool = False) -> Text:
    text = text.copy()
    text.truncate(max(width, 0), overflow="ellipsis" if width > 0 else "crop")
    text.align("right" if right else "left", max(width, 0))
    return text


def justified(left: Text, right: Text, width: int) -> Text:
    """Put one text at each end of a line. The left one is truncated if they do not fit."""
    return Text.assemble(fitted(left, width - right.cell_len - 1), " ", right)


def bar_cell(share: float, row: int, rows: int) -> str:
    """Return one cell of a vertical bar, counting rows from the top. A bar is never entirely empty."""
    eighths = max(round(min(share, 1) * rows * 8), 1) - (rows - 1 - row) * 8
    return _EIGHTHS[min(max(eighths, 0), 8)]


def colour_bars(text: Text, colour: str, start: int = 0, stop: int | None = None) -> Text:
    """Colour vertical bars. Full cells get the background too, because many fonts leave gaps between lines."""
    text.stylize(colour, start, stop)
    for full in _FULL.finditer(text.plain, start, len(text) if stop is None else stop):
        text.stylize(f"on {colour}", *full.span())
    return text


def progress_bar(parts: Sequence[tuple[float, str]], width: int) -> Text:
    """Draw each share in its colour. Even one failure in thousands gets a cell."""
    cells = [max(round(min(share, 1) * width), 1) if share > 0 else 0 for share, _ in parts]
    cells[cells.index(max(cells))] -= max(sum(cells) - width, 0)
    filled = [("━" * count, colour) for count, (_, colour) in zip(cells, parts, strict=True)]
    return Text.assemble(*filled, ("─" * (width - sum(cells)), FAINT))


def format_clock(seconds: float) -> str:
    minutes, second = divmod(max(int(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"


def format_ms(value: int | None) -> str:
    return UNMEASURED if value is None else f"{value} ms"
