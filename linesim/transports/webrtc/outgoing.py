"""Places a WebRTC call to a `webrtc+http://` or `webrtc+https://` address."""

import asyncio
import contextlib
import re
from typing import Any, Literal
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from aiortc import RTCDataChannel, RTCDataChannelParameters

from linesim.errors import LinesimError
from linesim.httpclient import HttpReply, redact_url
from linesim.line.codecs import OPUS, PCMA, PCMU
from linesim.line.network import WireFormat
from linesim.transports import web
from linesim.transports.agent_log.parse import dig
from linesim.transports.call_data import ONLY_PARAMETERS, with_http_parameters
from linesim.transports.connection import CALL_ID_HEADER, CALL_ID_KEY, CallFailed, Inbound, Target
from linesim.transports.registry import Transport
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.call import MAX_DIALS_A_SECOND, WebRtcConnection, WebRtcMedia
from linesim.transports.webrtc.peer import CandidateGatherer, OfferedServer, PeerConnection
from linesim.transports.webrtc.rtvi import ClientChannel, json_object

_DELETE_TIMEOUT_S = 2.0
_MAX_ICE_SERVERS = 16
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")

_CODECS = {"pcmu": PCMU, "pcma": PCMA}


class WebRtcCall(WebRtcConnection):
    """A WebRTC call that we place."""

    _far_end = "the agent"
    _channel: ClientChannel | None

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target
        self._signalling = Signalling(target)
        self._gatherer = CandidateGatherer(target, self._signalling.url)
        self._preferred = _CODECS.get(target.codec or "", OPUS)  # Other codecs run before the wire.
        self.wire = WireFormat(self._preferred)

    def press(self, digit: str, duration_ms: int) -> None:
        in_rtp = self._media is not None and self._media.carries_digits
        if self._channel is not None and (self._channel.rtvi.log.uses_rtvi or not in_rtp):
            self._channel.rtvi.press(digit)
        else:
            super().press(digit, duration_ms)

    async def _open(self, peer: PeerConnection, media: WebRtcMedia, inbound: Inbound) -> None:
        peer.ice.take_control()
        await self._gatherer.run(peer, inbound)
        local, remote = peer.local_description(media.ssrc), None
        try:
            async with asyncio.timeout(self._target.answer_timeout_s):
                if servers := await self._signalling.start(inbound):
                    await self._gatherer.add_relay(peer, servers)
                    local = peer.local_description(media.ssrc)
                offer = sdp.offer(local, self._preferred, channel=self._signalling.pipecat)
                remote = sdp.read(await self._signalling.exchange(offer))
                sending = remote.formats.with_one_codec(self._preferred)
                # RFC 3264, section 6.1: an answer may renumber a codec, and send by the numbers that we offered.
                media.set_formats(sending, remote.formats.merged_with(sdp.OFFERED))
                await peer.connect(remote)
        except sdp.UnusableSdp as refusal:
            raise CallFailed(f"the agent's answer {refusal}", "answer") from None
        except TimeoutError:
            raise (self._signalling.timed_out() if remote is None else peer.failure()) from None
        if self._signalling.pipecat and remote.channel is not None:
            channel = RTCDataChannel(peer.sctp, RTCDataChannelParameters("chat"))
            self._channel = ClientChannel(channel, inbound, self._on_peer_left, self._target.trace)
            self._spawn(self._channel.ping())
        self.wire = WireFormat(sending.codec, digits=media.carries_digits or self._channel is not None)
        self._begin(peer, media)

    async def _release(self) -> None:
        await self._signalling.end()


TRANSPORT = Transport(
    "webrtc", WebRtcCall, 16_000, carries=ONLY_PARAMETERS, max_dials_a_second=MAX_DIALS_A_SECOND
)


