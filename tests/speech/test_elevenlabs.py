"""Tests what is particular to ElevenLabs, against a stand-in server."""

import contextlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from linesim.audio.samples import to_int16
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.speech.engines import VoicePicker, open_recogniser
from tests.support.far_end import tone
from tests.support.http import serving_http

SOUND = tone(0.5, 440).at(16_000)
PCM = 200, to_int16(np.pad(SOUND.samples, 8000)).tobytes()
WORDS = [
    {"text": text, "type": kind, "logprob": 0}
    for text, kind in [("Hola,", "word"), (" ", "spacing"), ("(tos)", "audio_event"), ("mundo", "word")]
]
TRANSCRIPT = (
    200,
    json.dumps(
        {"language_code": "es", "language_probability": 1, "text": "Hola, (tos) mundo", "words": WORDS}
    ),
)
BUSY = 429, json.dumps({"detail": {"status": "too_many_concurrent_requests", "message": "Wait."}})


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path))
    monkeypatch.setattr("linesim.speech.service._RETRY_WAITS_S", (0, 0, 0))
    with contextlib.ExitStack() as stack:

        def start(*answers):
            requests = []

            def answer(request):
                requests.append(request)
                chosen = answers[min(len(requests), len(answers)) - 1]
                return chosen() if callable(chosen) else chosen

            url = stack.enter_context(serving_http(answer))
            return Secrets({"ELEVENLABS_API_KEY": "xi-test-key", "ELEVENLABS_BASE_URL": url}), requests

        yield start


def voice(secrets, language="en"):
    return VoicePicker("elevenlabs", "voice1", [], secrets).caller(language)


def test_a_line_is_retried_spelt_out_trimmed_and_cached(service):
    secrets, requests = service(BUSY, (503, "overloaded"), PCM)
    first, again = (voice(secrets, "es").say("15 tacos") for _ in range(2))
    assert first.duration_s == pytest.approx(0.54, abs=0.01) and np.array_equal(first.samples, again.samples)
    assert len(requests) == 3 and "output_format=pcm_16000" in requests[2].path
    assert (json.loads(requests[2].body)["text"], requests[2].headers["xi-api-key"]) == (
        "quince tacos",
        "xi-test-key",
    )


def test_only_words_are_transcribed_in_the_language_asked_and_cached(service):
    secrets, requests = service(BUSY, TRANSCRIPT)
    assert [open_recogniser("elevenlabs", secrets).transcribe(SOUND, language="es-MX") for _ in range(2)] == [
        "Hola, mundo"
    ] * 2
    assert len(requests) == 2 and b'name="language_code"\r\n\r\nes\r\n' in requests[1].body


@pytest.mark.parametrize(
    ("answer", "message", "tries"),
    [
        ((401, json.dumps({"detail": {"status": "invalid_api_key"}})), "refused the key", 1),
        ((401, json.dumps({"detail": {"status": "quota_exceeded"}})), "quota is used up", 1),
        ((422, json.dumps({"detail": [{"loc": ["body"], "msg": "Too long.", "type": "x"}]})), "Too long.", 1),
        ((402, json.dumps({"detail": {"code": "paid_plan_required"}})), "cannot use library voices", 1),
        (BUSY, "too many requests at once", 4),
        ((200, PCM[1][:999], {"Content-Length": 99_999}), "did not answer", 4),
        ((200, b""), "no sound", 1),
    ],
    ids=["key", "quota", "invalid", "plan", "busy", "cut off", "empty"],
)
def test_failures_are_plain(service, answer, message, tries):
    secrets, requests = service(answer)
    with pytest.raises(LinesimError, match=message):
        voice(secrets).say("Hello.")
    assert len(requests) == tries


def test_no_more_than_two_requests_are_made_at_once(service):
    inside, most = [], []

    def slowly():
        inside.append(None)
        most.append(len(inside))
        time.sleep(0.02)
        inside.pop()
        return PCM

    speaker = voice(service(slowly)[0])
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(speaker.say, "abcdef"))
    assert len(most) == 6 and max(most) <= 2


def page(*voices, token=None):
    body = {"voices": voices, "has_more": bool(token), "total_count": 9, "next_page_token": token}
    return 200, json.dumps(body)


ACCOUNT = [
    {"voice_id": "library", "category": "generated", "created_at_unix": 1, "sharing": {"status": "copied"}},
    {"voice_id": "clone", "category": "cloned", "created_at_unix": 2},
    {"voice_id": "agents", "category": "generated", "created_at_unix": 3},
    {"voice_id": "newer", "category": "generated", "created_at_unix": 5},
    {"voice_id": "older", "category": "generated", "created_at_unix": 4},
]


@pytest.mark.parametrize("voices", [ACCOUNT, ACCOUNT[::-1]])
def test_two_voices_are_chosen_from_all_of_the_accounts_in_a_stable_order(service, voices):
    secrets, requests = service(page(*voices[:2], token="more"), page(*voices[2:]))
    picker = VoicePicker("elevenlabs", None, ["agents"], secrets)
    assert (picker.caller().name, picker.bystander().name) == ("older", "newer")
    assert len(requests) == 2 and re.match(r"/v2/voices\?.*next_page_token=more", requests[1].path)


@pytest.mark.parametrize(
    "answer",
    [
        page(),
        page(ACCOUNT[2]),
        (401, json.dumps({"detail": {"message": "missing the permission voices_read"}})),
    ],
    ids=["none", "only the agent's", "may not list"],
)
def test_with_no_voice_to_choose_one_is_asked_for(service, answer):
    with pytest.raises(LinesimError, match="--caller-voice"):
        VoicePicker("elevenlabs", None, ["agents"], service(answer)[0]).caller()


def test_a_missing_key_is_found_on_opening():
    with pytest.raises(LinesimError, match="ELEVENLABS_API_KEY is not set"):
        voice(Secrets({}))


def test_a_language_picks_a_voice_that_nobody_else_has(monkeypatch):
    monkeypatch.setattr(
        "linesim.speech.engines.open_voice", lambda tts, name, *_: type("Voice", (), {"name": name})
    )
    picker = VoicePicker("piper", None, ["es_ES-davefx-medium", "voices/en_US-john-medium.onnx"], Secrets({}))
    assert [picker.caller(language).name for language in ("es-MX", "hi", "en")] == [
        "es_MX-ald-medium",
        "hi_IN-pratham-medium",
        "en_US-ljspeech-medium",
    ]
    assert picker.bystander().name == "en_GB-cori-high"
    with pytest.raises(LinesimError, match="--caller-voice"):
        picker.caller("xh")
