"""HTTP and TLS as every transport needs them: off the media clock, bounded, and failing in plain words."""

import asyncio
import errno
import ipaddress
import socket
import ssl
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx

from linesim.transports.connection import CallFailed, Target

MAX_BODY_BYTES = 1 << 20


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: httpx.Headers
    body: bytes


async def ssl_context(target: Target) -> ssl.SSLContext:
    """Verifies certificates, against `ca_file` or else the system's. Loading them is slow, hence the thread."""
    name = target.settings.ca_file
    path = None if name is None else target.folder / Path(name).expanduser()
    try:
        return await asyncio.get_running_loop().run_in_executor(None, _trusting, path)
    except OSError as error:
        raise CallFailed(
            f"ca_file {path} cannot be read as PEM certificates ({error}).", "connect", "local"
        ) from None


@lru_cache(maxsize=16)
def _trusting(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file is not None:
        # Python 3.13 sets this flag, which refuses an authority with no key usage, as `openssl req -x509` makes.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


async def warm_up() -> None:
    """httpx imports most of itself on first use, which would hold up the clock of calls already going."""
    async with httpx.AsyncClient(verify=False, trust_env=False):  # it sends nothing
        await anyio.sleep(0)  # this loads the asyncio backend, which httpx connects through


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def redact_url(url: str) -> str:
    """The URL for a message, without the parts that may hold secrets."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"[:200]


async def request(target: Target, method: str, url: str, **options: Any) -> HttpReply:
    """Takes httpx's options, follows no redirect, and raises `CallFailed` when no whole reply comes."""
    try:
        verify, local = await ssl_context(target), is_loopback(urlsplit(url).hostname or "")
        async with (
            asyncio.timeout(target.answer_timeout_s),
            httpx.AsyncClient(verify=verify, trust_env=not local, timeout=None) as client,
            client.stream(method, url, **options) as response,
        ):
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise CallFailed(
                        f"{redact_url(url)} answered with over {MAX_BODY_BYTES >> 20} MB.", "answer"
                    )
            return HttpReply(response.status_code, response.headers, bytes(body))
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        raise connection_failure(url, error) from None


def connection_failure(url: str, error: BaseException) -> CallFailed:
    """Words a failure to connect, by the first cause in the error's chain that is understood."""
    where = redact_url(url)
    for cause in _chain(error):
        if isinstance(cause, socket.gaierror):
            return CallFailed(f"the host of {where} is not known. Check its spelling, and DNS.", "resolve")
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = f"the certificate of {where} is not trusted ({cause.verify_message})"
            return CallFailed(
                f"{reason}. If it comes from your own authority, name that in ca_file.", "connect"
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLWantReadError):
            return CallFailed(
                f"TLS with {where} failed ({cause.reason}). Does that port speak TLS?", "connect"
            )
        if isinstance(cause, TimeoutError | httpx.TimeoutException):
            return CallFailed(f"{where} did not answer in time. Is a firewall in the way?", "connect")
        if isinstance(cause, OSError) and cause.errno == errno.ECONNREFUSED:
            return CallFailed(f"nothing listens at {where}. Is the agent running?", "connect")
    return CallFailed(f"the connection to {where} failed ({type(error).__name__}).", "connect")


def status_failure(url: str, status: int) -> CallFailed:
    said = f"{redact_url(url)} answered HTTP {status}"
    if status in (401, 403, 407):
        return CallFailed(
            f"{said}: it wants other credentials. Check the agent's headers and tokens.", "authenticate"
        )
    if status in (404, 405):
        return CallFailed(f"{said}: no agent is at that path. Check the address.", "answer")
    if status in (429, 503):
        return CallFailed(f"{said}: the agent is busy. Try later, or a lower --concurrency.", "answer")
    if 300 <= status < 400:
        return CallFailed(f"{said}, a redirect. Give the address that it leads to.", "answer")
    return CallFailed(f"{said}. Its own log may say why.", "answer")


def _chain(error: BaseException) -> list[BaseException]:
    found = [error]
    for each in found:
        inner = [each.__cause__ or each.__context__, *getattr(each, "exceptions", ())]
        found += [cause for cause in inner if cause is not None and cause not in found]
    return found
