"""Puts a run's phones and speech recognition on a Dask cluster. The script, the log and the judges stay here."""

import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from types import SimpleNamespace
from typing import cast

from linesim.audio.samples import Audio
from linesim.cluster.client import Cluster, open_cluster
from linesim.config.project import Project
from linesim.runs.agents import Agent
from linesim.runs.transcription import Transcriber
from linesim.speech.engines import Effort, Recogniser, open_recogniser, recogniser_engine


class ClusterPhones:
    """Provides each phone on whichever worker claims its call."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.check_up, self.reserve = cluster, cluster.check_up, cluster.reserve

    async def prepare(self, agent: Agent) -> None:
        self._cluster.check_agent(agent.name, agent.target)


class _ClusterTranscriber(Transcriber):
    def __init__(self, cluster: Cluster, stt: str, name: str, worker: Executor) -> None:
        super().__init__(cast(Recogniser, SimpleNamespace(name=name)), worker)
        self._cluster, self._stt = cluster, stt

    async def recognise(self, audio: Audio, language: str, *, effort: Effort = "usual") -> str:
        return await self._cluster.recognise(self._stt, audio, language, effort)


@contextlib.asynccontextmanager
async def open_cluster_media(
    project: Project, address: str, worker: Executor, with_demo: bool
) -> AsyncIterator[tuple[ClusterPhones, Transcriber]]:
    """A hosted recogniser is called from this process, so that its key never reaches a worker."""
    stt = project.config.run.stt
    async with open_cluster(address) as cluster:
        if with_demo:
            cluster.check_demo()
        transcriber = (
            _ClusterTranscriber(cluster, stt, await cluster.recogniser_name(stt), worker)
            if recogniser_engine(stt).is_local
            else Transcriber(open_recogniser(stt, project.secrets), worker)
        )
        yield ClusterPhones(cluster), transcriber
