"""Sends an alert. The URL is a secret, so no message here holds any part of it."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

import httpx

from linesim.transports.web import is_loopback

WAITS_S = (0.0, 5.0, 30.0, 120.0)
"""Before each try."""
_TIMEOUT_S = 10


async def deliver(url: str, alert: dict[str, Any]) -> str | None:
    """What went wrong, if it was not taken. A refusal that would only come again is not tried again."""
    trouble = None
    for wait_s in WAITS_S:
        await asyncio.sleep(wait_s)
        try:
            status = await _post(url, alert)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            trouble = f"it could not be reached ({type(error).__name__})"
            continue
        if 200 <= status < 300:
            return None
        trouble = f"it answered HTTP {status}"
        if status < 500 and status not in (408, 429):
            break
    return trouble


async def _post(url: str, alert: dict[str, Any]) -> int:
    local = is_loopback(urlsplit(url).hostname or "")
    async with (
        asyncio.timeout(_TIMEOUT_S),
        httpx.AsyncClient(trust_env=not local, timeout=None) as client,
        client.stream("POST", url, json=alert) as response,  # its body is never read
    ):
        return response.status_code
