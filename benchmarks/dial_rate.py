"""Dials SIPp at a set rate, in real time: the rate that SIPp saw, how evenly, and how late packets left meanwhile.

    python -m benchmarks.dial_rate [CALLS_A_SECOND [CALLS [SILENT_SECONDS]]]

It needs Debian's sip-tester. The default dials 500 calls, which are all up before the first ends. With `100 2000 1`,
calls end as fast as they begin, so the rate includes hanging up, judging and storing each of them.
A call lasts about 3 s longer than its silence, since a crowded phone acts once a second.
"""

import json
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sipp_agent import sipp_agent

_MAX_AT_ONCE = 1000


def measure(folder: Path, rate: int, calls: int, silent_s: int) -> tuple[dict[str, Any], float]:
    """Return run.json, and the CPU seconds of all linesim's processes, with their start."""
    (folder / "goldens").mkdir()
    golden = f"greeting: false\ninput:\n  - {{silence: {silent_s * 1000}}}\n  - {{hangup: true}}\n"
    (folder / "goldens" / "short.yaml").write_text(golden)
    trace = ["-trace_shortmsg", "-shortmessage_file", "messages.tsv"]
    with sipp_agent(folder, 120 + silent_s + 4 * calls / rate, trace) as (address, _):
        flags = f"--voice --agent {address} --background-noise 12 --packet-loss 5% --recognise 0%"
        flags += f" --rate {rate}/s --max-calls {calls} --concurrency {min(calls, _MAX_AT_ONCE)} --seed 0 --out run"
        command = [sys.executable, "-m", "linesim", "soak", *flags.split()]
        before_s = _children_cpu_s()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        cpu_s = _children_cpu_s() - before_s
    return json.loads((folder / "run" / "run.json").read_text()), cpu_s


def _children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def invite_times_s(trace: Path) -> list[float]:
    """Return when SIPp received the first INVITE of each call, by its own clock."""
    times: dict[str, float] = {}
    for line in trace.read_text().splitlines():
        _, _, at_s, direction, call_id, _, start_line = line.split("\t")
        if direction == "R" and start_line.startswith("INVITE"):
            times.setdefault(call_id, float(at_s))
    return sorted(times.values())


def report(run: dict[str, Any], times_s: list[float], cpu_s: float) -> None:
    stopped = Counter(call["stopped"]["cause"] for call in run["calls"] if call["stopped"])
    load = run["soak"]["load"]
    print(f"{len(run['calls'])} calls, {load['most_at_once']} at once at most, stopped: {dict(stopped)}")
    print(f"SIPp got {len(times_s)} INVITEs, {(len(times_s) - 1) / (times_s[-1] - times_s[0]):.1f} a second")
    gaps_ms = np.percentile(np.diff(times_s) * 1000, [5, 50, 95, 100])
    print("between INVITEs: {:.1f} ms at p5, {:.1f} at p50, {:.1f} at p95, {:.0f} at worst".format(*gaps_ms))
    late = [call["line"]["delivered"]["send_late_p99_ms"] or 0 for call in run["calls"]]
    print(f"p99 lateness of a call's packets: median {np.median(late):.1f} ms, worst {max(late):.1f} ms")
    print(f"CPU, with the start of each process: {cpu_s:.1f} s")


def main(rate: int = 100, calls: int = 500, silent_s: int = 6) -> None:
    with tempfile.TemporaryDirectory() as name:
        run, cpu_s = measure(Path(name), rate, calls, silent_s)
        report(run, invite_times_s(Path(name) / "messages.tsv"), cpu_s)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
