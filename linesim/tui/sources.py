"""Where the TUI gets runs from: this project's folders, or a daemon.

The runs in this project's folders. Files are read in a thread, so that keys are answered meanwhile.

The runs of a daemon.

Events for what is stored. A record may have been judged again since, or be older than the journal.
"""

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
from linesim.record.call import CallRecord, Verdict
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
from linesim.record.store import EVENTS, HOME, call_folder
from linesim.reports.playback import AudioStream, stream_recording
from linesim.reports.text import one_line

MOST_LISTED = 200

_POLL_S = 0.25

_AWAITED = ("queued", "running")


@dataclass(frozen=True)
class ListedRun:
    name: str
    id: str
    kind: str
    label: str
    started: datetime | None
    calls: int | None
    verdict: Verdict | None
    """None until it has ended."""
    running: bool = False
    interrupted: bool = False


@dataclass(frozen=True)
class NextSchedule:
    name: str
    at: datetime


class RunSource(Protocol):
    """Each method raises `LinesimError` for what the user should be told."""

    @property
    def place(self) -> str: ...

    async def fresh(self) -> list[str]:
        """At first the runs in progress, and from then on those that have begun since it was last asked."""

    async def runs(self) -> list[ListedRun]:
        """The newest first."""

    def events(self, run: str) -> AsyncGenerator[Event, None]:
        """From the run's start to its end. Of calls that are already over, the verdict is enough."""

    async def call_events(self, run: str, call: str) -> list[Event]: ...

    async def schedules(self) -> list[NextSchedule]:
        """The soonest first."""

    def sound(self, run: str, call: str) -> AudioStream: ...

    async def hang_up(self, run: str, call: str) -> None: ...

    async def cancel(self, run: str) -> None: ...

    async def rerun_command(self, run: str, call: str) -> str | None:
        """What `rerun` would start on this machine, for the user to see first."""

    async def rerun(self, run: str, call: str) -> None:
        """Places the call again, as a new run."""


def past_run(run: ListedRun, journal: Sequence[Event], calls: Sequence[dict[str, Any]]) -> Iterator[Event]:
    """Each call comes once, as it was last judged."""
    head = {"id": run.id, "label": run.label, "kind": run.kind}
    last = {event.type: event for event in journal if not event.call_id}
    yield last.get("run_started") or Event("", "run_started", None, head)
    if "soak" in last:
        yield last["soak"]
    yield from (Event.from_line(call | {"type": "judged"}) for call in calls)
    finished = {call["call"] for call in calls}
    yield from (event for event in journal if event.type == "planned" and event.call_id not in finished)
    if run.verdict is not None:
        yield Event("", "run_ended", None, {"verdict": run.verdict, "interrupted": run.interrupted})


def past_call(record: CallRecord, told: Sequence[Event], recording: Path | None = None) -> list[Event]:
    has_levels = any(event.type == "levels" for event in told)
    levels = [] if has_levels or recording is None else _levels(record, recording)
    return [*told, *levels, transcribed(record), judged(record)]


