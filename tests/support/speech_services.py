"""One stand-in server for the speech routes of OpenAI, Deepgram, Cartesia and ElevenLabs."""

import contextlib
import email
import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from linesim.audio.files import wav_bytes
from linesim.audio.samples import to_int16
from tests.support.far_end import tone
from tests.support.http import serving_http

KEY = "sk-speech-0123456789abcdef"
SOUND = tone(0.5, 440).at(16_000)
JSON = {"Content-Type": "application/json"}


def cartesia_voice(name, language="en", year=2024, is_owner=False):
    return {
        **dict.fromkeys(("id", "name", "description", "tagline"), name),
        "access": "public",
        "visibility": "all",
        "created_at": f"{year}-01-01T00:00:00Z",
        "is_owner": is_owner,
        "language": language,
        "locales": [],
    }


_CARTESIA_VOICES = [
    cartesia_voice("clone", year=2020, is_owner=True),
    cartesia_voice("newer", year=2025),
    cartesia_voice("spanish", "es", 2021),
    cartesia_voice("older"),
]


def _deepgram_transcript(text):
    metadata = {
        **dict.fromkeys(("request_id", "sha256"), "0"),
        "created": "2026-01-01T00:00:00Z",
        "duration": 1.0,
        "channels": 1,
        "models": [],
        "model_info": {},
    }
    alternative = {"transcript": text, "confidence": 0.9, "words": []}
    return {"metadata": metadata, "results": {"channels": [{"alternatives": [alternative]}]}}


def _elevenlabs_transcript(text):
    words = [{"text": word, "type": "word", "logprob": 0} for word in text.split()]
    return {"language_code": "en", "language_probability": 1, "text": text, "words": words}


TRANSCRIPTS = {
    "/v1/audio/transcriptions": lambda text: {"text": text},
    "/v1/listen": _deepgram_transcript,
    "/stt": lambda text: {"type": "transcript", "text": text},
    "/v1/speech-to-text": _elevenlabs_transcript,
}


def _parse(request):
    """Return the request with its query and its JSON or form as data. A form's values are lists of bytes."""
    url, kind, body = urlsplit(request.path), request.headers.get_content_type(), request.body
    if kind == "application/json":
        body = json.loads(body)
    elif kind == "multipart/form-data":
        form = email.message_from_bytes(
            f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + body
        )
        body = {}
        for part in form.get_payload():
            name = part.get_param("name", header="Content-Disposition")
            body.setdefault(name, []).append(part.get_payload(decode=True))
    return SimpleNamespace(
        method=request.command, path=url.path, query=parse_qs(url.query), body=body, headers=request.headers
    )


def _answer(request, speak):
    if request.path in TRANSCRIPTS:
        return 200, json.dumps(TRANSCRIPTS[request.path]("We close at ten.")), JSON
    if request.path == "/voices":
        start = 2 if request.query.get("starting_after") == ["newer"] else 0
        return 200, json.dumps({"data": _CARTESIA_VOICES[start : start + 2], "has_more": start == 0}), JSON
    audio = speak(
        next(request.body[name] for name in ("input", "text", "transcript") if name in request.body)
    )
    if request.path == "/v1/audio/speech":
        return 200, wav_bytes(audio.at(24_000)), {"Content-Type": "audio/wav"}
    return 200, to_int16(audio.at(16_000).samples).tobytes(), {"Content-Type": "audio/pcm"}


@contextlib.contextmanager
def speech_services(speak=lambda text: SOUND):
    """Yield the server: its `url`, the `variables` that lead to it, and its `requests`.

    A test may set its `fault` to a function of a request, which returns the reply to send, or None for the usual one.
    """
    server = SimpleNamespace(requests=[], fault=lambda request: None)

    def answer(request):
        server.requests.append(parsed := _parse(request))
        return server.fault(parsed) or _answer(parsed, speak)

    with serving_http(answer) as server.url:
        makers = ("OPENAI", "DEEPGRAM", "CARTESIA", "ELEVENLABS")
        server.variables = {f"{maker}_API_KEY": KEY for maker in makers}
        server.variables |= {f"{maker}_BASE_URL": server.url for maker in makers}
        server.variables["OPENAI_BASE_URL"] += "/v1"
        yield server
