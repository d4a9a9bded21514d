"""The TUI's application: its layout, its keys, and the actions that reach outside the screen."""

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
from linesim.formatting import pluralise
from linesim.reports.playback import find_player, play
from linesim.reports.text import one_line
from linesim.tui.board import CallRow, EventFeed, WatchedRun
from linesim.tui.call_view import CallView
from linesim.tui.dialogs import ALL_RUNS, ConfirmDialog, HelpDialog, RunPicker, draw_keys
from linesim.tui.overview import Overview, draw_heading
from linesim.tui.sources import RunSource
from linesim.tui.table import CallTable
from linesim.tui.theme import (
    THEME,
)
from linesim.tui.widgets import (
    Pane,
    ScrollingPane,
    justified,
)

_REDRAW_S = 0.25


class WatchApp(App[None]):
    """Shows one run, or all the runs in progress."""

    CSS_PATH = "watch.tcss"
    TITLE = "linesim watch"
    AUTO_FOCUS = "#calls, OptionList"
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (32, "medium"), (42, "tall")]  # noqa: RUF012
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
        """With `parent`, the id of the run's process, the app exits when that process does."""
        super().__init__()
        self.register_theme(THEME)
        self.theme = THEME.name
        self._source, self._named, self._parent_id = source, run, parent
        self.failure: BaseException | None = None
        self.feed = self._all = EventFeed(source)
        self.table, self._view, self._overview = CallTable(), CallView(source), Overview()
        self._controls = Controls(self, source, self.open)
        self._heading = Pane(self._draw_heading, id="heading")
        self._notice = Pane(self._draw_notice, id="notice")
        self._keys = Pane(self._draw_keys, id="keys")

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._notice, self._overview, self.table, self._view, self._keys)

    def on_mount(self) -> None:
        self.open(self._named)
        self.set_interval(_REDRAW_S, self.redraw)

    def open(self, run: str) -> EventFeed:
        """Show a run. The feed of all runs keeps going once started, so that returning to it loses nothing."""
        self.workers.cancel_group(self, "named")
        self._named, self.feed = run, EventFeed(self._source, [run]) if run else self._all
        if run or all(worker.group != "all" for worker in self.workers):
            self.run_worker(self.feed.run(), group="named" if run else "all")
        self.action_reset()
        return self.feed

    def redraw(self) -> None:
        if self._parent_id not in (None, os.getppid()):
            self.exit()
        if not self.screen_stack:
            return
        self.table.show(self.feed.board, self._empty_text())
        self._view.show(
            self.table.selected, self._controls.listening_to, with_agent=self.feed.board.has_several_agents
        )
        self._overview.show(self._current_run(), self.feed.schedules)
        self._notice.display = bool(self._notice_text())
        self._notice.styles.height = len(self._draw_notice(max(self.size.width - 2, 1), 0))
        self._main.set_class(self.table.selected is None, "empty")
        for pane in (self._heading, self._notice, self._keys):
            pane.redraw()

    def on_call_table_moved(self) -> None:
        self.redraw()

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        self.table.picked |= isinstance(event.widget, ScrollingPane)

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
        self._controls.perform(name, self.table.selected, self._current_run())

    def _fatal_error(self) -> None:
        """Keep the error for `run_app` to raise. Textual would print every local variable, and one may hold a token.

        Textual has no public hook for this, so pyproject.toml admits only the major versions that were tested.
        """
        self.failure = self.failure or sys.exception()
        self.panic()

    @property
    def _main(self) -> Screen[object]:
        return self.screen_stack[0]

    def _current_run(self) -> WatchedRun | None:
        """Return the selected call's run, or else the newest run."""
        runs, row = self.feed.board.runs, self.table.selected
        return (runs.get(row.run) if row else None) or next(reversed(runs.values()), None)

    def _notice_text(self) -> str:
        if errors := self.feed.errors:
            return f"{one_line(next(iter(errors.values())))} Trying again."
        if (late_ms := self.feed.board.late_ms) is not None:
            live_calls = sum(row.is_connected for row in self.feed.board.live.values())
            advice = " Lower --concurrency." if live_calls > 1 else ""
            return (
                f"linesim is overloaded: its own clock ran {late_ms} ms late. "
                f"The timings that this touched are not judged.{advice}"
            )
        return run.warning if (run := self._current_run()) else ""

    def _empty_text(self) -> str:
        if self.table.only_broken:
            return "No call is broken.\nPress b to see all calls."
        if runs := self.feed.board.runs.values():
            all_over = all(run.is_over for run in runs)
            return "The run has no calls." if all_over else "Waiting for the first call."
        return "No run is in progress. One that begins will show here.\nPress p for past runs."

    def _draw_heading(self, width: int, _: int) -> list[Text]:
        run = self.feed.board.runs.get(self._named)
        title = one_line(self._source.title) + (f" · {run.title}" if run else "")
        return [draw_heading(self.feed.board, title, width)]

    def _draw_notice(self, width: int, _: int) -> list[Text]:
        return list(Text(self._notice_text(), "bold").wrap(self.console, width))

    def _draw_keys(self, width: int, _: int) -> list[Text]:
        row = self.table.selected
        offered = {
            ("enter", "zoom"): row is not None,
            ("l", "mute" if self._controls.listening_to else "listen"): row is not None and not row.is_text,
            ("h", "hang up"): row is not None and row.is_connected,
            ("r", "rerun"): row is not None and row.verdict is not None,
            ("b", "all" if self.table.only_broken else "broken"): True,
            ("p", "past runs"): True,
        }
        run = self.feed.board.runs.get(self._named)
        closing = "quit" if self._parent_id is None else "summary" if run and run.is_over else "close"
        left = draw_keys(*(pair for pair, applies in offered.items() if applies))
        return [justified(left, draw_keys(("?", "help"), ("q", closing)), width)]


