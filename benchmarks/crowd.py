"""Very many calls at once, in real time: how late packets leave, and CPU and memory beside SIPp's.

    python -m benchmarks.crowd [ROW ...] [--at-once N] [--calls N] [--steps N] [--ramp TIME] [--recognise PERCENT]
        [--daemon]

Each row is a real soak with noise, loss and recording, and takes about 45 s. It needs Debian's sip-tester. CPU is
counted from the first dial to the last verdict, so it includes setting calls up, ending them and judging them.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.replay_agent import replay_agent
from benchmarks.sipp_agent import PERIOD_S, sipp_agent, sipp_calls, write_golden
from benchmarks.soaks import Soak, command_soak, daemon_soak, with_children
from benchmarks.twilio_agent import twilio_agent
from benchmarks.webrtc_agent import webrtc_agent
from linesim.line.codecs import G722, OPUS
from linesim.record.reader import EventFollower

_SAMPLE_EVERY_S = 0.5
_OTHERS = ("SIPp", "far end")


@dataclass(frozen=True)
class Row:
    """One kind of call. Unless SIPp is its far end, SIPp sends as many G.711 streams to a second SIPp meanwhile."""

    at_once: int
    far_end: Callable[[Path, float], contextlib.AbstractContextManager[tuple[str, psutil.Process]]]
    flags: str = ""
    settings: str = ""
    """These are further lines of the agent's table in linesim.toml."""


ROWS = {
    "g711": Row(500, sipp_agent),
    "srtp": Row(300, replay_agent, settings='srtp = "required"'),
    "g722": Row(150, partial(sipp_agent, codec=G722), "--codec g722"),
    "opus": Row(60, partial(replay_agent, codec=OPUS), "--codec opus"),
    "twilio": Row(300, twilio_agent),
    "webrtc": Row(40, webrtc_agent),
}


@dataclass(frozen=True)
class Sample:
    """The state of a soak at one moment. CPU time and memory are summed over the processes of each name."""

    at_s: float
    dialled: int
    live: int
    done: int
    cpu_s: Counter[str]
    megabytes: Counter[str]
    files: int
    threads: int


def _watch(soak: Soak, others: dict[str, psutil.Process]) -> list[Sample]:
    follower, seen, samples = EventFollower(soak.folder, past_calls=True), Counter[str](), []
    times_s: dict[tuple[str, int], float] = {}  # A process that has ended keeps its last reading.
    while soak.is_running():
        time.sleep(_SAMPLE_EVERY_S)
        seen.update(event.type for event in follower.poll())
        megabytes, cpu_s, files, threads = Counter[str](), Counter[str](), 0, 0
        with contextlib.suppress(psutil.Error):
            for name, process in [*others.items(), *with_children(soak.processes)]:
                times_s[name, process.pid] = sum(process.cpu_times()[:2])
                if name not in _OTHERS:
                    megabytes[name] += process.memory_info().rss // 10**6
                    files, threads = files + process.num_fds(), threads + process.num_threads()
        for (name, _), time_s in times_s.items():
            cpu_s[name] += time_s
        counts = seen["dialling"], seen["answered"] - seen["ended"], seen["judged"]
        samples.append(Sample(time.monotonic(), *counts, cpu_s, megabytes, files, threads))
    return samples


def measure(
    folder: Path,
    row: Row,
    at_once: int,
    calls: int,
    steps: int,
    percent: float,
    start: Callable[[Path, list[str]], contextlib.AbstractContextManager[Soak]] = command_soak,
) -> tuple[list[Sample], dict]:
    write_golden(folder, steps)
    lifetime_s = 120 + 2 * PERIOD_S * (steps + 2) * calls / at_once
    with contextlib.ExitStack() as stack:
        address, far_end = stack.enter_context(row.far_end(folder, lifetime_s))
        others = {"SIPp": far_end}
        if far_end.name() != "sipp":
            sipp_address, sipp = stack.enter_context(sipp_agent(folder, lifetime_s))
            stack.enter_context(sipp_calls(folder, lifetime_s, sipp_address, at_once))
            others = {"SIPp": sipp, "far end": far_end}
        (folder / "linesim.toml").write_text(f'[agents.far]\nspoken = "{address}"\n{row.settings}\n')
        flags = f"--voice --agent far --background-noise 12 --packet-loss 5% --recognise {percent:g}%"
        flags += f" --max-calls {calls} --concurrency {at_once} --seed 0 {row.flags}"
        soak = stack.enter_context(start(folder, flags.split()))
        samples = _watch(soak, others)
    return samples, json.loads((soak.folder / "run.json").read_text())