class Signalling:
    """Exchanges an offer for an answer over HTTP, as Pipecat's JSON or as plain SDP."""

    def __init__(self, target: Target) -> None:
        """Raise `LinesimError` if the address or a header is malformed."""
        self._target = target
        self._parts = _parse_address(target.address)
        self.url = self._parts.geturl()
        self._path = self._parts.path.rstrip("/")
        default = "pipecat" if self._path.endswith(("/api/offer", "/start")) else "sdp"
        self.pipecat = (target.settings.webrtc_signalling or default) == "pipecat"
        in_headers = {} if self.pipecat else target.parameters  # Plain SDP has no place for request data.
        headers = with_http_parameters(_check_headers(target.settings.headers), in_headers)
        self._headers = headers | {CALL_ID_HEADER: target.call_id}
        self._data = target.settings.request_data | target.parameters | {CALL_ID_KEY: target.call_id}
        self._offer_url = self.url
        self._has_start = self.pipecat and self._path.endswith("/start")
        if target.settings.pipecat_ice_servers and not self._has_start:
            raise LinesimError(
                "pipecat_ice_servers applies only to an address that ends in Pipecat's /start."
            )
        self._inbound: Inbound | None = None
        self._location: str | None = None
        self._connected = False

    async def start(self, inbound: Inbound) -> list[OfferedServer]:
        """Start Pipecat's session if the address asks for one. Return its TURN servers if the settings ask for them."""
        self._inbound = inbound
        if not self._has_start:
            return []
        wants_servers = self._target.settings.pipecat_ice_servers
        body = {"transport": "webrtc", "createDailyRoom": False, "enableDefaultIceServers": wants_servers}
        reply = await self._request("POST", self.url, json=body | {"body": self._data})
        session = quote(self._field(reply, "sessionId"), "", errors="replace")
        path = f"{self._path.removesuffix('/start')}/sessions/{session}/api/offer"
        self._offer_url = self._parts._replace(path=path).geturl()
        if not wants_servers:
            return []
        if not (servers := _turn_servers(dig(json_object(reply.body), "iceConfig", "iceServers"))):
            inbound.warn("pipecat_ice_servers is set, but /start named no TURN server with credentials.")
        return servers

    async def exchange(self, offer: bytes) -> bytes:
        answer = await (self._post_json(offer) if self.pipecat else self._post_sdp(offer))
        self._trace("received", sdp.without_keys(answer))
        return answer

    def timed_out(self) -> CallFailed:
        if not self._connected:
            return web.connection_failure(self.url, TimeoutError())
        waited = f"did not answer within {self._target.answer_timeout_s:g} s"
        return CallFailed(
            f"{redact_url(self.url)} took the request, but {waited}. See its log, or raise answer_timeout_ms.",
            "answer",
        )

    async def end(self) -> None:
        """Delete the session (RFC 9725, section 4.2). DTLS has closed by now, so a failure does little harm."""
        location, self._location = self._location, None
        if location is not None:
            with contextlib.suppress(CallFailed, TimeoutError):
                async with asyncio.timeout(_DELETE_TIMEOUT_S):
                    await self._request("DELETE", location)
        self._inbound = None  # httpx leaves each response in a reference cycle, which leads here.

    async def _post_sdp(self, offer: bytes) -> bytes:
        reply = await self._request("POST", self.url, offer, content=offer)
        if location := reply.headers.get("Location"):
            self._location = self._at_same_origin(location)
        return reply.body

    async def _post_json(self, offer: bytes) -> bytes:
        body = {"sdp": offer.decode(), "type": "offer", "request_data": self._data}
        reply = await self._request("POST", self._offer_url, offer, json=body)
        return self._field(reply, "sdp").encode(errors="replace")

    def _field(self, reply: HttpReply, name: str) -> str:
        value = (json_object(reply.body) or {}).get(name)
        if not isinstance(value, str) or not value:
            raise CallFailed(
                f'{redact_url(self.url)} did not answer as Pipecat\'s SmallWebRTC does (no "{name}" in JSON). '
                "Check the address, and webrtc_signalling.",
                "answer",
            )
        return value

    def _at_same_origin(self, location: str) -> str | None:
        """Return the location only if it has the agent's origin, since the request carries the user's credentials."""
        with contextlib.suppress(ValueError):
            found = urlsplit(urljoin(self.url, location))
            if _origin(found) == _origin(self._parts):
                return found.geturl()
        if self._inbound is not None:
            self._inbound.warn("the session's Location is on another host, so no DELETE is sent there.")
        return None

    async def _request(self, method: str, url: str, offer: bytes = b"", **options: Any) -> HttpReply:
        headers = self._headers | ({"Content-Type": "application/sdp"} if "content" in options else {})
        lines = [f"{method} {redact_url(url)}", f"{CALL_ID_HEADER}: {self._target.call_id}"]
        lines += [f"{name}: [redacted]" for name in self._target.settings.headers]
        self._trace("sent", "\n".join([*lines, "", sdp.without_keys(offer)] if offer else lines))
        options |= {"headers": headers, "extensions": {"trace": self._on_http_event}}
        reply = await web.request(self._target, method, url, **options)
        self._trace("received", f"HTTP {reply.status}")
        if reply.status in (400, 415, 422):
            form = "Pipecat's JSON" if self.pipecat else "plain SDP"
            reason = f"{redact_url(url)} answered HTTP {reply.status} to {form}"
            raise CallFailed(f"{reason}. Check webrtc_signalling, and its own log.", "answer")
        if reply.status not in (200, 201):
            raise web.status_failure(url, reply.status)
        return reply

    async def _on_http_event(self, name: str, _: object) -> None:
        if "send_request_headers" in name:
            self._connected = True

    def _trace(self, direction: Literal["sent", "received"], text: str) -> None:
        if self._target.trace and self._inbound is not None:
            self._inbound.trace(direction, text)


def _parse_address(address: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        parts = urlsplit(address.partition("+")[2])
        whole = address.lower().startswith("webrtc+") and address.isprintable() and " " not in address
        if whole and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise LinesimError("That is not a WebRTC address. Write it like webrtc+https://host:port/api/offer.")


def _turn_servers(listed: Any) -> list[OfferedServer]:
    """Read a list of RTCIceServer objects. Only a TURN server has credentials."""
    servers = []
    for entry in listed[:_MAX_ICE_SERVERS] if isinstance(listed, list) else ():
        match entry:
            case {"urls": urls, "username": str(username), "credential": str(password)}:
                uris = urls[:_MAX_ICE_SERVERS] if isinstance(urls, list) else [urls]
                servers += [OfferedServer(uri, username, password) for uri in uris if isinstance(uri, str)]
    return servers


def _origin(parts: SplitResult) -> tuple[str, str | None, int]:
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise LinesimError(f"The header {name[:60]!r} cannot be sent. Keep it to one line of ASCII.")
    return headers
