"""Deepgram's Voice Agent API, which runs a prompt and tools on a recogniser, a model and a voice."""

import json
import re
from collections.abc import Iterator
from typing import Any

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import load_json
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.call import platform_transport
from linesim.transports.platforms.platform import Platform, SocketRequest, merge_fields
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    InvalidMessage,
    LogGap,
    Logged,
    Notice,
    Reply,
    ServiceFailure,
    Signal,
    StreamMessage,
    StreamStart,
    ToolCall,
    ToolCancelled,
    ToolResult,
)

_RATE = 16_000
_DEFAULT_MODEL = "open_ai/gpt-4o-mini"
_SAVED_AGENT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LATENCY_STAGES = {"stt_latency": "stt", "ttt_token_latency": "llm", "tts_latency": "tts"}


class DeepgramAgent(Platform):
    """One conversation with an agent that is saved at Deepgram, or that the `Settings` message describes."""

    scheme, title = "deepgram-agent", "Deepgram"
    key_variables = ("DEEPGRAM_API_KEY",)
    url_variable, default_url = "DEEPGRAM_AGENT_URL", "wss://agent.deepgram.com"
    takes_prompt = True
    wire, receive_codec = WireFormat(linear_pcm(_RATE), reliable=True), linear_pcm(_RATE)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        has_name = bool(target.address.partition(":")[2].strip())
        self._name = self.read_name(_DEFAULT_MODEL) if has_name else target.settings.model or _DEFAULT_MODEL
        headers = target.settings.headers | {"Authorization": f"Token {self.read_key()}"}
        self._request = SocketRequest(f"{self.read_base_url(socket=True)}/v1/agent/converse", headers)
        self._has_sent_settings = False

    async def locate(self, inbound: Inbound) -> SocketRequest:
        return self._request

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case ToolResult(call, result, is_error):
                content = json.dumps({"error": result} if is_error else result, default=str)
                response = {"id": call.id, "name": call.name, "content": content}
                return [{"type": "FunctionCallResponse", **response}]
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        match message:
            case bytes():
                yield AudioChunk(message)
            case {"type": "Welcome"} if not self._has_sent_settings:
                self._has_sent_settings = True
                yield Reply(self._settings())
            case {"type": "SettingsApplied"}:
                yield StreamStart()
            case {"type": "UserStartedSpeaking"}:
                yield Clear()
            case {"type": "ConversationText", "role": "user" | "assistant" as role, "content": str(text)}:
                yield Logged({"type": "heard" if role == "user" else "said", "text": text})
            case {"type": "FunctionCallRequest", "functions": list(functions)}:
                yield from map(_function_call, functions)
            case {"type": "FunctionCallRequest"}:
                yield _function_call(None)
            case {"type": "FunctionCallCancelled", "functions": list(functions)}:
                yield from (
                    ToolCancelled(str(each.get("id"))) for each in functions if isinstance(each, dict)
                )
            case {"type": "LatencyReport"}:
                for key, stage in _LATENCY_STAGES.items():
                    if isinstance(seconds := message.get(key), int | float) and 0 <= seconds < 3600:
                        yield Logged({"type": "timing", "stage": stage, "ms": round(1000 * seconds)})
            case {"type": "Warning", "description": str(text)}:
                yield Notice(f"Deepgram warned: {text}")
            case {"type": "Error"}:
                yield ServiceFailure(f"Deepgram reported {message.get('code')}: {message.get('description')}")
            case {"type": "ConversationText", "role": "user" | "assistant"}:
                raise InvalidMessage("a ConversationText with no content")

    def _settings(self) -> dict[str, Any]:
        audio = {"encoding": "linear16", "sample_rate": _RATE}
        message = {
            "type": "Settings",
            "tags": ["linesim"],
            "audio": {"input": audio, "output": audio | {"container": "none"}},
            "agent": self._name if _SAVED_AGENT_ID.fullmatch(self._name) else self._agent(),
        }
        return merge_fields(message, self.target.settings.extra_body)

    def _agent(self) -> dict[str, Any]:
        settings = self.target.settings
        provider, _, model = self._name.partition("/") if "/" in self._name else ("open_ai", "", self._name)
        think = {
            "provider": {"type": provider, "model": model},
            "prompt": settings.prompt,
            "functions": settings.tools,
        }
        speak = (
            {"speak": {"provider": {"type": "deepgram", "model": settings.voice}}} if settings.voice else {}
        )
        return {"think": {key: value for key, value in think.items() if value}} | speak


def _function_call(function: Any) -> Signal:
    match function:
        case {"id": str(call_id), "name": str(name), "arguments": str(arguments), "client_side": True}:
            return ToolCall(call_id, name, load_json(arguments))
        case {"name": str(name), "arguments": str(arguments)}:
            return Logged({"type": "tool", "name": name, "args": load_json(arguments)})
    return LogGap("Deepgram sent a function call with no name or no arguments.")


TRANSPORT = platform_transport(DeepgramAgent)
