"""Runs linesim as a user does."""

import os
import subprocess
import sys
from pathlib import Path

LINESIM = [sys.executable, "-m", "linesim"]


def linesim(*arguments, cwd, command=LINESIM, **variables):
    name_the_demo(cwd, arguments)
    done = subprocess.run(
        [*command, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
        # Linux shares the CPU among sessions first, so other tests cannot starve the command's low-priority threads.
        start_new_session=True,
    )
    assert "Traceback" not in done.stderr + done.stdout, done.stderr
    return done


def name_the_demo(folder, arguments):
    """A test that names no agent, in a folder with no linesim.toml, means the demo agent as the starter does."""
    folder, arguments = Path(folder).absolute(), list(map(str, arguments))
    calls = arguments[:1] in (["test"], ["simulate"], ["soak"], ["margin"])
    configured = any((each / "linesim.toml").exists() for each in (folder, *folder.parents))
    if calls and not configured and not {"--agent", "--daemon"} & set(arguments):
        (folder / "linesim.toml").write_text('fallback_agent = "demo"\n')
