"""Runs `linesim test --voice` again and again: time, memory, punctuality, and how often the verdicts agree.

    python benchmarks/headline.py 5 --background-noise 12 --packet-loss 0.05
    python benchmarks/headline.py 10

Linux only: memory is the sum over linesim's processes, read from /proc.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any


def resident_mb(pid: int) -> float:
    total = 0.0
    with contextlib.suppress(OSError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_mb(int(child)) for child in children.read_text().split())
    return total


def one_run(flags: list[str]) -> tuple[dict[str, Any], float, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "linesim", "test", "--voice", "--out", folder, *flags]
        started, peak_mb = time.monotonic(), 0.0
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            while process.poll() is None:
                peak_mb = max(peak_mb, resident_mb(process.pid))
                time.sleep(0.25)
        return json.loads(Path(folder, "run.json").read_text()), time.monotonic() - started, peak_mb


def main(count: int, flags: list[str]) -> None:
    runs, seconds, peaks_mb = zip(*(one_run(flags) for _ in range(count)), strict=True)
    calls = [call for run in runs for call in run["calls"]]
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        verdicts[call["name"]][call["verdict"]] += 1
    for name, counts in verdicts.items():
        print(f"{name:24} {dict(counts)}")
    agreeing = sum(max(counts.values()) for counts in verdicts.values())
    latencies = [turn["latency_ms"] for call in calls for turn in call["turns"] if turn["latency_ms"]]
    late = [call["line"]["delivered"]["send_late_p99_ms"] for call in calls]
    print(f"{agreeing} of {len(calls)} verdicts agree with their golden's commonest")
    print(f"time {min(seconds):.0f}-{max(seconds):.0f} s, memory {max(peaks_mb):.0f} MB at most")
    print(
        f"packets late at p99: {statistics.median(late)} ms in the median call, {max(late)} ms in the worst"
    )
    print(f"the agent's latency: median {statistics.median(latencies):.0f} ms, worst {max(latencies)} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
