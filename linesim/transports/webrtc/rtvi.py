"""The data channel as Pipecat's SmallWebRTC uses it, and the conversion of a bot's RTVI messages into its log."""

import asyncio
import contextlib
import json
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Any

from aiortc import RTCDataChannel

from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_LOG_BYTES, dig, dig_dict, load_json
from linesim.transports.connection import Inbound
from linesim.transports.webrtc.sdp import MAX_MESSAGE_BYTES

_RTVI_LABEL = "rtvi-ai"
PEER_LEFT = {"type": "signalling", "message": {"type": "peerLeft"}}

Json = dict[str, Any]

# `end` is left out, because only linesim may log it.
_SERVER_MESSAGE_TYPES = ("heard", "said", "tool", "outcome", "timing", "retrieved", "error")
_ACTIONS = ("tool", "outcome")
_OBSERVER_PREFIXES = ("bot-", "user-", "llm-", "metrics")
_MAX_OPEN = 1000
_MAX_METRICS = 2000
_HIDDEN_TOOL_REASON = (
    "the bot hides a tool call's name or arguments. "
    'Set function_call_report_level={"*": "arguments"} in its RTVIObserverParams.'
)

_PING_S = 1.0  # Pipecat stops speaking after 3 s without a ping.
_FLUSH_S = 2.0
_RTVI_VERSION = "2.0.0"
_MAX_WAITING = 100


class DataChannel:
    """The data channel at either end. The answering end also takes key presses from it."""

    def __init__(
        self, channel: RTCDataChannel, inbound: Inbound, on_left: Callable[[], None], trace: bool
    ) -> None:
        self._channel, self._inbound, self._on_left, self._trace = channel, inbound, on_left, trace
        self._waiting: list[str] = []
        self._left = False
        channel.on("open", self._send_waiting)
        channel.on("message", self._receive)

    def send(self, message: Json) -> None:
        if len(self._waiting) < _MAX_WAITING:
            self._waiting.append(json.dumps(message))
        self._send_waiting()

    async def leave(self) -> None:
        if not self._inbound.ended.is_set():
            self.send(PEER_LEFT)
            await asyncio.sleep(0)  # aiortc sends from a task, which needs a turn of the loop.

    def _send_waiting(self) -> None:
        while self._waiting and self._channel.readyState == "open":
            text = self._waiting.pop(0)
            self._channel.send(text)
            if self._trace:
                self._inbound.trace("sent", text)

    def _receive(self, text: str | bytes) -> None:
        message = json_object(text) if len(text) <= MAX_MESSAGE_BYTES else None
        if message is None:
            self._handle_unreadable(text)
        elif message.get("label") == _RTVI_LABEL:
            self._handle_rtvi(message)
        elif message.get("type") == "signalling" and dig(message, "message", "type") == "peerLeft":
            if self._trace:
                self._inbound.trace("received", json.dumps(PEER_LEFT))
            self._left = True
            self._on_left()

    def _handle_unreadable(self, text: str | bytes) -> None:
        """Ignore the message, since a client's pings are not JSON."""

    def _handle_rtvi(self, message: Json) -> None:
        buttons = dig(message, "data", "buttons")
        if message.get("type") == "dtmf" and isinstance(buttons, list):
            for button in buttons:
                self._inbound.pressed(button if isinstance(button, str) else "")


