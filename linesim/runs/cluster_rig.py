"""A rig with a cluster in place of the media process and the recogniser."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Executor
from types import SimpleNamespace
from typing import cast

from linesim.audio.samples import Audio
from linesim.cluster.client import Cluster, open_cluster, recogniser_name
from linesim.cluster.portability import check_agent, is_here, read_certificates
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.media.remote import RemotePhoneFactory
from linesim.runs.agents import Agent, Reaching, is_demo
from linesim.runs.runtime import Rig
from linesim.runs.transcription import Transcriber
from linesim.speech.engines import Effort, Recogniser, open_recogniser
from linesim.speech.priority import RECOGNISER_NICENESS, low_priority_executor


class _ClusterTranscriber(Transcriber):
    def __init__(self, cluster: Cluster, stt: str, name: str, worker: Executor) -> None:
        super().__init__(cast(Recogniser, SimpleNamespace(name=name)), worker)
        self._cluster, self._stt = cluster, stt

    async def _words(self, audio: Audio, language: str, *, effort: Effort = "usual") -> str:
        return await self._cluster.recognise(self._stt, audio, language, effort)


@contextlib.asynccontextmanager
async def open_cluster_rig(
    project: Project, address: str, names: Sequence[str], reaching: Reaching
) -> AsyncIterator[tuple[Rig, list[Agent]]]:
    async with open_cluster(address) as cluster, contextlib.AsyncExitStack() as started:
        if any(is_demo(project, name) for name in names):
            _check_demo(cluster)
        agents = await started.enter_async_context(reaching)
        for agent in agents:
            read_certificates(agent.target)
            for worker, host in cluster.hosts.items():
                check_agent(agent, worker, host)
        thread = started.enter_context(low_priority_executor(RECOGNISER_NICENESS))
        transcriber = await _transcriber(project, cluster, thread)
        yield Rig(project, cast(RemotePhoneFactory, cluster), transcriber, started), agents


async def _transcriber(project: Project, cluster: Cluster, thread: Executor) -> Transcriber:
    """A hosted recogniser is asked from here, so that its key stays here."""
    stt = project.config.run.stt
    if not stt.startswith("whisper"):
        return Transcriber(open_recogniser(stt, project.secrets), thread)
    return _ClusterTranscriber(cluster, stt, await recogniser_name(cluster.client, stt), thread)


def _check_demo(cluster: Cluster) -> None:
    for worker, host in cluster.hosts.items():
        if not is_here(host):
            raise LinesimError(
                f"The demo agent would start on this machine's loopback, which the worker {worker} cannot reach. "
                "Run `linesim demo-agent --host ADDRESS`, and give its address with --agent."
            )
