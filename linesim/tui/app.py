"""The screen: what stands where, and keeping it up to date.

The keys that do something outside the screen. Whatever costs money or ends a call is asked about first.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.events import DescendantFocus
from textual.screen import Screen

from linesim.errors import LinesimError
from linesim.reports.playback import find_player, play
from linesim.reports.text import one_line, pluralise
from linesim.tui import overview
from linesim.tui.board import CallRow, EventFeed, WatchedRun
from linesim.tui.call_view import CallView
from linesim.tui.dialogs import ALL_RUNS, HelpDialog, Question, RunPicker, keys
from linesim.tui.overview import Overview
from linesim.tui.sources import RunSource
from linesim.tui.table import CallTable
from linesim.tui.widgets import THEME, Pane, Scroller, justified

_REDRAW_S = 0.25


class Controls:
    def __init__(self, app: App[None], source: RunSource, open_run: Callable[[str], EventFeed]) -> None:
        self.heard: CallRow | None = None
        self._app, self._source, self._open = app, source, open_run

    def do(self, name: str, row: CallRow | None, tally: WatchedRun | None) -> None:
        on_call = {"listen": self._listen, "hang_up": self._hang_up, "rerun": self._rerun}
        if name == "listen" and self.heard is not None:
            self._app.workers.cancel_group(self._app, name)
        elif name == "browse":
            self._start(name, self._browse())
        elif name == "cancel" and tally is not None:
            self._start(name, self._cancel(tally))
        elif name in on_call and row is not None:
            self._start(name, on_call[name](row))

    def _start(self, name: str, work: Awaitable[None]) -> None:
        async def telling() -> None:
            try:
                await work
            except (LinesimError, OSError) as error:
                self._app.notify(one_line(str(error)), severity="warning", timeout=10, markup=False)

        self._app.run_worker(telling(), group=name, exclusive=name in ("listen", "browse"))

    async def _agreed(self, question: str, consequence: str) -> bool:
        return await self._app.push_screen_wait(Question(question, consequence))

    async def _browse(self) -> None:
        if (run := await self._app.push_screen_wait(RunPicker(await self._source.runs()))) is not None:
            self._open(run)

    async def _listen(self, row: CallRow) -> None:
        if row.written:
            raise LinesimError("A written call has no sound.")
        player, self.heard = find_player("Listening"), row
        try:
            await play(player, self._source.sound(row.run, row.id))
        finally:
            self.heard = None

    async def _hang_up(self, row: CallRow) -> None:
        if not row.is_up:
            raise LinesimError("That call has ended already.")
        if await self._agreed(
            f"Hang up {row.name}?", "It is kept as far as it got, and cannot hold. The run goes on."
        ):
            await self._source.hang_up(row.run, row.id)

    async def _cancel(self, tally: WatchedRun) -> None:
        if tally.over:
            raise LinesimError("That run has ended already.")
        if await self._agreed(
            f"Stop the run {tally.title}?", "Its live calls are hung up, and no more are placed."
        ):
            await self._source.cancel(tally.name)

    async def _rerun(self, row: CallRow) -> None:
        if row.verdict is None:
            raise LinesimError("A call can be placed again once it has been judged.")
        calls = pluralise(max(row.iteration or 1, 1), "new call")
        cost = f"It places {calls} to {row.agent}, on the same line and with the same seed. Calls may cost money."
        command = one_line(await self._source.rerun_command(row.run, row.id) or "")
        if await self._agreed(f"Rerun {row.name}?", f"{cost}\n\n{command}".strip()):
            await self._open(ALL_RUNS).has_looked.wait()
            self._app.notify(f"Starting {row.name} again, as a new run.", markup=False)
            await self._source.rerun(row.run, row.id)


class WatchApp(App[None]):
    CSS_PATH = "watch.tcss"
    TITLE = "linesim watch"
    AUTO_FOCUS = "#calls, OptionList"
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (32, "middling"), (42, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit"),
        Binding("ctrl+c", "quit", priority=True),
        Binding("enter", "zoom"),
        Binding("escape", "reset"),
        Binding("b", "only_broken"),
        Binding("question_mark", "help"),
        Binding("l", "control('listen')"),
        Binding("h", "control('hang_up')"),
        Binding("r", "control('rerun')"),
        Binding("x", "control('cancel')"),
        Binding("p", "control('browse')"),
    ]

    def __init__(self, source: RunSource, run: str = ALL_RUNS, parent: int | None = None) -> None:
        """`parent` is the process of the run that it stands beside, and that it must not outlive."""
        super().__init__()
        self.register_theme(THEME)
        self.theme = THEME.name
        self._source, self._named, self._beside = source, run, parent
        self.failure: BaseException | None = None
        self.feed = self._all = EventFeed(source)
        self.table, self._view, self._overview = CallTable(), CallView(source), Overview()
        self._controls = Controls(self, source, self.open)
        self._heading = Pane(
            lambda width, _: [overview.draw_heading(self.feed.board, self._place, width)], id="heading"
        )
        self._notice = Pane(self._draw_notice, id="notice")
        self._keys = Pane(self._draw_keys, id="keys")

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._notice, self._overview, self.table, self._view, self._keys)

    def on_mount(self) -> None:
        self.open(self._named)
        self.set_interval(_REDRAW_S, self.redraw)

    def open(self, run: str) -> EventFeed:
        """Once shown, the runs in progress stay followed, so that going back to them loses nothing."""
        self.workers.cancel_group(self, "named")
        self._named, self.feed = run, EventFeed(self._source, [run]) if run else self._all
        if run or all(worker.group != "all" for worker in self.workers):
            self.run_worker(self.feed.run(), group="named" if run else "all")
        self.action_reset()
        return self.feed

    def redraw(self) -> None:
        if self._beside not in (None, os.getppid()):
            self.exit()
        if not self.screen_stack:
            return
        self.table.show(self.feed.board, self._why_empty())
        self._view.show(self.table.selected, self._controls.heard)
        self._overview.show(self._tally(), self.feed.coming)
        self._notice.display = bool(self._news())
        self._notice.styles.height = len(self._draw_notice(max(self.size.width - 2, 1), 0))
        self._main.set_class(self.table.selected is None, "empty")
        for pane in (self._heading, self._notice, self._keys):
            pane.redraw()

    def on_call_table_moved(self) -> None:
        self.redraw()

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        self.table.picked |= isinstance(event.widget, Scroller)

    def action_zoom(self) -> None:
        self.table.picked = True
        self._main.toggle_class("zoomed")

    def action_reset(self) -> None:
        if not self._main.has_class("zoomed"):
            self.table.picked = self.table.only_broken = False
        self._main.remove_class("zoomed")
        self.table.focus()
        self.redraw()

    def action_only_broken(self) -> None:
        self.table.toggle_filter()
        self.redraw()

    def action_help(self) -> None:
        self.push_screen(HelpDialog())

    def action_control(self, name: str) -> None:
        self.table.picked |= name == "listen"
        self._controls.do(name, self.table.selected, self._tally())

    def _fatal_error(self) -> None:
        """Keeps the error for `show` to raise. Textual would print every local variable, and one may hold a token.

        Textual has no public hook for this, so pyproject.toml admits only the major versions that were tested.
        """
        self.failure = self.failure or sys.exception()
        self.panic()

    @property
    def _main(self) -> Screen[object]:
        return self.screen_stack[0]

    @property
    def _place(self) -> str:
        tally = self.feed.board.runs.get(self._named)
        return one_line(self._source.place) + (f" · {tally.title}" if tally else "")

    def _tally(self) -> WatchedRun | None:
        """Of the selected call's run, or else of the newest."""
        runs, row = self.feed.board.runs, self.table.selected
        return (runs.get(row.run) if row else None) or next(reversed(runs.values()), None)

    def _news(self) -> str:
        if troubles := self.feed.troubles:
            return f"{one_line(next(iter(troubles.values())))} Trying again."
        if (late_ms := self.feed.board.late_ms) is not None:
            return (
                f"linesim is overloaded: its own clock ran {late_ms} ms late. "
                "The timings that this touched are not judged. Lower --concurrency."
            )
        return (tally.warning if (tally := self._tally()) else None) or ""

    def _why_empty(self) -> str:
        if self.table.only_broken:
            return "No call is broken.\nPress b to see all calls."
        if runs := self.feed.board.runs.values():
            return (
                "The run has no calls."
                if all(tally.over for tally in runs)
                else "Waiting for the first call."
            )
        return "No run is in progress. One that begins will show here.\nPress p for past runs."

    def _draw_notice(self, width: int, _: int) -> list[Text]:
        return list(Text(self._news(), "bold").wrap(self.console, width))

    def _draw_keys(self, width: int, _: int) -> list[Text]:
        row = self.table.selected
        offered = {
            ("enter", "zoom"): row is not None,
            ("l", "mute" if self._controls.heard else "listen"): row is not None and not row.written,
            ("h", "hang up"): row is not None and row.is_up,
            ("r", "rerun"): row is not None and row.verdict is not None,
            ("b", "all" if self.table.only_broken else "broken"): True,
            ("p", "past runs"): True,
        }
        tally = self.feed.board.runs.get(self._named)
        closing = "quit" if self._beside is None else "summary" if tally and tally.over else "close"
        left = keys(*(pair for pair, applies in offered.items() if applies))
        return [justified(left, keys(("?", "help"), ("q", closing)), width)]


async def run_app(app: WatchApp) -> None:
    """A signal closes it as `q` does, so that the terminal is restored."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, app.exit)
    await app.run_async()
    if app.failure is not None:
        raise app.failure
    if app.return_code:
        raise LinesimError("The screen stopped because of the error above.")
