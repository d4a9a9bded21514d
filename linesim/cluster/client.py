# mypy: allow-untyped-calls
"""A run's connection to a Dask cluster. Dask chooses a worker for each call, and the run grants it the call once."""

from __future__ import annotations  # Older versions of Dask cannot subscript Future.

import asyncio
import contextlib
import logging
import re
import secrets
import warnings
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any, TypeVar, cast

from distributed import Client, Future, KilledWorker, Security
from distributed.versions import VersionMismatchWarning

from linesim.cluster import tasks
from linesim.cluster.hosts import WorkerInfo, build_id, check_worker, describe_host
from linesim.cluster.link import WorkerPhoneFactory, configured_timeout_s, with_timeout
from linesim.cluster.portability import check_agent, read_certificates
from linesim.errors import LinesimError
from linesim.httpclient import is_loopback
from linesim.media.protocol import PhoneFactory, WorkerLost
from linesim.record.events import Event, OnEvent
from linesim.speech.recognisers import Recognisers
from linesim.speech.transcripts import RecogniserId
from linesim.transports.connection import Target

T = TypeVar("T")

_ADDRESS = re.compile(r"(?:(tcp|tls)://)?([\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\]):([0-9]{1,5})", re.ASCII)
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"
_IMPORT_TIMEOUT_S, _DOWNLOAD_TIMEOUT_S, _CLOSE_TIMEOUT_S = 60, 900, 3
_CLAIM_TIMEOUT_S, _RECOGNISE_TIMEOUT_S = 120, 900
_JOIN_POLL_S, _WATCH_POLL_S = 0.25, 0.5
_CALL_PRIORITY, _RECOGNISE_PRIORITY = 10, 0


