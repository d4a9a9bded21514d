"""Deepgram's Voice Agent API, which runs a prompt and tools on a recogniser, a model and a voice."""

import json
from collections.abc import Iterator
from typing import Any

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.agent_log.parse import load_json
from linesim.transports.connection import Inbound, Target
from linesim.transports.platforms.call import platform_transport
from linesim.transports.platforms.platform import Platform, SocketRequest
from linesim.transports.websocket.signals import (
    AudioChunk,
    Clear,
    Logged,
    Reply,
    ServiceFailure,
    Signal,
    StreamMessage,
    StreamStart,
    ToolCall,
    ToolResult,
)

_RATE = 16_000


class DeepgramAgent(Platform):
    """One conversation with an agent that its `Settings` message describes."""

    scheme, title = "deepgram-agent", "Deepgram"
    key_variables = ("DEEPGRAM_API_KEY",)
    url_variable, default_url = "DEEPGRAM_AGENT_URL", "wss://agent.deepgram.com"
    takes_prompt = True
    wire, receive_codec = WireFormat(linear_pcm(_RATE), reliable=True), linear_pcm(_RATE)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._model = self.read_name("gpt-4o-mini")
        headers = target.settings.headers | {"Authorization": f"Token {self.read_key()}"}
        self._request = SocketRequest(f"{self.read_base_url(socket=True)}/v1/agent/converse", headers)

    async def locate(self, inbound: Inbound) -> SocketRequest:
        return self._request

    def write(self, signal: Signal) -> list[StreamMessage]:
        match signal:
            case AudioChunk(payload):
                return [payload]
            case ToolResult(call, result, is_error):
                content = json.dumps({"error": result} if is_error else result)
                return [
                    {"type": "FunctionCallResponse", "id": call.id, "name": call.name, "content": content}
                ]
        return []

    def read(self, message: StreamMessage) -> Iterator[Signal]:
        match message:
            case bytes():
                yield AudioChunk(message)
            case {"type": "Welcome"}:
                yield Reply(self._settings())
            case {"type": "SettingsApplied"}:
                yield StreamStart()
            case {"type": "UserStartedSpeaking"}:
                yield Clear()
            case {"type": "ConversationText", "role": "user" | "assistant" as role, "content": str(text)}:
                yield Logged({"type": "heard" if role == "user" else "said", "text": text})
            case {"type": "FunctionCallRequest", "functions": list(functions)}:
                for function in functions:
                    yield from _function_call(function)
            case {"type": "Error", "description": str(text)}:
                yield ServiceFailure(f"Deepgram reported an error: {text}")

    def _settings(self) -> dict[str, Any]:
        settings, audio = self.target.settings, {"encoding": "linear16", "sample_rate": _RATE}
        think = {"provider": {"type": "open_ai", "model": self._model}, "functions": settings.tools or []}
        return {
            "type": "Settings",
            "audio": {"input": audio, "output": audio | {"container": "none"}},
            "agent": {"think": think | {"prompt": settings.prompt or ""}},
        }


def _function_call(function: Any) -> Iterator[Signal]:
    match function:
        case {"id": str(call_id), "name": str(name), "arguments": str(arguments), "client_side": True}:
            yield ToolCall(call_id, name, load_json(arguments))
        case {"name": str(name), "arguments": str(arguments)}:
            yield Logged({"type": "tool", "name": name, "args": load_json(arguments)})


TRANSPORT = platform_transport(DeepgramAgent)
