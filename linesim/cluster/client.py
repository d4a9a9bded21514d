# mypy: allow-untyped-calls
"""A run's use of a Dask cluster. Dask chooses the worker for each call, and the run grants the call to it, once.

Connects to a Dask scheduler, and finds out whether its workers are fit for calls.
"""

from __future__ import annotations  # older Dasks cannot subscript Future

import asyncio
import contextlib
import logging
import re
import secrets
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from distributed import Client, Future, KilledWorker, Security
from distributed.versions import VersionMismatchWarning

from linesim.audio.samples import Audio
from linesim.cluster import tasks
from linesim.cluster.link import WorkerPhoneFactory, configured_timeout_s, with_timeout
from linesim.cluster.portability import check_agent, check_worker, is_here, read_certificates
from linesim.cluster.tasks import WorkerInfo
from linesim.errors import LinesimError
from linesim.media.protocol import WorkerLost
from linesim.record.events import Event, OnEvent
from linesim.speech.engines import Effort
from linesim.transports.connection import Target
from linesim.transports.web import is_loopback

_ADDRESS = re.compile(r"(?:(tcp|tls)://)?([\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\]):([0-9]{1,5})", re.ASCII)
_INSTALL = "Install the same linesim there, with pip install '.[cluster]' in its checkout."
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"
_IMPORT_S, _DOWNLOAD_S, _CLOSE_S, _JOIN_POLL_S = 60, 900, 3, 0.25

_CLAIM_S, _RECOGNISE_S = 120, 900
_WATCH_EVERY_S = 0.5
_BEFORE_RECOGNITION = 10


def check_address(address: str) -> None:
    if not (found := _ADDRESS.fullmatch(address)) or not 0 < int(found[3]) < 65536:
        raise LinesimError(
            "--cluster takes a Dask scheduler's address, like tcp://host:8786 or tls://host:8786."
        )
    if found[1] is None and not is_loopback(found[2].strip("[]")):
        raise LinesimError(
            f"--cluster {address} would send the agent's secrets in the clear. Write tls://{address}, "
            "or an address like tcp://host:8786 on a network of your own."
        )


@contextlib.asynccontextmanager
async def connected(address: str, patience_s: float) -> AsyncIterator[Client]:
    _hush()
    client = Client(
        address,
        asynchronous=True,
        set_as_default=False,
        name="linesim",
        timeout=patience_s,
        security=_security(address),
    )
    try:
        await _connect(client, address, patience_s)
        yield client
    finally:
        with contextlib.suppress(Exception):
            await with_timeout(_CLOSE_S, client.close())


def _hush() -> None:
    """What goes wrong is told in our own words. Dask's would come with tracebacks."""
    for name in ("distributed", "distributed.client"):
        log = logging.getLogger(name)
        log.handlers, log.propagate = [logging.NullHandler()], False
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)


def _security(address: str) -> Security:
    try:
        security = Security()
        has_context = security.get_connection_args("client")["ssl_context"] is not None
    except (OSError, ValueError) as error:
        raise LinesimError(f"The certificates in {_TLS}* cannot be used ({error}).") from None
    if address.startswith("tls:") and not has_context:
        raise LinesimError(
            f"{address} needs certificates. Name their files in {_TLS}CA_FILE, "
            f"{_TLS}CLIENT__CERT and {_TLS}CLIENT__KEY."
        )
    return security


async def _connect(client: Client, address: str, patience_s: float) -> None:
    try:
        await with_timeout(2 * patience_s, client)
    except Exception as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise LinesimError(
            f"No Dask scheduler answers at {address} ({cause}). Start one with `dask scheduler`, "
            "or check the address, and whether it is tcp:// or tls://."
        ) from None
    try:
        await with_timeout(_IMPORT_S, client.run_on_scheduler(tasks.relay))
    except Exception as error:
        raise LinesimError(
            f"The scheduler at {address} cannot run linesim ({_cause(error)}). {_INSTALL}"
        ) from None


async def workers_of(client: Client, address: str, patience_s: float) -> dict[str, WorkerInfo]:
    async def any_joined() -> None:
        while not await client.nthreads():
            await asyncio.sleep(_JOIN_POLL_S)

    with contextlib.suppress(TimeoutError, OSError):
        await with_timeout(patience_s, any_joined())
    hosts = {}
    for worker, facts in (await _on_each(client, _IMPORT_S, tasks.describe)).items():
        if isinstance(facts, Exception):
            raise LinesimError(f"The worker {worker} cannot run linesim ({_cause(facts)}). {_INSTALL}")
        hosts[worker] = host_of(worker, facts)
    if not hosts:
        raise LinesimError(f"The scheduler at {address} has no workers. Start some: dask worker {address}")
    return hosts


def host_of(worker: str, facts: dict[str, Any]) -> WorkerInfo:
    host = WorkerInfo(facts["build"], facts.get("network", ""), facts.get("public_address"))
    check_worker(worker, host)
    return host


async def recogniser_name(client: Client, stt: str) -> str:
    """Each worker fetches the model now, so that a wrong name costs no call."""
    names = await _on_each(client, _DOWNLOAD_S, tasks.fetch_recogniser, stt)
    for worker, name in names.items():
        if isinstance(name, Exception):
            raise LinesimError(f"The worker {worker} cannot open the recogniser: {name}")
    return str(next(iter(names.values()), stt))


