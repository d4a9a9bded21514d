"""A stand-in for Deepgram's Voice Agent API."""

import asyncio
import json

from aiohttp import web

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from tests.support.stand_ins.base import KEY, SocketStandIn, SocketStandInCall


class DeepgramCall(SocketStandInCall):
    def opening(self):
        self._results = asyncio.Queue()
        self.write({"type": "Welcome", "request_id": "request-1"})

    def handle(self, message):
        if isinstance(message, bytes):
            self.play(message)
        elif message["type"] == "Settings":
            self.wire = WireFormat(linear_pcm(message["audio"]["output"]["sample_rate"]), reliable=True)
            self.write({"type": "SettingsApplied"})
            self.started.set()
        elif message["type"] == "FunctionCallResponse":
            self._results.put_nowait(message["content"])

    def send(self, packet):
        self.write(packet.payload)

    def clear(self):
        self.write({"type": "UserStartedSpeaking"})

    def heard(self, text):
        self.write({"type": "ConversationText", "role": "user", "content": text})

    def said(self, text):
        self.write({"type": "ConversationText", "role": "assistant", "content": text})

    async def call_tool(self, name, args):
        function = {
            "id": f"f{len(self.sent)}",
            "name": name,
            "arguments": json.dumps(args),
            "client_side": True,
        }
        self.write({"type": "FunctionCallRequest", "functions": [function]})
        return await self._results.get()

    def spend_quota(self):
        self.write({"type": "Error", "code": "ASR_PAYMENT_REQUIRED", "description": "The quota is spent."})


class Deepgram(SocketStandIn):
    features = frozenset({"clear", "log", "tools", "quota", "hang_up", "key"})

    def routes(self):
        return [web.get("/v1/agent/converse", self._converse)]

    def target(self):
        variables = {"DEEPGRAM_API_KEY": self.key, "DEEPGRAM_AGENT_URL": f"ws://{self.origin}"}
        return self.target_at("deepgram-agent:gpt-4o-mini", **variables)

    async def _converse(self, request):
        if request.headers.get("Authorization") != f"Token {KEY}":
            return web.json_response({"err_msg": f"{self.key} is not a valid key."}, status=401)
        return await self.take_call(request, DeepgramCall)


STAND_IN = Deepgram
