"""The selected call: its timeline, its transcript and its verdicts."""

import asyncio

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from linesim.errors import LinesimError
from linesim.reports.text import one_line
from linesim.tui import columns, details
from linesim.tui.board import Row
from linesim.tui.look import GREEN, QUIET
from linesim.tui.panes import Pane, Scroller
from linesim.tui.source import Source
from linesim.tui.story import Story
from linesim.tui.timeline import timeline

_ID_FROM = 110
_SETTLE_S = 0.05  # a key that is held down passes over calls without fetching each


class CallView(Vertical):
    def __init__(self, source: Source) -> None:
        super().__init__(id="call")
        self._source = source
        self._row: Row | None = None
        self._story: Story | None = None
        self._was_live = False
        self._timeline = Pane(self._draw_timeline, id="timeline")
        self._transcript = Scroller(self._draw_transcript, id="transcript")
        self._verdicts = Scroller(self._draw_verdicts, id="verdicts")

    def compose(self) -> ComposeResult:
        yield self._timeline
        with Horizontal(id="words"):
            yield self._transcript
            yield self._verdicts

    def show(self, row: Row | None, heard: Row | None) -> None:
        """`heard` is the call that is being listened to."""
        self.display, live = row is not None, row is not None and row.verdict is None
        if row is not self._row:
            self._story = row.story if row else None
            for pane in (self._transcript, self._verdicts):
                pane.scroll_to(y=0, animate=False, immediate=True)
        if row is not None and not live and (row is not self._row or self._was_live):
            self.run_worker(self._fetch(row), exclusive=True)
        self._row, self._was_live, self._transcript.follows = row, live, live
        if row is not None:
            self._entitle(row, row is heard)
            self._redraw()

    async def _fetch(self, row: Row) -> None:
        await asyncio.sleep(_SETTLE_S)
        try:
            story = await asyncio.to_thread(Story, await self._source.call_events(row.run, row.id))
        except LinesimError as error:
            story = Story()
            story.warnings.append(one_line(str(error)))
        if row is self._row:
            self._story = story
            self._redraw()

    def _entitle(self, row: Row, heard: bool) -> None:
        title = Text.assemble(columns.name(row), "  ", columns.state(row), ("  ♪ listening" * heard, GREEN))
        lost = f"{row.packets_lost} of {row.packets} packets lost" if row.packets else ""
        about = [lost, f"seed {row.seed}" * (row.seed is not None and bool(row.packets)), one_line(row.id)]
        about = about[:-1] if self.size.width < _ID_FROM else about
        self._timeline.entitle(title, Text(" · ".join(filter(None, about)), QUIET))
        self._transcript.entitle(Text("Said and heard", "bold"))
        self._verdicts.entitle(Text("Verdicts", "bold"))
        self.set_class(row.written, "written")

    def _redraw(self) -> None:
        for pane in (self._timeline, self._transcript, self._verdicts):
            pane.redraw()

    def _draw_timeline(self, width: int, height: int) -> list[Text]:
        if self._story is None or self._row is None:
            return []
        if self._row.written:
            return [Text("A written call has no sound.", QUIET)]
        if not self._story.trace.end_ms and not self._was_live:
            return [Text("No sound of this call was kept.", QUIET)]
        return timeline(self._story, width, height, live=self._was_live)

    def _draw_transcript(self, width: int, _: int) -> list[Text]:
        if self._story is None:
            return []
        nothing = Text(
            "Nothing has been said yet." if self._was_live else "No words of this call were kept.", QUIET
        )
        return details.transcript(self._story.transcript, width - 1, live=self._was_live) or [nothing]

    def _draw_verdicts(self, width: int, _: int) -> list[Text]:
        return (
            []
            if self._story is None or self._row is None
            else details.verdicts(self._row, self._story, width - 1)
        )
