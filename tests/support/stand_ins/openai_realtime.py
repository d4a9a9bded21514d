"""A stand-in for OpenAI's Realtime API."""

import asyncio
import base64
import itertools
import json

from linesim.line.codecs import PCMA, PCMU, linear_pcm
from linesim.line.network import WireFormat
from tests.support.stand_ins.base import KEY, ModelStandIn, ModelStandInCall

_CODECS = {"audio/pcm": linear_pcm(24_000), "audio/pcmu": PCMU, "audio/pcma": PCMA}


class OpenAICall(ModelStandInCall):
    """Audio that is sent begins a response if none is active. `said`, `heard` and a tool call end it."""

    wire, caller_codec = WireFormat(_CODECS["audio/pcm"], reliable=True), _CODECS["audio/pcm"]

    def opening(self):
        self._ids, self._results, self._resumed = itertools.count(1), {}, asyncio.Event()
        self._resumed.set()
        self._response = self._item = None
        self.audio_bytes = {}
        if (key := self.request.headers.get("Authorization", "").removeprefix("Bearer ")) == KEY:
            self.emit("session.created", session={"type": "realtime"})
        else:
            self.error("invalid_api_key", f"Incorrect API key provided: {key}.")
            self.close_soon(3000, "invalid_request_error.invalid_api_key")

    def emit(self, kind, **fields):
        self.write({"type": kind, "event_id": f"event_{next(self._ids)}", **fields})

    def error(self, code, message, **fields):
        self.emit(
            "error", error={"type": "invalid_request_error", "code": code, "message": message, **fields}
        )

    def handle(self, message):
        match message["type"]:
            case "session.update":
                audio = message["session"]["audio"]
                self.caller_codec = _CODECS[audio["input"]["format"]["type"]]
                self.wire = WireFormat(_CODECS[audio["output"]["format"]["type"]], reliable=True)
                self.emit("session.updated", session=message["session"])
                self.started.set()
            case "input_audio_buffer.append":
                self.play(base64.b64decode(message["audio"]))
            case "conversation.item.create":
                self._results[message["item"]["call_id"]] = message["item"]["output"]
            case "conversation.item.truncate" if message["audio_end_ms"] > self.audio_ms(message["item_id"]):
                self.error(
                    "invalid_value", "The audio is shorter than that.", event_id=message.get("event_id")
                )
            case "response.create" if self._response:
                self.error("conversation_already_has_active_response", "A response is in progress.")
            case "response.create":
                self.begin_response()
                self._resumed.set()

    def audio_ms(self, item_id):
        codec = self.wire.codec
        return 1000 * self.audio_bytes[item_id] / codec.rate / (2 if codec.name == "pcm" else 1)

    def begin_response(self):
        if self._response is None:
            self._response = f"resp_{next(self._ids)}"
            self.emit("response.created", response={"id": self._response, "status": "in_progress"})

    def end_response(self, status="completed", output=(), **details):
        if self._response is not None:
            response = {"id": self._response, "status": status, "output": list(output)}
            self.emit("response.done", response=response | {"status_details": {"type": status, **details}})
        self._response = self._item = None

    def _place(self):
        self.begin_response()
        self._item = self._item or f"item_{next(self._ids)}"
        return {"response_id": self._response, "item_id": self._item, "output_index": 0, "content_index": 0}

    def send(self, packet):
        if self._resumed.is_set():
            self.emit(
                "response.output_audio.delta",
                delta=base64.b64encode(packet.payload).decode(),
                **self._place(),
            )
            self.audio_bytes[self._item] = self.audio_bytes.get(self._item, 0) + len(packet.payload)

    def clear(self):
        self.emit("input_audio_buffer.speech_started", item_id="item_caller", audio_start_ms=0)
        self.end_response("cancelled", reason="turn_detected")
        self.emit("input_audio_buffer.speech_stopped", item_id="item_caller", audio_end_ms=0)

    def commit(self):
        """Ends the caller's turn, and returns its item."""
        self.end_response()
        item_id = f"item_{next(self._ids)}"
        self.emit("input_audio_buffer.committed", item_id=item_id)
        return item_id

    def heard(self, text, item_id=None):
        self.emit(
            "conversation.item.input_audio_transcription.completed",
            item_id=item_id or self.commit(),
            content_index=0,
            transcript=text,
            usage={"type": "duration", "seconds": 1},
        )

    def said(self, text):
        self.emit("response.output_audio_transcript.done", transcript=text, **self._place())
        self.end_response()

    def request_tools(self, *calls):
        self.begin_response()
        items = []
        for index, (name, args) in enumerate(calls):
            call = {"call_id": f"call_{next(self._ids)}", "name": name, "arguments": json.dumps(args)}
            place = {"response_id": self._response, "output_index": index}
            items.append(
                {"type": "function_call", "id": f"item_{next(self._ids)}", "status": "completed", **call}
            )
            self.emit("response.function_call_arguments.done", item_id=items[-1]["id"], **call, **place)
            self.emit("response.output_item.done", item=items[-1], **place)
        self._resumed.clear()
        self.end_response(output=items)
        return [item["call_id"] for item in items]

    async def results(self, ids):
        await self._resumed.wait()
        return [self._results[call_id] for call_id in ids]

    def spend_quota(self):
        self.begin_response()
        error = {"type": "insufficient_quota", "code": "insufficient_quota", "message": "The quota is spent."}
        self.end_response("failed", error=error)


class OpenAI(ModelStandIn):
    path, call_type = "/v1/realtime", OpenAICall

    def target(self):
        variables = {"OPENAI_API_KEY": self.key, "OPENAI_BASE_URL": f"http://{self.origin}/v1"}
        return self.target_at("openai-realtime:gpt-realtime-2.1", **variables)


STAND_IN = OpenAI
