"""A stand-in for Vapi: the creation of a call, its WebSocket transport, its control URL and its record."""

import asyncio
import json
import time
from datetime import UTC, datetime

from aiohttp import web

from linesim.clock import now
from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from tests.support.stand_ins.base import KEY, SocketStandIn, SocketStandInCall

ASSISTANT_ID = "5b0a4a08-133c-4146-9315-0984f8c6be80"


class VapiCall(SocketStandInCall):
    def __init__(self, request, socket, record):
        super().__init__(request, socket)
        self.record, self._began, self._began_unix = record, now(), time.time()
        self.wire = WireFormat(linear_pcm(record["transport"]["audioFormat"]["sampleRate"]), reliable=True)

    def opening(self):
        self.record["status"] = "in-progress"
        self.event("status-update", status="in-progress", call=dict(self.record))
        self.started.set()

    def event(self, kind, **fields):
        if kind in self.record["assistantOverrides"]["clientMessages"]:
            self.write({"type": kind, **fields})

    def handle(self, message):
        if isinstance(message, bytes):
            self.play(message)
        elif message["type"] == "end-call":
            end_record(self.record, "customer-ended-call")

    def send(self, packet):
        self.write(packet.payload)

    def clear(self):
        self.event("user-interrupted")

    def heard(self, text):
        self._speak("user", "user", text)

    def said(self, text):
        self._speak("assistant", "bot", text)

    async def call_tool(self, name, args):
        """The owner's server answers the tool. The socket has its arguments as data, and the record as text."""
        call = {"id": f"call_{len(self.sent)}", "type": "function"}
        kept = call | {"function": {"name": name, "arguments": json.dumps(args)}}
        self._keep("tool_calls", "", toolCalls=[kept])
        sent = call | {"function": {"name": name, "arguments": args}}
        self.event("tool-calls", toolCallList=[sent], toolWithToolCallList=[])

    def transfer(self, number):
        self.record["destination"] = {"type": "number", "number": number}
        self.event("transfer-update", destination=self.record["destination"])

    def spend_quota(self):
        self.end("pipeline-error-openai-429-exceeded-quota")

    def end(self, reason, announced=True):
        if end_record(self.record, reason) and announced:
            self.event("status-update", status="ended", endedReason=reason)

    async def close(self, code=1000, reason=""):
        if self.is_open:
            self.end("assistant-ended-call")
        await super().close(code, reason)

    def _speak(self, role, kept_role, text):
        self._keep(kept_role, text, endTime=0)
        self.event("transcript", role=role, transcriptType="partial", transcript=text[:4])
        self.event("transcript", role=role, transcriptType="final", transcript=text)

    def _keep(self, role, text, **fields):
        offset_s = now() - self._began
        times = {"time": round(1000 * (self._began_unix + offset_s)), "secondsFromStart": offset_s}
        self.record["artifact"]["messages"].append({"role": role, "message": text, **times, **fields})


def end_record(record, reason):
    """Returns whether the call was still running."""
    was_running = record["status"] != "ended"
    if was_running:
        record |= {"status": "ended", "endedReason": reason}
    return was_running


class Vapi(SocketStandIn):
    """A call stays open from its creation until it is ended, even if its socket closes."""

    features = frozenset({"clear", "log", "transfer", "quota", "hang_up", "key"})

    def __init__(self, key=KEY, has_control=True, creation_s=0, handshake_s=0, refusal=None, **settings):
        super().__init__(key, **settings)
        self.has_control, self.creation_s, self.handshake_s = has_control, creation_s, handshake_s
        self.refusal, self.requests, self.records = refusal, [], {}

    @property
    def open_sessions(self):
        return super().open_sessions + sum(record["status"] != "ended" for record in self.records.values())

    def routes(self):
        return [
            web.post("/call", self._create),
            web.get("/call/{id}", self._record),
            web.get("/assistant/{id}", self._assistant),
            web.get("/{id}/transport", self._stream),
            web.post("/{id}/control", self._control),
        ]

    def target(self):
        variables = {"VAPI_API_KEY": self.key, "VAPI_BASE_URL": f"http://{self.origin}"}
        return self.target_at(f"vapi:{ASSISTANT_ID}", **variables)

    def _check_key(self, request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            raise web.HTTPUnauthorized(text=json.dumps({"message": f"Invalid Key {self.key}."}))

    async def _create(self, request):
        self._check_key(request)
        if self.refusal:
            return web.json_response(self.refusal[1], status=self.refusal[0])
        self.requests.append(asked := await request.json())
        id, created = f"7420f27a-30fd-4f49-a995-{len(self.records):012}", datetime.now(UTC).isoformat()
        self.records[id] = asked | {
            "id": id,
            "orgId": "org",
            "type": "vapi.websocketCall",
            "status": "queued",
            "createdAt": created,
            "updatedAt": created,
            "transport": asked["transport"] | {"websocketCallUrl": f"ws://{self.origin}/{id}/transport"},
            "monitor": {"controlUrl": f"http://{self.origin}/{id}/control"} if self.has_control else {},
            "artifact": {"messages": [{"role": "system", "message": "", "time": 1, "secondsFromStart": 0}]},
        }
        await asyncio.sleep(self.creation_s)
        return web.json_response(self.records[id], status=201)

    async def _record(self, request):
        self._check_key(request)
        return web.json_response(self.records[request.match_info["id"]])

    async def _assistant(self, request):
        self._check_key(request)
        return web.json_response({"id": request.match_info["id"]})

    async def _stream(self, request):
        record = self.records[request.match_info["id"]]
        await asyncio.sleep(self.handshake_s)
        if record["status"] == "ended" or request.transport is None:
            raise web.HTTPNotFound
        return await self.take_call(request, lambda *arguments: VapiCall(*arguments, record))

    async def _control(self, request):
        assert await request.json() == {"type": "end-call"} and "Authorization" not in request.headers
        end_record(self.records[request.match_info["id"]], "customer-ended-call")
        return web.Response()


STAND_IN = Vapi
