"""How long 10,000 stored calls take to list, and how much memory a long call takes beside a short one.

    python -m benchmarks.storage

The calls are real ones over loopback, on the tests' injected clock.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

from linesim.config.secrets import Secrets
from linesim.line.conditions import Line
from linesim.record import events
from linesim.record.call import CallRecord
from linesim.record.control import hold_journal
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.record.writer import RunWriter
from tests.support import virtual
from tests.support.far_end import answering, case_of, place, runner_of

_TURN_S = 10


def long_call(folder: Path, minutes: float) -> tuple[CallRecord, int]:
    """The call, and the most bytes that Python and numpy held for it, beside its script's own audio."""
    turns = round(minutes * 60 / _TURN_S)

    async def behave(far) -> None:
        await far.say("Hello, how can I help?")
        for _ in range(turns):
            await far.pause_after_caller(1)
            await far.say(
                "We close at ten tonight, and at nine on Sundays, but the kitchen shuts before that."
            )

    async def placed() -> tuple[CallRecord, int]:
        async with answering(behave) as target:
            case = case_of(target, {"input": ["What time do you close?"] * turns}, Line(packet_loss=0.05))
            tracemalloc.start()
            try:
                return await place(case, runner_of(folder)), tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    return virtual.run(placed())


def store_copies(project: Path, record: CallRecord, runs: int, calls: int) -> None:
    for number in range(runs):
        run = Run(id=f"20260101-000000-{number:04}", started=datetime.now(UTC), seed=0, pass_rate=1)
        store = RunStore(project / ".linesim" / "runs" / run.id, Secrets({}))
        store.create()
        with hold_journal(store.folder):
            writer = RunWriter(run, store)
            for index in range(calls):
                copy = record.model_copy(update={"id": f"call-{index}"})
                store.begin_call(copy.id)
                store.append(events.planned(copy))
                store.append(events.judged(copy))
                writer.add(copy.summary())
            writer.close(interrupted=False)


def listing(project: Path) -> tuple[int, float]:
    """The lines printed, and the seconds that the whole command took."""
    started, command = time.monotonic(), [sys.executable, "-m", "linesim", "runs", "list", "--calls"]
    printed = subprocess.run(command, cwd=project, capture_output=True, check=True).stdout
    return printed.count(b"\n"), time.monotonic() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        short, _ = long_call(Path(name, "warm"), 0.5)
        for minutes in (1, 30):
            record, peak = long_call(Path(name, str(minutes)), minutes)
            print(
                f"a call of {record.duration_ms / 60_000:.1f} min, {record.verdict}: {peak / 1e6:.1f} MB at most"
            )
        for runs, calls in ((1, 10_000), (1000, 10)):
            store_copies(project := Path(name, f"{runs}-runs"), short, runs, calls)
            lines, seconds = min(listing(project) for _ in range(3))
            print(f"{runs} runs of {calls} calls: {lines} lines in {seconds:.2f} s")


if __name__ == "__main__":
    main()
