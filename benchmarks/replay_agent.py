"""A light SIP far end for what SIPp 3.6 cannot stream: SRTP and Opus. It repeats payloads that were encoded once.

It is built on linesim's own SIP stack, and runs in a process of its own. It never reads the caller's audio.
"""

import asyncio
import contextlib
import gc
import itertools
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.sipp_agent import HOST, period_payloads
from linesim.clock import ticker
from linesim.line.codecs import CODECS, PCMU, Codec
from linesim.line.network import PacketBlock
from linesim.line.renderer import MAX_BLOCK_PACKETS
from linesim.transports.connection import Inbound
from linesim.transports.servers import serve_transports
from linesim.transports.sip.incoming import IncomingSipCall


class _Replay:
    def __init__(self, call: IncomingSipCall, blocks: list[PacketBlock]) -> None:
        self._queue, self._blocks = call.open_block_queue(), itertools.cycle(blocks)
        self.tick = self._queue.send_next
        self.prepare()

    def prepare(self) -> int:
        if not self._queue.unsent:
            self._queue.put(next(self._blocks))
        return self._queue.unsent

    def failed(self, error: Exception) -> None:
        raise error


async def _answer(call: IncomingSipCall, blocks: list[PacketBlock]) -> None:
    inbound, replay = Inbound(blocks[0].codec.rate), None
    inbound.reads_in_blocks = True  # Nothing collects the blocks, so the kernel drops what the caller sends.
    try:
        await call.open(inbound)
        ticker().add(replay := _Replay(call, blocks))
        await inbound.ended.wait()
    finally:
        ticker().remove(replay)
        await call.close()


async def _serve(codec: Codec, lifetime_s: float) -> None:
    payloads, size, calls = period_payloads(codec), MAX_BLOCK_PACKETS, set()
    blocks = [
        PacketBlock(payloads[at : at + size], codec, [False] * size, [0.0] * size)
        for at in range(0, len(payloads), size)
    ]

    def on_call(call: IncomingSipCall) -> None:
        calls.add(task := asyncio.create_task(_answer(call, blocks)))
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
            psutil.Process(agent.pid).cpu_affinity([max(os.sched_getaffinity(0))])
            assert agent.stdout is not None
            yield agent.stdout.readline().strip(), psutil.Process(agent.pid)
        finally:
            agent.kill()


if __name__ == "__main__":
    gc.disable()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(_serve(CODECS[sys.argv[1]], float(sys.argv[2])))
