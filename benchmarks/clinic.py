"""Calls the Pipecat bot of examples/clinic with its goldens and personas, and gives the reason for each failure.

    make .venv-pipecat/installed
    python -m benchmarks.clinic --rounds 10

Other flags go to linesim, as in `--line mobile`. Each failure and each round is printed as it ends. The runs are
kept, and their folder is printed. Linux only: the bot's CPU time is read from /proc.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from linesim.scenarios.load import load_goldens, select_goldens
from tests.support.clinic import EXAMPLE, running_clinic

PIPECAT_PYTHON = Path(__file__).parents[1] / ".venv-pipecat/bin/python"
VERDICTS = ("held", "broken", "not_judged")
_POLL_S = 1

Call = dict[str, Any]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def commands(only: str | None) -> dict[str, list[str]]:
    """Return linesim's commands by the names of their runs."""
    personas = {
        path.stem: ["simulate", "--persona", path.stem] for path in sorted(EXAMPLE.glob("personas/*.yaml"))
    }
    if only is None:
        return {"goldens": ["test"], **personas}
    return {only: personas[only]} if only in personas else {"goldens": ["test", "--grep", only]}


def place_calls(project: Path, name: str, command: list[str]) -> Iterator[Call]:
    """Yield each call of one run as soon as it is stored. linesim's own output goes to NAME.log."""
    run, log = project / "runs" / name, project / f"{name}.log"
    arguments = [sys.executable, "-m", "linesim", *command, "--out", str(run)]
    seen: set[Path] = set()
    with (
        log.open("w") as output,
        subprocess.Popen(arguments, cwd=project, stdout=output, stderr=output) as linesim,
    ):
        is_running = True
        while is_running:
            time.sleep(_POLL_S)
            is_running = linesim.poll() is None
            for path in sorted(set(run.glob("calls/*/call.json")) - seen):
                seen.add(path)
                yield json.loads(path.read_text())
    if not seen:
        sys.exit(f"The run {name} could not be made:\n{log.read_text()}")


def print_progress(name: str, calls: list[Call], calls_in_round: int, elapsed_s: float) -> None:
    """Print the reasons why the last of the run's calls did not hold, and its round's result if it ends one."""
    call = calls[-1]
    for check in call["checks"]:
        if check["decides"] and check["verdict"] in VERDICTS[1:]:
            print(f"  {call['id']}: {check['judge']} is {check['verdict']}: {check['reason']}", flush=True)
    verdicts = [each["verdict"] for each in calls if each["iteration"] == call["iteration"]]
    if len(verdicts) == calls_in_round:
        held = f"{verdicts.count('held')} of {calls_in_round} held"
        print(f"{elapsed_s:5.0f} s  {name}, round {call['iteration']}: {held}", flush=True)


def count_goldens(pattern: str | None) -> int:
    return len(select_goldens(load_goldens([EXAMPLE / "goldens"]), pattern, (), None))


def print_verdicts(calls: list[Call]) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        counts[call["name"]][call["verdict"]] += 1
    counts["all"] = Counter(call["verdict"] for call in calls)
    print(f"{'':26}{'held':>12}{'broken':>12}{'not judged':>12}")
    for name, count in counts.items():
        print(f"{name:26}" + "".join(f"{count[verdict]:12}" for verdict in VERDICTS))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", default="1")
    parser.add_argument("--concurrency", default="4")
    parser.add_argument("--only", help="A persona's name, or a pattern for the names of goldens.")
    options, further = parser.parse_known_args()
    flags = ["--voice", "--iterations", options.rounds, "--concurrency", options.concurrency, *further]
    project = Path(tempfile.mkdtemp(prefix="linesim-clinic-"))
    print(f"The runs, and the output of linesim and of the bot, are in {project}", flush=True)
    calls: list[Call] = []
    with running_clinic(PIPECAT_PYTHON, project) as bot:
        started, bot_start_s = time.monotonic(), cpu_seconds(bot.pid)
        for name, command in commands(options.only).items():
            first, calls_in_round = len(calls), count_goldens(options.only) if name == "goldens" else 1
            for call in place_calls(project, name, [*command, *flags]):
                calls.append(call)
                print_progress(name, calls[first:], calls_in_round, time.monotonic() - started)
        wall_s, bot_s = time.monotonic() - started, cpu_seconds(bot.pid) - bot_start_s
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print_verdicts(calls)
    mean_s = statistics.mean(call["duration_ms"] for call in calls) / 1000
    print(
        f"{len(calls)} calls took {wall_s:.0f} s, {options.concurrency} at a time. A call lasted {mean_s:.1f} s."
    )
    linesim_s = usage.ru_utime + usage.ru_stime
    print(
        f"CPU seconds for a call: {bot_s / len(calls):.1f} in the bot, {linesim_s / len(calls):.1f} in linesim."
    )
    return 0 if all(call["verdict"] == "held" for call in calls) else 1


if __name__ == "__main__":
    sys.exit(main())
