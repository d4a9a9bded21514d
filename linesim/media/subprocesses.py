"""Starts linesim's own child processes at full priority, even once their parent has lowered its own.

On Linux each thread has a priority, which a child process inherits and which only root can raise again. So one thread
keeps its priority, and starts every child whose timing matters.
"""

import asyncio
import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_EXIT_TIMEOUT_S = 10
_PARENT_NICENESS = 10  # Judging a wave of 200 calls would otherwise take the core from the calls that follow.
_launcher = ThreadPoolExecutor(1, "linesim-launcher")


def start_module(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Run a module in a new Python process, with these options of `Popen`.

    It gets its own process group, so that Ctrl-C reaches only this process, which then hangs up properly. It stays in
    this session, because Linux shares the cores evenly between sessions, whatever their niceness.
    """
    command = [sys.executable, "-P", "-m", module, *arguments]
    return _launcher.submit(lambda: subprocess.Popen(command, process_group=0, **options)).result()


async def wait_or_kill(process: "subprocess.Popen[bytes]") -> None:
    """Wait for a process that was told to end, and kill it if it does not."""
    try:
        await asyncio.to_thread(process.wait, _EXIT_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        await asyncio.to_thread(process.wait)


def lower_own_priority() -> None:
    """Rank this process below its children, permanently. Calling it again changes nothing."""
    if sys.platform == "linux":
        launcher = _launcher.submit(threading.get_native_id).result()
        niceness = os.getpriority(os.PRIO_PROCESS, launcher) + _PARENT_NICENESS
        for thread in {int(each.name) for each in Path("/proc/self/task").iterdir()} - {launcher}:
            with contextlib.suppress(OSError):  # The thread has ended.
                if os.getpriority(os.PRIO_PROCESS, thread) < niceness:
                    os.setpriority(os.PRIO_PROCESS, thread, niceness)
