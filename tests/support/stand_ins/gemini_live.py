"""A stand-in for Google's Gemini Live API, which sends its JSON in binary frames."""

import asyncio
import base64
import itertools
import json

from linesim.line.codecs import linear_pcm
from linesim.line.network import WireFormat
from tests.support.stand_ins.base import KEY, ModelStandIn, ModelStandInCall

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"


class GeminiCall(ModelStandInCall):
    wire, caller_codec = WireFormat(linear_pcm(24_000), reliable=True), linear_pcm(16_000)

    def opening(self):
        self._ids, self._responses = itertools.count(1), asyncio.Queue()

    def write(self, message):
        super().write(json.dumps(message).encode())

    def content(self, **fields):
        self.write({"serverContent": fields})

    def handle(self, message):
        match message:
            case {"setup": _} if (key := self.request.headers.get("x-goog-api-key")) != KEY:
                self.close_soon(1007, f"API key not valid: {key}. Please pass a valid API key.")
            case {"setup": _}:
                self.write({"setupComplete": {}})
                self.started.set()
            case {"realtimeInput": {"audio": {"data": data}}}:
                self.play(base64.b64decode(data))
            case {"tool_response": response}:  # Google's SDK uses the field's name in the protocol buffer.
                self.handle({"toolResponse": response})
            case {"toolResponse": {"functionResponses": responses}}:
                self._responses.put_nowait({each["id"]: each["response"] for each in responses})

    def send(self, packet):
        audio = {"mimeType": "audio/pcm;rate=24000", "data": base64.b64encode(packet.payload).decode()}
        self.content(modelTurn={"parts": [{"inlineData": audio}]})

    def clear(self):
        self.content(interrupted=True)
        self.content(turnComplete=True)

    def heard(self, text):
        self.content(turnComplete=True)
        for fragment in (text[:5], text[5:]):
            self.content(inputTranscription={"text": fragment})

    def said(self, text):
        for fragment in (text[:5], text[5:]):
            self.content(outputTranscription={"text": fragment})
        self.content(generationComplete=True)
        self.content(turnComplete=True)

    def request_tools(self, *calls):
        calls = [{"id": f"call-{next(self._ids)}", "name": name, "args": args} for name, args in calls]
        self.write({"toolCall": {"functionCalls": calls}})
        return [call["id"] for call in calls]

    async def results(self, ids):
        responses = await self._responses.get()
        assert list(responses) == ids
        return list(responses.values())

    def spend_quota(self):
        self.close_soon(1011, "You exceeded your current quota, please check your plan and billing details.")


class Gemini(ModelStandIn):
    path, call_type = PATH, GeminiCall

    def target(self):
        variables = {"GEMINI_API_KEY": self.key, "GOOGLE_GEMINI_BASE_URL": f"http://{self.origin}"}
        return self.target_at("gemini-live:gemini-3.8-live", **variables)


STAND_IN = Gemini
