"""OpenAI's Realtime API and the servers that copy it, which run a prompt and tools on a speech-to-speech model."""

import json
from collections.abc import Iterator
from typing import Any

import httpx

from linesim.errors import LinesimError
from linesim.line.codecs import PCMA, PCMU, Codec, linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import dig, dig_dict, load_json
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.call import platform_transport
from linesim.transports.platforms.platform import Platform, SocketRequest, merge_fields
from linesim.transports.platforms.transcript import SpokenReply, Transcript, Utterance
from linesim.transports.websocket.link import CloseReason
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    InvalidMessage,
    LogGap,
    Logged,
    Mark,
    Notice,
    Reply,
    ServiceFailure,
    Signal,
    StreamMessage,
    StreamStart,
    ToolCall,
    ToolResult,
    decode_audio,
    encode_audio,
)

_RATE = 24_000
_CODECS = {"audio/pcm": linear_pcm(_RATE), "audio/pcmu": PCMU, "audio/pcma": PCMA}
_TRANSCRIPTION_MODEL = "gpt-transcribe"
_TRUNCATE_EVENT_ID = "linesim_truncate"
_ALREADY_RESPONDING = "conversation_already_has_active_response"
_HARMLESS_ERRORS = {"response_cancel_not_active", "input_audio_buffer_commit_empty"}
_KEY_ERRORS = {"invalid_api_key", "authentication_error"}
_QUOTA_ADVICE = "Add credit to the account"
_ADVICE = {
    "invalid_api_key": "Check OPENAI_API_KEY",
    "insufficient_quota": _QUOTA_ADVICE,
    "billing_hard_limit_reached": _QUOTA_ADVICE,
    "rate_limit_exceeded": "Place fewer calls at once",
    "session_limit_reached": "Place fewer calls at once",
}


class _ResponseRequests:
    """Decides when to send `response.create`, which the server refuses while a response is active."""

    def __init__(self) -> None:
        self.is_wanted = False
        self.is_active = False
        self.open_calls: set[str] = set()
        self.caller_is_speaking = False
        self.server_will_respond = False
        """Whether the caller has taken a turn, which the server answers by itself with all results so far."""

    def take(self) -> list[StreamMessage]:
        is_blocked = self.is_active or self.open_calls or self.caller_is_speaking or self.server_will_respond
        if not self.is_wanted or is_blocked:
            return []
        self.is_wanted, self.is_active = False, True
        return [{"type": "response.create"}]


