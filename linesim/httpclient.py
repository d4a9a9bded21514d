"""The HTTP client behind every request that linesim makes itself, with limits on time and size, and retries."""

import asyncio
import ipaddress
from collections.abc import Container
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx

REQUEST_ERRORS = (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError)
"""A request that gets no reply raises one of these. `TimeoutError` is an `OSError`."""


@dataclass(frozen=True)
class HttpReply:
    """A response whose body has been read."""

    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def retry_after_s(self) -> int | None:
        """The wait that the server asks for, if it gives one in seconds."""
        value = self.headers.get("Retry-After", "")
        return int(value) if value.isdecimal() and len(value) <= 6 else None


@dataclass(frozen=True)
class RetryPolicy:
    """Says which failures are retried, and how long to wait before each retry."""

    waits_s: tuple[float, ...] = ()
    statuses: Container[int] = ()
    errors: tuple[type[Exception], ...] = ()
    obeys_retry_after: bool = False
    """Whether the server may set the wait. The caller then needs a deadline of its own."""


_NO_RETRIES = RetryPolicy()


def create_client(url: str, timeout_s: float | None = None, **options: Any) -> httpx.AsyncClient:
    """Return a client for requests to `url`. It ignores the environment's proxy if `url` is on this machine."""
    is_local = is_loopback(httpx.URL(url).host)
    return httpx.AsyncClient(trust_env=not is_local, timeout=timeout_s, **options)


async def fetch(
    client: httpx.AsyncClient,
    method: str,
    url: str,
    max_bytes: int,
    timeout_s: float | None = None,
    retry: RetryPolicy = _NO_RETRIES,
    **options: Any,
) -> HttpReply:
    """Send a request with httpx's `options`, and return the reply to the last attempt.

    `timeout_s` limits each attempt. Reading stops just past `max_bytes`, so a longer body shows that it was cut
    short. With `max_bytes=0` the body is never read.
    """

    async def attempt() -> HttpReply:
        async with asyncio.timeout(timeout_s), client.stream(method, url, **options) as response:
            body = await _read_body(response, max_bytes) if max_bytes else b""
            return HttpReply(response.status_code, response.headers, body)

    for wait_s in retry.waits_s:
        try:
            reply = await attempt()
        except retry.errors:
            asked_s = None
        else:
            if reply.status not in retry.statuses:
                return reply
            asked_s = reply.retry_after_s if retry.obeys_retry_after else None
        await asyncio.sleep(wait_s if asked_s is None else asked_s)
    return await attempt()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def redact_url(url: str) -> str:
    """Return the URL for use in a message, without the login and the query, which may hold secrets."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"[:200]


async def _read_body(response: httpx.Response, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            break
    return bytes(body)
