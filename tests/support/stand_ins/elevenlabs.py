"""A stand-in for ElevenLabs Agents: the conversation socket, signed URLs and the records of conversations."""

import asyncio
import base64
import json
import time

from aiohttp import web

from linesim.clock import now
from linesim.line.codecs import PCMU, linear_pcm
from linesim.line.network import WireFormat
from tests.support.stand_ins.base import KEY, SocketStandIn, SocketStandInCall

AGENT_ID = "agent_7101k5zvyjhmfg983brhmhkd98n6"
SIGNATURE = "cvtkn_4e1b9d07c6a35f82"
GREETING = {"role": "agent", "message": "Hello.", "time_in_call_secs": 0}


def codec_of(name):
    return PCMU if name == "ulaw_8000" else linear_pcm(int(name.removeprefix("pcm_")))


class ElevenLabsCall(SocketStandInCall):
    def __init__(self, request, socket, server):
        super().__init__(request, socket)
        self.server, self.id = server, f"conv_{len(server.calls)}"
        self.wire = WireFormat(codec_of(server.formats[1]), reliable=True)
        self.event_id, self.transcript, self.collected, self.error = 1, [], {}, None
        self._began, self._began_unix, self._results, self._polls = (
            now(),
            int(time.time()),
            asyncio.Queue(),
            0,
        )

    @property
    def caller_codec(self):
        return codec_of(self.server.formats[0])

    def handle(self, message):
        if "user_audio_chunk" in message:
            self.play(base64.b64decode(message["user_audio_chunk"]))
        elif message["type"] == "conversation_initiation_client_data":
            metadata = {
                "conversation_id": self.id,
                "user_input_audio_format": self.server.formats[0],
                "agent_output_audio_format": self.server.formats[1],
            }
            self.event("conversation_initiation_metadata", **metadata)
            self.event("ping", event_id=1, ping_ms=None)
            self.started.set()
        elif message["type"] == "client_tool_result":
            self._results.put_nowait(message["result"])

    def event(self, kind, key=None, **fields):
        self.write({"type": kind, key or f"{kind}_event": fields})

    def send(self, packet, event_id=None):
        audio = base64.b64encode(packet.payload).decode()
        self.event("audio", audio_base_64=audio, event_id=event_id or self.event_id)

    def clear(self):
        self.event("interruption", event_id=self.event_id)
        self.event_id += 1

    def heard(self, text):
        self._keep("user", message=text)
        self.event(
            "user_transcript", "user_transcription_event", user_transcript=text, event_id=self.event_id
        )

    def said(self, text):
        self._keep("agent", message=text)
        self.event("agent_response", agent_response=text, event_id=self.event_id)

    def correct(self, text, spoken):
        self.transcript[-1] |= {"message": spoken, "original_message": text, "interrupted": True}
        correction = {"original_agent_response": text, "corrected_agent_response": spoken}
        self.event("agent_response_correction", **correction, event_id=self.event_id)

    async def call_tool(self, name, args):
        """Calls a client tool."""
        names = self._keep_tool(name, args, "client", {})
        self.event("client_tool_call", "client_tool_call", **names, parameters=args, expects_response=True)
        result = await self._results.get()
        self._report(names, "client", result)
        return result

    def run_tool(self, name, args, kind="webhook", result=None, is_error=False):
        """Runs a tool at ElevenLabs. The socket never shows its arguments."""
        names = self._keep_tool(name, args, kind, result or {}, is_error)
        self._report(names, kind, json.dumps(result or {}), is_error)

    def transfer(self, number):
        result = {
            "result_type": "transfer_to_number_sip_success",
            "status": "success",
            "transfer_number": number,
        }
        self.run_tool("transfer_to_number", {"transfer_number": number}, "system", result)

    def spend_quota(self):
        self.error = {"code": 1002, "reason": "This request exceeds your quota limit."}
        self.write({"type": "error", "message": f"received 1002 (protocol error) {self.error['reason']}"})

    def record(self):
        """The first request finds the analysis still running."""
        self._polls += 1
        has_words = any(entry.get("message") for entry in self.transcript)
        status = "in-progress" if self.is_open else "processing" if self._polls == 1 else "done"
        collected = {
            name: {"data_collection_id": name, "value": value, "rationale": ""}
            for name, value in self.collected.items()
        }
        analysis = {
            "call_successful": "success",
            "transcript_summary": "",
            "data_collection_results": collected,
        }
        return {
            "agent_id": AGENT_ID,
            "conversation_id": self.id,
            "status": "failed" if self.error else status,
            "transcript": self.transcript if has_words else [GREETING, *self.transcript],
            "metadata": {
                "start_time_unix_secs": self._began_unix,
                "call_duration_secs": self.transcript[-1]["time_in_call_secs"] if self.transcript else 0,
                "error": self.error,
            },
            "analysis": analysis if status == "done" and not self.error else None,
        } | dict.fromkeys(["has_audio", "has_user_audio", "has_response_audio", "has_auxiliary_audio"], False)

    def _keep(self, role, **fields):
        self.transcript.append({"role": role, "time_in_call_secs": int(now() - self._began), **fields})

    def _keep_tool(self, name, args, kind, result, is_error=False):
        common = {
            "request_id": f"{name}_{len(self.transcript)}",
            "tool_name": name,
            "tool_has_been_called": True,
        }
        self._keep("agent", tool_calls=[common | {"type": kind, "params_as_json": json.dumps(args)}])
        answer = {"type": kind, "result_value": json.dumps(result), "is_error": is_error}
        self._keep("agent", tool_results=[common | answer])
        return {"tool_name": name, "tool_call_id": common["request_id"], "event_id": self.event_id}

    def _report(self, names, kind, result, is_error=False):
        facts = names | {"tool_type": kind, "is_error": is_error, "is_called": True}
        for form in self.server.tool_events:
            self.event(form, form, **facts, **({"full_tool_result": result} if "full" in form else {}))


