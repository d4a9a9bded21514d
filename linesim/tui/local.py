"""The runs in this project's folders. Files are read in a thread, so that keys are answered meanwhile."""

import asyncio
import contextlib
import shlex
import subprocess
import sys
import tempfile
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.control import ask_cancel, ask_hang_up, is_running
from linesim.record.events import Event
from linesim.record.following import Follower, call_events, listed_calls
from linesim.record.store import EVENTS, HOME, call_folder
from linesim.record.stored import open_call, open_head, run_folders
from linesim.reports.listen import Sound, sound_of
from linesim.reports.text import one_line
from linesim.tui.retelling import past_call, past_run
from linesim.tui.source import MOST_LISTED, Coming, Listed

_POLL_S = 0.25


class LocalSource:
    """A run's name is its folder."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._seen: set[Path] | None = None
        self.place = project.folder.resolve().name

    async def fresh(self) -> list[str]:
        return await asyncio.to_thread(self._fresh)

    def _fresh(self) -> list[str]:
        folders, seen = set((self._project.folder / HOME / "runs").glob("*")), self._seen
        new = {folder for folder in folders - (seen or set()) if (folder / "run.json").exists()}
        self._seen = (seen or set()) & folders | new
        followed = (
            folder for folder in sorted(new) if (folder / EVENTS).exists()
        )  # pytest's keep no journal
        return [str(folder) for folder in followed if seen is not None or is_running(folder)]

    async def runs(self) -> list[Listed]:
        def listed(folder: Path) -> Listed:
            try:
                return _listed(folder)
            except LinesimError:
                return Listed(str(folder), folder.name, "", "cannot be read", None, None, None)

        return await asyncio.to_thread(
            lambda: list(map(listed, run_folders(self._project.folder)[:MOST_LISTED]))
        )

    async def events(self, run: str) -> AsyncGenerator[Event, None]:
        follower = Follower(folder := Path(run))
        events = await asyncio.to_thread(follower.poll)
        if follower.over:
            head, calls = await asyncio.to_thread(lambda: (_listed(folder), listed_calls(folder)))
            events = list(past_run(head, events, calls))
        while True:
            for event in events:
                yield event
            if follower.over:
                return
            await asyncio.sleep(_POLL_S)
            events = await asyncio.to_thread(follower.poll)

    async def call_events(self, run: str, call: str) -> list[Event]:
        def read() -> list[Event]:
            told, folder = call_events(Path(run), call), call_folder(Path(run), call)
            if not (folder / "call.json").exists():
                return told
            return past_call(open_call(folder), told, folder / "call.wav")

        return await asyncio.to_thread(read)

    async def schedules(self) -> list[Coming]:
        if not self._project.config.schedules:
            return []
        from linesim.daemon.timetable import upcoming

        coming = upcoming(self._project.config, datetime.now(UTC))
        return [Coming(one_line(each.name), each.next) for each in coming if each.next]

    async def sound(self, run: str, call: str) -> Sound:
        folder = call_folder(Path(run), call)

        def is_over() -> bool:
            return (folder / "call.json").exists() or not is_running(Path(run))

        if is_over() and not (folder / "call.wav").exists():
            raise LinesimError("That call has no recording.")
        async with contextlib.aclosing(
            sound_of(folder / "call.wav", is_over, from_now=not is_over())
        ) as sound:
            async for piece in sound:
                yield piece

    async def hang_up(self, run: str, call: str) -> None:
        ask_hang_up(Path(run), call)

    async def cancel(self, run: str) -> None:
        ask_cancel(Path(run))

    async def rerun_command(self, run: str, call: str) -> str:
        return shlex.join(["linesim", *await asyncio.to_thread(self._replay, run, call)])

    def _replay(self, run: str, call: str) -> list[str]:
        """A soak keeps each call's command, with the flags of its personas."""
        from linesim.runs.replay import Unrecorded, replay_arguments
        from linesim.runs.soak.listing import listed

        kept = next((command for each, _, command in listed(Path(run)) if each == call), None)
        with contextlib.suppress(ValueError):
            if (words := shlex.split(kept or ""))[1:2] in (["test"], ["simulate"]):
                return words[1:]
        return replay_arguments(
            self._project, open_call(call_folder(Path(run), call)), Unrecorded.of(open_head(Path(run)).setup)
        )

    async def rerun(self, run: str, call: str) -> None:
        """Returns when the new run is over. It has a session of its own, and so outlives the TUI."""
        arguments = await asyncio.to_thread(self._replay, run, call)
        with tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "linesim", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
            while process.poll() is None:
                await asyncio.sleep(_POLL_S)
            errors.seek(0)
            _, failed, cause = errors.read().decode(errors="replace").partition("error: ")
        if failed and process.returncode == 2:
            raise LinesimError(f"The call could not be placed again. {cause}")


def _listed(folder: Path) -> Listed:
    running, run = is_running(folder), open_head(folder)
    verdict = None if run.finished is None else run.verdict
    return Listed(
        str(folder),
        run.id,
        run.kind,
        run.label or "",
        run.started,
        run.placed,
        verdict,
        running,
        run.interrupted,
    )
