# mypy: allow-untyped-calls
"""A run's use of a Dask cluster. Dask chooses the worker for each call, and the run grants the call to it, once."""

from __future__ import annotations  # older Dasks cannot subscript Future

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterator
from typing import Any

from distributed import Client, Future, KilledWorker

from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.runs.agents import Agent
from linesim.runs.cluster import joining, tasks
from linesim.runs.cluster.link import WorkerExchange
from linesim.runs.cluster.patience import Lost, patience_s, within
from linesim.runs.cluster.tasks import Host
from linesim.runs.cluster.travel import check_agent
from linesim.speech.engines import Effort

_CLAIM_S, _RECOGNISE_S = 120, 900
_LOOK_EVERY_S = 0.5
_BEFORE_RECOGNITION = 10


class Cluster:
    def __init__(self, client: Client, address: str, hosts: dict[str, Host], patience_s: float) -> None:
        self.client, self.hosts = client, hosts
        """The workers that were there at the start. Others may join."""
        self._address, self._patience_s = address, patience_s
        self._unclaimed: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._exchanges: dict[str, WorkerExchange] = {}
        self._down: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._watching = asyncio.create_task(self._watch())
        client.subscribe_topic(tasks.CLAIMS, self._on_claim)

    def check_up(self) -> None:
        if self._down.done():
            raise Lost(f"No more calls can be placed: {self._down.result()}.")

    @contextlib.contextmanager
    def offering(self, call_id: str) -> Iterator[Future[None]]:
        """Asks Dask for a worker. The offer stands until the first claim, or until this is left."""
        self._unclaimed[call_id] = asyncio.get_running_loop().create_future()
        try:
            with self._submitted(("linesim-call", call_id), _BEFORE_RECOGNITION, tasks.hold, call_id) as task:
                yield task
        finally:
            del self._unclaimed[call_id]

    async def grant(self, call_id: str, task: Future[None], agent: Agent) -> WorkerExchange:
        """The phones of the first worker to claim the call. Only that one will ever learn whom to dial."""
        try:
            claim = await self._outcome(_CLAIM_S, task, self._unclaimed[call_id])
        except TimeoutError:
            claim = None
        if claim is None:
            raise LinesimError(f"no worker took the call in {_CLAIM_S} s. Other work may fill the cluster")
        worker = claim["address"]
        check_agent(agent, worker, joining.host_of(worker, claim["host"]))
        if worker not in self._exchanges or self._exchanges[worker].link.lost:
            self._exchanges[worker] = WorkerExchange(self._relay, worker, self._patience_s)
        exchange = self._exchanges[worker]
        await exchange.prepare(agent.target)
        return exchange

    async def recognise(self, stt: str, audio: Audio, language: str, effort: Effort) -> str:
        """On any worker. If that one is lost, Dask has another do it."""
        key, given = (
            ("linesim-recognise", secrets.token_hex(8)),
            (tasks.build(), stt, audio, language, effort),
        )
        with self._submitted(key, 0, tasks.recognise, *given) as task:
            try:
                return str(await self._outcome(_RECOGNISE_S, task))
            except TimeoutError:
                raise LinesimError(f"no worker transcribed the call in {_RECOGNISE_S} s") from None

    async def close(self) -> None:
        self._watching.cancel()
        await asyncio.gather(*(exchange.close() for exchange in self._exchanges.values()))

    @contextlib.contextmanager
    def _submitted(self, key: tuple[str, str], priority: int, *work: Any) -> Iterator[Future[Any]]:
        if self._is_cut_off():
            raise Lost(self._down.result())
        task = self.client.submit(*work, key=key, priority=priority)
        try:
            yield task
        finally:
            task.release()

    async def _outcome(self, limit_s: float, task: Future[Any], *sooner: asyncio.Future[Any]) -> Any:
        """The task's result, unless one of `sooner` comes first, or the cluster goes down."""
        result = asyncio.ensure_future(task)
        try:
            await within(limit_s, asyncio.wait([*sooner, result, self._down], return_when="FIRST_COMPLETED"))
            if self._is_cut_off():
                raise Lost(self._down.result())
            return next(each for each in (*sooner, result) if each.done()).result()
        except KilledWorker:
            raise Lost("each worker that took it was lost") from None
        except (ImportError, AttributeError) as error:
            raise LinesimError(f"a worker that joined lacks this version of linesim ({error})") from None
        finally:
            if not result.cancel() and not result.cancelled():
                result.exception()

    def _on_claim(self, event: tuple[float, dict[str, Any]]) -> None:
        waiting = self._unclaimed.get(event[1].get("call", ""))
        if waiting is not None and not waiting.done():
            waiting.set_result(event[1])

    async def _relay(self, **message: Any) -> Any:
        scheduler: Any = self.client.scheduler
        return await scheduler.linesim(**message)

    async def _watch(self) -> None:
        empty_s = 0.0
        while empty_s < self._patience_s and not self._is_cut_off():
            try:
                workers = await within(self._patience_s, self.client.nthreads())
            except Exception:
                return self._go_down(self._scheduler_lost)
            empty_s = 0 if workers else empty_s + _LOOK_EVERY_S
            self._exchanges = {
                worker: exchange for worker, exchange in self._exchanges.items() if not exchange.link.lost
            }
            await asyncio.sleep(_LOOK_EVERY_S)
        return self._go_down(f"the scheduler at {self._address} has no workers left")

    def _is_cut_off(self) -> bool:
        """A scheduler that was restarted knows nothing of us, so Dask's reconnecting is no cure."""
        if self.client.status != "running":
            self._go_down(self._scheduler_lost)
        return self._down.done()

    @property
    def _scheduler_lost(self) -> str:
        return f"the scheduler at {self._address} was lost"

    def _go_down(self, why: str) -> None:
        if not self._down.done():
            self._down.set_result(why)
            for exchange in self._exchanges.values():
                exchange.link.lose(why)


@contextlib.asynccontextmanager
async def open_cluster(address: str) -> AsyncIterator[Cluster]:
    joining.check_address(address)
    limit_s = patience_s()
    async with joining.connected(address, limit_s) as client:
        cluster = Cluster(client, address, await joining.workers_of(client, address, limit_s), limit_s)
        try:
            yield cluster
        finally:
            await cluster.close()
