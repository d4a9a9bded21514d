"""Tests the commands with speech services. The stand-in speaks with Piper, and usually hears one fixed sentence."""

import io
import json
from types import SimpleNamespace

import pytest
import soundfile

from linesim.audio.samples import Audio
from linesim.config.secrets import Secrets
from linesim.speech.engines import DEFAULT_VOICE
from linesim.speech.recognisers import open_recognisers
from tests.support.far_end import voice
from tests.support.recognition import RECOGNISER, caching_recognisers
from tests.support.speech_services import KEY, TRANSCRIPTS, speech_services
from tests.support.virtual_runs import use_virtual_time

HOURS = "test", "--voice", "--grep", "hours"
SPENT = 402, json.dumps({"err_code": "ASR_PAYMENT_REQUIRED", "err_msg": f"No credit for {KEY}"})


def empty_cache(*_):
    entries = {}
    return SimpleNamespace(get=entries.get, put=entries.__setitem__)


@pytest.fixture
def server(project, monkeypatch):
    """Only the services start with an empty cache, so that the demo agent need not synthesise its lines again."""
    use_virtual_time(monkeypatch)
    for name in ("PhraseCache", "EncryptedTranscriptCache"):
        monkeypatch.setattr(f"linesim.speech.service_engines.{name}", empty_cache)
    monkeypatch.setattr("linesim.runs.runner.free_recognisers_for", lambda project: caching_recognisers())
    assert project.run("init").status == 0
    with speech_services(voice(DEFAULT_VOICE).say) as server:
        project.write(".env", "\n".join(f"{name}={value}" for name, value in server.variables.items()))
        yield server


def test_a_call_is_spoken_heard_and_judged_again_through_services(project, server):
    def hear(request):
        if request.path == "/v1/listen":
            text = RECOGNISER.transcribe(Audio(*soundfile.read(io.BytesIO(request.body), dtype="float32")))
            return 200, json.dumps(TRANSCRIPTS[request.path](text))
        return None

    server.fault = hear
    run = project.judged(*HOURS, "--tts", "cartesia", "--stt", "deepgram")
    [path] = project.folder.glob(".linesim/runs/*/calls/*/call.json")
    call = json.loads(path.read_text())
    assert (run.status, run.checks["says"]) == (0, ["held"])
    assert (call["voice"], call["voice_revision"]) == ("older", "cartesia:sonic-3.5")
    assert call["recogniser"] == "deepgram:nova-3"
    assert {phrase["language"] for turn in call["turns"] for phrase in turn.get("phrases") or []} == {"en"}
    server.requests.clear()
    assert project.run("runs", "judge", run.id, "--stt", "deepgram:nova-2").status == 0
    assert len(server.requests) > 1 and all(each.query["model"] == ["nova-2"] for each in server.requests)


@pytest.mark.parametrize("flag", ["--tts", "--stt"])
def test_a_refused_key_stops_the_run_before_dialling(project, server, flag):
    server.fault = lambda request: (401, "")
    done = project.run(*HOURS, flag, "deepgram")
    assert done.status == 2 and "Check DEEPGRAM_API_KEY" in done.err
    assert not list(project.folder.glob(".linesim/runs/*/calls/*"))


def test_a_quota_that_runs_out_during_the_run_is_not_the_agents_fault(project, server):
    server.fault = lambda request: SPENT if len(server.requests) > 1 else None
    run = project.judged(*HOURS, "--stt", "deepgram")
    assert (run.status, run.verdict) == (2, "not_judged") and "quota is used up" in run.shown
    assert not any("broken" in verdicts for verdicts in run.checks.values())
    stored = [path for path in project.folder.glob(".linesim/**/*") if path.is_file()]
    assert any(path.suffix == ".wav" for path in stored)
    assert not any(KEY.encode() in path.read_bytes() for path in stored)


def test_speech_in_which_a_service_finds_no_words_is_still_heard(server):
    server.fault = lambda request: (200, '{"text": " "}')
    recognisers = open_recognisers("openai:m", Secrets(server.variables))
    heard = recognisers.transcribe(voice(DEFAULT_VOICE).say("We close at ten."), "en")
    assert "close" in heard.text and heard.recogniser.name.startswith("whisper")


def test_a_bench_states_its_paid_requests_before_it_makes_them(project, server):
    project.write("said.txt", "We close at ten.")
    engines = "--stt", "deepgram", "--stt", "cartesia", "--stt", "openai:m", "--tts", "deepgram"
    command = "bench", "stt", "said.txt", "--line", "clean", *engines
    assert "up to 3 paid requests" in project.run(*command, "--dry-run").out and not server.requests
    result = json.loads(project.run(*command, "--json").out)
    assert len(server.requests) == 4  # The OpenAI-compatible server is on this machine, and so is free.
    assert [cell["word_error_rate"]["share"] for cell in result["results"]] == [0, 0, 0]


def test_a_bench_names_a_voice_by_its_engine_and_model(project, server):
    voices = ["cartesia:sonic-3:older", "deepgram:aura-2-arcas-en", f"{server.url}/v1#kokoro:q8:af_heart"]
    flags = "--kind", "code", "--count", 1, "--line", "clean", "--stt", "deepgram"
    done = project.run("bench", "tts", *(f"--voice={each}" for each in voices), *flags)
    assert done.status == 0 and "up to 6 paid requests" in done.out
    cartesia, deepgram, compatible = (each for each in server.requests if each.path != "/v1/listen")
    assert (cartesia.body["model_id"], cartesia.body["voice"]) == ("sonic-3", "older")
    assert deepgram.query["model"] == ["aura-2-arcas-en"]
    assert (compatible.body["model"], compatible.body["voice"]) == ("kokoro:q8", "af_heart")