async def _on_each(
    client: Client, limit_s: float, function: Callable[..., Any], *given: Any
) -> dict[str, Any]:
    """A worker that died just now is left out."""
    try:
        asking: Awaitable[dict[str, Any]] = client.run(function, *given, on_error="return")
        replies = await with_timeout(limit_s, asking)
    except TimeoutError:
        raise LinesimError(f"A Dask worker did not answer in {limit_s:g} s. Restart it.") from None
    except OSError:
        raise LinesimError("The Dask scheduler was lost before any call was placed.") from None
    return {worker: reply for worker, reply in replies.items() if not isinstance(reply, OSError)}


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


class Cluster:
    def __init__(self, client: Client, address: str, hosts: dict[str, WorkerInfo], patience_s: float) -> None:
        self.client, self.hosts = client, hosts
        """The workers that were there at the start. Others may join."""
        self._address, self._patience_s = address, patience_s
        self._unclaimed: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._exchanges: dict[str, WorkerPhoneFactory] = {}
        self._down: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._watching = asyncio.create_task(self._watch())
        client.subscribe_topic(tasks.CLAIMS, self._on_claim)

    def check_up(self) -> None:
        if self._down.done():
            raise WorkerLost(f"No more calls can be placed: {self._down.result()}.")

    def check_agent(self, name: str, target: Target) -> None:
        """Refuse an agent that one of the workers could not call."""
        read_certificates(target)
        for worker, host in self.hosts.items():
            check_agent(name, target, worker, host)

    def check_demo(self) -> None:
        for worker, host in self.hosts.items():
            if not is_here(host):
                raise LinesimError(
                    f"The demo agent would start on this machine's loopback, which the worker {worker} cannot reach. "
                    "Run `linesim demo-agent --host ADDRESS`, and give its address with --agent."
                )

    async def recogniser_name(self, stt: str) -> str:
        return await recogniser_name(self.client, stt)

    @contextlib.asynccontextmanager
    async def reserve(
        self, name: str, target: Target, on_event: OnEvent
    ) -> AsyncIterator[WorkerPhoneFactory]:
        """Wait for a worker to claim the call, and yield that worker's phones."""
        with self.offering(target.call_id) as task:
            phones = await self.grant(task, name, target)
            on_event(Event(target.call_id, "claimed", None, {"worker": phones.worker}))
            yield phones

    @contextlib.contextmanager
    def offering(self, call_id: str) -> Iterator[Future[None]]:
        """Asks Dask for a worker. The offer stands until the first claim, or until this is left."""
        self._unclaimed[call_id] = asyncio.get_running_loop().create_future()
        try:
            with self._submitted(("linesim-call", call_id), _BEFORE_RECOGNITION, tasks.hold, call_id) as task:
                yield task
        finally:
            del self._unclaimed[call_id]

    async def grant(self, task: Future[None], name: str, target: Target) -> WorkerPhoneFactory:
        """The phones of the first worker to claim the call. Only that one will ever learn whom to dial."""
        try:
            claim = await self._outcome(_CLAIM_S, task, self._unclaimed[target.call_id])
        except TimeoutError:
            claim = None
        if claim is None:
            raise LinesimError(f"no worker took the call in {_CLAIM_S} s. Other work may fill the cluster")
        worker = claim["address"]
        check_agent(name, target, worker, host_of(worker, claim["host"]))
        if worker not in self._exchanges or self._exchanges[worker].link.lost:
            self._exchanges[worker] = WorkerPhoneFactory(self._relay, worker, self._patience_s)
        exchange = self._exchanges[worker]
        await exchange.prepare(target)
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
            raise WorkerLost(self._down.result())
        task = self.client.submit(*work, key=key, priority=priority)
        try:
            yield task
        finally:
            task.release()

    async def _outcome(self, limit_s: float, task: Future[Any], *sooner: asyncio.Future[Any]) -> Any:
        """The task's result, unless one of `sooner` comes first, or the cluster goes down."""
        result = asyncio.ensure_future(task)
        try:
            await with_timeout(
                limit_s, asyncio.wait([*sooner, result, self._down], return_when="FIRST_COMPLETED")
            )
            if self._is_cut_off():
                raise WorkerLost(self._down.result())
            return next(each for each in (*sooner, result) if each.done()).result()
        except KilledWorker:
            raise WorkerLost("each worker that took it was lost") from None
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
                workers = await with_timeout(self._patience_s, self.client.nthreads())
            except Exception:
                return self._go_down(self._scheduler_lost)
            empty_s = 0 if workers else empty_s + _WATCH_EVERY_S
            self._exchanges = {
                worker: exchange for worker, exchange in self._exchanges.items() if not exchange.link.lost
            }
            await asyncio.sleep(_WATCH_EVERY_S)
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
    check_address(address)
    limit_s = configured_timeout_s()
    async with connected(address, limit_s) as client:
        cluster = Cluster(client, address, await workers_of(client, address, limit_s), limit_s)
        try:
            yield cluster
        finally:
            await cluster.close()
