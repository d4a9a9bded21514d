"""Tests voices and recognisers from another package, which is found through its entry points."""

import json
import sys

import numpy as np
import pytest

from linesim.audio.samples import SPEECH_RATE, Audio
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.plugins import Registry
from linesim.speech import engines
from linesim.speech.bench_engines import bench_recogniser, bench_voice
from linesim.speech.engines import VoicePicker, open_recogniser, open_voice, recogniser_engine, voice_engine
from tests.support.virtual_runs import use_virtual_time

PLUGIN = '''
import numpy as np

from linesim.audio.samples import Audio
from linesim.speech.engines import RecogniserEngine, VoiceEngine, open_recogniser, open_voice

opened = []


class Fake:
    """Its argument selects a fault."""

    revision = "v7"

    def __init__(self, options):
        self.name, self.key = options.argument, options.secrets.require("ACME_KEY")
        opened.append(options)

    def say(self, text):
        tone = np.pad(np.sin(np.arange(24_000) / 8) / 4, 24_000)
        return self.answer(Audio(tone * 0 if self.name == "silent" else tone, 48_000))

    def transcribe(self, audio, *, language, vocabulary, effort):
        return self.answer(f"{language} {vocabulary} {effort}")

    def answer(self, result):
        if self.name == "raises":
            raise RuntimeError("out of credit")
        return None if self.name == "none" else result


class Real:
    """It passes its work to the built-in engines."""

    def __init__(self, options):
        self.name = f"acme {options.argument} {len(options.secrets.require('ACME_KEY'))}"
        self.say, self.transcribe = open_voice().say, open_recogniser().transcribe


def voices(language, secrets):
    return ["ann", "bob", "cy"] if language == "en" else []


FAKE_VOICE = VoiceEngine(open=Fake, voices=voices, is_local=False, is_paid=True)
FAKE_RECOGNISER = RecogniserEngine(open=Fake, is_local=False, is_paid=True)
REAL_VOICE = VoiceEngine(open=Real, voices=voices, is_local=True, is_paid=False)
REAL_RECOGNISER = RecogniserEngine(open=Real, is_local=True, is_paid=False)
'''
ENTRY_POINTS = """
[linesim.voices]
fake = acme_speech:FAKE_VOICE
acme = acme_speech:REAL_VOICE
wrong = acme_speech:FAKE_RECOGNISER
[linesim.recognisers]
fake = acme_speech:FAKE_RECOGNISER
acme = acme_speech:REAL_RECOGNISER
wrong = acme_speech:FAKE_VOICE
"""
SECRETS = Secrets({"ACME_KEY": "acme-test-key"})
SOUND = Audio(np.zeros(1600, np.float32), SPEECH_RATE)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Install the plugin in a folder on sys.path. The registries are replaced, since they cache what they find."""
    info = tmp_path / "site/acme_speech-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-speech\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (info.parent / "acme_speech.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(engines, "VOICE_ENGINES", Registry("linesim.voices", engines._BUILTIN_VOICES))
    recognisers = Registry("linesim.recognisers", engines._BUILTIN_RECOGNISERS)
    monkeypatch.setattr(engines, "RECOGNISER_ENGINES", recognisers)
    yield info.parent
    sys.modules.pop("acme_speech", None)


@pytest.fixture
def shop(site, project, monkeypatch):
    use_virtual_time(monkeypatch)
    assert project.run("init").status == 0
    return project


def test_a_call_speaks_and_listens_through_the_plugin_with_the_projects_secrets(shop):
    shop.write(".env", "ACME_KEY=acme-test-key\n")
    shop.judged("test", "--voice", "--grep", "hours", "--tts", "acme", "--stt", "acme:large:v2")
    [path] = shop.folder.glob(".linesim/runs/*/calls/*/call.json")
    call = json.loads(path.read_text())
    assert (call["voice"], call["recogniser"]) == ("acme ann 13", "acme large:v2 13")
    assert any("close" in turn["text"] for turn in call["turns"] if turn["speaker"] == "agent")


def test_a_recogniser_that_returns_nothing_neither_passes_nor_blames_the_agent(shop):
    shop.setenv("ACME_KEY", "acme-test-key")
    run = shop.judged("test", "--voice", "--grep", "hours", "--stt", "fake:none")
    assert (run.status, run.verdict) == (2, "not_judged")
    assert 'The recogniser "fake" returned None' in run.shown


@pytest.mark.parametrize(("flag", "what"), [("--tts", "speech synthesiser"), ("--stt", "recogniser")])
def test_a_plugin_that_is_not_installed_is_refused_before_the_demo_agent_starts(
    shop, monkeypatch, flag, what
):
    monkeypatch.delattr("linesim.runs.agents._demo_agent")
    done = shop.run("test", "--voice", "--grep", "hours", flag, "absent")
    assert done.status == 2 and f'no {what} called "absent"' in done.err


def test_an_engine_says_whether_it_is_local_and_paid_without_being_opened(site):
    found = [voice_engine(name) for name in ("piper", "elevenlabs", "fake")]
    found += [recogniser_engine(name) for name in ("whisper:no/model", "elevenlabs", "fake:x")]
    assert [(each.is_local, each.is_paid) for each in found] == [
        (True, False),
        (False, True),
        (False, True),
    ] * 2
    assert not sys.modules["acme_speech"].opened


def test_a_plugins_voices_are_picked_resampled_and_trimmed(site):
    picker = VoicePicker("fake", None, ["ann"], SECRETS)
    assert (picker.caller().name, picker.bystander().name) == ("bob", "cy")
    audio = picker.caller().say("Hello.")
    assert (audio.rate, audio.samples.dtype) == (SPEECH_RATE, np.float32)
    assert audio.duration_s == pytest.approx(0.54, abs=0.01)
    with pytest.raises(LinesimError, match="--caller-voice"):
        picker.caller("de")


def test_a_plugins_recogniser_gets_each_request(site):
    recogniser = open_recogniser("fake:small", SECRETS)
    assert recogniser.transcribe(SOUND, language="es", vocabulary="tacos") == "es tacos usual"
    assert engines.model_revision(recogniser) == "v7"


def test_a_bench_opens_a_plugin_late_uncached_and_untrimmed(site, tmp_path):
    voice, recogniser = (
        bench_voice("fake:ann", "de", SECRETS, tmp_path),
        bench_recogniser("fake:x", SECRETS, tmp_path),
    )
    opened = sys.modules["acme_speech"].opened
    assert voice.is_paid and recogniser.is_paid and not opened
    assert voice.open().read("Hallo.").duration_s == pytest.approx(1.5)
    recogniser.open()
    assert [(each.argument, each.may_cache) for each in opened] == [("ann", False), ("x", False)]
    assert opened[0].language == "de"


@pytest.mark.parametrize(
    ("argument", "message"),
    [("raises", "RuntimeError: out of credit"), ("none", "returned None"), ("", "has no name")],
)
def test_a_plugins_fault_is_an_error_that_names_it(site, argument, message):
    with pytest.raises(LinesimError, match=f'speech synthesiser "fake" .*{message}'):
        open_voice("fake", argument, secrets=SECRETS).say("Hello.")
    with pytest.raises(LinesimError, match=f'recogniser "fake" .*{message}'):
        open_recogniser(f"fake:{argument}", SECRETS).transcribe(SOUND)


def test_a_silent_voice_is_an_error(site):
    with pytest.raises(LinesimError, match="no sound"):
        open_voice("fake", "silent", secrets=SECRETS).say("Hello.")


def test_a_misspelt_or_invalid_engine_is_refused(site):
    for find, kind in ((voice_engine, "VoiceEngine"), (recogniser_engine, "RecogniserEngine")):
        with pytest.raises(LinesimError, match='Did you mean "acme"'):
            find("acmee")
        with pytest.raises(LinesimError, match=f"acme-speech .* is not a {kind}"):
            find("wrong")


def test_only_a_bench_runs_a_users_function():
    with pytest.raises(LinesimError, match='no recogniser called "python"'):
        open_recogniser("python:os:getcwd")
