"""Serves the agent's end of each transport for the demo agent. A server is imported only when it is started."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Protocol

from linesim.transports.connection import IncomingCall

DEMO_ADDRESSES = {
    "sip": ("sip", "sip:demo@{}"),
    "webrtc": ("webrtc", "webrtc+http://{}/api/offer"),
    "twilio": ("websocket", "twilio+ws://{}/twilio"),
    "telnyx": ("websocket", "telnyx+ws://{}/telnyx"),
    "plivo": ("websocket", "plivo+ws://{}/plivo"),
    "exotel": ("websocket", "exotel+ws://{}/exotel"),
    "vonage": ("websocket", "vonage+ws://{}/vonage"),
    "jambonz": ("websocket", "jambonz+ws://{}/jambonz"),
    "pcm": ("websocket", "pcm+ws://{}/pcm?rate=16000"),
}
"""This gives, for each transport, the server that takes its calls and its address on that server."""

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(Protocol):
    @property
    def port(self) -> int: ...

    async def close(self) -> None: ...


@contextlib.asynccontextmanager
async def serve_transports(
    host: str, ports: Mapping[str, int], on_call: Callable[[IncomingCall], None]
) -> AsyncIterator[dict[str, str]]:
    """Start a server on each of the ports (0 for any free one), and yield the address for each transport."""
    name = _LOOPBACK_OF.get(host, host)
    async with contextlib.AsyncExitStack() as stack:
        places = {}
        for kind, port in ports.items():
            server = await _listen(kind, host, port, on_call)
            stack.push_async_callback(server.close)
            places[kind] = f"[{name}]:{server.port}" if ":" in name else f"{name}:{server.port}"
        yield {
            each: form.format(places[kind]) for each, (kind, form) in DEMO_ADDRESSES.items() if kind in places
        }


async def _listen(kind: str, host: str, port: int, on_call: Callable[[IncomingCall], None]) -> _Server:
    if kind == "webrtc":
        from linesim.transports.webrtc.server import WebRtcServer

        return await WebRtcServer.listen(host, port, on_call)
    if kind == "websocket":
        from linesim.transports.websocket.server import WebSocketServer

        return await WebSocketServer.listen(host, port, on_call)
    from linesim.transports.sip.incoming import SipServer

    return await SipServer.listen(host, port, on_call)
