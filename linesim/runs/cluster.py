"""Puts a run's phones and speech recognition on a Dask cluster. The script, the log and the judges stay here."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import Executor
from types import SimpleNamespace
from typing import TypeVar, cast

from linesim.cluster.client import Cluster, open_cluster
from linesim.config.project import Project
from linesim.runs.agents import Agent
from linesim.runs.transcription import Transcriber
from linesim.speech.engines import recogniser_engine
from linesim.speech.recognisers import Recognisers, open_recognisers
from linesim.speech.transcripts import RecogniserId

T = TypeVar("T")


class ClusterPhones:
    """Provides each phone on whichever worker claims its call."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.check_up, self.reserve = cluster, cluster.check_up, cluster.reserve

    async def prepare(self, agent: Agent) -> None:
        self._cluster.check_agent(agent.name, agent.target)


class _ClusterTranscriber(Transcriber):
    def __init__(self, cluster: Cluster, stt: str, first: RecogniserId, worker: Executor) -> None:
        super().__init__(cast(Recognisers, SimpleNamespace(id=first)), worker)
        self._cluster, self._stt = cluster, stt

    async def ask(self, request: Callable[[Recognisers], T], *, is_urgent: bool = False) -> T:
        return await self._cluster.recognise(self._stt, request)


@contextlib.asynccontextmanager
async def open_cluster_media(
    project: Project, address: str, languages: Collection[str], worker: Executor, with_demo: bool
) -> AsyncIterator[tuple[ClusterPhones, Transcriber, list[str]]]:
    """A hosted recogniser is called from this process, so that its key never reaches a worker."""
    stt = project.config.run.stt
    async with open_cluster(address) as cluster:
        if with_demo:
            cluster.check_demo()
        if recogniser_engine(stt).is_local:
            first, warnings = await cluster.prepare_recognisers(stt, languages)
            yield ClusterPhones(cluster), _ClusterTranscriber(cluster, stt, first, worker), warnings
        else:
            recognisers = open_recognisers(stt, project.secrets)
            warnings = await asyncio.to_thread(recognisers.prepare, languages)
            yield ClusterPhones(cluster), Transcriber(recognisers, worker), warnings
