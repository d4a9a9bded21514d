"""Tests what all speech services share: keys, addresses, the cache, and the cause that is given for each failure."""

import asyncio
import json
import struct
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from linesim.audio.files import wav_bytes
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.judges.transcripts import TurnTranscript
from linesim.speech import service
from linesim.speech.engines import VoicePicker, open_recogniser, open_voice
from tests.support.baresip import free_port
from tests.support.speech_services import JSON, KEY, SOUND, speech_services

ENGINES = ["openai:m", "deepgram", "cartesia", "elevenlabs"]
WAV = wav_bytes(SOUND)


@pytest.fixture(scope="module")
def running():
    with speech_services() as server:
        yield server


@pytest.fixture
def server(running, tmp_path, monkeypatch):
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path))
    monkeypatch.setattr(service, "_RETRY_WAITS_S", (0, 0, 0))
    running.requests.clear()
    running.fault = lambda request: None
    return running


def say(server, tts, voice="voice1", text="Hello.", **variables):
    return open_voice(tts, voice, "en", Secrets(server.variables | variables)).say(text)


def hear(server, stt, **variables):
    return open_recogniser(stt, Secrets(server.variables | variables)).transcribe(SOUND)


def error_of(action, *arguments, **options):
    with pytest.raises(LinesimError) as raised:
        action(*arguments, **options)
    assert KEY[:12] not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("engine", ENGINES)
def test_speech_and_transcripts_are_paid_for_once_and_the_cache_has_no_key(server, engine, tmp_path):
    first, again = say(server, engine), say(server, engine)
    assert first.duration_s == pytest.approx(0.5, abs=0.05) and np.array_equal(first.samples, again.samples)
    assert [hear(server, engine), hear(server, engine)] == ["We close at ten."] * 2
    assert len(server.requests) == 2
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not any(KEY in str(path) or KEY.encode() in path.read_bytes() for path in files)


def test_each_engine_model_and_voice_has_its_own_cache(server, tmp_path):
    for tts, voice in [("openai:a", "x"), ("openai:b", "x"), ("openai:a", "../y"), ("cartesia:a", "x")] * 2:
        say(server, tts, voice)
    assert len(server.requests) == len(list(tmp_path.glob("phrases/*/*.pcm"))) == 4


@pytest.mark.parametrize("action", [say, hear])
@pytest.mark.parametrize(
    ("engine", "status", "body", "cause", "tries"),
    [
        ("openai:m", 401, {"error": {"message": f"Incorrect key: {KEY[:14]}***"}}, "Check OPENAI_API_KEY", 1),
        ("openai:m", 429, {"error": {"message": "No.", "code": "insufficient_quota"}}, "quota is used up", 1),
        ("openai:m", 429, {"error": {"message": "Wait.", "code": "rate_limit_exceeded"}}, "rate limit", 4),
        ("openai:m", 400, {"detail": {"error": {"message": "unknown model"}}}, "400): unknown model.", 1),
        ("openai:m", 404, {"detail": "Not Found"}, "Check the model, the voice and OPENAI_BASE_URL", 1),
        ("deepgram", 403, {"err_code": "INSUFFICIENT_PERMISSIONS"}, "may use this model", 1),
        ("deepgram", 402, {"err_code": "ASR_PAYMENT_REQUIRED"}, "quota is used up", 1),
        ("deepgram", 400, {"err_msg": f"{'x' * 190} {KEY}"}, "xxx [redacted", 1),
        ("cartesia", 429, {"error_code": "concurrency_limited", "message": "Wait."}, "at once (HTTP 429)", 4),
        ("cartesia", 402, {"error_code": "quota_exceeded", "message": "No."}, "quota is used up", 1),
        ("cartesia", 502, "Bad\x1b[2J\ngateway", "failed (HTTP 502): Bad[2J gateway.", 4),
        ("cartesia", 307, "", "failed (HTTP 307).", 1),
    ],
)
def test_a_failure_names_its_cause(server, action, engine, status, body, cause, tries):
    server.fault = lambda request: (status, body if isinstance(body, str) else json.dumps(body))
    assert cause in error_of(action, server, engine) and len(server.requests) == tries


def test_a_wait_beyond_the_deadline_is_not_begun(server):
    server.fault = lambda request: (429, "", {"Retry-After": 3600})
    assert "rate limit" in error_of(hear, server, "deepgram") and len(server.requests) == 1


def test_a_server_that_hangs_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(service, "_TIMEOUT_S", 0.05)
    released = threading.Event()
    with speech_services() as hanging:
        hanging.fault = lambda request: released.wait(60) and None
        message = error_of(say, hanging, "cartesia")
        released.set()
    assert "did not answer within 0.05 s" in message


def test_a_server_that_is_not_running_is_named(server):
    url = f"http://127.0.0.1:{free_port()}/v1"
    assert f"{url} cannot be reached" in error_of(hear, server, f"{url}#m")


