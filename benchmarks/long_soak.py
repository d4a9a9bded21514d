"""A long soak through the daemon, with the TUI attached and a media process killed halfway.

    python -m benchmarks.long_soak [--minutes 60] [--at-once 200] [--steps 3] [--recognise 1] [--keep DIR]

It needs Debian's sip-tester and chromium. SIPp answers, and every call has noise, loss and a recording. The defaults
give about 22,000 calls. It prints memory, sockets and threads over time, the calls that were dialled and stored beside
SIPp's own count, the verdicts, and how long the run's report takes to write and to open.
"""

import argparse
import contextlib
import csv
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from benchmarks.report import time_report
from benchmarks.sipp_agent import sipp_agent, write_golden
from benchmarks.soaks import Soak, daemon_soak, with_children
from linesim.record.attempts import is_own_fault
from linesim.record.reader import open_run
from linesim.record.store import EVENTS

_SAMPLE_EVERY_S, _ROWS = 2, 12
_NAMES = ("daemon", "media", "TUI")
_MEASURES = (*(f"{name} MB" for name in _NAMES), "sockets", "files", "threads")
_SIPP_COUNTS = {
    "IncomingCall(C)": "received",
    "SuccessfulCall(C)": "hung up",
    "FailedCall(C)": "failed",
    "CurrentCall": "still up",
}


@dataclass(frozen=True)
class Sample:
    """What linesim's processes held at one moment."""

    at_s: float
    stored: int
    held: Counter[str]
    cpu_s: Counter[str]


def watch(soak: Soak, dialling_s: float) -> list[Sample]:
    """Sample until the run is over. Halfway through the dialling, kill one of the daemon's own media processes."""
    while soak.is_running() and not (soak.folder / "run.json").exists():
        time.sleep(0.1)
    samples, started, killed = [], time.monotonic(), None
    offset = stored = 0
    times_s: dict[tuple[str, int], float] = {}  # A process that has ended keeps its last reading.
    while soak.is_running():
        time.sleep(_SAMPLE_EVERY_S)
        with (soak.folder / EVENTS).open("rb") as journal:
            journal.seek(offset)
            lines = journal.read().rpartition(b"\n")[0]
        offset, stored = offset + len(lines), stored + lines.count(b'"judged"')
        at_s, held, cpu_s = time.monotonic() - started, Counter[str](), Counter[str]()
        with contextlib.suppress(psutil.Error, OSError):
            for name, process in with_children(soak.processes):
                times_s[name, process.pid] = sum(process.cpu_times()[:2])
                held[f"{name} MB"] += process.memory_info().rss // 10**6
                held.update(threads=process.num_threads(), files=process.num_fds())
                held["sockets"] += sum(_is_socket(each) for each in Path(f"/proc/{process.pid}/fd").iterdir())
            for (name, _), time_s in times_s.items():
                cpu_s[name] += time_s
            samples.append(Sample(at_s, stored, held, cpu_s))
        if killed is None and at_s >= dialling_s / 2:
            killed = next(process for name, process in with_children(soak.processes) if name == "media")
            killed.kill()
            print(f"At {at_s:.0f} s the media process {killed.pid} was killed.", flush=True)
    return [each for each in samples if each.at_s <= dialling_s]


def _is_socket(descriptor: Path) -> bool:
    with contextlib.suppress(OSError):
        return str(descriptor.readlink()).startswith("socket:")
    return False


def print_growth(samples: list[Sample]) -> None:
    """Print the median of each part of the soak. The first third is left out of the growth, since models load in it."""
    print(*(f"{title:>10}" for title in ("up to s", "calls", *_MEASURES)))
    size = max(len(samples) // _ROWS, 1)
    for part in (samples[first : first + size] for first in range(0, len(samples), size)):
        medians = (median(each.held[name] for each in part) for name in _MEASURES)
        print(*(f"{value:>10.0f}" for value in (part[-1].at_s, part[-1].stored, *medians)))
    sixth = max(len(samples) // 6, 1)
    before, after = samples[2 * sixth : 3 * sixth - 1] or samples[:1], samples[-sixth:]
    changes = {
        name: median(each.held[name] for each in after) - median(each.held[name] for each in before)
        for name in _MEASURES
    }
    print(
        f"From just before the kill to the end, over {after[-1].stored - before[-1].stored:,} calls:", end=" "
    )
    print(", ".join(f"{name} {change:+.0f}" for name, change in changes.items()))
    first, last = samples[len(samples) // 6], samples[-1]
    shares = {name: (last.cpu_s[name] - first.cpu_s[name]) / (last.at_s - first.at_s) for name in _NAMES}
    print("Share of a core:", ", ".join(f"{name} {share:.0%}" for name, share in shares.items()))


def print_calls(folder: Path, statistics: Path) -> None:
    run = open_run(folder)
    with (folder / EVENTS).open() as journal:
        dialled = sum('"planned"' in line for line in journal)
    records = sum(1 for _ in folder.glob("calls/*/call.json"))
    print(f"Dialled {dialled:,}. Stored {records:,} records, and {len(run.calls):,} calls in run.json.")
    with statistics.open() as file:
        *_, last = csv.DictReader(file, delimiter=";")
    print("SIPp:", ", ".join(f"{int(last[column]):,} {what}" for column, what in _SIPP_COUNTS.items()))
    print(f"The run is {run.verdict}. Its calls: {dict(Counter(call.verdict for call in run.calls))}")
    stopped = [call for call in run.calls if call.stopped is not None]
    for reason, count in Counter(
        f"{call.stopped.cause}: {call.stopped.reason}" for call in stopped
    ).most_common(6):
        print(f"{count:>8,} stopped as {reason}")
    ours = [call for call in stopped if is_own_fault(call)]
    blamed = sum(call.verdict == "broken" for call in run.calls)
    print(
        f"Stopped by linesim's own fault: {len(ours):,}, {sum(bool(call.recording) for call in ours):,}",
        end=" ",
    )
    print(f"with a recording. Blamed on the agent: {blamed:,}.")
    late = [ms for call in run.calls if (ms := call.line.delivered.send_late_p99_ms) is not None]
    print(f"p99 lateness of a call's packets: median {median(late):.1f} ms, worst {max(late):.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=60, help="how long calls are dialled for (60)")
    parser.add_argument("--at-once", type=int, default=200, help="calls at once (200)")
    parser.add_argument("--steps", type=int, default=3, help="steps of 8 s in a call (3)")
    parser.add_argument("--recognise", type=float, default=1, help="the percentage transcribed (1)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to keep the project")
    options = parser.parse_args()
    dialling_s = options.minutes * 60
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()), "project")
        folder.mkdir()
        write_golden(folder, options.steps)
        flags = (
            f"--voice --agent far --background-noise 12 --packet-loss 5% --recognise {options.recognise:g}%"
        )
        flags += f" --duration {dialling_s:.0f}s --max-calls 100000 --concurrency {options.at_once} --seed 0"
        with sipp_agent(folder, dialling_s + 600, ["-trace_stat", "-stf", "sipp.csv", "-fd", "1"]) as (
            address,
            _,
        ):
            (folder / "linesim.toml").write_text(f'[agents.far]\nspoken = "{address}"\n')
            with daemon_soak(folder, flags.split()) as soak:
                samples = watch(soak, dialling_s)
                if not soak.processes["TUI"].children():
                    print("The TUI had closed before the run ended.")
            time.sleep(2)  # SIPp writes its counts once a second.
        print_growth(samples)
        print_calls(soak.folder, folder / "sipp.csv")
        time_report(soak.folder, folder / "report")


if __name__ == "__main__":
    main()
