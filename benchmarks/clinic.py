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
from contextlib import ExitStack
from dataclasses import dataclass, field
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


@dataclass
class Run:
    """One of linesim's commands, and the calls that it has stored so far."""

    name: str
    command: list[str]
    calls_in_round: int
    calls: dict[Path, Call] = field(default_factory=dict)


def plan_runs(only: str | None, concurrency: str) -> list[list[Run]]:
    """Return groups of runs that go on side by side.

    A persona places one call at a time, since calls that are all alike would want the recogniser at the same moment.
    """
    names = [path.stem for path in sorted(EXAMPLE.glob("personas/*.yaml"))]
    personas = [
        Run(name, ["simulate", "--persona", name], 1) for name in names if only in (None, "personas", name)
    ]
    if only is not None and personas:
        return [personas]
    count = len(select_goldens(load_goldens([EXAMPLE / "goldens"]), only, (), None))
    return [[Run("goldens", ["test", "--grep", only or ".", "--concurrency", concurrency], count)], personas]


def place_calls(project: Path, runs: list[Run], flags: list[str]) -> None:
    """Carry out the runs side by side. linesim's own output goes to NAME.log."""
    with ExitStack() as stack:
        processes = []
        for run in runs:
            log = stack.enter_context((project / f"{run.name}.log").open("w"))
            command = [sys.executable, "-m", "linesim", *run.command, *flags, "--out", f"runs/{run.name}"]
            processes.append(
                stack.enter_context(subprocess.Popen(command, cwd=project, stdout=log, stderr=log))
            )
        is_running = bool(processes)
        while is_running:
            time.sleep(_POLL_S)
            is_running = any(process.poll() is None for process in processes)
            for run in runs:
                read_new_calls(project, run)
    for run in runs:
        if not run.calls:
            sys.exit(f"The run {run.name} could not be made:\n{(project / f'{run.name}.log').read_text()}")


def read_new_calls(project: Path, run: Run) -> None:
    """Print why each new call did not hold, and the result of each round that has ended."""
    for path in sorted(project.glob(f"runs/{run.name}/calls/*/call.json") - run.calls.keys()):
        call = run.calls[path] = json.loads(path.read_text())
        for check in call["checks"]:
            if check["decides"] and check["verdict"] in VERDICTS[1:]:
                print(
                    f"  {call['id']}: {check['judge']} is {check['verdict']}: {check['reason']}", flush=True
                )
        verdicts = [each["verdict"] for each in run.calls.values() if each["iteration"] == call["iteration"]]
        if len(verdicts) == run.calls_in_round:
            held = f"{verdicts.count('held')} of {len(verdicts)} held"
            print(f"{time.strftime('%X')} {run.name}, round {call['iteration']}: {held}", flush=True)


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
    parser.add_argument("--concurrency", default="4", help="How many goldens are called at once.")
    parser.add_argument("--only", help="A persona's name, `personas`, or a pattern for the names of goldens.")
    options, further = parser.parse_known_args()
    flags = ["--voice", "--iterations", options.rounds, *further]
    groups = plan_runs(options.only, options.concurrency)
    project = Path(tempfile.mkdtemp(prefix="linesim-clinic-"))
    print(f"The runs, and the output of linesim and of the bot, are in {project}", flush=True)
    with running_clinic(PIPECAT_PYTHON, project) as bot:
        started, bot_start_s = time.monotonic(), cpu_seconds(bot.pid)
        for runs in groups:
            place_calls(project, runs, flags)
        wall_s, bot_s = time.monotonic() - started, cpu_seconds(bot.pid) - bot_start_s
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    calls = [call for runs in groups for run in runs for call in run.calls.values()]
    print_verdicts(calls)
    mean_s = statistics.mean(call["duration_ms"] for call in calls) / 1000
    print(f"{len(calls)} calls took {wall_s:.0f} s. A call lasted {mean_s:.1f} s.")
    linesim_s = usage.ru_utime + usage.ru_stime
    print(
        f"CPU seconds for a call: {bot_s / len(calls):.1f} in the bot, {linesim_s / len(calls):.1f} in linesim."
    )
    planned = int(options.rounds) * sum(run.calls_in_round for runs in groups for run in runs)
    return 0 if len(calls) >= planned and all(call["verdict"] == "held" for call in calls) else 1


if __name__ == "__main__":
    sys.exit(main())
