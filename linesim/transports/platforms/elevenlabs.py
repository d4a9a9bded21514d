"""An agent that is hosted by ElevenLabs, called through its conversation WebSocket."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from linesim.line.codecs import PCMA, PCMU, linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log import elevenlabs as records
from linesim.transports.agent_log.hosted import log_for_target
from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import MAX_EVENTS, dig, load_json
from linesim.transports.agent_log.sources import LogSource
from linesim.transports.connection import CALL_ID_KEY, CallFailed, Inbound, Target
from linesim.transports.platforms.call import platform_transport
from linesim.transports.platforms.platform import Platform, SocketRequest, merge_fields
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    InvalidMessage,
    Logged,
    Notice,
    PendingEvent,
    Reply,
    ServiceFailure,
    Signal,
    StreamMessage,
    StreamStart,
    StreamStop,
    ToolCall,
    ToolResult,
    Transfer,
    decode_audio,
    encode_audio,
)
from linesim.userfiles.validation import FileModel

_PATH = "/v1/convai/conversation"
_RATES = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_CODECS = {"ulaw_8000": PCMU, "alaw_8000": PCMA} | {f"pcm_{rate}": linear_pcm(rate) for rate in _RATES}
_UNAUTHORISED = 3000  # This is a WebSocket close code.
_TOOL_RESPONSES = ("agent_tool_response", "agent_tool_response_full_payload")
_NEEDED_EVENTS = (
    *("conversation_initiation_metadata", "audio", "interruption", "ping"),
    *("user_transcript", "agent_response", "client_tool_call"),
)


class ElevenLabsSettings(FileModel):
    """The `transport_settings` of an agent at ElevenLabs."""

    public: bool = False
    """Whether to call the agent without the key, which may belong to another account."""


class ElevenLabsAgent(Platform):
    """One conversation. With a key the socket's URL is signed, and ElevenLabs' record of the call is the log."""

    scheme, title = "elevenlabs", "ElevenLabs"
    key_variables = ("ELEVENLABS_API_KEY",)
    url_variable, default_url = "ELEVENLABS_BASE_URL", records.ElevenLabs.url
    plays_out = takes_variables = True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._agent_id, self._url = self.read_name("AGENT_ID"), self.read_base_url(socket=False)
        has_key = bool(target.settings.api_key) or self.key_variables[0] in target.variables
        self._key = (
            self.read_key() if has_key and not target.read_settings(ElevenLabsSettings).public else None
        )
        self.wire, self.receive_codec = WireFormat(linear_pcm(16_000), reliable=True), linear_pcm(16_000)
        self._identity: dict[str, str] = {}
        self._has_started = False
        self._interrupted_id = -1
        self._last_said: dict[str, str] = {}
        self._logged_tools: set[str] = set()

    def log_source(self) -> LogSource | None:
        return log_for_target(records.ElevenLabs(), self.target, self._key, self._url) if self._key else None

    async def locate(self, inbound: Inbound) -> SocketRequest:
        self._identity = inbound.identity
        query, headers = {"agent_id": self._agent_id}, self.target.settings.headers
        if self._key is None:
            return SocketRequest(f"{self.read_base_url(socket=True)}{_PATH}?{urlencode(query)}", headers)
        if isinstance(environment := self.target.settings.extra_body.get("environment"), str):
            query["environment"] = environment
        url = f"{self._url}{_PATH}/get-signed-url"
        reply = await self.request_json("GET", url, params=query, headers=headers | {"xi-api-key": self._key})
        return self.issued_socket(dig(reply, "signed_url"))

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [{"user_audio_chunk": encode_audio(payload)}]
            case StreamStart():
                variables = self.target.settings.variables | {CALL_ID_KEY: self.target.call_id}
                opening = {"type": "conversation_initiation_client_data", "dynamic_variables": variables}
                opening = merge_fields(opening, self.target.settings.extra_body)
                return [merge_fields(opening, {"dynamic_variables": self.target.parameters})]
            case ToolResult(call, result, is_error):
                text = result if isinstance(result, str) else json.dumps(result, default=str)
                answer = {"tool_call_id": call.id, "result": text, "is_error": is_error}
                return [{"type": "client_tool_result", **answer}]
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        if isinstance(message, bytes):
            return
        match message:
            case {"type": "audio", "audio_event": {"audio_base_64": str(audio)} as event}:
                # Audio of the reply that was interrupted may still be on its way.
                if (event_id := _event_id(event)) is None or event_id > self._interrupted_id:
                    yield decode_audio(audio)
            case {"type": "interruption"}:
                event_id = _event_id(message.get("interruption_event"))
                self._interrupted_id = max(self._interrupted_id, -1 if event_id is None else event_id)
                yield Clear()
            case {"type": "ping", "ping_event": {"event_id": int() | str() as ping_id}}:
                yield Reply({"type": "pong", "event_id": ping_id})
            case {"conversation_initiation_metadata_event": {"conversation_id": str()} as metadata}:
                if not self._has_started:
                    yield self._start(metadata)
            case {"type": "user_transcript", "user_transcription_event": {"user_transcript": str(text)}}:
                yield Logged({"type": "heard", "text": text.strip()})
            case {"type": "agent_response", "agent_response_event": {"agent_response": str(text)}}:
                said = self._last_said = {"type": "said", "text": text.strip()}
                yield PendingEvent(lambda: said)
            case {"type": "agent_response_correction", "agent_response_correction_event": dict(correction)}:
                self._correct(correction)
            case {
                "type": "client_tool_call",
                "client_tool_call": {"tool_name": str(), "tool_call_id": str()},
            }:
                yield self._client_tool_call(message["client_tool_call"])
            case {"type": str(kind)} if kind in _TOOL_RESPONSES:
                yield from self._tool_response(message.get(kind))
            case {"type": "mcp_tool_call", "mcp_tool_call": {"state": "awaiting_approval"} as call}:
                tool = f"the MCP tool {call.get('tool_name')}"
                yield ServiceFailure(f"the agent waits for approval to run {tool}, which linesim never gives")
            case {"type": "error" | "client_error"}:
                yield _error(message.get("error_event") or message)
            case {"type": str(kind)} if kind in _NEEDED_EVENTS:
                raise InvalidMessage(f'a message of the type "{kind}" that lacks its fields')

    async def finish(self, inbound: Inbound, log: InCallLog) -> None:
        """The socket never shows the whole log, so its log gets no end."""
        if self._key is None and self._has_started:
            cure = "Give the key of the agent's account, so that linesim can read the record of the call."
            log.mark_incomplete(f"ElevenLabs' socket does not show every tool call, nor the outcome. {cure}")
            log.finish()

    def explain_close(self, closed: CloseReason) -> ServiceFailure | None:
        if closed.code == _UNAUTHORISED:
            advice = (
                "A private agent needs ELEVENLABS_API_KEY"
                if self._key is None
                else "Check the agent's security"
            )
            return ServiceFailure(f"{closed.reason.rstrip('.')}. {advice}", is_about_key=True)
        return super().explain_close(closed)

    def explain_status(self, url: str, status: int, body: bytes) -> CallFailed:
        is_spent = dig(load_json(body), "detail", "status") == "quota_exceeded"  # This comes with HTTP 401.
        if is_spent:
            return CallFailed("the ElevenLabs account's quota is spent. Add credit.", "answer")
        failure = super().explain_status(url, status, body)
        if self._key is not None and status in (401, 403, 404):
            advice = "To call a public agent without the key, set transport_settings.public = true."
            return CallFailed(f"{failure.reason} {advice}", failure.stage)
        return failure

    def _start(self, metadata: dict[str, Any]) -> Signal:
        names = [
            str(metadata.get(f"{way}_audio_format") or "pcm_16000") for way in ("user_input", "agent_output")
        ]
        if unknown := [name for name in names if name not in _CODECS]:
            return ServiceFailure(
                f"linesim lacks the agent's audio format {unknown[0]}. Choose PCM or mu-law"
            )
        self.wire, self.receive_codec = WireFormat(_CODECS[names[0]], reliable=True), _CODECS[names[1]]
        self._identity[records.ElevenLabs.id_name] = metadata["conversation_id"][:200]
        self._has_started = True
        return StreamStart()

    def _correct(self, correction: dict[str, Any]) -> None:
        """Shorten the last reply to what was spoken before the caller interrupted it."""
        match correction:
            case {"original_agent_response": str(original), "corrected_agent_response": str(spoken)}:
                if self._last_said.get("text") == original.strip():
                    self._last_said["text"] = spoken.strip()

    def _client_tool_call(self, call: dict[str, Any]) -> Signal:
        self._is_new_tool_call(call["tool_call_id"])
        name, args = call["tool_name"], call.get("parameters") or {}
        if call.get("expects_response") is False:
            return Logged({"type": "tool", "name": name, "args": args})
        return ToolCall(call["tool_call_id"], name, args)

    def _tool_response(self, response: Any) -> Iterator[Signal]:
        """Read the report that a tool has run. It has no arguments, and may come in both of its forms."""
        name, call_id = dig(response, "tool_name"), dig(response, "tool_call_id")
        if not isinstance(name, str) or response.get("is_called") is False:
            return
        is_new = self._is_new_tool_call(str(call_id))
        if is_new:
            yield Logged({"type": "tool", "name": name})
        if response.get("tool_type") != "system":
            return
        if response.get("is_error") or response.get("is_blocked"):
            if name == "transfer_to_number":
                yield Notice(
                    "The agent's transfer failed. To test a transfer that needs a phone leg, call by SIP."
                )
        elif name == "end_call":
            yield StreamStop()
        elif number := records.transfer_number(response.get("full_tool_result")):
            yield Transfer(number)
        elif name == "transfer_to_number" and is_new and self._key is None:
            yield Logged({"type": "transfer"})

    def _is_new_tool_call(self, call_id: str) -> bool:
        is_new = call_id[:200] not in self._logged_tools and len(self._logged_tools) < MAX_EVENTS
        if is_new:
            self._logged_tools.add(call_id[:200])
        return is_new


def _event_id(event: Any) -> int | None:
    text = str(dig(event, "event_id"))
    return int(text) if text.isdecimal() and len(text) < 20 else None


def _error(error: Any) -> Signal:
    kind = dig(error, "error_type") or dig(error, "error_name")
    if kind == "max_duration_exceeded":  # The limit is one of the agent's own settings.
        return StreamStop()
    text = dig(error, "message") or dig(error, "reason") or "it gave no reason"
    return ServiceFailure(f"ElevenLabs reported {kind or 'an error'}: {text}")


TRANSPORT = replace(platform_transport(ElevenLabsAgent), settings=ElevenLabsSettings)
