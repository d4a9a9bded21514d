"""How long a report on 1,000 calls takes to write, and to open in headless Chromium.

    python -m benchmarks.report [CALLS]

The calls are copies of a real one over loopback, on the tests' injected clock. One in ten is marked broken.
"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import Page

from linesim.config.secrets import Secrets
from linesim.line.conditions import Line
from linesim.record.call import CallRecord, Check
from linesim.record.reader import open_run_header
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.reports.page.writer import MAX_CALLS
from tests.support import virtual
from tests.support.chromium import chromium, open_file, page_errors
from tests.support.far_end import call

_GOLDENS = 25


def real_call(folder: Path, turns: int = 3) -> CallRecord:
    async def behave(far) -> None:
        await far.say("Hello, how can I help?")
        for _ in range(turns):
            await far.pause_after_caller(1)
            await far.say("We close at ten tonight, and at nine on Sundays.")

    golden = {"input": ["What time do you close?"] * turns, "expect": {"latency_ms": 2000}}
    return virtual.run(call(folder, behave, golden, line=Line(packet_loss=0.05)))


def copies(record: CallRecord, source: Path, folder: Path, calls: int) -> Run:
    """`source` is the folder of the record's run."""
    now = datetime.now(UTC)
    run, store = (
        Run(id="copies", started=now, finished=now, seed=0, pass_rate=1),
        RunStore(folder, Secrets({})),
    )
    store.create()
    for number in range(calls):
        copy = record.model_copy(update={"id": f"call-{number}", "name": f"golden-{number % _GOLDENS}"})
        copy.iteration, copy.recording = number // _GOLDENS + 1, f"calls/{copy.id}/call.wav"
        if number % 10 == 1:
            copy.verdict, copy.checks = (
                "broken",
                [*copy.checks, Check(judge="says", verdict="broken", reason="no")],
            )
        store.begin_call(copy.id)
        for name in ("call.wav", "events.jsonl"):
            os.link(source / "calls" / record.id / name, folder / "calls" / copy.id / name)
        run.calls.append(store.save_call(copy).summary())
    run.work_out_verdict({})
    store.save_run(run)
    return run


def opening_s(tab: Page, page: Path, calls: int) -> float:
    """From asking for the page until all of it has loaded, and it is drawn with that many calls to choose from."""
    started = time.monotonic()
    open_file(tab, page)
    opened = time.monotonic()
    assert tab.locator(".filters [role=status]").text_content().startswith(f"{calls:,} call")
    assert tab.locator(".row").count() and not page_errors(tab)
    return opened - started


def time_report(folder: Path, out: Path) -> None:
    """Write the run's report with `linesim runs report`, and open it in a new browser, and then four times more."""
    command = [sys.executable, "-m", "linesim", "runs", "report", folder.resolve(), "--out", out.resolve()]
    started = time.monotonic()
    with subprocess.Popen(command, cwd=out.parent) as writing:
        usage = os.wait4(writing.pid, 0)[2]
    print(f"Written in {time.monotonic() - started:.1f} s, with", end=" ")
    print(f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU and {usage.ru_maxrss / 1000:.0f} MB.")
    listed = min(open_run_header(folder).placed, MAX_CALLS)
    with chromium() as tab:
        times = ", ".join(f"{opening_s(tab, out / 'index.html', listed):.2f}" for _ in range(5))
    print(f"Opened in {times} s (load average {os.getloadavg()[0]:.1f}).")


def main(calls: int = 1000) -> None:
    with tempfile.TemporaryDirectory() as name:
        source, folder = Path(name, "source"), Path(name, "run")
        copies(real_call(source), source, folder, calls)
        time_report(folder, Path(name, "report"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
