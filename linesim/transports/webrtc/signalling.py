"""Trading an offer for an answer over HTTP: as Pipecat's JSON, or as plain SDP."""

import asyncio
import contextlib
import re
from typing import Any
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from linesim.errors import LinesimError
from linesim.transports import web
from linesim.transports.connection import CALL_ID_HEADER, CallFailed, Inbound, Target
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.messages import CALL_ID_KEY, json_object

_DELETE_S = 2.0
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


class Signalling:
    def __init__(self, target: Target) -> None:
        """Raises `LinesimError` for an address or a header that is not well formed."""
        self._target = target
        self._parts = _split(target.address)
        self.url = self._parts.geturl()
        self._path = self._parts.path.rstrip("/")
        usual = "pipecat" if self._path.endswith(("/api/offer", "/start")) else "sdp"
        self.pipecat = (target.settings.webrtc_signalling or usual) == "pipecat"
        self._headers = _checked(target.settings.headers) | {CALL_ID_HEADER: target.call_id}
        self._inbound: Inbound | None = None
        self._location: str | None = None
        self._connected = False

    async def exchange(self, offer: bytes, inbound: Inbound) -> bytes:
        self._inbound = inbound
        answer = await (self._with_pipecat(offer) if self.pipecat else self._plainly(offer))
        self._trace_sdp(answer)
        return answer

    def timed_out(self) -> CallFailed:
        if not self._connected:
            return web.unreachable(self.url, TimeoutError())
        waited = f"did not answer within {self._target.answer_timeout_s:g} s"
        return CallFailed(
            f"{web.place(self.url)} took the request, but {waited}. See its log, or raise answer_timeout_ms.",
            "answer",
        )

    async def end(self) -> None:
        """RFC 9725, section 4.2. The far end has seen DTLS close by now, so a failure costs little."""
        location, self._location = self._location, None
        if location is not None:
            with contextlib.suppress(CallFailed, TimeoutError):
                async with asyncio.timeout(_DELETE_S):
                    await self._request("DELETE", location)

    async def _plainly(self, offer: bytes) -> bytes:
        reply = await self._request("POST", self.url, offer, content=offer)
        if location := reply.headers.get("Location"):
            self._location = self._at_same_origin(location)
        return reply.body

    async def _with_pipecat(self, offer: bytes) -> bytes:
        data = self._target.settings.request_data | {CALL_ID_KEY: self._target.call_id}
        url = await self._start(data) if self._path.endswith("/start") else self.url
        body = {"sdp": offer.decode(), "type": "offer", "request_data": data}
        reply = await self._request("POST", url, offer, json=body)
        return self._field(reply, "sdp").encode(errors="replace")

    async def _start(self, data: dict[str, Any]) -> str:
        """Returns where the new session takes its offer."""
        body = {
            "transport": "webrtc",
            "createDailyRoom": False,
            "enableDefaultIceServers": False,
            "body": data,
        }
        session = self._field(await self._request("POST", self.url, json=body), "sessionId")
        path = (
            f"{self._path.removesuffix('/start')}/sessions/{quote(session, '', errors='replace')}/api/offer"
        )
        return self._parts._replace(path=path).geturl()

    def _field(self, reply: web.Reply, name: str) -> str:
        value = (json_object(reply.body) or {}).get(name)
        if not isinstance(value, str) or not value:
            raise CallFailed(
                f'{web.place(self.url)} did not answer as Pipecat\'s SmallWebRTC does (no "{name}" in JSON). '
                "Check the address, and webrtc_signalling.",
                "answer",
            )
        return value

    def _at_same_origin(self, location: str) -> str | None:
        """The request carries the user's credentials, so it goes nowhere else."""
        with contextlib.suppress(ValueError):
            found = urlsplit(urljoin(self.url, location))
            if _origin(found) == _origin(self._parts):
                return found.geturl()
        if self._inbound is not None:
            self._inbound.warn("the session's Location is on another host, so no DELETE is sent there.")
        return None

    async def _request(self, method: str, url: str, offer: bytes = b"", **options: Any) -> web.Reply:
        headers = self._headers | ({"Content-Type": "application/sdp"} if "content" in options else {})
        self._trace_request(method, url, offer)
        options |= {"headers": headers, "extensions": {"trace": self._step}}
        reply = await web.request(self._target, method, url, **options)
        if self._target.trace and self._inbound is not None:
            self._inbound.trace("received", f"HTTP {reply.status}")
        if reply.status in (400, 415, 422):
            form = "Pipecat's JSON" if self.pipecat else "plain SDP"
            reason = f"{web.place(url)} answered HTTP {reply.status} to {form}"
            raise CallFailed(f"{reason}. Check webrtc_signalling, and its own log.", "answer")
        if reply.status not in (200, 201):
            raise web.refused(url, reply.status)
        return reply

    async def _step(self, name: str, _: object) -> None:
        self._connected |= "send_request_headers" in name

    def _trace_request(self, method: str, url: str, offer: bytes) -> None:
        if self._target.trace and self._inbound is not None:
            hidden = (f"{name}: [redacted]" for name in self._target.settings.headers)
            lines = [f"{method} {web.place(url)}", f"{CALL_ID_HEADER}: {self._target.call_id}", *hidden]
            self._inbound.trace("sent", "\n".join(lines + (["", sdp.without_keys(offer)] if offer else [])))

    def _trace_sdp(self, answer: bytes) -> None:
        if self._target.trace and self._inbound is not None:
            self._inbound.trace("received", sdp.without_keys(answer))


def _split(address: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        parts = urlsplit(address.partition("+")[2])
        whole = address.lower().startswith("webrtc+") and address.isprintable() and " " not in address
        if whole and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise LinesimError("That is not a WebRTC address. Write it like webrtc+https://host:port/api/offer.")


def _origin(parts: SplitResult) -> tuple[str, str | None, int]:
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _checked(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise LinesimError(f"The header {name[:60]!r} cannot be sent. Keep it to one line of ASCII.")
    return headers
