"""Files are read for requests in threads of their own, so that no call waits behind one for the usual threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_readers = ThreadPoolExecutor(3, "linesim-reader")


async def read(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    return await asyncio.get_running_loop().run_in_executor(_readers, work, *arguments)
