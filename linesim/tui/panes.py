"""A pane of lines. Only those in sight are drawn, and only when they have changed."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

Draw = Callable[[int, int], Sequence[Text]]
"""Takes the width and the height."""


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
