"""How a run is set up, whether the command line, pytest or a Python program asks for it."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.media.remote import RemotePhoneFactory, media_process
from linesim.record.run import Run, RunKind, Setup
from linesim.record.store import RunStore, private_home
from linesim.runs.agents import Agent, Reaching, choose_agent
from linesim.runs.cases import Planner
from linesim.runs.transcription import Transcriber
from linesim.speech.engines import Recogniser, VoicePicker, open_recogniser
from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor
from linesim.transports.connection import Target

_ANSWER_S = 30

_local_recogniser = cache(open_recogniser)  # so that a program that makes many calls loads it once


@dataclass(frozen=True)
class Rig:
    """The media process and the models."""

    project: Project
    exchange: RemotePhoneFactory
    transcriber: Transcriber
    _started: contextlib.AsyncExitStack
    _castings: dict[tuple[str | None, ...], VoicePicker] = field(default_factory=dict)

    async def reach(self, reaching: Reaching) -> list[Agent]:
        """A demo agent that this starts runs for as long as the rig."""
        agents = await self._started.enter_async_context(reaching)
        for agent in agents:
            await self.exchange.prepare(agent.target)
        return agents

    @contextlib.asynccontextmanager
    async def lent(self, project: Project) -> AsyncIterator["Rig"]:
        """To one run of many, with that run's settings. What the run starts ends with it."""
        async with contextlib.AsyncExitStack() as started:
            yield replace(self, project=project, _started=started)

    async def answers(self) -> bool:
        """Whether the media process still does. Nothing is dialled."""
        try:
            await asyncio.wait_for(self.exchange.prepare(Target("sip:nobody@127.0.0.1", "")), _ANSWER_S)
        except (LinesimError, OSError):
            return False
        return True

    def casting(self, agents: Sequence[Agent]) -> VoicePicker:
        run, voices = self.project.config.run, tuple(agent.target.settings.voice for agent in agents)
        key = (run.tts, run.caller_voice, *voices)
        if key not in self._castings:
            self._castings[key] = VoicePicker(run.tts, run.caller_voice, voices, self.project.secrets)
        return self._castings[key]

    def planner(self, agents: Sequence[Agent]) -> Planner:
        return Planner(self.project, self.casting(agents))


def recogniser_of(project: Project) -> Recogniser:
    stt = project.config.run.stt
    return _local_recogniser(stt) if stt.startswith("whisper") else open_recogniser(stt, project.secrets)


@contextlib.asynccontextmanager
async def open_rig(project: Project) -> AsyncIterator[Rig]:
    recogniser = recogniser_of(project)
    async with media_process() as exchange, contextlib.AsyncExitStack() as started:
        with low_priority_executor(RECOGNISER_NICENESS, idle_only=project.config.run.is_crowded) as worker:
            yield Rig(project, exchange, Transcriber(recogniser, worker), started)


def anchored_project(files: Iterable[Path] = (), agents: Sequence[str] = ()) -> Project:
    """As `Project.find`, for use in a program that may change its directory."""
    project = Project.find(files, agents)
    return replace(project, folder=project.folder.resolve())


def agent_names(project: Project, asked: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(asked)) or [choose_agent(project, None)]


def store_for(project: Project, run_id: str, folder: Path | None = None) -> RunStore:
    return RunStore(folder or private_home(project.folder) / "runs" / run_id, project.secrets)


def blank_run(project: Project, run_id: str, label: str | None = None, kind: RunKind = "test") -> Run:
    run = project.config.run
    setup, started = Setup(settings=run.model_dump(mode="json", exclude_unset=True)), datetime.now(UTC)
    return Run(
        id=run_id,
        label=label,
        kind=kind,
        started=started,
        seed=run.seed,
        pass_rate=run.pass_rate,
        setup=setup,
    )


@contextlib.contextmanager
def interruptible() -> Iterator[asyncio.Event]:
    """While calls are up, Ctrl-C only asks: each is hung up and kept before the run ends."""
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        loop.add_signal_handler(number, interrupted.set)
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            loop.remove_signal_handler(number)
            signal.signal(number, handler or signal.SIG_DFL)
