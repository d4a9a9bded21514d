"""Runs a light far end in a process of its own, on loopback, and paces its calls."""

import asyncio
import contextlib
import gc
import itertools
import os
import pickle
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

import psutil

HOST = "127.0.0.1"
_PHASES = 20  # Real calls are not in step, so each millisecond of a packet's 20 has some of them.


@contextlib.contextmanager
def far_end_process(
    module: str, payloads: list[bytes], folder: Path, lifetime_s: float
) -> Iterator[tuple[int, psutil.Process]]:
    """Start a module that calls `serve`, and yield its port and its process. Each call repeats the payloads."""
    speech = folder / "speech.pickle"
    speech.write_bytes(pickle.dumps(payloads))
    with socket.create_server((HOST, 0), backlog=1024) as listener:
        command = [sys.executable, "-m", module, str(listener.fileno()), str(speech), str(lifetime_s)]
        with psutil.Popen(command, cwd=Path(__file__).parents[1], pass_fds=[listener.fileno()]) as process:
            try:
                process.cpu_affinity([max(os.sched_getaffinity(0))])
                yield listener.getsockname()[1], process
            finally:
                process.kill()


class Pacer:
    """Runs each call's sender every 20 ms, until that returns False."""

    def __init__(self) -> None:
        self._phases: list[list[Callable[[], bool]]] = [[] for _ in range(_PHASES)]

    def add(self, send: Callable[[], bool]) -> None:
        min(self._phases, key=len).append(send)

    async def run(self) -> None:
        began = time.monotonic()
        for number, senders in enumerate(itertools.cycle(self._phases)):
            if senders or senders is self._phases[0]:
                await asyncio.sleep(began + number * 0.02 / _PHASES - time.monotonic())
                senders[:] = [send for send in senders if send()]


def serve(answer_calls: Callable[[socket.socket, list[bytes], Pacer], Awaitable[None]]) -> None:
    """Be the process that `far_end_process` started, until its lifetime is over."""
    descriptor, speech, lifetime_s = sys.argv[1:]

    async def main() -> None:
        listener, pacer = socket.socket(fileno=int(descriptor)), Pacer()
        payloads = pickle.loads(Path(speech).read_bytes())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(float(lifetime_s)):
                await asyncio.gather(pacer.run(), answer_calls(listener, payloads, pacer))

    gc.disable()  # A collection would put a gap in every call's audio.
    asyncio.run(main())
