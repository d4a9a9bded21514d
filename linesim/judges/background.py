"""Runs judging outside the event loop, which is timing other calls meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

# There is one thread, because each further one would make the loop wait longer for the interpreter's lock.
_THREAD = ThreadPoolExecutor(1, thread_name_prefix="linesim-judge")


async def off_loop(work: Callable[..., T], *arguments: Any) -> T:
    """Returns what `work` returns. The work goes on if the wait is cancelled, so it must change nothing shared."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)
