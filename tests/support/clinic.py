"""Starts the Pipecat bot of examples/clinic, for its test and its benchmark."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/clinic"

_START_TIMEOUT_S = 600  # The first start downloads the models.


@contextlib.contextmanager
def running_clinic(python, folder):
    """Copy the example into `folder`, run its bot on free ports, and give the copy's tests its addresses."""
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"), dirs_exist_ok=True)
    output, config = folder / "bot.log", folder / "linesim.toml"
    command, variables = (
        [python, "-m", "clinic", "--port", "0", "--api-port", "0"],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    with (
        output.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=variables) as bot,
    ):
        try:
            deadline = time.monotonic() + _START_TIMEOUT_S
            while not (listening := re.search(r"Listening at http://(\S+)/api", output.read_text())):
                assert bot.poll() is None and time.monotonic() < deadline, output.read_text()
                time.sleep(0.1)
            config.write_text(config.read_text().replace("127.0.0.1:7860", listening[1]))
            records = re.search(r"The records are at (\S+)", output.read_text())[1]
            (folder / ".env").write_text(f"CLINIC_URL={records}\n")
            yield bot
        finally:
            bot.kill()
