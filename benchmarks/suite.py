"""Times a suite of different goldens, all at once and in real time, against an agent that takes almost no CPU.

    python -m benchmarks.suite [--goldens 30] [--concurrency N] [--only NAME...] [--cold] [--out FOLDER]

The line has television noise at 15 dB and 3% loss. Nothing that the agent says is ever in a cache of transcripts.
"""

import argparse
import asyncio
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from pathlib import Path
from statistics import median

from benchmarks.suite_agent import Replies, record_replies, suite_agent
from benchmarks.suite_goldens import PlannedCall, planned_calls
from linesim.record.call import CallRecord
from linesim.record.reader import open_calls, open_run
from linesim.speech.cache import cache_dir
from linesim.speech.piper import open_piper

_LINE = ("--background-noise", "15", "--packet-loss", "3%", "--seed", "0")
_USUAL_PAUSE_MS = 2200  # This is the silence that ends a reply, and the time to notice it.


def _environment(folder: Path, *, is_cold: bool) -> dict[str, str]:
    """The command sets OPENBLAS_NUM_THREADS itself, but `suite_stages` has imported numpy by then."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "OPENBLAS_NUM_THREADS": "1"}
    if is_cold:
        (folder / "cache").mkdir()
        (folder / "cache" / "models").symlink_to(cache_dir() / "models")
        environment["LINESIM_CACHE"] = str(folder / "cache")
    return environment


async def _run_suite(folder: Path, replies: dict[str, Replies], concurrency: int, *, is_cold: bool) -> None:
    async with suite_agent(replies, folder / "run") as address:
        flags = ["--voice", "--agent", address, *_LINE, "--concurrency", str(concurrency), "--out", "run"]
        with (folder / "output.txt").open("w") as output:
            linesim = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "benchmarks.suite_stages", "stages.json", "test", *flags),
                cwd=folder,
                env=_environment(folder, is_cold=is_cold),
                stdout=output,
            )
            await linesim.wait()


def _without_waits_ms(call: CallRecord) -> int:
    """Waiting for the recogniser makes a call longer, which must not flatter the ratio."""
    moves_ms = [*(turn.start_ms for turn in call.turns[1:]), call.duration_ms or 0]
    pauses_ms = (
        at - turn.end_ms for turn, at in zip(call.turns, moves_ms, strict=False) if turn.speaker == "agent"
    )
    return (call.duration_ms or 0) - sum(max(pause - _USUAL_PAUSE_MS, 0) for pause in pauses_ms)


def _report_calls(
    calls: list[CallRecord], planned: dict[str, PlannedCall], started: float, wall_s: float
) -> None:
    longest_s = max(call.duration_ms or 0 for call in calls) / 1000
    first_dial_s = min(call.started.timestamp() for call in calls) - started
    print(
        f"{len(calls)} calls took {wall_s:.1f} s, {wall_s / longest_s:.2f} times the longest ({longest_s:.1f} s)."
    )
    prompt_s = max(map(_without_waits_ms, calls)) / 1000
    print(
        f"Without the caller's waits, the longest is {prompt_s:.1f} s, and the ratio {wall_s / prompt_s:.2f}."
    )
    print(f"The first was dialled after {first_dial_s:.1f} s.")
    wrong = [call for call in calls if call.verdict != planned[call.name].verdict]
    print(
        f"Verdicts: {dict(Counter(call.verdict for call in calls))}, of which {len(wrong)} are not the right one."
    )
    for call in wrong:
        reasons = (check.reason for check in call.checks if check.decides and check.verdict == call.verdict)
        print(f"  {call.name} is {call.verdict}: {next(reasons, '')}")
    for what, values in (
        ("A call's longest wait for the recogniser", [call.longest_pause_ms or 0 for call in calls]),
        ("A call's p99 lateness of packets", [call.line.delivered.send_late_p99_ms or 0 for call in calls]),
    ):
        print(f"{what}: median {median(values):.1f} ms, worst {max(values):.1f} ms.")


def _report_cpu(stages_file: Path, agent_s: float) -> None:
    stages, usage = json.loads(stages_file.read_text()), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, total_s = Counter(stages["seconds"]), usage.ru_utime + usage.ru_stime
    seconds["media processes"] = total_s - seconds.total()
    print(f"linesim took {total_s:.1f} CPU seconds, and the agent {agent_s:.1f}:")
    for stage, each in seconds.most_common():
        print(f"{each:7.1f}  {stage}")
    print(f"Requests to the recognisers: {stages['requests']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--goldens", type=int, default=30)
    parser.add_argument("--concurrency", type=int, help="The default is the number of goldens.")
    parser.add_argument(
        "--cold", action="store_true", help="Begin with none of the caller's lines in the cache."
    )
    parser.add_argument("--only", nargs="+", metavar="NAME", help="Place only these of the goldens.")
    parser.add_argument("--out", type=Path, help="Copy the project and its run to this new folder.")
    options = parser.parse_args()
    planned, voice = planned_calls(options.goldens), cache(open_piper)
    planned = {name: planned[name] for name in options.only or planned}
    replies = {name: record_replies(call, voice(call.voice)) for name, call in planned.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "goldens").mkdir()
        for name, call in planned.items():
            (folder / "goldens" / f"{name}.yaml").write_text(json.dumps(call.golden))
        started, started_cpu_s = time.time(), time.process_time()
        asyncio.run(_run_suite(folder, replies, options.concurrency or len(planned), is_cold=options.cold))
        wall_s, agent_s = time.time() - started, time.process_time() - started_cpu_s
        if options.out:
            shutil.copytree(folder, options.out, symlinks=True)
        _report_calls(open_calls(folder / "run", open_run(folder / "run")), planned, started, wall_s)
        _report_cpu(folder / "stages.json", agent_s)


if __name__ == "__main__":
    main()
