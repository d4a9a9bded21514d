"""Google's Gemini Live API, which runs a prompt and tools on a speech-to-speech model."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import httpx

from linesim.clock import now
from linesim.errors import LinesimError
from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import dig, dig_dict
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
    Mark,
    Notice,
    Reply,
    ServiceFailure,
    Signal,
    StreamMessage,
    StreamStart,
    ToolCall,
    ToolCancelled,
    ToolResult,
    decode_audio,
    encode_audio,
)

_GREETING_REQUEST = "(A caller has just been connected. Open the call.)"
_VERSION_VARIABLE = "GOOGLE_GENAI_API_VERSION"
_PATH = "/ws/google.ai.generativelanguage.{version}.GenerativeService.BidiGenerateContent"
_SEND_RATE, _RECEIVE_RATE = 16_000, 24_000
_PCM_TYPE = re.compile(r"audio/pcm(?:; ?rate=(8000|16000|24000|32000|48000))?")
_ORDINARY_TURN_ENDS = (None, "TURN_COMPLETE_REASON_UNSPECIFIED", "NEED_MORE_INPUT")
_KEY_REFUSAL = re.compile(
    r"API.key|unregistered caller", re.IGNORECASE
)  # Its close code has other causes too.
_LATE_LINE_TEXT_S, _LATE_REPLY_TEXT_S = 2.0, 0.5

_PLAIN_SCHEMA_KEYS = (
    *("description", "required", "nullable", "pattern"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
)
_MAX_SCHEMA_DEPTH, _MAX_SCHEMA_NODES = 20, 5000


class GeminiLive(Platform):
    """One Live session, for which linesim is the application."""

    scheme, title = "gemini-live", "Gemini"
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    url_variable, default_url = "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"
    other_variables = (_VERSION_VARIABLE,)
    takes_prompt = True
    sends_json_as_binary = True
    wire = WireFormat(linear_pcm(_SEND_RATE), reliable=True)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        model, base = self.read_name("gemini-3.8-live"), httpx.URL(self.read_base_url(socket=True))
        key = self.read_optional_key()
        self._request = SocketRequest(
            str(base.copy_with(path=base.path.rstrip("/") + _PATH.format(version=self._read_version()))),
            target.settings.headers | ({"x-goog-api-key": key} if key else {}),
        )
        self._setup = self._describe_session(model)
        self.receive_codec = linear_pcm(_RECEIVE_RATE)
        self._is_started = self._is_going_away = False
        self._transcript = Transcript()
        self._line: Utterance | None = None
        self._reply: SpokenReply | None = None
        self._latest_reply, self._ended_at = SpokenReply(), -math.inf
        self._replied_at: float | None = None
        """This is when the model began to speak its answer to the open line."""
        self._turn_has_calls = False
        self._batches: dict[str, dict[str, dict[str, Any] | None]] = {}
        """Each open call has the responses to all the calls of its message, which are sent together."""
        self._calls = 0

    @property
    def key_variable(self) -> str:
        """Google's SDK prefers GOOGLE_API_KEY."""
        return "GOOGLE_API_KEY" if "GOOGLE_API_KEY" in self.target.variables else "GEMINI_API_KEY"

    async def locate(self, inbound: Inbound) -> SocketRequest:
        return self._request

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case StreamStart():
                return [{"setup": self._setup}]
            case AudioChunk(payload):
                audio = {"data": encode_audio(payload), "mimeType": f"audio/pcm;rate={_SEND_RATE}"}
                return [{"realtimeInput": {"audio": audio}}]
            case Mark():
                self._transcript.reach(signal)
            case Clear(dropped_ms=dropped_ms):
                self._transcript.clear(dropped_ms)
            case ToolResult(call, result, is_error) if call.id in self._batches:
                response = {"error" if is_error else "output": json.loads(json.dumps(result, default=str))}
                batch = self._batches.pop(call.id)
                batch[call.id] = {"id": call.id, "name": call.name, "response": response}
                return _tool_response(batch)
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        assert isinstance(message, dict)
        if "setupComplete" in message and not self._is_started:
            self._is_started = True
            yield StreamStart()
            if self.target.expects_greeting:  # Some models refuse `clientContent`.
                yield Reply({"realtimeInput": {"text": _GREETING_REQUEST}})
        yield from self._read_content(dig_dict(message, "serverContent"))
        if "toolCall" in message:
            yield from self._read_tool_call(dig(message, "toolCall", "functionCalls"))
        if isinstance(ids := dig(message, "toolCallCancellation", "ids"), list):
            for call_id in map(str, ids):
                yield ToolCancelled(call_id)
                if (batch := self._batches.pop(call_id, None)) is not None:
                    del batch[call_id]
                    yield from map(Reply, _tool_response(batch))
        if "goAway" in message:
            self._is_going_away = True
        if error := dig_dict(message, "error"):
            yield ServiceFailure(f"Gemini reported {error.get('status')}: {error.get('message')}")

    def explain_close(self, closed: CloseReason) -> ServiceFailure:
        """A model cannot close the socket, so no close is the agent hanging up."""
        if self._is_going_away:
            return ServiceFailure(
                "Gemini ended the connection with goAway, as it does after about 10 minutes"
            )
        if closed.code is None:
            return super().explain_close(closed) or ServiceFailure(closed.reason)
        said = f"code {closed.code}: {closed.text.rstrip('.') or 'it gave no reason'}"
        if _KEY_REFUSAL.search(closed.text):
            return ServiceFailure(f"Gemini refused the key ({said}). Check {self.key_variable}", True)
        return ServiceFailure(f"Gemini ended the session ({said})")

    def _read_version(self) -> str:
        version = self.target.variables.get(_VERSION_VARIABLE, "beta")
        if not re.fullmatch(r"beta|v\d[a-z\d]*", version):
            raise LinesimError(f"{_VERSION_VARIABLE} cannot be used. Give a version such as v1 or v1beta.")
        return "v1beta" if version == "beta" else version

    def _describe_session(self, model: str) -> dict[str, Any]:
        settings = self.target.settings
        setup: dict[str, Any] = {
            "model": model if model.startswith(("models/", "tunedModels/")) else f"models/{model}",
            "generationConfig": {"responseModalities": ["AUDIO"]},
            "inputAudioTranscription": {},
            "outputAudioTranscription": {},
        }
        if settings.voice:
            voice = {"prebuiltVoiceConfig": {"voiceName": settings.voice}}
            setup["generationConfig"]["speechConfig"] = {"voiceConfig": voice}
        if settings.prompt:
            setup["systemInstruction"] = {"parts": [{"text": settings.prompt}]}
        if settings.tools and isinstance(settings.tools, list):
            setup["tools"] = [{"functionDeclarations": [_declare(tool) for tool in settings.tools]}]
        setup = merge_fields(setup, dig_dict(settings.extra_body, "setup") or settings.extra_body)
        if dig(setup, "realtimeInputConfig", "automaticActivityDetection", "disabled"):
            raise LinesimError(
                'The model must detect the caller\'s turns. Take "disabled" out of extra_body.'
            )
        return setup

    def _read_content(self, content: dict[str, Any]) -> Iterator[Signal]:
        if content.get("interrupted"):
            self._reply = self._line = self._replied_at = None
            self._ended_at = now()
            yield Clear(returns_marks=False)
        if transcription := dig_dict(content, "inputTranscription"):
            yield from self._read_caller(transcription)
        for part in parts if isinstance(parts := dig(content, "modelTurn", "parts"), list) else []:
            if str(dig(part, "inlineData", "mimeType")).startswith("audio/"):
                yield from self._read_audio(part["inlineData"])
        if isinstance(text := dig(content, "outputTranscription", "text"), str):
            yield from self._read_reply_text(text)
        if self._reply is not None and (content.get("generationComplete") or content.get("turnComplete")):
            self._reply.is_complete = True
            yield self._transcript.mark()
        if content.get("turnComplete"):
            yield from self._end_turn(content.get("turnCompleteReason"))

    def _read_caller(self, transcription: dict[str, Any]) -> Iterator[Signal]:
        """A fragment may come after the answer has begun. One that comes much later is of a new line."""
        if self._replied_at is not None and now() - self._replied_at > _LATE_LINE_TEXT_S:
            self._line = self._replied_at = None
        if isinstance(text := transcription.get("text"), str):
            yield from self._start_line()
            assert self._line is not None
            self._transcript.add_caller_text(self._line, text)
        if transcription.get("finished"):
            self._line = self._replied_at = None

    def _read_reply_text(self, text: str) -> Iterator[Signal]:
        """A fragment that comes just after the end of a turn, and before the caller's next line, is of that turn."""
        is_late = self._reply is None and self._line is None and now() - self._ended_at < _LATE_REPLY_TEXT_S
        if not is_late:
            yield from self._start_reply()
        self._latest_reply.add_text(text)

    def _read_audio(self, blob: dict[str, Any]) -> Iterator[Signal]:
        if not (found := _PCM_TYPE.fullmatch(blob["mimeType"])) or not isinstance(blob.get("data"), str):
            raise InvalidMessage("audio that is not PCM at a known rate")
        text = blob["data"].replace("-", "+").replace("_", "/")
        chunk = decode_audio(text + "=" * (-len(text) % 4))
        if (rate := int(found[1] or _RECEIVE_RATE)) != self.receive_codec.rate:
            self.receive_codec = linear_pcm(rate)
        yield from self._start_reply()
        self._transcript.add_audio(self._latest_reply, chunk.payload, self.receive_codec)
        yield chunk

    def _start_line(self) -> Iterator[Signal]:
        if self._line is None:
            self._line, pending = self._transcript.start_line(marks_step=False)
            yield pending

    def _start_reply(self) -> Iterator[Signal]:
        """The line's place is reserved first, in case its transcript is still to come."""
        if self._reply is None:
            yield from self._start_line()
            self._reply, pending = self._transcript.start_reply()
            self._latest_reply, self._replied_at = self._reply, now()
            yield pending

    def _end_turn(self, reason: Any) -> Iterator[Signal]:
        if self._reply is not None or not self._turn_has_calls:
            self._line = self._replied_at = None
        self._reply, self._turn_has_calls, self._ended_at = None, False, now()
        if reason == "MALFORMED_FUNCTION_CALL":
            yield LogGap("the model made a function call that Gemini could not read.")
        if reason not in _ORDINARY_TURN_ENDS:
            yield Notice(f"Gemini ended the model's turn early, for the reason {reason}.")

    def _read_tool_call(self, calls: Any) -> Iterator[Signal]:
        yield from self._start_line()
        yield self._transcript.mark()  # The call may end the session, and with it the turn.
        self._turn_has_calls = True
        batch: dict[str, dict[str, Any] | None] = {}
        for call in calls if isinstance(calls, list) else [None]:
            if not (isinstance(name := dig(call, "name"), str) and name):
                yield LogGap("Gemini sent a function call with no name.")
                continue
            self._calls += 1
            if (call_id := str(dig(call, "id") or f"linesim-{self._calls}")) not in self._batches:
                batch[call_id], self._batches[call_id] = None, batch
                yield ToolCall(call_id, name, dig(call, "args") or {})


