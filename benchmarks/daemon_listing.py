"""Times the daemon's listing of a stored run's calls, over HTTP: python benchmarks/daemon_listing.py [CALLS]

One written call is placed. The run's journal and run.json are then filled with copies of it, under other ids.
"""

import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from linesim.daemon import server
from linesim.daemon.access import AccessPolicy
from linesim.daemon.client import Client
from linesim.daemon.execution import RequestLimits
from linesim.daemon.loader import ProjectLoader
from linesim.record import events
from linesim.record.control import hold_journal
from linesim.record.reader import open_call, open_run_header
from linesim.record.store import RunStore
from linesim.runs.runner import run_store

GOLDEN = "input: [What time do you close?, Thanks.]\nexpect: {says: [ten]}\n"


def fill(store: RunStore, calls: int) -> None:
    run, call = open_run_header(store.folder), open_call(next((store.folder / "calls").iterdir())).summary()
    run.placed = calls
    store.save_run(run, [store.entry_of(call)] * calls)
    journal = store.folder / "events.jsonl"
    journal.write_text("")
    with hold_journal(store.folder):
        store.append(events.planned(call))
        store.append(events.judged(call))
    lines = journal.read_text()
    journal.write_text("".join(lines.replace(call.id, f"{call.id}-{number}") for number in range(calls)))


async def measure(folder: Path, calls: int, repeats: int = 5) -> dict[str, list[float]]:
    """Seconds for each request, with the client in the same process."""
    (folder / "goldens").mkdir()
    (folder / "goldens/hours.yaml").write_text(GOLDEN)
    (folder / "linesim.toml").write_text('default_agent = "demo"\n')
    home, times = ProjectLoader(folder), {"calls": list[float](), "runs": list[float]()}
    with server.listen("127.0.0.1", 0) as listener:
        async with (
            server.serving(home, RequestLimits(), AccessPolicy.of("127.0.0.1", (), None), listener),
            Client(server.url_of(listener)) as client,
        ):
            run = (await client.submit({})).id
            async for _ in client.events(run):
                pass
            fill(run_store(home.project, run), calls)
            for _ in range(repeats):
                with timed(times["calls"]):
                    assert len(await client.calls(run)) == calls
                with timed(times["runs"]):
                    assert (await client.runs())[0].placed == calls
    return times


@contextlib.contextmanager
def timed(times: list[float]):
    started = time.perf_counter()
    yield
    times.append(time.perf_counter() - started)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as scratch:
        for name, seconds in asyncio.run(measure(Path(scratch), count)).items():
            print(f"{name}: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")
    print(f"{count:,} calls; load average {os.getloadavg()[0]:.1f}")
