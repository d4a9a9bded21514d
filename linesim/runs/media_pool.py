"""Spreads calls over this machine's media processes, starts more as the calls need them, and replaces one that dies."""

import asyncio
import contextlib
import logging
import math
from collections import deque
from collections.abc import AsyncIterator, Callable

from linesim.clock import now
from linesim.errors import LinesimError, internal_error
from linesim.media.protocol import PhoneFactory
from linesim.media.remote import MediaProcessLost, RemotePhoneFactory
from linesim.record.events import OnEvent
from linesim.runs.agents import Agent
from linesim.transports.connection import Target
from linesim.transports.registry import is_builtin_scheme, scheme_of

StartProcess = Callable[[], contextlib.AbstractAsyncContextManager[RemotePhoneFactory]]

_G711_CALLS_PER_PROCESS, _OTHER_CALLS_PER_PROCESS = 128, 16
"""Beyond this many calls a further process is started, if a core is spare. A process can hold several times as many."""
_FULL = 1.5  # A process takes calls up to this load while the next one starts.
_SIP_SCHEMES = ("sip", "sips", "tel", "answer")
_MAX_LOSSES, _LOSSES_WITHIN_S = 5, 60
_log = logging.getLogger("linesim.daemon")


def needs_one_process(target: Target) -> bool:
    """Return whether all the calls to this target must be in the same process.

    An `answer:` address has one listening port or one registration, pjsua2 one engine, and Discord one session for each
    bot. A plugin's transport may share anything between its calls. RTP ports need no such care, because binding a port
    that another process holds fails, and the next is then tried.
    """
    scheme = scheme_of(target.address)
    is_pjsua2 = scheme in _SIP_SCHEMES and target.sip_stack == "pjsua2"
    return scheme in ("answer", "discord") or is_pjsua2 or not is_builtin_scheme(scheme)


def _load_of(target: Target) -> float:
    is_g711 = scheme_of(target.address) in _SIP_SCHEMES and target.codec in (None, "pcmu", "pcma")
    return 1 / (_G711_CALLS_PER_PROCESS if is_g711 else _OTHER_CALLS_PER_PROCESS)


class _PooledProcess:
    """One media process, from before it has started until after it has ended."""

    supervisor: asyncio.Task[None]

    def __init__(self) -> None:
        self.load = 0.0
        self.phones: RemotePhoneFactory | None = None
        """This is set only while the process can take calls."""
        self.error: LinesimError | None = None
        self.settled = asyncio.Event()
        """This is set once the process is ready, or has failed to start."""


class MediaPool:
    """Provides phones in up to `max_processes` media processes. A process that has started stays until `aclose`."""

    def __init__(self, start_process: StartProcess, max_processes: int) -> None:
        self._start_process, self._max_processes = start_process, max_processes
        self._processes: dict[int, _PooledProcess] = {}
        self._supervisors: set[asyncio.Task[None]] = set()
        self._targets: dict[tuple[str, str], Target] = {}
        """One target of each transport that has been prepared, for the processes that start later."""
        self._lost_at: deque[float] = deque(maxlen=_MAX_LOSSES)

    def check_up(self) -> None:
        """Raise `LinesimError` if processes keep dying, because every further call would be paid for and lost."""
        if self._keeps_dying():
            raise LinesimError(
                f"No more calls can be placed: linesim's own media process ended {_MAX_LOSSES} times within "
                f"{_LOSSES_WITHIN_S} s. Look at what it printed, and whether the machine ran out of memory."
            )

    def start(self) -> None:
        """Start the first process in the background."""
        self._process(0)

    async def prepare(self, agent: Agent) -> None:
        """Have every process import the agent's transport. One that starts later does so before its first call."""
        prepared: set[_PooledProcess] = set()
        while True:
            self.check_up()
            if not (waiting := {self._process(0), *self._processes.values()} - prepared):
                break
            if (phones := await self._phones_of(process := waiting.pop())) is not None:
                try:
                    await phones.prepare(agent.target)
                except MediaProcessLost:
                    await asyncio.wait([process.supervisor])
            prepared.add(process)
        self._targets[scheme_of(agent.target.address), agent.target.sip_stack] = agent.target

    @contextlib.asynccontextmanager
    async def reserve(self, name: str, target: Target, on_event: OnEvent) -> AsyncIterator[PhoneFactory]:
        """Yield the phones of the process that is to hold one call, once it has started."""
        load = _load_of(target)
        while True:
            self.check_up()
            process = self._process(0 if needs_one_process(target) else self._choose(load))
            process.load += load
            try:
                if (phones := await self._phones_of(process)) is not None:
                    yield phones
                    return
            finally:
                process.load -= load

    async def aclose(self) -> None:
        """Hang up every call, and end every process."""
        for process in self._processes.values():
            process.supervisor.cancel()
        self._processes.clear()
        await asyncio.gather(*self._supervisors, return_exceptions=True)

    def _choose(self, load: float) -> int:
        """Start the processes that one more call needs, and return the number of the one that should take it."""
        needed = math.ceil(load + sum(process.load for process in self._processes.values()))
        for number in range(min(needed, self._max_processes)):
            self._process(number)
        processes = self._processes
        ready = [number for number, each in processes.items() if each.phones and each.load < _FULL]
        return min(ready or processes, key=lambda number: processes[number].load)

    async def _phones_of(self, process: _PooledProcess) -> RemotePhoneFactory | None:
        """Wait until the process has started. Return None if it has died, and raise any other error of its start."""
        await process.settled.wait()
        if process.error is not None:
            raise process.error
        return process.phones

    def _process(self, number: int) -> _PooledProcess:
        if number not in self._processes:
            process = self._processes[number] = _PooledProcess()
            process.supervisor = asyncio.create_task(self._supervise(number, process))
            self._supervisors.add(process.supervisor)
            process.supervisor.add_done_callback(self._supervisors.discard)
        return self._processes[number]

    async def _supervise(self, number: int, process: _PooledProcess) -> None:
        """Run one process until it is lost, or until `aclose` cancels this."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                phones = await stack.enter_async_context(self._start_process())
                for target in list(self._targets.values()):
                    await phones.prepare(target)
                process.phones = phones
                process.settled.set()
                await phones.wait_until_lost()
            except MediaProcessLost:
                pass
            except Exception as error:
                process.error = error if isinstance(error, LinesimError) else internal_error(error)
            finally:
                process.phones = None
                process.settled.set()
            del self._processes[number]
            self._lost_at.append(now())
            if process.error is None and not self._keeps_dying():
                _log.warning("A media process has ended unexpectedly. Starting another.")
                self._process(number)

    def _keeps_dying(self) -> bool:
        return len(self._lost_at) == _MAX_LOSSES and now() - self._lost_at[0] < _LOSSES_WITHIN_S