def _tool_response(batch: dict[str, dict[str, Any] | None]) -> list[StreamMessage]:
    responses = list(batch.values())
    return [{"toolResponse": {"functionResponses": responses}}] if responses and all(responses) else []


def _declare(tool: dict[str, Any]) -> dict[str, Any]:
    """The Live API refuses JSON Schema, and an object with no properties."""
    parameters = _SchemaConverter(tool).convert(tool.get("parameters"), 0)
    declaration = {"name": tool["name"], "description": tool.get("description", "")}
    return declaration | ({"parameters": parameters} if parameters.get("properties") else {})


class _SchemaConverter:
    """Converts one tool's JSON Schema to Gemini's `Schema`, which has fewer keywords and no references."""

    def __init__(self, tool: dict[str, Any]) -> None:
        self._tool, self._nodes = tool, 0

    def convert(self, schema: Any, depth: int) -> dict[str, Any]:
        self._nodes += 1
        if depth > _MAX_SCHEMA_DEPTH or self._nodes > _MAX_SCHEMA_NODES:
            raise LinesimError(
                f'The parameters of the tool "{self._tool["name"]}" refer to themselves, or have over '
                f"{_MAX_SCHEMA_DEPTH} levels or {_MAX_SCHEMA_NODES:,} parts. Gemini needs simpler ones."
            )
        if not isinstance(schema, dict):
            return {}
        converted: dict[str, Any] = {}
        for part in self._included(schema):
            converted = merge_fields(converted, self.convert(part, depth + 1))
        own = {key: schema[key] for key in _PLAIN_SCHEMA_KEYS if key in schema}
        if properties := dig_dict(schema, "properties"):
            own["properties"] = {name: self.convert(each, depth + 1) for name, each in properties.items()}
        if "items" in schema:
            own["items"] = self.convert(schema["items"], depth + 1)
        converted = merge_fields(converted | self._types(schema, depth), own)
        values = [schema["const"]] if "const" in schema else _as_list(schema.get("enum"))
        if values and all(isinstance(value, str | None) for value in values):
            return converted | {"type": "STRING", "enum": [value for value in values if value is not None]}
        if values:  # Gemini has enumerations only of strings.
            allowed = f"One of {json.dumps(values, default=str)}."
            converted["description"] = f"{converted.get('description', '')} {allowed}".strip()
        return converted

    def _included(self, schema: dict[str, Any]) -> list[Any]:
        if not isinstance(reference := schema.get("$ref"), str):
            return _as_list(schema.get("allOf"))
        if (found := dig(self._tool["parameters"], *reference.split("/")[1:])) is None:
            raise LinesimError(
                f'The tool "{self._tool["name"]}" refers to {reference}, which it does not define.'
            )
        return [found, *_as_list(schema.get("allOf"))]

    def _types(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        alternatives = _as_list(schema.get("anyOf") or schema.get("oneOf"))
        options = [self.convert(each, depth + 1) for each in alternatives] or [
            {"type": str(name).upper()} for name in _as_list(schema.get("type"))
        ]
        kept = [option for option in options if option not in ({"type": "NULL"}, {"nullable": True})]
        nullable = {"nullable": True} if len(kept) < len(options) else {}
        return nullable | ({"anyOf": kept} if len(kept) > 1 else next(iter(kept), {}))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


TRANSPORT = platform_transport(GeminiLive)