def report(samples: list[Sample], run: dict) -> None:
    calls, most = run["calls"], max(each.live for each in samples)
    late = [call["line"]["delivered"]["send_late_p99_ms"] or 0 for call in calls]
    verdicts = Counter(call["verdict"] for call in calls)
    stopped = Counter(call["stopped"]["cause"] for call in calls if call["stopped"])
    print(f"{len(calls)} calls, {most} at once at most: {dict(verdicts)}, stopped: {dict(stopped)}")
    print(f"p99 lateness of a call's packets: median {np.median(late):.1f} ms, worst {max(late):.1f} ms")

    # An event reaches the folder a moment late, so the count begins one sample before the last that had no dial.
    first = [samples[0], samples[0], *(each for each in samples if not each.dialled)][-2]
    last = next((each for each in samples if each.done >= len(calls)), samples[-1])
    call_s = sum(call["duration_ms"] or 0 for call in calls) / 1000
    shares = {name: (last.cpu_s[name] - first.cpu_s[name]) / call_s for name in last.cpu_s}
    full = [each for each in samples if each.live >= 0.9 * most]
    if "far end" in shares:  # SIPp's own calls began before ours, and outlast them.
        shares["SIPp"] = (
            (full[-1].cpu_s["SIPp"] - full[0].cpu_s["SIPp"]) / (full[-1].at_s - full[0].at_s) / most
        )
    shares["all of linesim"] = sum(share for name, share in shares.items() if name not in _OTHERS)
    for name, share in shares.items():
        ratio = share / (shares["SIPp"] or np.nan)
        print(f"{name:>14}: {share:.3%} of a core a call, {share * most:.0%} in all, {ratio:.1f} times SIPp")

    peak = max(each.megabytes.total() for each in full)
    print(f"memory: {peak} MB, of which {(peak - first.megabytes.total()) / most:.2f} MB a call")
    for each in full[:: max(len(full) // 8, 1)] if len(calls) >= 2 * most else ():
        memory = ", ".join(f"{name} {size} MB" for name, size in each.megabytes.items())
        print(f"after {each.done:>4} calls: {memory}, {each.files} files, {each.threads} threads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (all of them)")
    parser.add_argument("--at-once", type=int, help="calls at once (the row's own number)")
    parser.add_argument("--calls", type=int, help="calls in all (as many as at once)")
    parser.add_argument("--steps", type=int, default=3, help=f"steps of {PERIOD_S} s in a call (3)")
    parser.add_argument("--ramp", default="10s", help="the time over which the first calls are dialled (10s)")
    parser.add_argument("--recognise", type=float, default=0, help="the percentage transcribed (0)")
    parser.add_argument("--daemon", action="store_true", help="go through the daemon, with the TUI attached")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(unknown)}. The rows are {', '.join(ROWS)}.")
    for name in options.rows or ROWS:
        print(f"== {name}")
        row = replace(ROWS[name], flags=f"{ROWS[name].flags} --ramp {options.ramp}")
        at_once = options.at_once or row.at_once
        with tempfile.TemporaryDirectory() as folder:
            numbers = at_once, options.calls or at_once, options.steps, options.recognise
            report(*measure(Path(folder), row, *numbers, daemon_soak if options.daemon else command_soak))


if __name__ == "__main__":
    main()
