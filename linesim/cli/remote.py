"""--daemon URL: the flags become an order, and the daemon's run is shown as one here would be.

Follows a run on a daemon, shows it, and writes its reports.
"""

import asyncio
import contextlib
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

from linesim.cli.options import LineFlags, given, judge_flags
from linesim.cli.run_flags import RunFlags
from linesim.config.options import flag
from linesim.daemon.client import Client
from linesim.errors import LinesimError
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.record.status import INTERRUPTED
from linesim.record.store import write_atomically
from linesim.reports.console import ConsoleReport, RunProgress, SoakProgress
from linesim.reports.junit import render_junit
from linesim.reports.playback import find_player, play
from linesim.reports.text import one_line, pluralise
from linesim.tui.terminal import require_terminal
from linesim.userfiles.output import JUNIT, check_output

_DRAIN_S = 3
_MOST_FETCHED = 200

_IN_ITS_CONFIG = "Set it under [run] in the daemon's linesim.toml."
_WITH_ITS_AGENT = "Set it for the agent in the daemon's linesim.toml."
_STAYING = {
    "agent_log": _WITH_ITS_AGENT,
    "prompt": _WITH_ITS_AGENT,
    "tts": _IN_ITS_CONFIG,
    "caller_voice": _IN_ITS_CONFIG,
    "stt": _IN_ITS_CONFIG,
    "judge_model": _IN_ITS_CONFIG,
    "out": "The daemon keeps the run in its own project. --json and --junit bring the results here.",
    "cluster": "Give it to `linesim serve` instead.",
    "explain": "Afterwards, run `linesim runs explain` in the daemon's project.",
    "baseline": "Afterwards, run `linesim runs diff` in the daemon's project.",
}
_TRAVELLING = ("iterations", "pass_rate", "concurrency", "seed", "recognise", "sip_stack", "label")


class Spectator:
    def __init__(self, client: Client, flags: RunFlags) -> None:
        self._client, self._flags = client, flags
        self._console = Console(stderr=flags.json, highlight=False)
        self._player = find_player("--listen") if flags.listen else None
        self._playing: list[asyncio.Task[None]] = []
        self._showing = contextlib.ExitStack()
        self._report: ConsoleReport | None = None
        self._progress: RunProgress | SoakProgress | None = None
        self._interrupted = asyncio.Event()
        self._id = self._kind = ""
        self._fetched: Counter[str] = Counter()

    async def see_through(self, order: dict[str, Any]) -> int:
        """Returns the exit status."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, asyncio.current_task())
        try:
            self._id, self._kind = (await self._client.submit(order)).id, order["kind"]
            cancelling = asyncio.create_task(self._cancel_when_asked())
            if self._flags.tui:
                await self._watch()
            await self._follow()
            cancelling.cancel()
            return await self._publish()
        except asyncio.CancelledError:
            return INTERRUPTED

    def _interrupt(self, waiting: asyncio.Task[Any] | None) -> None:
        """The first cancels the run. The second leaves without waiting for it."""
        if self._interrupted.is_set() and waiting is not None:
            waiting.cancel()
        self._interrupted.set()

    async def _cancel_when_asked(self) -> None:
        await self._interrupted.wait()
        try:
            await self._client.cancel(self._id)
        except LinesimError as error:
            self._say("Note", f"the run {self._id} could not be cancelled. {error}")

    async def _watch(self) -> None:
        command = (sys.executable, "-P", "-m", "linesim", "watch", self._id, "--daemon", self._client.url)
        await (
            await asyncio.create_subprocess_exec(*command, stdout=sys.stderr if self._flags.json else None)
        ).wait()

    async def _follow(self) -> None:
        if self._flags.listen and not self._flags.voice:
            self._say("Note", "--listen turns --voice on")
        waiting: asyncio.Queue[Event | None] = asyncio.Queue()
        receiving = asyncio.create_task(self._receive(waiting))
        try:
            with self._showing:
                while (event := await waiting.get()) is not None:
                    await (self._of_call(event) if event.call_id else self._of_run(event))
            await receiving
        except LinesimError as error:
            raise LinesimError(f"{error} The run is {self._id}, and may be going on.") from None
        finally:
            receiving.cancel()
            await asyncio.gather(receiving, return_exceptions=True)
        for played in (await asyncio.wait(self._playing, timeout=_DRAIN_S))[0] if self._playing else ():
            if isinstance(played.exception(), LinesimError):
                self._say("Note", str(played.exception()))
                break

    async def _receive(self, waiting: asyncio.Queue[Event | None]) -> None:
        """Apart from the showing, which fetches records: the daemon drops a follower that falls behind."""
        try:
            async for event in self._client.events(self._id, past_calls=self._kind == "simulate"):
                if event.type not in ("levels", "transcribed"):
                    waiting.put_nowait(event)
        finally:
            waiting.put_nowait(None)

    async def _of_run(self, event: Event) -> None:
        facts = event.facts
        if event.type == "queued":
            self._say("Note", f"the daemon has {pluralise(facts['ahead'], 'run')} to carry out first")
        elif event.type == "notice":
            self._say(facts["label"], facts["text"])
        elif event.type == "cells":
            cells = [(name, agent, line) for name, agent, line, calls in facts["cells"] for _ in range(calls)]
            self._console.print()
            self._report = ConsoleReport(self._console, Path(facts["folder"]), cells)
            if self._kind == "soak":
                self._progress = SoakProgress(self._console)
            else:
                self._progress = RunProgress(self._console, len(cells), announce=self._flags.spoken)
            if self._console.is_terminal:
                self._showing.enter_context(self._progress.live)
        elif self._progress is not None:
            self._progress.event(event)

    async def _of_call(self, event: Event) -> None:
        if self._report is None or self._progress is None:
            return
        self._progress.event(event)
        if isinstance(self._progress, SoakProgress):
            await self._of_soak(event, self._progress)
        elif event.type == "line":
            self._report.line(event.facts["who"], event.facts["text"])
        elif event.type == "judged":
            self._report.call(await self._client.call(self._id, event.call_id))
        elif event.type == "dialling" and self._player is not None:
            self._playing.append(
                asyncio.create_task(play(self._player, self._client.audio(self._id, event.call_id)))
            )

    async def _of_soak(self, event: Event, progress: SoakProgress) -> None:
        """It shows only its first failures, so the others' records are not fetched."""
        verdict = event.facts.get("verdict")
        if (
            event.type == "judged"
            and verdict in ("broken", "not_judged")
            and self._fetched[verdict] < _MOST_FETCHED
        ):
            self._fetched[verdict] += 1
            progress.call(await self._client.call(self._id, event.call_id))

    async def _publish(self) -> int:
        info = await self._client.run(self._id)
        if info.state == "failed" or (info.folder is None and info.error):
            raise LinesimError(str(info.error))
        if info.folder is None:
            self._say("Note", "the run was cancelled before its first call")
            return INTERRUPTED
        record = await self._client.record(self._id)
        run, folder = Run.model_validate_json(record), Path(info.folder)
        if info.error:
            self._say("Note", info.error)
        if not folder.is_dir():
            here = f"{self._client.url}/runs/{self._id}"
            self._say("Note", f"{folder} is on the daemon's machine. From here the run is at {here}")
        (self._report or ConsoleReport(self._console, folder, [each.cell for each in run.calls])).summary(run)
        if self._flags.json:
            sys.stdout.buffer.write(record)
        sys.stdout.flush()
        if self._flags.junit:
            write_atomically(self._flags.junit, render_junit(run))
        return run.exit_status

    def _say(self, label: str, text: str) -> None:
        self._console.print(
            Text.assemble((f"{one_line(label) + ':':<7}", "bold"), one_line(text)), soft_wrap=True
        )


