"""A light SIP far end for what SIPp 3.6 cannot stream: SRTP and Opus. It repeats payloads that were encoded once.

It is built on linesim's own SIP stack, and runs in a process of its own. It never reads the caller's audio.
"""

import asyncio
import contextlib
import gc
import itertools
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.sipp_agent import HOST, period_payloads
from linesim.clock import ticker
from linesim.line.codecs import CODECS, PCMU, Codec
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, IncomingCall
from linesim.transports.servers import serve_transports


class _Replay:
    def __init__(self, call: IncomingCall, packets: list[Packet]) -> None:
        self._call, self._packets = call, itertools.cycle(packets)

    def tick(self, due: float) -> None:
        self._call.send(next(self._packets))

    def prepare(self) -> None:
        pass

    def failed(self, error: Exception) -> None:
        raise error


async def _answer(call: IncomingCall, packets: list[Packet]) -> None:
    inbound, replay = Inbound(packets[0].codec.rate), _Replay(call, packets)
    inbound.reads_in_blocks = True  # Nothing collects the blocks, so the kernel drops what the caller sends.
    try:
        await call.open(inbound)
        ticker().add(replay)
        await inbound.ended.wait()
    finally:
        ticker().remove(replay)
        await call.close()


async def _serve(codec: Codec, lifetime_s: float) -> None:
    packets, calls = [Packet(payload, codec) for payload in period_payloads(codec)], set()

    def on_call(call: IncomingCall) -> None:
        calls.add(task := asyncio.create_task(_answer(call, packets)))
        task.add_done_callback(calls.discard)

    async with serve_transports(HOST, {"sip": 0}, on_call) as addresses:
        print(addresses["sip"], flush=True)
        await asyncio.sleep(lifetime_s)


@contextlib.contextmanager
def replay_agent(
    folder: Path, lifetime_s: float, codec: Codec = PCMU
) -> Iterator[tuple[str, psutil.Process]]:
    """Yield its address and its process. It takes SRTP if that is offered, and must be offered `codec` first."""
    command = [sys.executable, "-m", "benchmarks.replay_agent", codec.name, str(lifetime_s)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as agent:
        try:
            assert agent.stdout is not None
            yield agent.stdout.readline().strip(), psutil.Process(agent.pid)
        finally:
            agent.kill()


if __name__ == "__main__":
    gc.disable()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(_serve(CODECS[sys.argv[1]], float(sys.argv[2])))