class ElevenLabs(SocketStandIn):
    """With `key=None` the caller has no key. `formats` are those of the caller's audio and of the agent's."""

    features = frozenset({"clear", "log", "tools", "transfer", "quota", "hang_up", "key"})
    tool_events = ("agent_tool_response", "agent_tool_response_full_payload")

    def __init__(self, key=KEY, private=True, formats=("pcm_16000", "pcm_16000"), **settings):
        super().__init__(key, **settings)
        self.private, self.formats = private, formats

    def routes(self):
        return [
            web.get("/v1/convai/conversation", self._converse),
            web.get("/v1/convai/conversation/get-signed-url", self._sign),
            web.get("/v1/convai/conversations/{id}", self._record),
        ]

    def target(self):
        key = {"ELEVENLABS_API_KEY": self.key} if self.key else {}
        return self.target_at(f"elevenlabs:{AGENT_ID}", ELEVENLABS_BASE_URL=f"http://{self.origin}", **key)

    def _check_key(self, request):
        if request.headers.get("xi-api-key") != KEY:
            detail = {"status": "invalid_api_key", "message": f"Invalid API key: {self.key}"}
            raise web.HTTPUnauthorized(text=json.dumps({"detail": detail}))

    async def _sign(self, request):
        self._check_key(request)
        query = f"agent_id={request.query['agent_id']}&conversation_signature={SIGNATURE}"
        return web.json_response({"signed_url": f"ws://{self.origin}/v1/convai/conversation?{query}"})

    async def _record(self, request):
        self._check_key(request)
        return web.json_response(
            next(call for call in self.calls if call.id == request.match_info["id"]).record()
        )

    async def _converse(self, request):
        assert request.query["agent_id"] == AGENT_ID
        if not self.private or request.query.get("conversation_signature") == SIGNATURE:
            return await self.take_call(request, lambda *arguments: ElevenLabsCall(*arguments, self))
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.close(code=3000, message=b"This agent requires authorization.")
        return socket


STAND_IN = ElevenLabs
