"""Runs the speech models at a low priority, so that they do not delay the 20 ms clock."""

import contextlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

RECOGNISER_NICENESS = 10  # This ranks below the demo agent's recogniser, whose speed is being measured.


def low_priority_executor(niceness: int, *, idle_only: bool = False, threads: int = 1) -> ThreadPoolExecutor:
    """Return an executor whose threads have a raised niceness. Threads that a model starts inherit that.

    With `idle_only`, they run only on a core that nothing else wants, so any steady load can starve them.
    """
    priority = (niceness, idle_only)
    return ThreadPoolExecutor(threads, "linesim-background", initializer=_lower_priority, initargs=priority)


def _lower_priority(niceness: int, idle_only: bool) -> None:
    """Lower the priority of the calling thread permanently."""
    # Only Linux keeps a priority for each thread: elsewhere this number would name some other process.
    if sys.platform == "linux":
        thread = threading.get_native_id()
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + niceness)
            if idle_only:
                os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