class ClientChannel(DataChannel):
    """The data channel at the caller's end, which pings the bot, presses keys and collects the log."""

    def __init__(
        self, channel: RTCDataChannel, inbound: Inbound, on_left: Callable[[], None], trace: bool
    ) -> None:
        super().__init__(channel, inbound, on_left, trace)
        self.log = RtviLog(inbound)
        self._flush = rtvi_message("linesim-flush")
        self._flushed = False
        self._settled = asyncio.Event()
        self._presses: list[str] = []
        self._finished = False
        channel.on("close", self._settled.set)
        self.send(rtvi_message("client-ready", version=_RTVI_VERSION, about={"library": "linesim"}))

    async def ping(self) -> None:
        while True:
            if self._channel.readyState == "open" and not self._channel.bufferedAmount:
                self._channel.send("ping")
            await asyncio.sleep(_PING_S)

    def press(self, digit: str) -> None:
        message = rtvi_message("dtmf", buttons=[digit])
        self._presses = [*self._presses[-_MAX_WAITING:], message["id"]]
        self.send(message)

    async def leave(self) -> None:
        """Finish the log. No `peerLeft` is sent: a client closes DTLS instead, and Pipecat would log an error."""
        await self._flush_messages()
        self._finished = True
        if not (self._left or self._flushed):
            self.log.mark_incomplete(
                "the data channel ended with no sign that all of its messages had arrived."
            )
        if self._presses and not self.log.uses_rtvi:
            self._inbound.warn(
                "Keys were pressed as RTVI messages, but the bot speaks no RTVI and missed them."
            )
        self.log.finish()

    async def _flush_messages(self) -> None:
        """Send a message of an unknown type. The channel is ordered, so the bot's refusal follows all before it."""
        if self.log.uses_rtvi and not self._inbound.ended.is_set():
            self.send(self._flush)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_S):
                    await self._settled.wait()

    def _handle_unreadable(self, text: str | bytes) -> None:
        if text[:4] not in ("ping", "pong"):
            self.log.mark_incomplete(
                f"a message on the data channel is not JSON, or is over {MAX_MESSAGE_BYTES >> 10} kB."
            )

    def _handle_rtvi(self, message: Json) -> None:
        if message.get("id") == self._flush["id"]:
            self._flushed = True
            self._settled.set()
        elif message.get("type") == "error-response" and message.get("id") in self._presses:
            self._inbound.warn(
                "The bot refused a key press. Pipecat takes 0-9, * and # only, and an old one none."
            )
        elif not self._finished:
            self.log.handle(message)


