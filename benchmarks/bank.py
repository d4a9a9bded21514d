"""Calls the bank of examples/bank over SIP with its whole suite: healthy, and with each planted fault.

    pip install '.[test,pjsua2]'
    python -m benchmarks.bank

It prints the result of each golden under each fault, and fails unless each fault breaks its own golden and all the
others hold. The persona calls the healthy bank, and `linesim explore` walks the healthy menu and the one with a dead
end. Each command has a bank of its own, since one takes four calls at most. The runs are kept.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from linesim.record.run import Run
from tests.support.bank import FAULTS, running_bank

COMMANDS = {
    "inbound": "test --exclude-tag outbound --concurrency 4",
    "outbound": "test --agent reminder --tag outbound --concurrency 4",
    "persona": "simulate --persona visitor",
    "explore": "explore --no-drafts",
}
_ONLY_WITH = {"persona": ["none"], "explore": ["none", "dead-end"]}

Statuses = dict[str, str]


def run_command(folder: Path, fault: str, command: str) -> Statuses:
    """Return the status of each golden, and print the reason for each call that did not hold."""
    project, started = folder / fault / command, time.monotonic()
    arguments = [sys.executable, "-m", "linesim", *COMMANDS[command].split(), "--voice", "--out", "run"]
    with running_bank(project, fault), (project / "linesim.log").open("w") as log:
        subprocess.run(arguments, cwd=project, stdout=log, stderr=log)
    if not (stored := project / "run/run.json").exists():
        print(f"{fault}, {command}: no run was made. {(project / 'linesim.log').read_text()}", flush=True)
        return {command: "not run"}
    run = Run.model_validate_json(stored.read_text())
    lines = [f"{fault}, {command}: {len(run.calls)} calls in {time.monotonic() - started:.0f} s"]
    lines += [
        f"  {call.name}: {check.judge} is {check.verdict}: {check.reason}"
        for call in run.calls
        for check in call.checks
        if check.decides and check.verdict == call.verdict != "held" and not call.quarantine
    ]
    print("\n".join(lines), flush=True)
    if command == "explore" or run.error:
        return {command: run.error or run.verdict}
    return {result.case_key.scenario: result.status for result in run.results}


def is_as_planted(fault: str, statuses: Statuses) -> bool:
    must_break = {FAULTS.get(fault), "explore" if fault == "dead-end" else None}
    return all(
        status == "broken" if name in must_break else status in ("held", "quarantined")
        for name, status in statuses.items()
    )


def print_table(columns: dict[str, Statuses]) -> None:
    names = dict.fromkeys(name for statuses in columns.values() for name in statuses)
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    rows += [[name, *(statuses.get(name, "") for statuses in columns.values())] for name in names]
    rows.append(["as planted", *("yes" if is_as_planted(*column) else "NO" for column in columns.items())])
    for row in rows:
        print("| " + " | ".join(f"{cell:19}" for cell in row) + " |")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--fault", action="append", choices=["none", *FAULTS], help="Try only this. Repeat.")
    parser.add_argument("--command", action="append", choices=list(COMMANDS), help="Run only this. Repeat.")
    parser.add_argument("--jobs", type=int, default=2, help="How many suites are called at once.")
    options = parser.parse_args()
    columns: dict[str, Statuses] = {fault: {} for fault in options.fault or ["none", *FAULTS]}
    folder, started = Path(tempfile.mkdtemp(prefix="linesim-bank-")), time.monotonic()
    print(f"The runs, and the output of linesim and of the bank, are in {folder}", flush=True)
    # The persona and `explore` place one call at a time, and so run beside the suites.
    with ThreadPoolExecutor(options.jobs) as suites, ThreadPoolExecutor(2) as others:
        jobs = [
            (fault, (others if command in _ONLY_WITH else suites).submit(run_command, folder, fault, command))
            for command in options.command or COMMANDS
            for fault in columns
            if fault in _ONLY_WITH.get(command, columns)
        ]
    for fault, job in jobs:
        columns[fault] |= job.result()
    print_table(columns)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"It took {time.monotonic() - started:.0f} s, and {usage.ru_utime + usage.ru_stime:.0f} CPU seconds."
    )
    return 0 if all(is_as_planted(*column) for column in columns.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
