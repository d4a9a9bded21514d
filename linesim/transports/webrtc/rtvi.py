"""Turns a bot's RTVI messages into the agent's log.

The JSON that Pipecat's SmallWebRTC and RTVI exchange.

The data channel as Pipecat's SmallWebRTC uses it: pings, `peerLeft`, and RTVI.
"""

import asyncio
import contextlib
import json
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Any

from aiortc import RTCDataChannel

from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_LOG_BYTES
from linesim.transports.connection import Inbound
from linesim.transports.webrtc.sdp import MAX_MESSAGE_BYTES

CALL_ID_KEY = "linesim_call_id"
RTVI_LABEL = "rtvi-ai"
PEER_LEFT = {"type": "signalling", "message": {"type": "peerLeft"}}

Json = dict[str, Any]

_PUBLISHED = ("heard", "said", "tool", "outcome", "timing", "retrieved", "error")  # `end` is for us to say
_MAX_OPEN = 1000
_MAX_METRICS = 2000
_HIDDEN = (
    "the bot hides a tool call's name or arguments. "
    'Set function_call_report_level={"*": "arguments"} in its RTVIObserverParams.'
)

_PING_S = 1.0  # Pipecat stops speaking after 3 s without one
_FLUSH_S = 2.0
_RTVI_VERSION = "2.0.0"
_MAX_WAITING = 100


def json_object(text: str | bytes) -> Json | None:
    try:
        found = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def nested_object(message: Json, key: str) -> Json:
    """An inner object, or an empty one where the far end put something else."""
    inner = message.get(key)
    return inner if isinstance(inner, dict) else {}


def rtvi_message(kind: str, **data: Any) -> Json:
    return {"label": RTVI_LABEL, "type": kind, "id": uuid.uuid4().hex[:8], "data": data}


class RtviLog:
    def __init__(self, inbound: Inbound) -> None:
        self.spoken = False
        """Whether the bot has sent any RTVI at all."""
        self._inbound = inbound
        self._doubt: str | None = None
        self._bytes = 0
        self._kinds = Counter[str]()
        self._told = Counter[tuple[str, int]]()
        self._logged = Counter[int]()
        self._old = False
        self._announced = 0
        self._running: dict[str, Json] = {}
        self._segments: dict[str, str] = {}
        self._finished: set[str] = set()
        self._voiced: list[str] = []
        self._has_segments = False

    def take(self, message: Json) -> None:
        self.spoken = True
        kind, data = message.get("type"), nested_object(message, "data")
        match kind:
            case "bot-ready":
                self._old = str(data.get("version")).startswith(("0.", "1."))
            case "user-input" | "user-transcription":
                self._heard(kind, data)
            case "bot-output":
                self._output(data)
            case "bot-tts-text" if not self._has_segments and len(self._voiced) < _MAX_OPEN:
                self._voiced.append(_text(data.get("text"))[:_MAX_OPEN])
            case "bot-stopped-speaking" | "bot-interrupted":
                self._stopped_speaking(cut_off=kind == "bot-interrupted")
            case "llm-function-call-started":
                self._announced += 1
            case "llm-function-call-in-progress" | "llm-function-call":
                self._tool(kind, data)
            case "llm-function-call-stopped":
                self._tool_stopped(data)
            case "error" | "error-response":
                self._log(kind, {"type": "error", "text": _text(data.get("error") or data.get("message"))})
            case "metrics" if data and self._kinds["timing"] < _MAX_METRICS:
                self._log(kind, {"type": "timing", "data": data})
            case "server-message" if (named := _text(data.get("type")).lower()) in _PUBLISHED:
                self._log(kind, data | {"type": named})

    def doubt(self, reason: str) -> None:
        """Something may be missing from the log, which therefore gets no `end`."""
        self._doubt = self._doubt or reason

    def finish(self) -> None:
        if not self.spoken:
            return
        self._stopped_speaking(cut_off=True)
        if self._announced > 0:
            self.doubt("the call ended before the bot gave the details of a tool call that it had announced.")
        if self._old and not self._kinds["tool"]:
            self.doubt("the bot speaks RTVI 1, which need not report tool calls. Update Pipecat.")
        if not any(self._kinds[kind] for kind in ("heard", "said", "tool")):
            self.doubt("the bot reported nothing that it heard, said or did. Is its RTVIObserver on?")
        if self._doubt is None:
            # Pipecat sends nothing at all for a tool whose report level is `disabled`.
            self._inbound.logged({"type": "end", "may_omit_tools": True})
        else:
            self._inbound.log = self._inbound.log or []
            self._inbound.warn(f"The log from RTVI cannot show what did not happen: {self._doubt}")

    def _heard(self, source: str, data: Json) -> None:
        spoken = data.get("input_type", "transcription") == "transcription"
        if spoken and data.get("final") is True and (text := _text(data.get("text"))):
            self._log(source, {"type": "heard", "text": text})

    def _output(self, data: Json) -> None:
        """A segment comes as it is planned, again with each word, and again when it has been spoken."""
        segment, status = str(data.get("segment_id"))[:40], data.get("spoken_status")
        if segment in self._finished or data.get("aggregated_by") in ("word", "token"):
            return
        if status == "completed" or data.get("spoken") is True:
            self._has_segments = True
            self._said(segment, _text(data.get("text")))
        elif status == "in-progress" and len(self._segments) < _MAX_OPEN:
            self._has_segments = True
            self._segments[segment] = _text(nested_object(data, "spoken_progress").get("accumulated_text"))[
                :_MAX_OPEN
            ]

    def _stopped_speaking(self, *, cut_off: bool) -> None:
        """Bots with no segments (old ones, and speech-to-speech models) give only the words that they voice."""
        if not self._has_segments and (text := " ".join(filter(None, self._voiced))):
            self._log("bot-output", {"type": "said", "text": text})
        self._voiced.clear()
        if cut_off:
            for segment, so_far in list(self._segments.items()):
                self._said(segment, so_far)

    def _said(self, segment: str, text: str) -> None:
        self._segments.pop(segment, None)
        if segment != "None" and len(self._finished) < MAX_EVENTS:
            self._finished.add(segment)
        if text:
            self._log("bot-output", {"type": "said", "text": text})

    def _tool(self, source: str, data: Json) -> None:
        name, args = _text(data.get("function_name")), data.get("arguments", data.get("args"))
        event = {"type": "tool", "name": name, "args": args}
        if source != "llm-function-call":
            call_id = str(data.get("tool_call_id"))[:200]
            if self._running.get(call_id) == event:
                return
            self._announced = max(self._announced - 1, 0)
            if len(self._running) < _MAX_OPEN and self._bytes < MAX_LOG_BYTES and name:
                self._running[call_id] = event
        if not name or args is None:
            self.doubt(_HIDDEN)
        if name:
            self._log(source, event)

    def _tool_stopped(self, data: Json) -> None:
        if self._running.pop(str(data.get("tool_call_id"))[:200], None) is None:
            self.doubt("a tool call stopped whose details the bot never gave.")

    def _log(self, source: str, event: Json) -> None:
        """Bots tell of one thing in several kinds of message, so it happened as often as any one kind says."""
        try:
            facts = json.dumps({k: v for k, v in event.items() if k != "at"}, sort_keys=True)
        except RecursionError:
            return self.doubt("the bot sent an event that is nested too deep.")
        self._bytes += len(facts)
        if self._bytes > MAX_LOG_BYTES or self._kinds.total() >= MAX_EVENTS - 1:
            return self.doubt(f"the bot sent over {MAX_LOG_BYTES >> 20} MB or {MAX_EVENTS:,} events.")
        key = hash(facts)
        self._told[source, key] += 1
        if self._told[source, key] > self._logged[key]:
            self._logged[key] += 1
            self._kinds[event["type"]] += 1
            self._inbound.logged(event)
        return None


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