def submit(kind: str, run: RunFlags, line: LineFlags, **what: Any) -> int:
    """`what` has the keys of an `Order` that are the command's own, and `paths`. Returns the exit status."""
    _refuse_what_cannot_travel(run, what)
    if kind != "soak":  # a soak may turn --voice on by itself, so the daemon decides
        run.require_voice(line)
    if run.junit is not None:
        check_output(run.junit, JUNIT)
    order = given(**{name: getattr(run, name) for name in _TRAVELLING})
    order |= given(trace=run.trace or None, black_box=run.black_box or None)
    order |= judge_flags(run.no_model_judge, run.allow_missing_credentials)
    order |= {"kind": kind, "voice": run.spoken, "agents": run.agent or [], "faults": run.fault or []}
    order |= {"lines": line.names, "line": line.values}
    order |= {name: _plain(value) for name, value in given(**what).items() if name != "paths"}
    if run.listen:
        order["concurrency"] = 1
    return asyncio.run(_submitted(order, run))


async def _submitted(order: dict[str, Any], run: RunFlags) -> int:
    async with Client(str(run.daemon)) as client:
        return await Spectator(client, run).see_through(order)


def _plain(value: Any) -> Any:
    return value.model_dump(exclude_unset=True) if isinstance(value, BaseModel) else value


def _refuse_what_cannot_travel(run: RunFlags, what: dict[str, Any]) -> None:
    for name, cure in _STAYING.items():
        if getattr(run, name) not in (None, False):
            raise LinesimError(f"{flag(name)} cannot be sent to a daemon. {cure}")
    if what.get("paths"):
        raise LinesimError(
            "A path cannot be sent to a daemon, which runs its own goldens/. Choose from those with --grep or --tag."
        )
    if what.get("llm") not in (None, "none"):
        raise LinesimError(
            '--llm cannot name a model to a daemon. Set "llm" in the persona\'s file, or say none.'
        )
    if run.tui:
        require_terminal("--tui", "Leave it out.")
