"""Takes WebRTC calls. Offers come to POST /api/offer, as Pipecat's JSON or as plain SDP."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn
from aiortc import RTCDataChannel
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import dig
from linesim.transports.connection import CALL_ID_HEADER, CALL_ID_KEY, Inbound, IncomingCall
from linesim.transports.sip import transport
from linesim.transports.sip.syntax import format_host_port, printable
from linesim.transports.web import explain_listen_errors
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.call import WebRtcConnection, WebRtcMedia
from linesim.transports.webrtc.peer import PeerConnection
from linesim.transports.webrtc.rtvi import DataChannel, json_object

_CONNECT_TIMEOUT_S = 30.0

PATH = "/api/offer"
MAX_CALLS = 1000
MAX_BODY_BYTES = 128 << 10

_BODY_TIMEOUT_S = 10.0
_MAX_RING_S = 180.0


class IncomingWebRtcCall(WebRtcConnection):
    """A WebRTC call at the agent's end. It rings for as long as its HTTP request waits for the answer."""

    _far_end = "the caller"

    def __init__(
        self, offer: sdp.RemoteDescription, call_id: str | None, host: str, on_closed: Callable[[], object]
    ) -> None:
        """`host` is the local address at which the offer arrived, so the caller can reach it."""
        super().__init__()
        self.call_id = call_id
        self.answer: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        """The answer's SDP, or None if the call is rejected."""
        self._offer, self._host, self._on_closed = offer, host, on_closed

    async def drop(self, reason: str, *, hung_up: bool) -> None:
        """Close the call without its owner's consent."""
        if self._inbound is not None and self._closing is None:
            self._inbound.end(reason, hung_up=hung_up)
        await self.close()

    async def _open(self, peer: PeerConnection, media: WebRtcMedia, inbound: Inbound) -> None:
        if self._offer.ice.iceLite:
            peer.ice.take_control()
        peer.sctp.once("datachannel", lambda channel: self._take_channel(channel, inbound))
        await peer.gather([self._host])
        formats = self._offer.formats.with_one_codec(None)
        media.set_formats(formats, self._offer.formats)
        self.wire = WireFormat(formats.codec, digits=media.carries_digits)
        self.answer.set_result(sdp.answer(peer.local_description(media.ssrc), self._offer, formats))
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_S):
                await peer.connect(self._offer)
        except TimeoutError:
            raise peer.failure() from None
        self._begin(peer, media)

    def _take_channel(self, channel: RTCDataChannel, inbound: Inbound) -> None:
        self._channel = DataChannel(channel, inbound, self._on_peer_left, trace=False)

    async def _release(self) -> None:
        if not self.answer.done():
            self.answer.set_result(None)
        self._on_closed()


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class WebRtcServer:
    """Listens on one port, and hands each incoming call to `on_call`."""

    def __init__(self, listener: socket.socket, on_call: Callable[[IncomingCall], None]) -> None:
        self.port: int = listener.getsockname()[1]
        # Without TCP_NODELAY, a body waits for the ACK of its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._on_call = on_call
        self._calls: dict[str, IncomingWebRtcCall] = {}
        routes = [
            Route(PATH, self._post, methods=["POST"]),
            Route(PATH + "/{id}", self._delete, methods=["DELETE"]),
        ]
        config = uvicorn.Config(
            Starlette(routes=routes),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            limit_concurrency=2 * MAX_CALLS,
            timeout_graceful_shutdown=1,
        )
        config.load()
        self._http = _Uvicorn(config)
        self._serving = asyncio.create_task(self._http.serve([listener]))

    @classmethod
    async def listen(cls, host: str, port: int, on_call: Callable[[IncomingCall], None]) -> "WebRtcServer":
        """Start listening. Port 0 takes any free port. Whoever is given a call must close it."""
        where = printable(format_host_port(host, port), 100)
        with explain_listen_errors(f"Cannot listen for WebRTC at {where}", port):
            address = await transport.resolve_host(host)
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            return cls(socket.create_server((address, port), family=family), on_call)

    async def close(self) -> None:
        """Hang up every call, and free the port."""
        self._http.should_exit = True
        await asyncio.gather(
            *(c.drop("the WebRTC server was closed", hung_up=False) for c in self._calls.values())
        )
        await self._serving

    async def _post(self, request: Request) -> Response:
        body = await _read_body(request)
        message = json_object(body) if body.lstrip().startswith(b"{") else None
        try:
            offer = sdp.read(body if message is None else str(message.get("sdp")).encode(errors="replace"))
        except sdp.UnusableSdp as refusal:
            raise HTTPException(400, f"The offer {refusal}") from None
        in_data = dig(message, "request_data", CALL_ID_KEY)
        call_id = request.headers.get(CALL_ID_HEADER) or (in_data if isinstance(in_data, str) else None)
        session = secrets.token_urlsafe()
        answer = await _wait_for_answer(
            self._ring(session, offer, call_id, request.scope["server"][0]), request
        )
        if message is None:
            return Response(answer, 201, {"Location": f"{PATH}/{session}"}, "application/sdp")
        return JSONResponse({"sdp": answer.decode(), "type": "answer", "pc_id": session})

    def _ring(
        self, session: str, offer: sdp.RemoteDescription, call_id: str | None, host: str
    ) -> IncomingWebRtcCall:
        if self._http.should_exit or len(self._calls) >= MAX_CALLS:
            raise HTTPException(503, "Busy.")
        call = self._calls[session] = IncomingWebRtcCall(
            offer, call_id, host, lambda: self._calls.pop(session, None)
        )
        try:
            self._on_call(call)
        except Exception as error:  # One call's fault must not stop the others.
            del self._calls[session]
            asyncio.get_running_loop().call_exception_handler(
                {"message": "on_call raised an exception.", "exception": error}
            )
            raise HTTPException(500) from None
        return call

    async def _delete(self, request: Request) -> Response:
        if (call := self._calls.get(request.path_params["id"])) is None:
            raise HTTPException(404)
        await call.drop("the caller hung up", hung_up=True)
        return Response()


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"An offer may hold {MAX_BODY_BYTES >> 10} kB.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408) from None
    return bytes(body)


async def _wait_for_answer(call: IncomingWebRtcCall, request: Request) -> bytes:
    """Wait until the call is picked up or rejected, or the caller gives up, and return the answer's SDP."""
    gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([call.answer, gone], timeout=_MAX_RING_S, return_when=asyncio.FIRST_COMPLETED)
    finally:
        gone.cancel()
    if not call.answer.done():
        await call.drop("the caller hung up", hung_up=True)
    if (answer := call.answer.result()) is None:
        raise HTTPException(503, "Busy.")
    return answer
