"""A thread for model work, which gives way to the 20 ms clock."""

import contextlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor


def background(niceness: int) -> ThreadPoolExecutor:
    """One thread, `niceness` below its maker. Threads that a model starts from it inherit that."""
    return ThreadPoolExecutor(1, "linesim-background", initializer=_lower_priority, initargs=(niceness,))


def _lower_priority(niceness: int) -> None:
    # Only Linux keeps a priority for each thread: elsewhere this number would name some other process.
    if sys.platform == "linux":
        thread = threading.get_native_id()
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + niceness)
