"""One media process, one recogniser and one set of voices, for run after run."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from linesim.config.project import Project
from linesim.runs.runtime import Rig, open_rig, recogniser_of

_log = logging.getLogger("linesim.daemon")


class Warmth:
    """Nothing is loaded before the first spoken run."""

    def __init__(self) -> None:
        self._rig: Rig | None = None
        self._open = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def rig(self, project: Project) -> AsyncIterator[Rig]:
        if self._rig is not None and not await self._rig.answers():
            _log.warning("The media process has gone. Starting another.")
            await self.aclose()
        if self._rig is not None and self._rig.project.secrets is not project.secrets:  # it was read again
            await self.aclose()
        if self._rig is None:
            await asyncio.to_thread(recogniser_of, project)  # which may be a download
            self._rig = await self._open.enter_async_context(open_rig(project))
        async with self._rig.lent(project) as rig:
            yield rig

    async def aclose(self) -> None:
        self._rig = None
        with contextlib.suppress(OSError):  # from the channel to a process that died
            await self._open.aclose()
