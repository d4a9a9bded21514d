"""Very many calls at once, in real time, against SIPp: how late packets leave, CPU beside SIPp's, and growth.

    python -m benchmarks.crowd [CALLS [AT_ONCE [STEPS [PERCENT_RECOGNISED]]]]

It needs Debian's sip-tester. 2,000 calls show whether memory, sockets and threads stay flat.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from benchmarks.sipp_agent import PERIOD_S, sipp_agent, write_golden
from linesim.record.reader import EventFollower


@dataclass(frozen=True)
class Sample:
    at_s: float
    live: int
    done: int
    cpu_s: dict[str, float]
    megabytes: dict[str, float]
    files: int
    threads: int


def _sample(processes: dict[str, psutil.Process], seen: Counter[str]) -> Sample:
    ours = {name: process for name, process in processes.items() if name != "SIPp"}
    return Sample(
        time.monotonic(),
        seen["answered"] - seen["ended"],
        seen["judged"],
        {name: sum(process.cpu_times()[:2]) for name, process in processes.items()},
        {name: process.memory_info().rss / 1e6 for name, process in ours.items()},
        sum(process.num_fds() for process in ours.values()),
        sum(process.num_threads() for process in ours.values()),
    )


def _watch(linesim: psutil.Popen, sipp: psutil.Process, folder: Path) -> list[Sample]:
    follower, seen, samples = EventFollower(folder, past_calls=True), Counter[str](), []
    while linesim.poll() is None:
        time.sleep(2)
        seen.update(event.type for event in follower.poll())
        with contextlib.suppress(psutil.Error, ValueError):
            (media,) = [child for child in linesim.children() if "media.process" in " ".join(child.cmdline())]
            samples.append(_sample({"media": media, "main": linesim, "SIPp": sipp}, seen))
    return samples


def measure(folder: Path, calls: int, at_once: int, steps: int, percent: int) -> tuple[list[Sample], dict]:
    write_golden(folder, steps)
    with sipp_agent(folder, 120 + 2 * PERIOD_S * (steps + 2) * calls / at_once) as (address, sipp):
        flags = f"--voice --agent {address} --background-noise 12 --packet-loss 5% --recognise {percent}%"
        flags += f" --max-calls {calls} --concurrency {at_once} --seed 0 --out run"
        command = [sys.executable, "-m", "linesim", "soak", *flags.split()]
        with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as linesim:
            samples = _watch(linesim, sipp, folder / "run")
    return samples, json.loads((folder / "run" / "run.json").read_text())


def report(samples: list[Sample], run: dict, at_once: int) -> None:
    late = [call["line"]["delivered"]["send_late_p99_ms"] or 0 for call in run["calls"]]
    stopped = Counter(call["stopped"]["cause"] for call in run["calls"] if call["stopped"])
    print(f"{len(late)} calls, {max(each.live for each in samples)} at once at most:", end=" ")
    print(dict(Counter(call["verdict"] for call in run["calls"])), f"stopped: {dict(stopped)}")
    print(f"p99 lateness of a call's packets: median {np.median(late):.1f} ms, worst {max(late):.1f} ms")
    full = [each for each in samples if each.live >= 0.9 * at_once]
    first, last = full[0], full[-1]
    shares = {name: (last.cpu_s[name] - first.cpu_s[name]) / (last.at_s - first.at_s) for name in last.cpu_s}
    live = np.mean([each.live for each in samples if first.at_s <= each.at_s <= last.at_s])
    for name, share in shares.items():
        ratio = share / (shares["SIPp"] or np.nan)
        print(f"{name:>5}: {share:.1%} of a core, {share / live:.3%} a call, {ratio:.1f} times SIPp")
    for each in full[:: max(len(full) // 8, 1)]:
        memory = ", ".join(f"{name} {size:.0f} MB" for name, size in each.megabytes.items())
        print(
            f"after {each.done:>4} calls ({each.live} live): {memory}, {each.files} files, {each.threads} threads"
        )


def main(calls: int = 600, at_once: int = 200, steps: int = 3, percent: int = 1) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report(*measure(Path(folder), calls, at_once, steps, percent), at_once)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
