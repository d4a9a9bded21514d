"""Converts a Pipecat bot's RTVI messages into the agent's log."""

import json
import time
from collections import Counter
from typing import Any

from linesim.transports.agent_log.in_call import InCallLog
from linesim.transports.agent_log.parse import MAX_EVENTS, dig, dig_dict

Json = dict[str, Any]

# `end` is left out, because only linesim may log it.
_SERVER_MESSAGE_TYPES = ("heard", "said", "tool", "outcome", "transfer", "timing", "retrieved", "error")
_OBSERVER_PREFIXES = ("bot-", "user-", "llm-", "metrics")
_MAX_OPEN = 1000
_MAX_METRICS = 2000
_HIDDEN_TOOL_REASON = (
    "the bot hides a tool call's name or arguments. "
    'Set function_call_report_level={"*": "arguments"} in its RTVIObserverParams.'
)


class RtviLog:
    """Builds the agent's log from its RTVI messages."""

    def __init__(self, log: InCallLog) -> None:
        self.uses_rtvi = False
        """Whether the bot has sent any RTVI at all."""
        self._log = log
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
                self._report(kind, {"type": "error", "text": _text(data.get("error") or data.get("message"))})
            case "metrics" if data and self._kinds["timing"] < _MAX_METRICS:
                self._report(kind, {"type": "timing", "data": data})
            case "server-message" if (named := _text(data.get("type")).lower()) in _SERVER_MESSAGE_TYPES:
                self._report(kind, data | {"type": named})

    def mark_incomplete(self, reason: str) -> None:
        """Note that something may be missing from the log, which therefore gets no `end` event."""
        self._log.mark_incomplete(reason)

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
        # Pipecat sends nothing at all for a tool whose report level is `disabled`.
        self._log.finish(may_omit_tools=True)

    def _on_transcription(self, source: str, data: Json) -> None:
        spoken = data.get("input_type", "transcription") == "transcription"
        if spoken and data.get("final") is True and (text := _text(data.get("text"))):
            self._report(source, {"type": "heard", "text": text})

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
            self._report("bot-output", {"type": "said", "text": text})
        self._spoken_words.clear()
        if cut_off:
            for segment, so_far in list(self._segments.items()):
                self._log_segment(segment, so_far)

    def _log_segment(self, segment: str, text: str) -> None:
        self._segments.pop(segment, None)
        if segment != "None" and len(self._finished) < MAX_EVENTS:
            self._finished.add(segment)
        if text:
            self._report("bot-output", {"type": "said", "text": text})

    def _on_tool_call(self, source: str, data: Json) -> None:
        name, args = _text(data.get("function_name")), data.get("arguments", data.get("args"))
        event = {"type": "tool", "name": name, "args": args}
        if source != "llm-function-call":
            call_id = str(data.get("tool_call_id"))[:200]
            if self._running_tools.get(call_id) == event:
                return
            self._announced_tools = max(self._announced_tools - 1, 0)
            if len(self._running_tools) < _MAX_OPEN and not self._log.is_full and name:
                self._running_tools[call_id] = event
        if not name or args is None:
            self.mark_incomplete(_HIDDEN_TOOL_REASON)
        if name:
            self._report(source, event)

    def _on_tool_stopped(self, data: Json) -> None:
        if self._running_tools.pop(str(data.get("tool_call_id"))[:200], None) is None:
            self.mark_incomplete("a tool call stopped whose details the bot never gave.")

    def _report(self, source: str, event: Json) -> None:
        """Log an event as often as any one kind of message reports it, since bots report it in several kinds."""
        if self._log.is_full:
            return
        try:
            key = hash(json.dumps({k: v for k, v in event.items() if k != "at"}, sort_keys=True))
        except RecursionError:
            self.mark_incomplete("the bot sent an event that is nested too deep.")
            return
        self._reported[source, key] += 1
        if self._reported[source, key] > self._logged[key]:
            self._logged[key] += 1
            self._kinds[event["type"]] += 1
            # The time is not rounded, since two equal tool calls at one time may be taken for one.
            self._log.add({"at": time.time()} | event)


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""