class OpenAIRealtime(Platform):
    """One Realtime session, for which linesim is the application."""

    scheme, title = "openai-realtime", "OpenAI"
    key_variables = ("OPENAI_API_KEY",)
    url_variable, default_url = "OPENAI_BASE_URL", "https://api.openai.com/v1"
    takes_prompt = True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        model, base = self.read_name("gpt-realtime-2.1"), httpx.URL(self.read_base_url(socket=True))
        url = base.copy_with(path=f"{base.path.rstrip('/')}/realtime").copy_set_param("model", model)
        key = self.read_optional_key()
        self._request = SocketRequest(
            str(url), target.settings.headers | ({"Authorization": f"Bearer {key}"} if key else {})
        )
        self._session = self._describe_session()
        self.wire = WireFormat(self._codec("input"), reliable=True)
        self.receive_codec = self._codec("output")
        detection = dig(self._session, "audio", "input", "turn_detection")
        self._interrupts = dig(detection, "interrupt_response") is not False
        self._responds_by_itself = dig(detection, "create_response") is not False
        self._is_configured = self._is_started = False
        self._requests, self._transcript = _ResponseRequests(), Transcript()
        self._lines: dict[str, Utterance] = {}
        self._replies: dict[str, SpokenReply] = {}
        """These are the replies of the latest response, by their items."""
        self._call_ids: set[str] = set()

    async def locate(self, inbound: Inbound) -> SocketRequest:
        return self._request

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [{"type": "input_audio_buffer.append", "audio": encode_audio(payload)}]
            case Mark():
                self._transcript.reach(signal)
            case Clear(dropped_ms=dropped_ms):
                return [_truncation(reply) for reply in self._transcript.clear(dropped_ms) if reply.end_ms]
            case ToolResult(call, result, is_error):
                self._requests.open_calls.discard(call.id)
                self._requests.is_wanted = True
                value = {"error": result} if is_error else result
                output = (
                    value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
                )
                item = {"type": "function_call_output", "call_id": call.id, "output": output}
                return [{"type": "conversation.item.create", "item": item}, *self._requests.take()]
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        if isinstance(message, bytes):
            raise InvalidMessage("a binary message")
        family, _, event = str(message.get("type")).partition(".")
        match family:
            case "session":
                yield from self._read_session(event)
            case "input_audio_buffer" | "conversation":
                yield from self._read_caller(event, message)
            case "response":
                yield from self._read_response(event, message)
            case "error":
                yield from self._read_error(dig_dict(message, "error") or {"message": message.get("error")})
        yield from map(Reply, self._requests.take())

    def explain_close(self, closed: CloseReason) -> ServiceFailure:
        """A model cannot close the socket, so no close is the agent hanging up."""
        if closed.hung_up and closed.code is not None:
            return ServiceFailure(f"OpenAI ended the session ({closed.text or 'it gave no reason'})")
        return super().explain_close(closed) or ServiceFailure(closed.reason)

    def _describe_session(self) -> dict[str, Any]:
        settings, audio_format = self.target.settings, {"type": "audio/pcm", "rate": _RATE}
        tools = settings.tools if isinstance(settings.tools, list) else []
        session = {
            "type": "realtime",
            "instructions": settings.prompt,
            "tools": [{"type": "function", **tool} for tool in tools],
            "audio": {
                "input": {"transcription": {"model": _TRANSCRIPTION_MODEL}},
                "output": {"voice": settings.voice} if settings.voice else {},
            },
        }
        extra = dig_dict(settings.extra_body, "session") or settings.extra_body
        session = merge_fields({key: value for key, value in session.items() if value}, extra)
        if dig_dict(session, "audio", "input").get("turn_detection", True) is None:
            raise LinesimError(
                'The model must detect the caller\'s turns. Take "turn_detection" out of extra_body.'
            )
        unset = [side for side in ("input", "output") if "format" not in dig_dict(session, "audio", side)]
        return merge_fields(session, {"audio": {side: {"format": audio_format} for side in unset}})

    def _codec(self, side: str) -> Codec:
        audio_format = dig_dict(self._session, "audio", side, "format")
        if (name := str(audio_format.get("type"))) not in _CODECS or audio_format.get("rate", _RATE) != _RATE:
            raise LinesimError(
                f'In extra_body, audio.{side}.format is {{ type = "audio/pcm" }}, at {_RATE} Hz, or has the type '
                '"audio/pcmu" or "audio/pcma".'
            )
        return _CODECS[name]

    def _read_session(self, event: str) -> Iterator[Signal]:
        if event == "created" and not self._is_configured:
            self._is_configured = True
            yield Reply({"type": "session.update", "session": self._session})
        elif event == "updated" and self._is_configured and not self._is_started:
            self._is_started, self._requests.is_wanted = True, self.target.expects_greeting
            yield StreamStart()

    def _read_caller(self, event: str, message: dict[str, Any]) -> Iterator[Signal]:
        requests, item_id = self._requests, str(message.get("item_id"))
        match event:
            case "speech_started":
                requests.caller_is_speaking = True
                if self._interrupts:
                    yield Clear(returns_marks=False)
            case "speech_stopped":
                requests.caller_is_speaking, requests.server_will_respond = False, self._responds_by_itself
                requests.is_wanted |= not self._responds_by_itself
                self._replies = {item: reply for item, reply in self._replies.items() if not reply.is_cut}
                yield from self._start_line(item_id)
            case "committed":
                yield from self._start_line(item_id)
            case "item.input_audio_transcription.completed":
                requests.server_will_respond = False  # A server may answer no turn that had no words.
                if not isinstance(text := message.get("transcript"), str):
                    raise InvalidMessage("a transcription with no transcript")
                yield from self._start_line(item_id)
                self._transcript.add_caller_text(self._lines.pop(item_id), text)
            case "item.input_audio_transcription.failed":
                requests.server_will_respond = False
                yield Notice(
                    f"OpenAI did not transcribe the caller: {_describe(dig_dict(message, 'error'))}."
                )

    def _start_line(self, item_id: str) -> Iterator[Signal]:
        """The transcript may come after the reply and its tool calls, so the line's place is reserved."""
        if item_id not in self._lines:
            self._lines[item_id], pending = self._transcript.start_line(marks_step=True)
            yield pending

    def _read_response(self, event: str, message: dict[str, Any]) -> Iterator[Signal]:
        requests = self._requests
        match event:
            case "created":
                requests.is_active, requests.is_wanted, requests.server_will_respond = True, False, False
                self._replies = {}
            case "output_audio.delta" | "audio.delta":
                if not isinstance(delta := message.get("delta"), str):
                    raise InvalidMessage("an audio delta with no audio")
                chunk = decode_audio(delta)
                yield from self._start_reply(message)
                reply = self._replies[str(message.get("item_id"))]
                if reply.is_cut:  # This audio was on its way when the caller interrupted.
                    chunk = AudioChunk(b"")
                else:
                    self._transcript.add_audio(reply, chunk.payload, self.receive_codec)
                yield chunk
            case "output_audio_transcript.done" | "audio_transcript.done":
                if not isinstance(text := message.get("transcript"), str):
                    raise InvalidMessage("a transcript with no text")
                yield from self._start_reply(message)
                self._replies[str(message.get("item_id"))].add_text(text)
                yield self._transcript.mark()
            case "function_call_arguments.done" if "name" in message:
                yield from self._read_function_call(message, status=None)
            case "output_item.done":
                yield from self._read_item(dig_dict(message, "item"), status=None)
            case "mcp_call.completed" | "mcp_call.failed":
                requests.is_wanted = True
            case "done":
                requests.is_active = False
                yield from self._end_response(dig_dict(message, "response"))

    def _start_reply(self, message: dict[str, Any]) -> Iterator[Signal]:
        if (item_id := str(message.get("item_id"))) not in self._replies:
            index = given if isinstance(given := message.get("content_index"), int) else 0
            self._replies[item_id], pending = self._transcript.start_reply(item_id, index)
            yield pending

    def _end_response(self, response: dict[str, Any]) -> Iterator[Signal]:
        status, details = str(response.get("status") or "completed"), dig_dict(response, "status_details")
        for item in output if isinstance(output := response.get("output"), list) else []:
            yield from self._read_item(item if isinstance(item, dict) else {}, status)
        for reply in self._replies.values():
            reply.is_cut |= status != "completed" and not reply.is_complete
            reply.is_complete = True
        self._replies = {item_id: reply for item_id, reply in self._replies.items() if reply.is_cut}
        yield self._transcript.mark()
        if status == "failed":
            yield _failure("OpenAI could not respond", dig_dict(details, "error"))
        elif status == "incomplete":
            yield Notice(f"OpenAI stopped a response early, for the reason {details.get('reason')}.")
        elif details.get("reason") == "turn_detected":
            yield Clear(returns_marks=False)

    def _read_item(self, item: dict[str, Any], status: str | None) -> Iterator[Signal]:
        """`status` is the response's, once that has ended."""
        match item:
            case {"type": "function_call"}:
                yield from self._read_function_call(item, status)
            case {"type": "mcp_call", "name": str(name)} if status is None:
                yield Logged({"type": "tool", "name": name, "args": load_json(str(item.get("arguments")))})
            case {"type": "message", "id": str(item_id), "status": "completed"} if item_id in self._replies:
                self._replies[item_id].is_complete = True

    def _read_function_call(self, call: dict[str, Any], status: str | None) -> Iterator[Signal]:
        """A call is reported up to three times, and also if the response was cut in the middle of its arguments."""
        match call:
            case {"call_id": str(call_id)} if call_id in self._call_ids:
                pass
            case {"call_id": str(call_id), "name": str(name), "arguments": str(text)} if name:
                args = load_json(text)
                if args is None and status is None:
                    return
                self._call_ids.add(call_id)
                if args is None and status != "completed":
                    yield Logged({"type": "x-unfinished-tool", "name": name, "text": text})
                else:
                    self._requests.open_calls.add(call_id)
                    yield ToolCall(call_id, name, (text or {}) if args is None else args)
            case _:
                yield LogGap("OpenAI sent a function call with no id, no name or no arguments.")

    def _read_error(self, error: dict[str, Any]) -> Iterator[Signal]:
        """An unknown error may mean that the model missed something of ours, so it is not judged further."""
        codes = _codes(error)
        if _ALREADY_RESPONDING in codes:  # The server began a response while our request was on its way.
            self._requests.is_wanted = bool(self._call_ids)
        elif error.get("event_id") == _TRUNCATE_EVENT_ID:
            yield Notice(f"OpenAI did not truncate an interrupted reply: {_describe(error)}.")
        elif _HARMLESS_ERRORS.isdisjoint(codes):
            yield _failure("OpenAI reported an error", error)


def _truncation(reply: SpokenReply) -> StreamMessage:
    return {
        "type": "conversation.item.truncate",
        "event_id": _TRUNCATE_EVENT_ID,
        "item_id": reply.item_id,
        "content_index": reply.content_index,
        "audio_end_ms": int(reply.audio_ms),
    }


def _codes(error: dict[str, Any]) -> list[str]:
    """Some servers put an error's code in its type."""
    return [code for key in ("code", "type") if isinstance(code := error.get(key), str)]


def _describe(error: dict[str, Any]) -> str:
    text = str(error.get("message") or "it gave no reason").rstrip(".")
    return f"{text} ({codes[0]})" if (codes := _codes(error)) else text


def _failure(what: str, error: dict[str, Any]) -> ServiceFailure:
    codes = _codes(error)
    advice = [_ADVICE[code] for code in codes if code in _ADVICE][:1]
    reason = ". ".join([f"{what}: {_describe(error)}", *advice])
    return ServiceFailure(reason, is_about_key=not _KEY_ERRORS.isdisjoint(codes))


TRANSPORT = platform_transport(OpenAIRealtime)
