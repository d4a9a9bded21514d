"""HTTP for logs, which are larger than a transport's replies and may sit behind a redirect."""

import asyncio
from typing import Any

import httpx

from linesim.transports import web
from linesim.transports.agent_log.parse import MAX_LOG_BYTES

_REQUEST_S = 10.0


class Unreadable(Exception):
    def __init__(self, problem: str, *, final: bool = False) -> None:
        super().__init__(problem)
        self.final = final


async def download(method: str, url: str, **options: Any) -> web.Reply:
    """Takes httpx's options. The body is cut off just past the limit on a log's size."""
    try:
        local = web.is_loopback(httpx.URL(url).host)
        # Making a client loads the system's certificates, which is slow.
        client = await asyncio.to_thread(httpx.AsyncClient, trust_env=not local, timeout=None)
        async with asyncio.timeout(_REQUEST_S), client, client.stream(method, url, **options) as response:
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_LOG_BYTES:
                    break
            return web.Reply(response.status_code, response.headers, bytes(body))
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        cause = web.unreachable(url, error).reason.partition(". ")[0].rstrip(".")
        raise Unreadable(f"the agent's log cannot be read: {cause}") from None
