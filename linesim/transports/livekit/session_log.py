"""Builds the agent's log from the events of its session or, if it sends none, from its transcriptions."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError
from livekit.protocol import models
from livekit.protocol.agent_pb import agent_session as session

from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_LOG_BYTES, MAX_TEXT, load_json
from linesim.transports.connection import Inbound
from linesim.transports.livekit.rooms import CALLER_IDENTITY
from linesim.transports.livekit.streams import DataStream, StreamReader, byte_stream

SESSION_TOPIC, TRANSCRIPTION_TOPIC = "lk.agent.session", "lk.transcription"

_HISTORY_TIMEOUT_S = 2.0
_IN_FLIGHT_S = 0.3  # Data takes another path than the signalling that ends the call, and may come after it.
_STAGES = ("transcription_delay", "end_of_turn_delay", "llm_node_ttft", "tts_node_ttfb")
_NO_SESSION = (
    f"the agent sent no events on {SESSION_TOPIC}, so its tool calls are not known. "
    "Update livekit-agents, and do not start the session with session_host=False."
)


class SessionLog:
    """Reads the agent's data streams. `send` sends a packet to the agent."""

    def __init__(self, inbound: Inbound, send: Callable[[models.DataPacket], None]) -> None:
        self._log, self._send = InCallLog(inbound), send
        self._streams = StreamReader((SESSION_TOPIC, TRANSCRIPTION_TOPIC), self._on_broken_stream)
        self._fallback = _FallbackEvents()
        self._has_session = self._has_history = False
        self._state = session.AS_INITIALIZING
        self._request_id = ""
        self._history_came = asyncio.Event()
        self._tool_calls: set[int] = set()
        self._running_tools: set[int] = set()

    def read(self, packet: models.DataPacket) -> None:
        if (stream := self._streams.read(packet)) is None:
            return
        if stream.topic == TRANSCRIPTION_TOPIC:
            if not self._has_session:
                self._fallback.add_transcription(stream)
            return
        try:
            message = session.AgentSessionMessage.FromString(bytes(stream.content))
        except DecodeError:
            self._on_broken_stream(SESSION_TOPIC)
            return
        if message.HasField("event"):
            self._begin_session()
            self._on_event(message.event)
        elif message.response.HasField("get_chat_history"):
            self._on_history(message.response)

    def add_rpc(self, method: str, payload: str) -> None:
        """Log a request to the caller. It counts as a tool call only if the agent does not report its tools."""
        event = {"name": method, "args": _arguments(payload)}
        if self._has_session:
            self._log.add({"type": "x-rpc"} | event)
        else:
            self._fallback.add(secrets.token_hex(8), {"type": "tool"} | event, len(method) + len(payload))

    def mark_incomplete(self, reason: str) -> None:
        self._log.mark_incomplete(reason)

    async def finish_after_caller(self) -> None:
        """End the log while the agent is still there. Its history shows any tool call that we have not yet seen."""
        if self._has_session:
            self._request_history()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HISTORY_TIMEOUT_S):
                    await self._history_came.wait()
            if not self._history_came.is_set():
                self.mark_incomplete("the agent did not send its chat history when the call ended.")
            # Some versions report a tool call, in an event and in the history, only once it has returned.
            if self._state == session.AS_THINKING and not self._running_tools:
                self.mark_incomplete(
                    "the call ended while the agent was thinking, and it may have been in a tool."
                )
        self.finish()

    async def finish_after_agent(self) -> None:
        """End the log once the agent has hung up. A tool that ends the call at once may never be reported."""
        await asyncio.sleep(_IN_FLIGHT_S)
        if self._state in (session.AS_THINKING, session.AS_SPEAKING) and not self._running_tools:
            self.mark_incomplete(
                "the agent left in the middle of a reply, so its last tool call may not have been reported."
            )
        if self._has_session and not self._has_history:
            self.mark_incomplete("the agent left before it had sent its chat history.")
        if self._streams.is_reading(SESSION_TOPIC):
            self._on_broken_stream(SESSION_TOPIC)
        self.finish()

    def finish(self) -> None:
        """End the log. An agent that reported nothing at all has none."""
        if not self._has_session:
            if not self._fallback.events:
                return
            for event in self._fallback.events.values():
                self._log.add(event)
            self.mark_incomplete(_NO_SESSION)
        self._log.finish()

    def _begin_session(self) -> None:
        """On the first event, ask for the history, since the session may have begun before the caller joined."""
        if not self._has_session:
            self._has_session = True
            self._request_history()

    def _request_history(self) -> None:
        self._request_id = secrets.token_hex(8)
        self._history_came.clear()
        request = session.SessionRequest(
            request_id=self._request_id, get_chat_history=session.SessionRequest.GetChatHistory()
        )
        content = session.AgentSessionMessage(request=request).SerializeToString()
        for packet in byte_stream(SESSION_TOPIC, content):
            self._send(packet)

    def _on_history(self, response: session.SessionResponse) -> None:
        for item in response.get_chat_history.items:
            if item.HasField("function_call"):
                self._add_tool_call(item.function_call, is_late=True)
        self._has_history = True
        if response.request_id == self._request_id:
            self._history_came.set()

    def _on_event(self, event: session.AgentSessionEvent) -> None:
        match event.WhichOneof("event"):
            case "agent_state_changed":
                self._state = event.agent_state_changed.new_state
            case "user_input_transcribed" if event.user_input_transcribed.is_final:
                self._add_text("heard", event.user_input_transcribed.transcript)
            case "conversation_item_added":
                self._on_item(event.conversation_item_added.item)
            case "tool_execution_updated":
                self._on_tool_update(event.tool_execution_updated)
            case "function_tools_started":
                for call in event.function_tools_started.function_calls:
                    self._add_tool_call(call)
            case "function_tools_executed":
                for call in event.function_tools_executed.function_calls:
                    self._running_tools.discard(self._add_tool_call(call))
            case "error":
                self._add_text("error", event.error.message)

    def _on_item(self, item: session.ChatContext.ChatItem) -> None:
        match item.WhichOneof("item"):
            case "message":
                message = item.message
                if message.role == session.ASSISTANT:
                    self._add_text("said", " ".join(part.text for part in message.content))
                for stage in _STAGES:
                    if 0 < (seconds := getattr(message.metrics, stage)) < 3600:
                        self._log.add({"type": "timing", "stage": stage, "ms": round(seconds * 1000)})
            case "function_call":
                self._add_tool_call(item.function_call)
            case "agent_handoff":
                self._log.add({"type": "x-handoff", "name": item.agent_handoff.new_agent_id})

    def _on_tool_update(self, update: session.AgentSessionEvent.ToolExecutionUpdated) -> None:
        if update.HasField("started"):
            key = self._add_tool_call(update.started.function_call)
            if key in self._tool_calls:
                self._running_tools.add(key)
        elif update.HasField("ended"):
            self._running_tools.discard(hash(update.ended.call_id))

    def _add_tool_call(self, call: session.FunctionCall, *, is_late: bool = False) -> int:
        """Log the call once, however many events report it, and return its key. A late one keeps its own time."""
        key = hash(call.call_id or (call.name, call.arguments))
        if key not in self._tool_calls:
            if len(self._tool_calls) < MAX_EVENTS:
                self._tool_calls.add(key)
            event: dict[str, Any] = {"type": "tool", "name": call.name, "args": _arguments(call.arguments)}
            if is_late and call.HasField("created_at"):
                event["at"] = call.created_at.seconds + call.created_at.nanos / 1e9
            self._log.add(event)
        return key

    def _add_text(self, kind: str, text: str) -> None:
        if text := text.strip():
            self._log.add({"type": kind, "text": text[:MAX_TEXT]})

    def _on_broken_stream(self, topic: str) -> None:
        if topic == SESSION_TOPIC:
            self._begin_session()
            self.mark_incomplete("one of the agent's events did not arrive whole, or could not be read.")


class _FallbackEvents:
    """The events that stand in for a session's. They are held back, since a session would report them again."""

    def __init__(self) -> None:
        self.events: dict[str, dict[str, Any]] = {}
        self._bytes = 0

    def add(self, key: str, event: dict[str, Any], size: int) -> None:
        self._bytes += len(key) + size
        if self._bytes <= MAX_LOG_BYTES and len(self.events) < MAX_EVENTS:
            self.events[key] = {"at": round(time.time(), 3)} | event

    def add_transcription(self, stream: DataStream) -> None:
        """The agent sends the caller's words in the caller's name, again and again until they are final."""
        is_callers = stream.sender == CALLER_IDENTITY
        text = stream.content.decode(errors="replace").strip()[:MAX_TEXT]
        if text and (not is_callers or stream.attributes.get("lk.transcription_final") == "true"):
            event = {"type": "heard" if is_callers else "said", "text": text}
            self.add(stream.attributes.get("lk.segment_id", stream.id), event, len(text))


def _arguments(text: str) -> Any:
    parsed = load_json(text or "{}")
    return text if parsed is None else parsed
