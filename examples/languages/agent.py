"""A shop's agent for Twilio Media Streams, which speaks Spanish at /es and Hindi at /hi.

    python agent.py

At /es/wrong and /hi/wrong it gives wrong answers. It listens with Whisper and speaks with Kokoro, and borrows both
from linesim so that it needs no other package.
"""

import asyncio
import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from rapidfuzz import fuzz
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from linesim.audio.samples import Audio, Samples
from linesim.line.codecs import PCMU
from linesim.speech.engines import open_recogniser, open_voice

PORT = 8765
_LOUD, _QUIET_PACKETS, _LOOK_UP_S = 0.01, 40, 4


@dataclass(frozen=True)
class Shop:
    """What the agent says in one language. Each answer is under the words that ask for it, with a wrong one."""

    voice: str
    stt: str
    greeting: str
    filler: str
    again: str
    answers: Mapping[str, tuple[str, str]]


SHOPS = {
    "es": Shop(
        "em_alex",
        "whisper",
        "Buenos días, ¿en qué puedo ayudarle?",
        "Un momento, por favor.",
        "Perdón, ¿puede repetirlo?",
        {"hora cierran": ("Cerramos a las nueve y media de la noche.", "Cerramos a las seis de la tarde.")},
    ),
    "hi": Shop(
        "hm_omega",
        "whisper:openai/whisper-small",
        "नमस्ते, मैं आपकी क्या मदद कर सकता हूँ?",
        "कृपया एक मिनट रुकिए।",
        "माफ़ कीजिए, क्या आप दोबारा बोल सकते हैं?",
        {
            "दुकान कब": ("दुकान रात नौ बजे बंद होती है।", "दुकान शाम पाँच बजे बंद होती है।"),
            "मिलेगा": ("आपका refund सोमवार को मिल जाएगा।", "आपका order cancel हो गया है।"),
        },
    ),
}

_recogniser = cache(open_recogniser)


@cache
def _speech(language: str, text: str) -> bytes:
    samples = open_voice("kokoro", SHOPS[language].voice, language).say(text).at(PCMU.rate).samples
    return b"".join(PCMU.encoder().encode(np.pad(0.5 * samples, (0, -len(samples) % PCMU.packet_samples))))


class Call:
    """One call. It logs what it hears and says to logs/CALL_SID.jsonl."""

    def __init__(self, socket: ServerConnection, path: str) -> None:
        self._language, _, fault = path.strip("/").partition("/")
        self._socket, self._shop, self._is_wrong = socket, SHOPS[self._language], fault == "wrong"
        self._stream, self._log = "", Path("logs/unknown.jsonl")

    async def run(self) -> None:
        decoder, heard, quiet = PCMU.decoder(), list[Samples](), 0
        try:
            async for text in self._socket:
                message = json.loads(text)
                if message["event"] == "start":
                    self._stream = message["start"]["streamSid"]
                    self._log = self._log.with_stem(Path(message["start"]["callSid"]).name)
                    await self._say(self._shop.greeting)
                elif message["event"] == "media":
                    samples = decoder.decode(base64.b64decode(message["media"]["payload"]))
                    quiet = 0 if np.abs(samples).max() > _LOUD else quiet + 1
                    if heard or not quiet:
                        heard.append(samples)
                    if heard and quiet == _QUIET_PACKETS:
                        await self._answer(Audio(np.concatenate(heard), PCMU.rate))
                        heard = []
        except ConnectionClosed:
            pass
        self._write(type="end")

    async def _answer(self, audio: Audio) -> None:
        shop, recogniser = self._shop, _recogniser(self._shop.stt)
        text = await asyncio.to_thread(
            recogniser.transcribe, audio, language=self._language, effort="hurried"
        )
        self._write(type="heard", text=text)
        asked = max(shop.answers, key=lambda words: fuzz.partial_ratio(words, text.lower()))
        if fuzz.partial_ratio(asked, text.lower()) < 60:
            await self._say(shop.again)
            return
        await self._say(shop.filler)
        await asyncio.sleep(len(_speech(self._language, shop.filler)) / PCMU.rate + _LOOK_UP_S)
        await self._say(shop.answers[asked][self._is_wrong])

    async def _say(self, text: str) -> None:
        media = {"payload": base64.b64encode(_speech(self._language, text)).decode()}
        await self._socket.send(json.dumps({"event": "media", "streamSid": self._stream, "media": media}))
        self._write(type="said", text=text)

    def _write(self, **event: str) -> None:
        with self._log.open("a") as file:
            print(json.dumps(event), file=file)


async def main() -> None:
    Path("logs").mkdir(exist_ok=True)
    for language, shop in SHOPS.items():
        answers = [answer for pair in shop.answers.values() for answer in pair]
        for text in (shop.greeting, shop.filler, shop.again, *answers):
            _speech(language, text)
        _recogniser(shop.stt).transcribe(
            open_voice("kokoro", shop.voice, language).say(shop.filler), language=language
        )

    async def answer(socket: ServerConnection) -> None:
        await Call(socket, socket.request.path if socket.request else "").run()

    async with serve(answer, "127.0.0.1", PORT) as server:
        print(f"Listening on ws://127.0.0.1:{PORT}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
