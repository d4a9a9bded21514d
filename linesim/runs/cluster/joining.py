# mypy: allow-untyped-calls
"""Connects to a Dask scheduler, and finds out whether its workers are fit for calls."""

import asyncio
import contextlib
import logging
import re
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from distributed import Client, Security
from distributed.versions import VersionMismatchWarning

from linesim.errors import LinesimError
from linesim.runs.cluster import tasks
from linesim.runs.cluster.patience import within
from linesim.runs.cluster.tasks import Host
from linesim.runs.cluster.travel import check_worker
from linesim.transports.web import is_loopback

_ADDRESS = re.compile(r"(?:(tcp|tls)://)?([\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\]):([0-9]{1,5})", re.ASCII)
_INSTALL = "Install the same linesim there, with pip install '.[cluster]' in its checkout."
_TLS = "DASK_DISTRIBUTED__COMM__TLS__"
_IMPORT_S, _DOWNLOAD_S, _CLOSE_S, _LOOK_EVERY_S = 60, 900, 3, 0.25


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
            await within(_CLOSE_S, client.close())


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
        await within(2 * patience_s, client)
    except Exception as error:
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise LinesimError(
            f"No Dask scheduler answers at {address} ({cause}). Start one with `dask scheduler`, "
            "or check the address, and whether it is tcp:// or tls://."
        ) from None
    try:
        await within(_IMPORT_S, client.run_on_scheduler(tasks.relay))
    except Exception as error:
        raise LinesimError(
            f"The scheduler at {address} cannot run linesim ({_cause(error)}). {_INSTALL}"
        ) from None


async def workers_of(client: Client, address: str, patience_s: float) -> dict[str, Host]:
    async def any_joined() -> None:
        while not await client.nthreads():
            await asyncio.sleep(_LOOK_EVERY_S)

    with contextlib.suppress(TimeoutError, OSError):
        await within(patience_s, any_joined())
    hosts = {}
    for worker, facts in (await _on_each(client, _IMPORT_S, tasks.describe)).items():
        if isinstance(facts, Exception):
            raise LinesimError(f"The worker {worker} cannot run linesim ({_cause(facts)}). {_INSTALL}")
        hosts[worker] = host_of(worker, facts)
    if not hosts:
        raise LinesimError(f"The scheduler at {address} has no workers. Start some: dask worker {address}")
    return hosts


def host_of(worker: str, facts: dict[str, Any]) -> Host:
    host = Host(facts["build"], facts.get("network", ""), facts.get("public_address"))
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
        replies = await within(limit_s, asking)
    except TimeoutError:
        raise LinesimError(f"A Dask worker did not answer in {limit_s:g} s. Restart it.") from None
    except OSError:
        raise LinesimError("The Dask scheduler was lost before any call was placed.") from None
    return {worker: reply for worker, reply in replies.items() if not isinstance(reply, OSError)}


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