class Cluster:
    """Provides phones and speech recognition on a scheduler's workers."""

    def __init__(self, client: Client, address: str, workers: list[WorkerInfo], timeout_s: float) -> None:
        self._client, self._address, self._timeout_s = client, address, timeout_s
        self._first_workers = workers  # A worker that joins later is checked when it claims a call.
        self._claims: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._factories: dict[str, WorkerPhoneFactory] = {}
        self._down_reason: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._watchdog = asyncio.create_task(self._watch())
        client.subscribe_topic(tasks.CLAIMS_TOPIC, self._on_claim)

    def check_up(self) -> None:
        """Raise `WorkerLost` if the scheduler, or every worker, has been lost."""
        if self._down_reason.done():
            raise WorkerLost(f"No more calls can be placed: {self._down_reason.result()}.")

    def check_agent(self, name: str, target: Target) -> None:
        """Raise `LinesimError` if the agent's certificates cannot be read, or if a worker cannot call it."""
        read_certificates(target)
        for worker in self._first_workers:
            check_agent(name, target, worker)

    def check_demo(self) -> None:
        """Raise `LinesimError` if a worker cannot reach a demo agent on this machine's loopback."""
        if remote := next((worker for worker in self._first_workers if not worker.is_local), None):
            raise LinesimError(
                f"The demo agent would start on this machine's loopback, which the worker {remote.address} "
                "cannot reach. Run `linesim demo-agent --host ADDRESS`, and give its address with --agent."
            )

    @contextlib.asynccontextmanager
    async def reserve(self, name: str, target: Target, on_event: OnEvent) -> AsyncIterator[PhoneFactory]:
        """Offer the call, and yield the phones of the first worker to claim it. No other learns whom to dial."""
        call_id = target.call_id
        self._claims[call_id] = asyncio.get_running_loop().create_future()
        try:
            with self._submit(("linesim-call", call_id), _CALL_PRIORITY, tasks.claim_call, call_id) as task:
                worker = await self._wait_for_claim(call_id, task)
                check_agent(name, target, worker)
                factory = self._factory(worker.address)
                await factory.prepare(target)
                on_event(Event(call_id, "claimed", None, {"worker": worker.address}))
                yield factory
        finally:
            del self._claims[call_id]

    async def prepare_recognisers(
        self, stt: str, languages: Collection[str]
    ) -> tuple[RecogniserId, list[str]]:
        """Have each worker fetch the models, so that a wrong name costs no call.

        Return which recogniser is the first, and the workers' warnings.
        """
        work = (tasks.prepare_recognisers, stt, list(languages))
        replies = await _run_on_workers(self._client, _DOWNLOAD_TIMEOUT_S, *work)
        first, warnings = RecogniserId(stt), []
        for worker, reply in replies.items():
            if isinstance(reply, Exception):
                raise LinesimError(f"The worker {worker} cannot open the recogniser: {reply}")
            first = reply[0]
            warnings += [f"On the worker {worker}: {warning}" for warning in reply[1]]
        return first, warnings

    async def recognise(self, stt: str, request: Callable[[Recognisers], T]) -> T:
        """Run the request on any worker's recognisers. If that worker is lost, Dask gives the task to another."""
        key = ("linesim-recognise", secrets.token_hex(8))
        with self._submit(key, _RECOGNISE_PRIORITY, tasks.recognise, build_id(), stt, request) as task:
            try:
                return cast(T, await self._first_result(_RECOGNISE_TIMEOUT_S, task))
            except TimeoutError:
                raise LinesimError(f"no worker transcribed the call in {_RECOGNISE_TIMEOUT_S} s") from None

    async def close(self) -> None:
        self._watchdog.cancel()
        await asyncio.gather(*(factory.close() for factory in self._factories.values()))

    async def _wait_for_claim(self, call_id: str, task: Future[None]) -> WorkerInfo:
        with contextlib.suppress(TimeoutError):
            if claim := await self._first_result(_CLAIM_TIMEOUT_S, task, self._claims[call_id]):
                return check_worker(claim["address"], claim["host"])
        raise LinesimError(
            f"no worker took the call in {_CLAIM_TIMEOUT_S} s. Other work may fill the cluster"
        )

    def _factory(self, worker: str) -> WorkerPhoneFactory:
        if worker not in self._factories or self._factories[worker].link.lost_reason:
            scheduler: Any = self._client.scheduler  # `tasks.install_relay` gave it this handler.
            self._factories[worker] = WorkerPhoneFactory(scheduler.linesim, worker, self._timeout_s)
        return self._factories[worker]

    @contextlib.contextmanager
    def _submit(self, key: tuple[str, str], priority: int, *work: Any) -> Iterator[Future[Any]]:
        if self._is_down():
            raise WorkerLost(self._down_reason.result())
        task = self._client.submit(*work, key=key, priority=priority)
        try:
            yield task
        finally:
            task.release()

    async def _first_result(self, timeout_s: float, task: Future[Any], *others: asyncio.Future[Any]) -> Any:
        """Return the result of the task, or of one of `others` if that comes first."""
        result = asyncio.ensure_future(task)
        try:
            awaited = [*others, result, self._down_reason]
            await with_timeout(timeout_s, asyncio.wait(awaited, return_when="FIRST_COMPLETED"))
            if self._is_down():
                raise WorkerLost(self._down_reason.result())
            return next(each for each in awaited if each.done()).result()
        except KilledWorker:
            raise WorkerLost("each worker that took it was lost") from None
        except (ImportError, AttributeError) as error:
            raise LinesimError(f"a worker that joined lacks this version of linesim ({error})") from None
        finally:
            if not result.cancel() and not result.cancelled():
                result.exception()  # Otherwise asyncio logs that the exception was never retrieved.

    def _on_claim(self, event: tuple[float, dict[str, Any]]) -> None:
        claim = self._claims.get(event[1].get("call", ""))
        if claim is not None and not claim.done():
            claim.set_result(event[1])

    async def _watch(self) -> None:
        empty_s = 0.0
        while empty_s < self._timeout_s and not self._is_down():
            try:
                workers = await with_timeout(self._timeout_s, self._client.nthreads())
            except Exception:
                return self._mark_down("was lost")
            empty_s = 0 if workers else empty_s + _WATCH_POLL_S
            self._factories = {
                worker: each for worker, each in self._factories.items() if not each.link.lost_reason
            }
            await asyncio.sleep(_WATCH_POLL_S)
        return self._mark_down("has no workers left")

    def _is_down(self) -> bool:
        # A restarted scheduler knows nothing about this run, so it does not help that Dask reconnects.
        if self._client.status != "running":
            self._mark_down("was lost")
        return self._down_reason.done()

    def _mark_down(self, problem: str) -> None:
        if not self._down_reason.done():
            self._down_reason.set_result(f"the scheduler at {self._address} {problem}")
            for factory in self._factories.values():
                factory.link.mark_lost(self._down_reason.result())


