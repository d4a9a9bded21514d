"""Runs linesim as a user does."""

import os
import subprocess
import sys

LINESIM = [sys.executable, "-m", "linesim"]


def linesim(*arguments, cwd, command=LINESIM, **variables):
    done = subprocess.run(
        [*command, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr + done.stdout, done.stderr
    return done
