"""Spoken calls whose phone is on a worker. The script, the persona, the log and the judges stay with the run."""

from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, cast

from linesim.cluster.client import Cluster
from linesim.cluster.link import WorkerLost
from linesim.record.call import Stop
from linesim.record.events import Event
from linesim.runs.simulation import SpokenSimulation
from linesim.runs.spoken import SpokenCall


class ClusterCall(SpokenCall):
    """Its `Phones` have the cluster for an exchange, until the call is granted to one worker."""

    def __init__(self, *given: Any) -> None:
        # A persona's part may come first. With the cluster down, the run ends before this call has a folder.
        self._cluster = cast(Cluster, given[-2].exchange)
        self._cluster.check_up()
        super().__init__(*given)

    async def _talk(self) -> None:
        record, cluster = self._record, self._cluster
        with cluster.offering(record.id) as task:
            exchange = await self._unless_interrupted(cluster.grant(record.id, task, self._case.agent))
            self._tell(Event(record.id, "claimed", None, {"worker": exchange.worker}))
            self._phones = replace(self._phones, exchange=exchange)
            await super()._talk()

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        await super()._guarded(self._unless_lost(work))

    async def _unless_lost(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except WorkerLost as why:
            self._record.stopped = Stop(cause="interrupted", reason=str(why))
            if self._recording.exists():
                self._record.recording = self._recording.relative_to(self._desk.store.folder).as_posix()

    def _tell(self, event: Event) -> None:
        if event.type == "answered":  # the worker's summary has this too, but may never come
            self._record.answered_ms = event.at_ms
        super()._tell(event)


class ClusterSimulation(ClusterCall, SpokenSimulation):
    pass
