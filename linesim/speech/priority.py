"""A thread for model work, which gives way to the 20 ms clock."""

import contextlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

RECOGNISER_NICENESS = 15  # under the demo agent's recogniser, whose speed is being measured


def low_priority_executor(niceness: int, *, idle_only: bool = False) -> ThreadPoolExecutor:
    """One thread, `niceness` below its maker. Threads that a model starts from it inherit that.

    One that comes `last` runs only on a core that nothing else wants, so any steady load can starve it.
    """
    return ThreadPoolExecutor(
        1, "linesim-background", initializer=lower_priority, initargs=(niceness, idle_only)
    )


def lower_priority(niceness: int, idle_only: bool = False) -> None:
    """Of this thread, for good."""
    # Only Linux keeps a priority for each thread: elsewhere this number would name some other process.
    if sys.platform == "linux":
        thread = threading.get_native_id()
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + niceness)
            if idle_only:
                os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
