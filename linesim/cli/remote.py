"""`--daemon URL`: sends the run to a daemon as a request, and shows it as a run here would be shown."""

import asyncio
import signal
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from linesim.cli.display import Output, RunDisplay
from linesim.config.options import OPTIONS, SETTINGS, flag
from linesim.config.spec import RunKind, RunSpec
from linesim.daemon.client import Client
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.events import Event
from linesim.record.reader import without_calls
from linesim.record.run import Run
from linesim.record.status import INTERRUPTED
from linesim.reports.playback import find_player, play

_FINISH_PLAYING_S = 3
_MAX_SOAK_RECORDS = 200
_SET_FOR_THE_AGENT = "Set it for the agent in the daemon's linesim.toml."
_ADVICE = {
    "agent_log": _SET_FOR_THE_AGENT,
    "prompt": _SET_FOR_THE_AGENT,
    "out": "The daemon keeps the run in its own project. --json and --junit bring the results here.",
    "cluster": "Give it to `linesim serve` instead.",
    "explain": "Afterwards, run `linesim runs explain` in the daemon's project.",
    "baseline": "Afterwards, run `linesim runs diff` in the daemon's project.",
} | {
    name: "Set it under [run] in the daemon's linesim.toml." for name, row in SETTINGS.items() if not row.http
}
"""What to do instead, for each option that cannot be sent."""


def run_on_daemon(spec: RunSpec, output: Output, options: Mapping[str, Any]) -> int:
    """Have the daemon carry out the run, and return the exit status."""
    for name in (name for name in options if name in _ADVICE):
        raise LinesimError(f"{flag(name)} cannot be sent to a daemon. {_ADVICE[name]}")
    if spec.paths:
        raise LinesimError(
            "A path cannot be sent to a daemon, which runs its own goldens/. Choose from those with --grep or --tag."
        )
    if spec.llm not in (None, "none"):
        raise LinesimError(
            '--llm cannot name a model to a daemon. Set "llm" in the persona\'s file, or say none.'
        )
    if spec.mode != "soak":  # A soak may turn --voice on by itself, so the daemon decides.
        spec.check_voice()
    fields = {row.target for row in OPTIONS.values() if row.http} | {"line", "personas"}
    request = {name: value for name, value in spec if name in fields and value}
    request |= spec.settings | {"kind": spec.mode}
    if spec.soak is not None:
        request["soak"] = spec.soak.model_dump(exclude_unset=True)

    async def follow() -> int:
        async with Client(str(output.daemon)) as client:
            return await _RemoteRun(client, output, spec.mode).run(request)

    return asyncio.run(follow())


class _RemoteRun:
    def __init__(self, client: Client, output: Output, mode: RunKind) -> None:
        self._client, self._output, self._mode = client, output, mode
        self._player = find_player("--listen") if output.listen else None
        self._display = RunDisplay(output, mode)
        self._playing: list[asyncio.Task[None]] = []
        self._interrupted = asyncio.Event()
        self._id = ""
        self._fetched: Counter[str] = Counter()

    async def run(self, request: dict[str, Any]) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt, asyncio.current_task())
        try:
            self._id = (await self._client.submit(request)).id
            cancelling = asyncio.create_task(self._cancel_when_interrupted())
            if self._output.tui:
                command = ("-P", "-m", "linesim", "watch", self._id, "--daemon", self._client.url)
                screen = sys.stderr if self._output.json else None
                await (await asyncio.create_subprocess_exec(sys.executable, *command, stdout=screen)).wait()
            await self._follow()
            cancelling.cancel()
            return await self._show_results()
        except asyncio.CancelledError:
            return INTERRUPTED

    def _interrupt(self, waiting: asyncio.Task[Any] | None) -> None:
        """The first signal cancels the run. The second leaves without waiting for it."""
        if self._interrupted.is_set() and waiting is not None:
            waiting.cancel()
        self._interrupted.set()

    async def _cancel_when_interrupted(self) -> None:
        await self._interrupted.wait()
        try:
            await self._client.cancel(self._id)
        except LinesimError as error:
            self._display.say("Note", f"the run {self._id} could not be cancelled. {error}")

    async def _follow(self) -> None:
        waiting: asyncio.Queue[Event | None] = asyncio.Queue()
        receiving = asyncio.create_task(self._receive(waiting))
        try:
            while (event := await waiting.get()) is not None:
                await self._show(event)
            await receiving
        except LinesimError as error:
            raise LinesimError(f"{error} The run is {self._id}, and may be going on.") from None
        finally:
            self._display.stop_progress()
            receiving.cancel()
            await asyncio.gather(receiving, return_exceptions=True)
        ended = (await asyncio.wait(self._playing, timeout=_FINISH_PLAYING_S))[0] if self._playing else ()
        for played in ended:
            if isinstance(played.exception(), LinesimError):
                self._display.say("Note", str(played.exception()))
                break

    async def _receive(self, waiting: asyncio.Queue[Event | None]) -> None:
        """Read events in a task of their own: showing them is slower, and the daemon drops a slow follower."""
        try:
            async for event in self._client.events(self._id, past_calls=self._mode == "simulate"):
                if event.type not in ("levels", "transcribed"):
                    waiting.put_nowait(event)
        finally:
            waiting.put_nowait(None)

    async def _show(self, event: Event) -> None:
        self._display.event(event)
        if event.type == "queued":
            self._display.say(
                "Note", f"the daemon has {pluralise(event.facts['ahead'], 'run')} to carry out first"
            )
        elif event.type == "judged" and self._is_shown(event.facts["verdict"]):
            self._display.call(await self._client.call(self._id, event.call_id))
        elif event.type == "dialling" and self._player is not None:
            audio = self._client.audio(self._id, event.call_id)
            self._playing.append(asyncio.create_task(play(self._player, audio)))

    def _is_shown(self, verdict: str) -> bool:
        """A soak shows only its first failures, so the other records are not fetched."""
        self._fetched[verdict] += 1
        is_early_failure = verdict in ("broken", "not_judged") and self._fetched[verdict] <= _MAX_SOAK_RECORDS
        return self._mode != "soak" or is_early_failure

    async def _show_results(self) -> int:
        info, display = await self._client.run(self._id), self._display
        if info.state == "failed" or (info.folder is None and info.error):
            raise LinesimError(str(info.error))
        if info.folder is None:
            display.say("Note", "the run was cancelled before its first call")
            return INTERRUPTED
        run_file = await self._client.record(self._id)
        run = Run.model_validate_json(without_calls(run_file) if self._mode == "soak" else run_file)
        folder = Path(info.folder)
        if info.error:
            display.say("Note", info.error)
        if not folder.is_dir():
            here = f"{self._client.url}/runs/{self._id}"
            display.say("Note", f"{folder} is on the daemon's machine. From here the run is at {here}")
        display.summary(run, folder)
        display.write_results(run_file)
        return run.exit_status
