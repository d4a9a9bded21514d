"""How quickly `linesim watch` answers a key while 200 calls are live, and its memory over a long soak.

python benchmarks/tui.py [--calls 200] [--seconds 30] [--soak-calls 100000]

The real program runs on a pseudo-terminal of 160x48. No call is placed: this script writes the events of calls
to a run's folder through linesim's own store, at the pace of real ones. A key is timed from its being written
to the terminal until the selected call's new number comes back from it.
"""

import argparse
import asyncio
import fcntl
import os
import pty
import random
import re
import struct
import sys
import tempfile
import termios
import time
import tracemalloc
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import psutil

from linesim.config.secrets import Secrets
from linesim.record.control import hold_journal
from linesim.record.events import Event
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.tui.board import Board

CALL_S = 30
KEY_EVERY_S = 0.2
HOME, END = (b"\x1b[H", rb" 1 of \d"), (b"\x1b[F", rb" (?!1 )[\d,]+ of \d")
STYLING = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")


def seconds_of(number: int, length_s: int) -> Iterator[list[Event]]:
    """A call's events, second by second."""
    chance, call = random.Random(number), f"call-{number}"
    identity = {
        "name": f"golden-{number % 7}",
        "agent": "shop",
        "line": "mobile",
        "seed": number,
        "iteration": 1,
    }
    yield [Event(call, "planned", None, identity), Event(call, "answered", 0)]
    for second in range(length_s):
        at_ms, sides = (
            second * 1000,
            {side: chance.choices(range(-60, -18), k=10) for side in ("caller", "agent")},
        )
        losses = {
            "lost_ms": [at_ms + 20, at_ms + 500],
            "packets": 50 * second + 50,
            "packets_lost": 2 * second + 2,
        }
        events = [Event(call, "levels", at_ms, {"start_ms": at_ms, "step_ms": 100} | sides | losses)]
        span = {"start_ms": at_ms, "end_ms": at_ms + 2000}
        if second % 8 == 1:
            said = {"step": second // 8 + 1, "action": "say", "text": "Can I get two orange chickens?"}
            events.append(Event(call, "caller_speaks", at_ms, said | span))
        elif second % 8 == 4:
            events.append(Event(call, "agent_spoke", at_ms, span))
        yield events
    verdict = {"verdict": "held" if number % 20 else "broken", "latency_ms": chance.randrange(700, 1800)}
    yield [
        Event(call, "ended", length_s * 1000),
        Event(call, "judged", None, identity | verdict | {"reason": None}),
    ]


async def one_line(store: RunStore, first: int, lines: int) -> None:
    """Call after call. The first ones differ in length, so that they do not end together, and one stays on top."""
    await asyncio.sleep(first / lines)
    for number in range(first, sys.maxsize, lines):
        store.begin_call(f"call-{number}")
        length_s = 3600 if number == 0 else CALL_S if number >= lines else 1 + number % CALL_S
        for events in seconds_of(number, length_s):
            for event in events:
                store.append(event)
            if events[-1].type != "judged":
                await asyncio.sleep(1)


class Terminal:
    def __init__(self, folder: Path) -> None:
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
        variables = os.environ | {"TERM": "xterm-256color", "COLUMNS": "160", "LINES": "48"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = psutil.Popen(
            [sys.executable, "-m", "linesim", "watch"], cwd=folder, env=variables, **streams
        )
        self._shown, self._came = b"", asyncio.Event()
        asyncio.get_running_loop().add_reader(self._ours, self._read)

    def _read(self) -> None:
        self._shown = self._shown[-200_000:] + os.read(self._ours, 1 << 16)
        self._came.set()

    async def answer_ms(self, key: bytes, awaited: bytes) -> float:
        self._shown, started = b"", time.perf_counter()
        os.write(self._ours, key)
        async with asyncio.timeout(60):
            while not re.search(awaited, STYLING.sub(b"", self._shown)):
                self._came.clear()
                await self._came.wait()
        return (time.perf_counter() - started) * 1000


async def keys(folder: Path, calls: int, seconds: float) -> None:
    store = RunStore(folder / ".linesim" / "runs" / "benchmark", Secrets({}))
    store.create()
    with hold_journal(store.folder):
        store.save_run(Run(id="benchmark", started=datetime.now(UTC), seed=0, pass_rate=1))
        lines = [asyncio.create_task(one_line(store, first, calls)) for first in range(calls)]
        terminal = Terminal(folder)
        try:
            await terminal.answer_ms(b"", b" %d live" % calls)
            times_ms, started, cpu_s = [], time.monotonic(), sum(terminal.process.cpu_times()[:2])
            while time.monotonic() < started + seconds:
                key, awaited = HOME if len(times_ms) % 2 else END
                times_ms.append(await terminal.answer_ms(key, awaited))
                await asyncio.sleep(KEY_EVERY_S)
            busy = (sum(terminal.process.cpu_times()[:2]) - cpu_s) / (time.monotonic() - started)
            started, cpu_s = time.monotonic(), sum(terminal.process.cpu_times()[:2])
            await asyncio.sleep(seconds / 3)
            idle = (sum(terminal.process.cpu_times()[:2]) - cpu_s) / (time.monotonic() - started)
            megabytes = terminal.process.memory_info().rss / 1e6
        finally:
            terminal.process.kill()
            terminal.process.wait()
            for line in lines:
                line.cancel()
    p95_ms = sorted(times_ms)[int(0.95 * len(times_ms))]
    print(f"{calls} live calls, {len(times_ms)} keys: answered in {median(times_ms):.0f} ms (p50), ", end="")
    print(f"{p95_ms:.0f} ms (p95), {max(times_ms):.0f} ms at worst")
    print(
        f"{busy:.0%} of a core with keys, {idle:.0%} without; {megabytes:.0f} MB; load {os.getloadavg()[0]:.1f}"
    )


async def memory(calls: int) -> None:
    board = Board()
    tracemalloc.start()
    for number in range(calls):
        for events in seconds_of(number, 0):
            for event in events:
                board.add("soak", event)
        if (number + 1) % (calls // 4) == 0:
            board.rows()
            print(f"after {number + 1:,} calls it keeps {tracemalloc.get_traced_memory()[0] / 1e6:.2f} MB")
    tracemalloc.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--soak-calls", type=int, default=100_000)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(keys(Path(scratch), asked.calls, asked.seconds))
    asyncio.run(memory(asked.soak_calls))
