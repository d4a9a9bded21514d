"""What runs share: the media processes, the speech models and the limit on calls at once."""

import asyncio
import contextlib
import importlib.util
import signal
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Protocol, Self, TypeVar

from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.cores import usable_cores
from linesim.errors import LinesimError
from linesim.media.protocol import PhoneFactory
from linesim.media.remote import media_process
from linesim.media.subprocesses import lower_own_priority
from linesim.record.events import OnEvent
from linesim.runs.agents import Agent
from linesim.runs.media_pool import MediaPool
from linesim.runs.transcription import Transcriber, pool_size
from linesim.speech.engines import VoicePicker, recogniser_engine
from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor
from linesim.speech.recognisers import Recognisers, open_recognisers
from linesim.transports.connection import Target

T = TypeVar("T")

_MAX_UNCROWDED_CALLS, _MAX_UNCROWDED_ON_ONE_CORE = 32, 16


def is_crowded(calls_at_once: int | None) -> bool:
    """Return whether calls must be light on CPU. Detecting and transcribing speech take 3% of a core for each."""
    calls = calls_at_once or 1
    return calls > _MAX_UNCROWDED_CALLS or (calls > _MAX_UNCROWDED_ON_ONE_CORE and usable_cores() == 1)


class PhoneProvider(Protocol):
    """Where a run's phones are: in this machine's media processes, or on a cluster's workers."""

    def check_up(self) -> None:
        """Raise `LinesimError` if no more calls can be placed."""

    async def prepare(self, agent: Agent) -> None:
        """Get ready to call the agent, or raise `LinesimError`."""

    def reserve(
        self, name: str, target: Target, on_event: OnEvent
    ) -> contextlib.AbstractAsyncContextManager[PhoneFactory]:
        """Wait for a place for one call, and hold it until the block ends."""


class Runtime:
    """Holds what is slow to start, for one run or for many. Nothing starts before the first real call needs it."""

    def __init__(self, max_calls: int | None = None, *, owns_process: bool = False) -> None:
        """With `max_calls`, the runtime serves several runs that together hold at most that many calls at once.

        If it `owns_process`, many calls at once make it lower the process's priority, which cannot be undone.
        """
        self._owns_process = owns_process
        self._max_calls, self._reserved, self._reserved_for_voice = max_calls, 0, 0
        self._next_in_line, self._released = asyncio.Lock(), asyncio.Event()
        self._blocking, self._threads = asyncio.Lock(), contextlib.ExitStack()
        # One core is left for the scripts, the judges and recognition.
        self._media = MediaPool(media_process, max(1, usable_cores() - 1))
        self._workers: dict[tuple[bool, int], Executor] = {}
        self._voices: dict[tuple[str | None, ...], VoicePicker] = {}
        self._secrets: Secrets | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._threads.close()
        await self._media.aclose()

    @property
    def is_crowded(self) -> bool:
        """Whether all the runs together hold so many real calls that each must be light on CPU."""
        return is_crowded(self._reserved_for_voice)

    @contextlib.asynccontextmanager
    async def reserve_calls(self, count: int, *, voice: bool) -> AsyncIterator[None]:
        """Wait for room for `count` calls at once, and keep it. A run that needs more than the limit runs alone."""
        async with self._next_in_line:
            while self._max_calls is not None and self._reserved and self._reserved + count > self._max_calls:
                self._released.clear()
                await self._released.wait()
            self._reserved += count
        real_calls = count if voice else 0
        self._reserved_for_voice += real_calls
        if self._owns_process and self.is_crowded:
            lower_own_priority()
        try:
            yield
        finally:
            self._reserved -= count
            self._reserved_for_voice -= real_calls
            self._released.set()

    async def run_blocking(self, work: Callable[[], T]) -> T:
        """Run a download or a synthesis.

        With other runs to serve, it runs in a thread. Otherwise it runs here, where Ctrl-C can stop it.
        """
        if self._max_calls is None:
            return work()
        async with self._blocking:
            return await asyncio.to_thread(work)

    @contextlib.asynccontextmanager
    async def open_media(
        self, project: Project, cluster: str | None, languages: Collection[str], *, with_demo: bool
    ) -> AsyncIterator[tuple[PhoneProvider, Transcriber, list[str]]]:
        """Yield one run's phones and transcriber, which are on the cluster at that address, if there is one.

        The models for these languages are downloaded first. The third item warns of any that cannot be used.
        """
        if cluster is None:
            recognisers = await self.run_blocking(lambda: recognisers_for(project))
            warnings = await self.run_blocking(lambda: recognisers.prepare(languages))
            worker = self._worker(idle_only=(crowded := is_crowded(project.config.run.concurrency)))
            pool = self._worker(idle_only=crowded, threads=pool_size()) if recognisers.is_built_in else None
            self._media.start()
            if pool is not None and not crowded:
                # If loading fails, so does the first request, which reports it.
                pool.submit(recognisers.load, languages)
            yield self._media, Transcriber(recognisers, worker, pool), warnings
            return
        if importlib.util.find_spec("distributed") is None:
            raise LinesimError("--cluster needs Dask. In linesim's checkout, run: pip install '.[cluster]'")
        from linesim.runs.cluster import open_cluster_media

        worker = self._worker(idle_only=False)
        async with open_cluster_media(project, cluster, languages, worker, with_demo) as media:
            yield media

    def voices(self, project: Project, agents: Sequence[Agent], asked: str | None) -> VoicePicker:
        """Return the caller's voices, which are loaded again once the project's secrets have been."""
        if project.secrets is not self._secrets:
            self._secrets, self._voices = project.secrets, {}
        run, taken = project.config.run, [agent.target.settings.voice for agent in agents]
        if (key := (run.tts, asked, *taken)) not in self._voices:
            self._voices[key] = VoicePicker(run.tts, asked, taken, project.secrets)
        return self._voices[key]

    def _worker(self, *, idle_only: bool, threads: int = 1) -> Executor:
        if (key := (idle_only, threads)) not in self._workers:
            executor = low_priority_executor(RECOGNISER_NICENESS, idle_only=idle_only, threads=threads)
            self._workers[key] = self._threads.enter_context(executor)
        return self._workers[key]


def recognisers_for(project: Project) -> Recognisers:
    stt = project.config.run.stt
    if recogniser_engine(stt).is_local:
        return _local_recognisers(stt, frozenset(project.secrets.variables.items()))
    return open_recognisers(stt, project.secrets)


def free_recognisers_for(project: Project) -> Recognisers:
    """Return the run's own recognisers if they are local and cost nothing, and otherwise the default ones."""
    engine = recogniser_engine(project.config.run.stt)
    return recognisers_for(project) if engine.is_local and not engine.is_paid else open_recognisers()


@lru_cache(maxsize=4)
def _local_recognisers(stt: str, variables: frozenset[tuple[str, str]]) -> Recognisers:
    """A program that places many calls loads each model once."""
    return open_recognisers(stt, Secrets(dict(variables)))


@contextlib.contextmanager
def interruptible(interrupted: asyncio.Event | None = None) -> Iterator[asyncio.Event]:
    """Make SIGINT and SIGTERM only set the event, so that each call is hung up and stored before the run ends."""
    loop, interrupted = asyncio.get_running_loop(), interrupted or asyncio.Event()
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
