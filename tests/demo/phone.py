"""A minimal caller that talks to the demo agent over SIP on loopback."""

import asyncio
import contextlib
import json
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from linesim.audio.files import read_audio
from linesim.audio.levels import SPEECH_DBOV, at_speech_level, envelope_dbov, gain, level_dbov
from linesim.audio.samples import Audio, silence
from linesim.clock import now, ticker
from linesim.demo.server import serve_demo_agent
from linesim.line.acoustics import band_limited
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, Target
from linesim.transports.sip.outgoing import OutgoingSipCall

RATE = 8000


@cache
def television(snr_db):
    samples = band_limited(
        read_audio(Path(files("linesim.line") / "noises" / "television.ogg")), RATE
    ).samples
    return samples * gain(SPEECH_DBOV - snr_db - level_dbov(samples))


def on_the_line(audio):
    return at_speech_level(band_limited(audio, RATE)).samples


def hum(seconds):
    return Audio(
        np.float32(np.sin(2 * np.pi * 500 * np.arange(round(seconds * 16_000)) / 16_000) / 4), 16_000
    )


class HummingVoice:
    name = "hum"

    def say(self, text):
        return hum(len(text) / 16)


class ScriptedRecogniser:
    name = "scripted"

    def __init__(self, *lines):
        self.lines = list(lines)

    def transcribe(self, audio, **_):
        return self.lines.pop(0)


class Phone:
    def __init__(self, served, call_id="one", snr_db=None, loss=0.0, seed=0):
        self._log = Path(served.log.format(call_id=call_id))
        self._call = OutgoingSipCall(Target(served.addresses["sip"], call_id))
        self._random, self._loss = np.random.default_rng(seed), loss
        self._noise = silence(RATE) if snr_db is None else television(snr_db)
        self._position = self._random.integers(len(self._noise))
        self._unsent = silence(0)
        self.inbound = Inbound(RATE)

    async def __aenter__(self):
        await self._call.open(self.inbound)
        self._encoder = self._call.wire.codec.encoder()
        ticker().add(self)
        return self

    async def __aexit__(self, *_):
        ticker().remove(self)
        await self._call.close()
        await asyncio.sleep(0.1)

    def tick(self, due):
        sound = self._noise.take(np.arange(160) + self._position, mode="wrap")
        spoken, self._unsent, self._position = self._unsent[:160], self._unsent[160:], self._position + 160
        sound[: len(spoken)] += spoken
        [payload] = self._encoder.encode(sound)
        self._call.send(Packet(payload, self._call.wire.codec, self._random.random() < self._loss))

    def prepare(self):
        pass

    def failed(self, error):
        raise error

    async def say(self, audio):
        self._unsent = on_the_line(audio)
        await asyncio.sleep(len(self._unsent) / RATE)

    def take(self):
        return self.inbound.track.take(self.inbound.track.position(now()))[0]

    async def listen(self, timeout_s=8):
        """Wait for a whole reply. Return when it began and ended, in seconds from now, or None if none came."""
        self.take()
        self.reply = silence(0)
        while True:
            await asyncio.sleep(0.1)
            self.reply = np.concatenate([self.reply, self.take()])
            loud_s = np.flatnonzero(envelope_dbov(self.reply, RATE // 100) > -50) / 100
            if len(self.reply) / RATE > (loud_s[-1] + 2 if len(loud_s) else timeout_s):
                return (loud_s[0], loud_s[-1]) if len(loud_s) else None

    async def ask(self, audio):
        await self.say(audio)
        return await self.listen()

    def events(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def logged(self, kind, field="text"):
        return [event[field] for event in self.events() if event["type"] == kind]


@contextlib.asynccontextmanager
async def greeted(folder, *lines, faults=(), voice=None, recogniser=None, **line):
    engines = voice or HummingVoice(), recogniser or ScriptedRecogniser(*lines)
    async with (
        serve_demo_agent("127.0.0.1", {"sip": 0}, folder, faults, *engines) as served,
        Phone(served, **line) as phone,
    ):
        assert await phone.listen()
        yield phone