@contextlib.asynccontextmanager
async def open_cluster(address: str) -> AsyncIterator[Cluster]:
    """Connect to the scheduler at this address, and check that it and its workers can run linesim."""
    check_address(address)
    timeout_s = configured_timeout_s()
    _silence_dask()
    security = _security(address)
    client = Client(
        address, asynchronous=True, set_as_default=False, name="linesim", timeout=timeout_s, security=security
    )
    try:
        await _connect(client, address, timeout_s)
        cluster = Cluster(client, address, await _check_workers(client, address, timeout_s), timeout_s)
        try:
            yield cluster
        finally:
            await cluster.close()
    finally:
        with contextlib.suppress(Exception):
            await with_timeout(_CLOSE_TIMEOUT_S, client.close())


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


def _silence_dask() -> None:
    """Hide Dask's own reports of failures, which come with tracebacks. linesim reports them itself."""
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


async def _connect(client: Client, address: str, timeout_s: float) -> None:
    try:
        await with_timeout(2 * timeout_s, client)
    except Exception as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise LinesimError(
            f"No Dask scheduler answers at {address} ({cause}). Start one with `dask scheduler`, "
            "or check the address, and whether it is tcp:// or tls://."
        ) from None
    try:
        await with_timeout(_IMPORT_TIMEOUT_S, client.run_on_scheduler(tasks.install_relay))
    except Exception as error:
        raise _cannot_run(f"The scheduler at {address}", error) from None


async def _check_workers(client: Client, address: str, timeout_s: float) -> list[WorkerInfo]:
    async def wait_for_one() -> None:
        while not await client.nthreads():
            await asyncio.sleep(_JOIN_POLL_S)

    with contextlib.suppress(TimeoutError, OSError):
        await with_timeout(timeout_s, wait_for_one())
    workers = []
    for worker, host in (await _run_on_workers(client, _IMPORT_TIMEOUT_S, describe_host)).items():
        if isinstance(host, Exception):
            raise _cannot_run(f"The worker {worker}", host)
        workers.append(check_worker(worker, host))
    if not workers:
        raise LinesimError(f"The scheduler at {address} has no workers. Start some: dask worker {address}")
    return workers


async def _run_on_workers(client: Client, timeout_s: float, *work: Any) -> dict[str, Any]:
    """Return each worker's result or exception, by its address. A worker that has just died is left out."""
    try:
        replies: dict[str, Any] = await with_timeout(timeout_s, client.run(*work, on_error="return"))
    except TimeoutError:
        raise LinesimError(f"A Dask worker did not answer in {timeout_s:g} s. Restart it.") from None
    except OSError:
        raise LinesimError("The Dask scheduler was lost before any call was placed.") from None
    return {worker: reply for worker, reply in replies.items() if not isinstance(reply, OSError)}


def _cannot_run(who: str, error: Exception) -> LinesimError:
    return LinesimError(
        f"{who} cannot run linesim ({type(error).__name__}: {error}). "
        "Install the same linesim there, with pip install '.[cluster]' in its checkout."
    )