@pytest.mark.parametrize(
    ("engine", "reply", "cause"),
    [
        ("openai:m", (200, b""), "its reply was empty"),
        ("deepgram", (200, b"\0" * 8000), "sent no sound"),
        ("deepgram", (200, "<html>Sign in to the café's network.</html>" * 200), "text in place of audio"),
        ("cartesia", (200, json.dumps({"message": "No voice."}), JSON), "in place of audio: No voice."),
        ("cartesia", (200, WAV), "asked for raw samples"),
        ("openai:m", (200, WAV[:-2000]), "not a complete audio file"),
        ("openai:m", (200, WAV[44:]), "not a complete audio file"),
        ("deepgram", (200, WAV[44:] * 60), "30 s of audio"),
        ("deepgram", (200, WAV[44:] * 150), "sent over 1 MB"),
    ],
    ids=["empty", "silent", "a page", "JSON", "a file", "cut short", "no header", "too long", "huge"],
)
def test_what_is_not_speech_is_never_spoken_or_cached(server, monkeypatch, engine, reply, cause):
    monkeypatch.setattr(service, "_MAX_AUDIO_BYTES", 1 << 20)
    server.fault = lambda request: reply
    assert cause in error_of(say, server, engine)
    server.fault = lambda request: None
    assert say(server, engine).duration_s == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
def test_a_streamed_wav_that_does_not_state_its_length_is_read(server, size):
    length = struct.pack("<I", size)
    server.fault = lambda request: (200, WAV[:4] + length + WAV[8:40] + length + WAV[44:])
    assert say(server, "openai:m").duration_s == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "an empty reply"),
        ("{}", "cannot be read"),
        ('{"text": null}', "cannot be read"),
        ('{"error": "No model is loaded"}', "cannot be read: No model is loaded."),
        (json.dumps({"text": "la " * 20_000}), "over 50,000 characters"),
    ],
    ids=["empty", "no text", "null", "an error", "huge"],
)
def test_what_is_not_a_transcript_is_never_taken_for_silence(server, body, cause):
    server.fault = lambda request: (200, body)
    assert cause in error_of(hear, server, "openai:m")


FIELDS = "text words type results channels alternatives transcript error detail message data id has_more"
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner),
    max_leaves=8,
)


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(ENGINES), st.sampled_from([200, 400]), VALUES)
def test_any_reply_gives_text_or_an_error(server, engine, status, value):
    server.fault = lambda request: (status, json.dumps(value))
    try:
        text = open_recogniser(engine, Secrets(server.variables), may_cache=False).transcribe(SOUND)
    except LinesimError as error:
        assert str(error).startswith("The speech server at")
    else:
        assert status == 200 and isinstance(text, str)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_makers_own_address_needs_its_key(engine):
    variable = f"{engine.partition(':')[0].upper()}_API_KEY"
    assert f"{variable} is not set" in error_of(open_recogniser, engine, Secrets({}))


def test_a_compatible_server_needs_no_key_and_one_named_by_its_url_gets_none(server):
    hear(server, "openai:a", OPENAI_API_KEY="")
    say(server, f"{server.url}/v1/?api-version=1#org/kokoro:q8", OPENAI_ORG_ID="org-1")
    assert [
        (each.headers["Authorization"], each.headers["OpenAI-Organization"]) for each in server.requests
    ] == [(None, None)] * 2
    last = server.requests[-1]
    assert (last.path, last.query, last.body["model"]) == (
        "/v1/audio/speech",
        {"api-version": ["1"]},
        "org/kokoro:q8",
    )
    server.fault = lambda request: (401, "")
    assert "Give its address in OPENAI_BASE_URL" in error_of(hear, server, f"{server.url}/v1#b")


@pytest.mark.parametrize(
    ("action", "engine", "variables", "cause"),
    [
        (say, "openai", {}, "Write --tts openai:MODEL"),
        (hear, "openai", {}, "Write --stt openai:MODEL"),
        (hear, "http://127.0.0.1/v1", {}, "URL#MODEL"),
        (say, "deepgram:aura-2", {}, "name a voice with --caller-voice"),
        (hear, "deepgram", {"DEEPGRAM_BASE_URL": "127.0.0.1:8080"}, "DEEPGRAM_BASE_URL is not an http"),
        (hear, "cartesia", {"CARTESIA_API_KEY": f"{KEY}\n{KEY}"}, "CARTESIA_API_KEY has a character"),
    ],
)
def test_a_mistake_is_refused_without_a_request(server, action, engine, variables, cause):
    assert cause in error_of(action, server, engine, **variables) and not server.requests


def test_a_thread_that_has_a_running_loop_can_make_a_request(server):
    async def scenario():
        return hear(server, "deepgram")

    assert asyncio.run(scenario()) == "We close at ten."


@pytest.mark.parametrize(
    ("tts", "agents", "language", "chosen"),
    [
        ("openai:m", "onyx", "en", ["nova", "echo"]),
        ("deepgram", None, "es-MX", ["aura-2-nestor-es", "aura-2-celeste-es"]),
        ("cartesia", "older", "en", ["newer", "clone"]),
    ],
)
def test_default_voices_suit_the_language_and_are_not_the_agents(server, tts, agents, language, chosen):
    picker = VoicePicker(tts, None, [agents], Secrets(server.variables))
    assert [picker.caller(language).name, picker.bystander(language).name] == chosen


def test_a_whisper_model_behind_a_service_is_no_second_family():
    names = ["whisper:openai/whisper-base", "cartesia:ink-whisper", "openai:Whisper-1", "deepgram:nova-3"]
    assert [TurnTranscript(name, []).family for name in names] == ["whisper"] * 3 + ["deepgram"]
