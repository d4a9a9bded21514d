"""An assistant that is hosted by Vapi, called through its WebSocket transport."""

import asyncio
import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx
from websockets.exceptions import ConnectionClosed

from linesim.clock import now
from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log import vapi as records
from linesim.transports.agent_log.exports import as_data, as_list
from linesim.transports.agent_log.hosted import log_for_target
from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import dig, load_json
from linesim.transports.agent_log.sources import LogSource
from linesim.transports.connection import CALL_ID_KEY, CallFailed, Inbound, Target
from linesim.transports.platforms.call import platform_transport
from linesim.transports.platforms.platform import Platform, SocketRequest, merge_fields
from linesim.transports.websocket.client import open_socket
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Logged,
    ServiceFailure,
    Signal,
    StreamMessage,
    StreamStop,
    Transfer,
)

_RATE = 16_000
_END_CALL = {"type": "end-call"}
_CLIENT_MESSAGES = ["status-update", "tool-calls", "transcript", "transfer-update", "user-interrupted"]
# After Ctrl-C the media process has 10 s to exit. Ending a call waits for its creation, and tries two ways.
_CREATION_S, _ENDING_S = 4.0, 2.0


class VapiAssistant(Platform):
    """One call, which a request creates. Vapi's record of the call is the log."""

    scheme, title = "vapi", "Vapi"
    key_variables = ("VAPI_API_KEY",)
    url_variable, default_url = "VAPI_BASE_URL", records.Vapi.url
    confirms_start = False
    plays_out = takes_variables = True
    wire, receive_codec = WireFormat(linear_pcm(_RATE), reliable=True), linear_pcm(_RATE)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._assistant_id, self._key = self.read_name("ASSISTANT_ID"), self.read_key()
        self._url = self.read_base_url(socket=False)
        self._creating: asyncio.Task[Any] | None = None
        self._has_ended = False

    def log_source(self) -> LogSource:
        return log_for_target(records.Vapi(), self.target, self._key, self._url)

    async def locate(self, inbound: Inbound) -> SocketRequest:
        headers = self.target.settings.headers | {"Authorization": f"Bearer {self._key}"}
        request = self.request_json("POST", f"{self._url}/call", json=self._new_call(), headers=headers)
        self._creating = asyncio.create_task(request)
        call = await asyncio.shield(self._creating)  # Only the reply tells `finish` which call to end.
        if dig(call, "status") == "ended":
            failure = records.describe_failure(str(call.get("endedReason")), call.get("endedMessage"))
            raise CallFailed(f"{self.redactor().text(failure[:500])}.", "answer")
        socket = self.issued_socket(dig(call, "transport", "websocketCallUrl"))
        if isinstance(call.get("id"), str):
            inbound.identity[records.Vapi.id_name] = call["id"]
        inbound.shows_transfers = True
        monitors = [
            url for key in ("controlUrl", "listenUrl") if isinstance(url := dig(call, "monitor", key), str)
        ]
        return replace(socket, secrets=(*socket.secrets, *monitors))

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case StreamStop():
                self._has_ended = True
                return [_END_CALL]
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        match message:
            case bytes():
                yield AudioChunk(message)
            case {"type": "user-interrupted"}:
                yield Clear()
            case {"transcriptType": "final", "role": "user" | "assistant" as role, "transcript": str(text)}:
                yield Logged({"type": "heard" if role == "user" else "said", "text": text})
            case {"type": "tool-calls"}:
                for call in as_list(message.get("toolCallList")):
                    if isinstance(name := dig(call, "function", "name"), str):
                        args = as_data(dig(call, "function", "arguments"))
                        yield Logged({"type": "tool", "name": name, "args": args})
            case {"type": "transfer-update"} | {"type": "status-update", "status": "forwarding"}:
                if address := records.transfer_address(message.get("destination")):
                    yield Transfer(address)
            case {"type": "status-update", "status": "ended"}:
                self._has_ended = True
                yield _ending(message)

    async def finish(self, inbound: Inbound, log: InCallLog) -> None:
        """End the call unless the socket did. The socket never shows the whole log, so its log gets no end."""
        if self._creating is None or self._has_ended:
            return
        try:
            call = await asyncio.wait_for(self._creating, _CREATION_S)
        except CallFailed:
            return
        except TimeoutError:
            inbound.warn("Vapi did not answer in time, and may have created a call. Look in its dashboard.")
            return
        if not isinstance(dig(call, "id"), str) or call.get("status") == "ended":
            return
        for end in (self._end_by_control_url, self._end_by_socket):
            with contextlib.suppress(CallFailed, ConnectionClosed, TimeoutError):
                async with asyncio.timeout(_ENDING_S):
                    await end(call)
                return
        if not inbound.ended.is_set():  # Vapi itself ends a call whose socket has closed.
            name = self.redactor().text(call["id"][:100])
            inbound.warn(f"linesim could not end Vapi's call {name}. Look in its dashboard.")

    def explain_close(self, closed: CloseReason) -> ServiceFailure | None:
        self._has_ended |= closed.code is not None
        return super().explain_close(closed)

    def explain_status(self, url: str, status: int, body: bytes) -> CallFailed:
        if problems := as_list(dig(load_json(body), "message")):  # An invalid request gets a list of them.
            body = json.dumps(
                {"message": "; ".join(each for each in problems if isinstance(each, str))}
            ).encode()
        return super().explain_status(url, status, body)

    def _new_call(self) -> dict[str, Any]:
        settings = self.target.settings
        audio = {"format": "pcm_s16le", "container": "raw", "sampleRate": _RATE}
        call = {
            "assistantId": self._assistant_id,
            "transport": {"provider": "vapi.websocket", "audioFormat": audio},
            "assistantOverrides": {
                "variableValues": settings.variables | {CALL_ID_KEY: self.target.call_id},
                "clientMessages": _CLIENT_MESSAGES,
            },
        }
        parameters = {"assistantOverrides": {"variableValues": self.target.parameters}}
        call = merge_fields(call, settings.extra_body)
        return merge_fields(call, parameters) if self.target.parameters else call

    async def _end_by_control_url(self, call: dict[str, Any]) -> None:
        """An assistant's `monitorPlan` may turn this URL off, or have it ask for the public key."""
        url = self.issued_url(dig(call, "monitor", "controlUrl"), socket=False)
        await self.request_json("POST", url, json=_END_CALL)

    async def _end_by_socket(self, call: dict[str, Any]) -> None:
        request = self.issued_socket(dig(call, "transport", "websocketCallUrl"))
        headers, deadline = httpx.Headers(request.headers), now() + _ENDING_S
        socket = await open_socket(self.target, request.url, headers, deadline, self.explain_status)
        try:
            await socket.send(json.dumps(_END_CALL))
            await socket.close()
        finally:
            socket.transport.abort()


def _ending(update: dict[str, Any]) -> Signal:
    """If the update has no reason, Vapi's record of the call tells later whether it was an error."""
    reason = update.get("endedReason")
    if reason == records.FORWARDED:
        return Transfer(
            records.transfer_address(update.get("destination")) or "a destination that Vapi did not name"
        )
    if not isinstance(reason, str) or records.is_assistants_hang_up(reason):
        return StreamStop()
    return ServiceFailure(records.describe_failure(reason, update.get("endedMessage")))


TRANSPORT = platform_transport(VapiAssistant)
