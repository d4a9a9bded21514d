"""Opens the socket, or says in plain words how far it got."""

import asyncio
import socket
from typing import Any
from urllib.parse import urlsplit

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidHandshake, InvalidProxy, InvalidStatus, InvalidURI, ProxyError

from linesim.transports import web
from linesim.transports.connection import CallFailed, Target
from linesim.transports.websocket.link import OPTIONS

_KERNEL_BUFFER_BYTES = (
    64 << 10
)  # left alone it grows to minutes of audio, and hides an agent that never reads


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Carriers follow none."""
        return exc


async def open_socket(target: Target, url: str, headers: httpx.Headers, deadline: float) -> ClientConnection:
    reached: list[ClientConnection] = []

    def create(*args: Any, **options: Any) -> ClientConnection:
        reached.append(ClientConnection(*args, **options))
        return reached[-1]

    options = await _options(target, url, headers)
    options["create_connection"] = create
    try:
        async with asyncio.timeout_at(deadline):
            opened = await _Connect(url, **options)
    except (OSError, ValueError, ImportError, InvalidHandshake, InvalidProxy, InvalidURI) as error:
        raise _failure(target, url, error, reached=bool(reached)) from None
    if not opened.transport.is_closing():
        tcp = opened.transport.get_extra_info("socket")
        tcp.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _KERNEL_BUFFER_BYTES)
    return opened


async def _options(target: Target, url: str, headers: httpx.Headers) -> dict[str, Any]:
    parts, protocols = urlsplit(url), headers.pop("Sec-WebSocket-Protocol", None)
    return OPTIONS | {
        "additional_headers": [(name.decode(), value.decode()) for name, value in headers.raw],
        "subprotocols": protocols and [name.strip() for name in protocols.split(",")],
        "ssl": await web.ssl_context(target) if parts.scheme == "wss" else None,
        "proxy": None if web.is_loopback(parts.hostname or "") else True,
        "open_timeout": None,
        "ping_interval": None,
    }


def _failure(target: Target, url: str, error: Exception, *, reached: bool) -> CallFailed:
    where = web.place(url)
    if isinstance(error, ProxyError | InvalidProxy | ImportError):  # the last: SOCKS needs another package
        return CallFailed(f"the proxy did not lead to {where}. Check HTTPS_PROXY and NO_PROXY.", "connect")
    if isinstance(error, InvalidStatus) and not 200 <= error.response.status_code < 300:
        return web.refused(url, error.response.status_code)
    if isinstance(error, InvalidStatus):
        return CallFailed(
            f"{where} is a web page or a webhook, not a WebSocket. Check the address.", "answer"
        )
    if isinstance(error, InvalidHandshake):
        cure = "Check the port, and whether it is ws or wss"
        return CallFailed(f"{where} did not answer as a WebSocket does. {cure}.", "connect")
    if isinstance(error, TimeoutError) and reached:
        reason = f"{where} took the connection, but did not answer within {target.answer_timeout_s:g} s"
        return CallFailed(f"{reason}. If it is slow to start, raise answer_timeout_ms.", "answer")
    return web.unreachable(url, error)
