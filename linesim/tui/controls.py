"""The keys that do something outside the screen. Whatever costs money or ends a call is asked about first."""

from collections.abc import Awaitable, Callable

from textual.app import App

from linesim.errors import LinesimError
from linesim.reports.listen import find_player, play
from linesim.reports.text import counted, one_line
from linesim.tui.board import Row, Tally
from linesim.tui.dialogs import ALL_RUNS, Question, Runs
from linesim.tui.feed import Feed
from linesim.tui.source import Source


class Controls:
    def __init__(self, app: App[None], source: Source, open_run: Callable[[str], Feed]) -> None:
        self.heard: Row | None = None
        self._app, self._source, self._open = app, source, open_run

    def do(self, name: str, row: Row | None, tally: Tally | None) -> None:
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
        if (run := await self._app.push_screen_wait(Runs(await self._source.runs()))) is not None:
            self._open(run)

    async def _listen(self, row: Row) -> None:
        if row.written:
            raise LinesimError("A written call has no sound.")
        player, self.heard = find_player("Listening"), row
        try:
            await play(player, self._source.sound(row.run, row.id))
        finally:
            self.heard = None

    async def _hang_up(self, row: Row) -> None:
        if not row.is_up:
            raise LinesimError("That call has ended already.")
        if await self._agreed(
            f"Hang up {row.name}?", "It is kept as far as it got, and cannot hold. The run goes on."
        ):
            await self._source.hang_up(row.run, row.id)

    async def _cancel(self, tally: Tally) -> None:
        if tally.over:
            raise LinesimError("That run has ended already.")
        if await self._agreed(
            f"Stop the run {tally.title}?", "Its live calls are hung up, and no more are placed."
        ):
            await self._source.cancel(tally.name)

    async def _rerun(self, row: Row) -> None:
        if row.verdict is None:
            raise LinesimError("A call can be placed again once it has been judged.")
        calls = counted(max(row.iteration or 1, 1), "new call")
        cost = f"It places {calls} to {row.agent}, on the same line and with the same seed. Calls may cost money."
        command = one_line(await self._source.rerun_command(row.run, row.id) or "")
        if await self._agreed(f"Rerun {row.name}?", f"{cost}\n\n{command}".strip()):
            await self._open(ALL_RUNS).has_looked.wait()
            self._app.notify(f"Starting {row.name} again, as a new run.", markup=False)
            await self._source.rerun(row.run, row.id)
