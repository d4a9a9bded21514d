"""A stand-in for a Pipecat bot on a WebSocket. test_pipecat.py has a real one."""

import asyncio
import json

from aiohttp import web

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from linesim.transports.platforms.pipecat import decode_fields, encode_fields
from linesim.transports.rtvi import rtvi_message
from tests.support.stand_ins.base import SocketStandIn, SocketStandInCall

RATE = 24_000  # This is the rate at which Pipecat speaks by default.


def message_frame(message):
    return encode_fields({4: encode_fields({1: json.dumps(message).encode()})})


def audio_frame(samples, rate=RATE, channels=1):
    return encode_fields({2: encode_fields({3: samples, 4: rate, 5: channels})})


class PipecatCall(SocketStandInCall):
    wire, caller_codec = WireFormat(linear_pcm(RATE), reliable=True), linear_pcm(16_000)

    def handle(self, message):
        frame = decode_fields(message)
        if 2 in frame:
            return self.play(decode_fields(frame[2])[3])
        request = json.loads(decode_fields(frame[4])[1])
        if request["type"] == "client-ready":
            return self.started.set()
        if request["type"] == "dtmf":
            return self.inbound.pressed(*request["data"]["buttons"])
        return self.write(message_frame(request | {"type": "error-response"}))

    def send(self, packet):
        self.write(audio_frame(packet.payload))

    def send_unknown(self):
        self.write(encode_fields({99: b"not yet invented"}))

    def clear(self):
        self.write(encode_fields({5: b""}))

    def heard(self, text):
        self._tell("user-transcription", text=text, final=True)

    def said(self, text):
        self._tell("bot-output", text=text, spoken=True)

    async def call_tool(self, name, args):
        self._tell("llm-function-call-in-progress", tool_call_id="1", function_name=name, arguments=args)

    def transfer(self, number):
        self.said("I will put you through.")
        self._tell("server-message", type="transfer", to=number)
        self._closing = asyncio.create_task(self.close())

    def _tell(self, kind, **data):
        self.write(message_frame(rtvi_message(kind, **data)))


class Pipecat(SocketStandIn):
    features = frozenset({"clear", "log", "digits", "transfer", "hang_up"})

    def routes(self):
        return [web.get("/ws-client", self._take)]

    def target(self):
        return self.target_at(f"pipecat+ws://{self.origin}/ws-client")

    async def _take(self, request):
        return await self.take_call(request, PipecatCall)


STAND_IN = Pipecat