class RtviLog:
    """Builds the agent's log from its RTVI messages."""

    def __init__(self, inbound: Inbound) -> None:
        self.uses_rtvi = False
        """Whether the bot has sent any RTVI at all."""
        self._inbound = inbound
        self._incomplete_reason: str | None = None
        self._bytes = 0
        self._kinds = Counter[str]()
        self._reported = Counter[tuple[str, int]]()
        self._logged = Counter[int]()
        self._is_version_1 = False
        self._has_observer = False
        self._announced_tools = 0
        self._running_tools: dict[str, Json] = {}
        self._segments: dict[str, str] = {}
        self._finished: set[str] = set()
        self._spoken_words: list[str] = []
        self._has_segments = False

    def handle(self, message: Json) -> None:
        self.uses_rtvi = True
        kind, data = message.get("type"), dig_dict(message, "data")
        self._has_observer |= kind != "bot-ready" and str(kind).startswith(_OBSERVER_PREFIXES)
        match kind:
            case "bot-ready":
                self._is_version_1 = str(data.get("version")).startswith(("0.", "1."))
            case "user-input" | "user-transcription":
                self._on_transcription(kind, data)
            case "bot-output":
                self._on_bot_output(data)
            case "bot-tts-text" if not self._has_segments and len(self._spoken_words) < _MAX_OPEN:
                self._spoken_words.append(_text(data.get("text"))[:_MAX_OPEN])
            case "bot-stopped-speaking" | "bot-interrupted":
                self._on_stopped_speaking(cut_off=kind == "bot-interrupted")
            case "llm-function-call-started":
                self._announced_tools += 1
            case "llm-function-call-in-progress" | "llm-function-call":
                self._on_tool_call(kind, data)
            case "llm-function-call-stopped":
                self._on_tool_stopped(data)
            case "error" | "error-response":
                self._log(kind, {"type": "error", "text": _text(data.get("error") or data.get("message"))})
            case "metrics" if data and self._kinds["timing"] < _MAX_METRICS:
                self._log(kind, {"type": "timing", "data": data})
            case "server-message" if (named := _text(data.get("type")).lower()) in _SERVER_MESSAGE_TYPES:
                self._log(kind, data | {"type": named})

    def mark_incomplete(self, reason: str) -> None:
        """Note that something may be missing from the log, which therefore gets no `end` event."""
        self._incomplete_reason = self._incomplete_reason or reason

    def finish(self) -> None:
        if not self.uses_rtvi:
            return
        self._on_stopped_speaking(cut_off=True)
        if self._announced_tools > 0:
            self.mark_incomplete(
                "the call ended before the bot gave the details of a tool call that it had announced."
            )
        if self._is_version_1 and not self._kinds["tool"]:
            self.mark_incomplete("the bot speaks RTVI 1, which need not report tool calls. Update Pipecat.")
        if not any(self._kinds[kind] for kind in ("heard", "said", "tool")):
            advice = "" if self._has_observer else " Is its RTVIObserver on?"
            self.mark_incomplete(f"the bot reported nothing that it heard, said or did.{advice}")
        if self._incomplete_reason is None:
            # Pipecat sends nothing at all for a tool whose report level is `disabled`.
            self._inbound.logged({"type": "end", "may_omit_tools": True})
        else:
            self._inbound.log = self._inbound.log or []
            self._inbound.warn(
                f"The log from RTVI cannot show what did not happen: {self._incomplete_reason}"
            )

    def _on_transcription(self, source: str, data: Json) -> None:
        spoken = data.get("input_type", "transcription") == "transcription"
        if spoken and data.get("final") is True and (text := _text(data.get("text"))):
            self._log(source, {"type": "heard", "text": text, "at": round(time.time(), 3)})

    def _on_bot_output(self, data: Json) -> None:
        """Handle a segment. It is sent when it is planned, again with each word, and again once it is spoken."""
        segment, status = str(data.get("segment_id"))[:40], data.get("spoken_status")
        if segment in self._finished or data.get("aggregated_by") in ("word", "token"):
            return
        if status == "completed" or data.get("spoken") is True:
            self._has_segments = True
            self._log_segment(segment, _text(data.get("text")))
        elif status == "in-progress" and len(self._segments) < _MAX_OPEN:
            self._has_segments = True
            spoken = _text(dig(data, "spoken_progress", "accumulated_text"))
            self._segments[segment] = spoken[:_MAX_OPEN]

    def _on_stopped_speaking(self, *, cut_off: bool) -> None:
        """Log what was said. Bots without segments (old ones, and speech-to-speech models) give only words."""
        if not self._has_segments and (text := " ".join(filter(None, self._spoken_words))):
            self._log("bot-output", {"type": "said", "text": text})
        self._spoken_words.clear()
        if cut_off:
            for segment, so_far in list(self._segments.items()):
                self._log_segment(segment, so_far)

    def _log_segment(self, segment: str, text: str) -> None:
        self._segments.pop(segment, None)
        if segment != "None" and len(self._finished) < MAX_EVENTS:
            self._finished.add(segment)
        if text:
            self._log("bot-output", {"type": "said", "text": text})

    def _on_tool_call(self, source: str, data: Json) -> None:
        name, args = _text(data.get("function_name")), data.get("arguments", data.get("args"))
        event = {"type": "tool", "name": name, "args": args}
        if source != "llm-function-call":
            call_id = str(data.get("tool_call_id"))[:200]
            if self._running_tools.get(call_id) == event:
                return
            self._announced_tools = max(self._announced_tools - 1, 0)
            if len(self._running_tools) < _MAX_OPEN and self._bytes < MAX_LOG_BYTES and name:
                self._running_tools[call_id] = event
        if not name or args is None:
            self.mark_incomplete(_HIDDEN_TOOL_REASON)
        if name:
            self._log(source, event)

    def _on_tool_stopped(self, data: Json) -> None:
        if self._running_tools.pop(str(data.get("tool_call_id"))[:200], None) is None:
            self.mark_incomplete("a tool call stopped whose details the bot never gave.")

    def _log(self, source: str, event: Json) -> None:
        """Log an event as often as any one kind of message reports it, since bots report it in several kinds."""
        try:
            facts = json.dumps({k: v for k, v in event.items() if k != "at"}, sort_keys=True)
        except RecursionError:
            return self.mark_incomplete("the bot sent an event that is nested too deep.")
        self._bytes += len(facts)
        if self._bytes > MAX_LOG_BYTES or self._kinds.total() >= MAX_EVENTS - 1:
            return self.mark_incomplete(
                f"the bot sent over {MAX_LOG_BYTES >> 20} MB or {MAX_EVENTS:,} events."
            )
        key = hash(facts)
        self._reported[source, key] += 1
        if self._reported[source, key] > self._logged[key]:
            self._logged[key] += 1
            self._kinds[event["type"]] += 1
            # The time is not rounded, since two equal tool calls at one time may be taken for one.
            self._inbound.logged({"at": time.time()} | event if event["type"] in _ACTIONS else event)
        return None


def json_object(text: str | bytes) -> Json | None:
    return found if isinstance(found := load_json(text), dict) else None


def rtvi_message(kind: str, **data: Any) -> Json:
    return {"label": _RTVI_LABEL, "type": kind, "id": uuid.uuid4().hex[:8], "data": data}


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""