class DataChannel:
    """What both ends do. The answering end also takes key presses."""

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
            await asyncio.sleep(0)  # aiortc sends from a task

    def _send_waiting(self) -> None:
        while self._waiting and self._channel.readyState == "open":
            text = self._waiting.pop(0)
            self._channel.send(text)
            if self._trace:
                self._inbound.trace("sent", text)

    def _receive(self, text: str | bytes) -> None:
        message = json_object(text) if len(text) <= MAX_MESSAGE_BYTES else None
        if message is None:
            self._unreadable(text)
        elif message.get("label") == RTVI_LABEL:
            self._rtvi(message)
        elif (
            message.get("type") == "signalling"
            and nested_object(message, "message").get("type") == "peerLeft"
        ):
            if self._trace:
                self._inbound.trace("received", json.dumps(PEER_LEFT))
            self._left = True
            self._on_left()

    def _unreadable(self, text: str | bytes) -> None:
        """A client's pings are not JSON."""

    def _rtvi(self, message: Json) -> None:
        buttons = nested_object(message, "data").get("buttons")
        if message.get("type") == "dtmf" and isinstance(buttons, list):
            for button in buttons:
                self._inbound.pressed(button if isinstance(button, str) else "")


class ClientChannel(DataChannel):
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
        """A client hangs up by closing DTLS. Pipecat takes no `peerLeft` from one, and would log an error."""
        await self._catch_up()
        self._finished = True
        if not (self._left or self._flushed):
            self.log.doubt("the data channel ended with no sign that all of its messages had arrived.")
        if self._presses and not self.log.spoken:
            self._inbound.warn(
                "Keys were pressed as RTVI messages, but the bot speaks no RTVI and missed them."
            )
        self.log.finish()

    async def _catch_up(self) -> None:
        """RTVI refuses a message of an unknown type. The channel is ordered, so the refusal follows all before it."""
        if self.log.spoken and not self._inbound.ended.is_set():
            self.send(self._flush)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_S):
                    await self._settled.wait()

    def _unreadable(self, text: str | bytes) -> None:
        if text[:4] not in ("ping", "pong"):
            self.log.doubt(
                f"a message on the data channel is not JSON, or is over {MAX_MESSAGE_BYTES >> 10} kB."
            )

    def _rtvi(self, message: Json) -> None:
        if message.get("id") == self._flush["id"]:
            self._flushed = True
            self._settled.set()
        elif message.get("type") == "error-response" and message.get("id") in self._presses:
            self._inbound.warn(
                "The bot refused a key press. Pipecat takes 0-9, * and # only, and an old one none."
            )
        elif not self._finished:
            self.log.take(message)
