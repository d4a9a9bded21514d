"""Turns a bot's RTVI messages into the agent's log."""

import json
from collections import Counter
from typing import Any

from linesim.transports.agent_log.parse import MAX_EVENTS, MAX_LOG_BYTES
from linesim.transports.connection import Inbound
from linesim.transports.webrtc.messages import Json, part

_PUBLISHED = ("heard", "said", "tool", "outcome", "timing", "retrieved", "error")  # `end` is for us to say
_MAX_OPEN = 1000
_MAX_METRICS = 2000
_HIDDEN = (
    "the bot hides a tool call's name or arguments. "
    'Set function_call_report_level={"*": "arguments"} in its RTVIObserverParams.'
)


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
        kind, data = message.get("type"), part(message, "data")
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
            self._segments[segment] = _text(part(data, "spoken_progress").get("accumulated_text"))[:_MAX_OPEN]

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