def _levels(record: CallRecord, recording: Path) -> list[Event]:
    """Of the packets lost, a record has only those under the caller's words."""
    lost_ms = [at_ms for turn in record.turns for at_ms in turn.lost_ms or ()]
    found: list[dict[str, Any]] = [{"start_ms": 0, "step_ms": 1, "lost_ms": lost_ms}]
    try:
        with wave.open(str(recording)) as file:
            gauge = LevelReporter(file.getframerate(), 10, found.append)
            while frames := file.readframes(10 * file.getframerate()):
                gauge.add(*from_int16(np.frombuffer(frames, "<i2")).reshape(-1, 2).T)
            gauge.flush()
    except (OSError, EOFError, ValueError, wave.Error):
        return []
    return [Event(record.id, "levels", None, facts) for facts in found]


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

    async def runs(self) -> list[ListedRun]:
        def listed(folder: Path) -> ListedRun:
            try:
                return _listed_from_folder(folder)
            except LinesimError:
                return ListedRun(str(folder), folder.name, "", "cannot be read", None, None, None)

        return await asyncio.to_thread(
            lambda: list(map(listed, run_folders(self._project.folder)[:MOST_LISTED]))
        )

    async def events(self, run: str) -> AsyncGenerator[Event, None]:
        follower = EventFollower(folder := Path(run))
        events = await asyncio.to_thread(follower.poll)
        if follower.finished:
            head, calls = await asyncio.to_thread(
                lambda: (_listed_from_folder(folder), finished_calls(folder))
            )
            events = list(past_run(head, events, calls))
        while True:
            for event in events:
                yield event
            if follower.finished:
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

    async def schedules(self) -> list[NextSchedule]:
        if not self._project.config.schedules:
            return []
        from linesim.daemon.scheduler import upcoming

        coming = upcoming(self._project.config, datetime.now(UTC))
        return [NextSchedule(one_line(each.name), each.next) for each in coming if each.next]

    async def sound(self, run: str, call: str) -> AudioStream:
        folder = call_folder(Path(run), call)

        def is_over() -> bool:
            return (folder / "call.json").exists() or not is_running(Path(run))

        if is_over() and not (folder / "call.wav").exists():
            raise LinesimError("That call has no recording.")
        async with contextlib.aclosing(
            stream_recording(folder / "call.wav", is_over, from_now=not is_over())
        ) as sound:
            async for piece in sound:
                yield piece

    async def hang_up(self, run: str, call: str) -> None:
        request_hang_up(Path(run), call)

    async def cancel(self, run: str) -> None:
        request_cancel(Path(run))

    async def rerun_command(self, run: str, call: str) -> str:
        return shlex.join(["linesim", *await asyncio.to_thread(self._replay, run, call)])

    def _replay(self, run: str, call: str) -> list[str]:
        """A soak keeps each call's command, with the flags of its personas."""
        from linesim.runs.modes.soak.verdict import listed_soak_calls
        from linesim.runs.replay import replay_arguments

        kept = next((command for each, _, command in listed_soak_calls(Path(run)) if each == call), None)
        with contextlib.suppress(ValueError):
            if (words := shlex.split(kept or ""))[1:2] in (["test"], ["simulate"]):
                return words[1:]
        return replay_arguments(
            self._project,
            open_call(call_folder(Path(run), call)),
            open_run_header(Path(run)).setup,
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


def _listed_from_folder(folder: Path) -> ListedRun:
    running, run = is_running(folder), open_run_header(folder)
    verdict = None if run.finished is None else run.verdict
    return ListedRun(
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


class DaemonSource:
    """A run's name is its id."""

    def __init__(self, client: Client) -> None:
        self._client, self.place = client, client.url
        self._seen: set[str] | None = None

    async def find(self, name: str) -> str:
        """`last`, or an id or the start of one."""
        ids = [run.id for run in await self._client.runs(MOST_LISTED)]
        fitting = ids[:1] if name == "last" else [each for each in ids if each.startswith(name)]
        if len(fitting) > 1:
            raise LinesimError(f'"{name}" fits several: {", ".join(fitting[:5])}. Give more of it.')
        return fitting[0] if fitting else (await self._client.run(name)).id

    async def fresh(self) -> list[str]:
        begun, seen = [run for run in await self._client.runs() if run.state != "queued"], self._seen
        self._seen = {run.id for run in begun}
        return [
            run.id for run in begun[::-1] if (run.state == "running" if seen is None else run.id not in seen)
        ]

    async def runs(self) -> list[ListedRun]:
        return list(map(_listed_from_info, await self._client.runs(MOST_LISTED)))

    async def events(self, run: str) -> AsyncGenerator[Event, None]:
        info = await self._client.run(run)
        async with contextlib.aclosing(self._client.events(run)) as events:
            if info.state in _AWAITED:
                async for event in events:
                    yield event
            elif info.started is not None:
                for event in past_run(
                    _listed_from_info(info), [each async for each in events], await self._client.calls(run)
                ):
                    yield event
        if error := (await self._client.run(run)).error:
            yield Event("", "warning", None, {"text": error})

    async def call_events(self, run: str, call: str) -> list[Event]:
        told = await self._client.call_events(run, call)
        try:
            return past_call(await self._client.call(run, call), told)
        except LinesimError:  # a call that was cut off has events, but no record
            return told

    async def schedules(self) -> list[NextSchedule]:
        coming = [
            NextSchedule(one_line(each.name), each.next)
            for each in await self._client.schedules()
            if each.next
        ]
        return sorted(coming, key=lambda each: each.at)

    def sound(self, run: str, call: str) -> AudioStream:
        return self._client.audio(run, call)

    async def hang_up(self, run: str, call: str) -> None:
        await self._client.hang_up(run, call)

    async def cancel(self, run: str) -> None:
        await self._client.cancel(run)

    async def rerun_command(self, run: str, call: str) -> None:
        return None

    async def rerun(self, run: str, call: str) -> None:
        await self._client.rerun(run, call)


def _listed_from_info(run: RunInfo) -> ListedRun:
    return ListedRun(
        name=run.id,
        id=run.id,
        kind=run.kind or "",
        label=run.label or run.schedule or "",
        started=run.started,
        calls=run.placed,
        verdict=None if run.state in _AWAITED else run.verdict,
        running=run.state in _AWAITED,
        interrupted=run.state in ("interrupted", "cancelled"),
    )
