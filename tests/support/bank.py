"""Starts the bank of examples/bank, for its test and its benchmark."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.support.baresip import free_port

EXAMPLE = Path(__file__).parents[2] / "examples/bank"
PIN = "739184"

# Each fault has the one golden that it should break.
FAULTS = {
    "balance-before-pin": "balance",
    "skipped-question": "payment",
    "late-disclosure": "known-caller",
    "message-before-beep": "long-greeting",
    "dead-end": "address",
}

_START_TIMEOUT_S = 600  # The first start downloads the models.


def copy_example(folder):
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"), dirs_exist_ok=True)
    (folder / ".env").write_text(f"BANK_PIN={PIN}\n")


@contextlib.contextmanager
def running_bank(folder, fault):
    """Copy the example into `folder`, run its bank on free ports, and give the copy's tests its addresses."""
    copy_example(folder)
    output, config = folder / "bank.log", folder / "linesim.toml"
    command = [sys.executable, "-m", "bank", "--port", "0", "--api-port", "0", "--fault", fault]
    variables = os.environ | {"BANK_PIN": PIN, "OMP_NUM_THREADS": "1"}
    with (
        output.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=variables) as bank,
    ):
        try:
            deadline = time.monotonic() + _START_TIMEOUT_S
            while not (ports := re.search(r"Listening at \S+:(\d+) and \S+:(\d+)\n", output.read_text())):
                assert bank.poll() is None and time.monotonic() < deadline, output.read_text()
                time.sleep(0.1)
            free = {"5070": ports[1], "8070": ports[2], "5072": str(free_port())}
            config.write_text(re.sub("|".join(free), lambda port: free[port[0]], config.read_text()))
            yield bank
        finally:
            bank.kill()
