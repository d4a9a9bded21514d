"""Where the TUI gets its runs from: this project's folders, or a daemon."""

import asyncio
import contextlib
import shlex
import subprocess
import sys
import tempfile
import wave
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from linesim.audio.samples import from_int16
from linesim.config.project import Project
from linesim.daemon.client import Client
from linesim.daemon.responses import RunInfo
from linesim.errors import LinesimError
from linesim.media.receiver import LevelReporter
from linesim.record.call import CallRecord
from linesim.record.control import is_running, request_cancel, request_hang_up
from linesim.record.events import Event, judged, transcribed
from linesim.record.reader import (
    EventFollower,
    call_events,
    finished_calls,
    open_call,
    open_run_header,
    run_folders,
)
from linesim.record.store import HOME, call_folder
from linesim.reports.playback import AudioStream, stream_recording
from linesim.reports.text import one_line

_MAX_LISTED = 200
_POLL_S = 0.25


@dataclass(frozen=True)
class NextSchedule:
    """A schedule's name, and the time of its next run."""

    name: str
    at: datetime


class RunSource(Protocol):
    """A source of runs. Its methods raise `LinesimError` for anything that the user should be told."""

    @property
    def title(self) -> str: ...

    async def new_runs(self) -> list[str]:
        """Return the names of the runs in progress or, after the first call, of those that have started since."""

    async def runs(self) -> dict[str, RunInfo]:
        """Return the runs by name, the newest first."""

    def events(self, run: str) -> AsyncGenerator[Event, None]:
        """Yield the run's events from its start to its end. A finished call may give only its `judged` event."""

    async def call_events(self, run: str, call: str) -> list[Event]: ...

    async def schedules(self) -> list[NextSchedule]: ...

    def audio(self, run: str, call: str) -> AudioStream: ...

    async def hang_up(self, run: str, call: str) -> None: ...

    async def cancel(self, run: str) -> None: ...

    async def rerun_command(self, run: str, call: str) -> str | None:
        """Return the command that `rerun` would start on this machine, so that the user can see it first."""

    async def rerun(self, run: str, call: str) -> None:
        """Place the call again, as a new run."""


class LocalSource:
    """The project's runs, named by their folders. Files are read in a thread, so that the screen stays responsive."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._seen: set[Path] | None = None
        self.title = project.folder.resolve().name

    async def new_runs(self) -> list[str]:
        return await asyncio.to_thread(self._new_runs)

    def _new_runs(self) -> list[str]:
        folders, seen = set((self._project.folder / HOME / "runs").glob("*")), self._seen
        new = {folder for folder in folders - (seen or set()) if (folder / "run.json").exists()}
        self._seen = (seen or set()) & folders | new
        return [str(folder) for folder in sorted(new) if seen is not None or is_running(folder)]

    async def runs(self) -> dict[str, RunInfo]:
        def info(folder: Path) -> RunInfo:
            try:
                return _run_info(folder)
            except LinesimError:
                return RunInfo(id=folder.name, state="failed", label="cannot be read")

        folders = await asyncio.to_thread(run_folders, self._project.folder)
        return await asyncio.to_thread(
            lambda: {str(folder): info(folder) for folder in folders[:_MAX_LISTED]}
        )

    async def events(self, run: str) -> AsyncGenerator[Event, None]:
        follower = EventFollower(folder := Path(run))
        events = await asyncio.to_thread(follower.poll)
        if follower.finished:
            info, calls = await asyncio.to_thread(lambda: (_run_info(folder), finished_calls(folder)))
            events = list(_stored_run_events(info, events, calls))
        while True:
            for event in events:
                yield event
            if follower.finished:
                return
            await asyncio.sleep(_POLL_S)
            events = await asyncio.to_thread(follower.poll)

    async def call_events(self, run: str, call: str) -> list[Event]:
        def read() -> list[Event]:
            journal, folder = call_events(Path(run), call), call_folder(Path(run), call)
            if not (folder / "call.json").exists():
                return journal
            return _stored_call_events(open_call(folder), journal, folder / "call.wav")

        return await asyncio.to_thread(read)

    async def schedules(self) -> list[NextSchedule]:
        now, schedules = datetime.now(UTC), self._project.config.schedules.items()
        return [NextSchedule(one_line(name), at) for name, each in schedules if (at := each.next_after(now))]

    async def audio(self, run: str, call: str) -> AudioStream:
        folder = call_folder(Path(run), call)

        def is_over() -> bool:
            return (folder / "call.json").exists() or not is_running(Path(run))

        if is_over() and not (folder / "call.wav").exists():
            raise LinesimError("That call has no recording.")
        stream = stream_recording(folder / "call.wav", is_over, from_now=not is_over())
        async with contextlib.aclosing(stream):
            async for piece in stream:
                yield piece

    async def hang_up(self, run: str, call: str) -> None:
        request_hang_up(Path(run), call)

    async def cancel(self, run: str) -> None:
        request_cancel(Path(run))

    async def rerun_command(self, run: str, call: str) -> str:
        return shlex.join(["linesim", *await asyncio.to_thread(self._replay, run, call)])

    def _replay(self, run: str, call: str) -> list[str]:
        """Return the arguments that place a call again. A soak stores each call's command, with its persona's flags."""
        from linesim.runs.modes.soak.verdict import listed_soak_calls
        from linesim.runs.replay import replay_arguments

        kept = next((command for each, _, command in listed_soak_calls(Path(run)) if each == call), None)
        with contextlib.suppress(ValueError):
            if (words := shlex.split(kept or ""))[1:2] in (["test"], ["simulate"]):
                return words[1:]
        record = open_call(call_folder(Path(run), call))
        return replay_arguments(self._project, record, open_run_header(Path(run)).setup)

    async def rerun(self, run: str, call: str) -> None:
        """Return when the new run is over. The run has its own session, so closing the TUI does not stop it."""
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


class DaemonSource:
    """A daemon's runs, named by their ids."""

    def __init__(self, client: Client) -> None:
        self._client, self.title = client, client.url
        self._seen: set[str] | None = None

    async def find(self, name: str) -> str:
        """Return the id of the run that `name` means: `last`, an id or the start of one."""
        ids = [run.id for run in await self._client.runs(_MAX_LISTED)]
        matches = ids[:1] if name == "last" else [each for each in ids if each.startswith(name)]
        if len(matches) > 1:
            raise LinesimError(
                f'"{name}" matches several runs: {", ".join(matches[:5])}. Give more of the id.'
            )
        return matches[0] if matches else (await self._client.run(name)).id

    async def new_runs(self) -> list[str]:
        begun, seen = [run for run in await self._client.runs() if run.state != "queued"], self._seen
        self._seen = {run.id for run in begun}
        return [
            run.id for run in begun[::-1] if (run.state == "running" if seen is None else run.id not in seen)
        ]

    async def runs(self) -> dict[str, RunInfo]:
        return {run.id: run for run in await self._client.runs(_MAX_LISTED)}

    async def events(self, run: str) -> AsyncGenerator[Event, None]:
        info = await self._client.run(run)
        async with contextlib.aclosing(self._client.events(run)) as events:
            if info.state in ("queued", "running"):
                async for event in events:
                    yield event
            elif info.started is not None:
                journal = [each async for each in events]
                for event in _stored_run_events(info, journal, await self._client.calls(run)):
                    yield event
        if error := (await self._client.run(run)).error:
            yield Event("", "warning", None, {"text": error})

    async def call_events(self, run: str, call: str) -> list[Event]:
        journal = await self._client.call_events(run, call)
        try:
            return _stored_call_events(await self._client.call(run, call), journal)
        except LinesimError:  # A call that was cut off has events, but no record.
            return journal

    async def schedules(self) -> list[NextSchedule]:
        schedules = await self._client.schedules()
        return [NextSchedule(one_line(each.name), each.next) for each in schedules if each.next]

    def audio(self, run: str, call: str) -> AudioStream:
        return self._client.audio(run, call)

    async def hang_up(self, run: str, call: str) -> None:
        await self._client.hang_up(run, call)

    async def cancel(self, run: str) -> None:
        await self._client.cancel(run)

    async def rerun_command(self, run: str, call: str) -> None:
        return None

    async def rerun(self, run: str, call: str) -> None:
        await self._client.rerun(run, call)