class Controls:
    """Carries out the keys that act on a run. It asks first before it ends a call or spends money."""

    def __init__(self, app: App[None], source: RunSource, open_run: Callable[[str], EventFeed]) -> None:
        self.listening_to: CallRow | None = None
        self._app, self._source, self._open = app, source, open_run

    def perform(self, name: str, row: CallRow | None, run: WatchedRun | None) -> None:
        on_call = {"listen": self._listen, "hang_up": self._hang_up, "rerun": self._rerun}
        if name == "listen" and self.listening_to is not None:
            self._app.workers.cancel_group(self._app, name)
        elif name == "browse":
            self._start(name, self._browse())
        elif name == "cancel" and run is not None:
            self._start(name, self._cancel(run))
        elif name in on_call and row is not None:
            self._start(name, on_call[name](row))

    def _start(self, name: str, work: Awaitable[None]) -> None:
        async def report_errors() -> None:
            try:
                await work
            except (LinesimError, OSError) as error:
                self._app.notify(one_line(str(error)), severity="warning", timeout=10, markup=False)

        self._app.run_worker(report_errors(), group=name, exclusive=name in ("listen", "browse"))

    async def _confirm(self, question: str, consequence: str) -> bool:
        return await self._app.push_screen_wait(ConfirmDialog(question, consequence))

    async def _browse(self) -> None:
        if (run := await self._app.push_screen_wait(RunPicker(await self._source.runs()))) is not None:
            self._open(run)

    async def _listen(self, row: CallRow) -> None:
        if row.is_text:
            raise LinesimError("A text call has no sound.")
        player, self.listening_to = find_player("Listening"), row
        try:
            await play(player, self._source.audio(row.run, row.id))
        finally:
            self.listening_to = None

    async def _hang_up(self, row: CallRow) -> None:
        if not row.is_connected:
            raise LinesimError("That call has ended already.")
        if await self._confirm(
            f"Hang up {row.name}?", "It is kept as far as it got, and cannot hold. The run goes on."
        ):
            await self._source.hang_up(row.run, row.id)

    async def _cancel(self, run: WatchedRun) -> None:
        if run.is_over:
            raise LinesimError("That run has ended already.")
        if await self._confirm(
            f"Stop the run {run.title}?", "Its live calls are hung up, and no more are placed."
        ):
            await self._source.cancel(run.name)

    async def _rerun(self, row: CallRow) -> None:
        if row.verdict is None:
            raise LinesimError("A call can be placed again once it has been judged.")
        calls = pluralise(max(row.iteration or 1, 1), "new call")
        cost = f"It places {calls} to {row.agent}, on the same line and with the same seed. Calls may cost money."
        command = one_line(await self._source.rerun_command(row.run, row.id) or "")
        if await self._confirm(f"Rerun {row.name}?", f"{cost}\n\n{command}".strip()):
            await self._open(ALL_RUNS).ready.wait()
            self._app.notify(f"Starting {row.name} again, as a new run.", markup=False)
            await self._source.rerun(row.run, row.id)


async def run_app(app: WatchApp) -> None:
    """Run the app. A signal closes it as `q` does, so that the terminal is restored."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, app.exit)
    await app.run_async()
    if app.failure is not None:
        raise app.failure
    if app.return_code:
        raise LinesimError("The screen stopped because of the error above.")