def _run_info(folder: Path) -> RunInfo:
    running = is_running(folder)  # This comes first, so that a run that ends now has its verdict.
    return RunInfo.from_run(open_run_header(folder), folder, running=running)


def _stored_run_events(
    run: RunInfo, journal: Sequence[Event], calls: Sequence[dict[str, Any]]
) -> Iterator[Event]:
    """Yield the events of a finished run. Each call comes once, with its latest verdict."""
    head = {"id": run.id, "label": run.label, "kind": run.kind}
    last = {event.type: event for event in journal if not event.call_id}
    yield last.get("run_started") or Event("", "run_started", None, head)
    if "soak" in last:
        yield last["soak"]
    yield from (Event.from_line(call | {"type": "judged"}) for call in calls)
    finished = {call["call"] for call in calls}
    yield from (event for event in journal if event.type == "planned" and event.call_id not in finished)
    if run.verdict is not None:
        interrupted = run.state in ("interrupted", "cancelled")
        counts = {"flaky": run.flaky, "quarantined": run.quarantined}
        yield Event("", "run_ended", None, {"verdict": run.verdict, "interrupted": interrupted, **counts})


def _stored_call_events(
    record: CallRecord, journal: Sequence[Event], recording: Path | None = None
) -> list[Event]:
    """Complete a call's events from its record, which may have been judged again or be older than journals."""
    has_levels = any(event.type == "levels" for event in journal)
    levels = [] if has_levels or recording is None else _levels(record, recording)
    return [*journal, *levels, transcribed(record), judged(record)]


def _levels(record: CallRecord, recording: Path) -> list[Event]:
    """Measure the levels from the recording. The record has only the packets lost during the caller's turns."""
    lost_ms = [at_ms for turn in record.turns for at_ms in turn.lost_ms or ()]
    levels: list[dict[str, Any]] = [{"start_ms": 0, "step_ms": 1, "lost_ms": lost_ms}]
    try:
        with wave.open(str(recording)) as file:
            reporter = LevelReporter(file.getframerate(), 10, levels.append)
            while frames := file.readframes(10 * file.getframerate()):
                reporter.add(*from_int16(np.frombuffer(frames, "<i2")).reshape(-1, 2).T)
            reporter.flush()
    except (OSError, EOFError, ValueError, wave.Error):
        return []
    return [Event(record.id, "levels", None, facts) for facts in levels]
