"""A second of Kokoro's speech takes half a CPU second, so most tests replace its model."""

from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest

from linesim.audio.levels import envelope_dbov, level_dbov
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.language.matching import find
from linesim.speech import hub, kokoro_model
from linesim.speech.bench_engines import bench_voice
from linesim.speech.engines import VoicePicker, default_voices, model_revision, open_recogniser, open_voice
from linesim.speech.kokoro_model import MAX_PHONEMES, REPO
from tests.support.outside import kokoro_folder


@pytest.fixture(autouse=True)
def voices(monkeypatch):
    monkeypatch.setenv("LINESIM_KOKORO", str(kokoro_folder()))
    return kokoro_folder() / "voices"


@pytest.fixture
def inputs(monkeypatch, tmp_path):
    """Replaces the model with one that makes two tones around a long pause. Returns the ids that it was given."""
    given = []

    def run(_, feed):
        given.append(feed["input_ids"][0])
        tone, pause = np.sin(np.arange(4800, dtype=np.float32) / 5) / 2, np.zeros(24_000, np.float32)
        return [np.concatenate([pause, tone, pause, tone, pause])]

    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(kokoro_model, "open_session", lambda _: SimpleNamespace(run=run))
    monkeypatch.setattr(kokoro_model, "_shared_model", kokoro_model.KokoroModel)
    return given


@pytest.fixture
def unreachable_piper(monkeypatch):
    snapshot = hub.snapshot

    def refuse_piper(repo, *arguments):
        if "piper" in repo:
            raise hub.NotOnHub("The hub lacks it.")
        return snapshot(repo, *arguments)

    monkeypatch.setattr(hub, "snapshot", refuse_piper)


def picker(tts="piper", asked=None, agents=()):
    return VoicePicker(tts, asked, agents, Secrets({}))


def test_the_real_model_is_understood_and_always_gives_the_same_samples(monkeypatch, tmp_path):
    recogniser, said = open_recogniser("moonshine"), []
    for cache in ("one", "other"):
        monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / cache))
        said.append(open_voice(name="af_heart").say("Table for 6."))
    assert np.array_equal(said[0].samples, said[1].samples)
    assert find(recogniser.transcribe(said[0]), "table for six")


def test_speech_is_trimmed_and_its_pauses_are_cut_but_a_bench_gets_it_whole(inputs, tmp_path):
    audio = open_voice(name="af_heart").say("No, thanks")
    assert audio.rate == 16_000 and min(level_dbov(audio.samples[:80]), level_dbov(audio.samples[-80:])) > -60
    quiet = envelope_dbov(audio.samples, 160) < -55
    assert 150 <= max(10 * len(list(run)) for is_quiet, run in groupby(quiet) if is_quiet) <= 210
    for name in ("af_heart", "kokoro:af_heart"):
        assert bench_voice(name, "en", Secrets({}), tmp_path).open().read("No").duration_s == pytest.approx(
            3.4
        )


def test_a_phrase_is_cached_for_its_voice_and_its_language(inputs):
    for name, language, text in [
        ("af_heart", "en", "Take 15."),
        ("af_heart", "en-US", "Take fifteen."),
        ("hf_alpha", "en", "Take 15."),
        ("hf_alpha", "es", "Take 15."),
    ]:
        open_voice("kokoro", name, language).say(text)
    american, accented, spanish = (list(ids) for ids in inputs)
    assert american == accented != spanish


def test_a_long_sentence_loses_no_word_to_the_models_limit(inputs):
    voice = open_voice(name="af_heart")
    voice.say("banana")
    first_phoneme = inputs.pop()[1]
    voice.say("banana " * 250)
    assert max(map(len, inputs)) < MAX_PHONEMES
    assert sum(np.count_nonzero(ids == first_phoneme) for ids in inputs) == 250


@pytest.mark.parametrize("text", ["", "  ", "...", "?! -"])
def test_text_with_nothing_to_pronounce_is_refused(text, inputs):
    with pytest.raises(LinesimError, match="nothing to pronounce"):
        open_voice(name="af_heart").say(text)


def test_the_model_is_loaded_with_the_first_voice_and_never_during_a_call(monkeypatch):
    open_voice(name="af_heart")
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    assert open_voice(name="am_adam").read("No").duration_s > 0.2


@pytest.mark.parametrize(
    ("tts", "name", "nearest"),
    [("piper", "af_hart", "af_heart"), ("piper", "AF-Heart", "af_heart"), ("piper", "accent", "accents"),
     ("kokoro", "../af_heart", "af_heart")],
)  # fmt: skip
def test_an_unknown_name_gets_the_nearest_right_one(tts, name, nearest):
    with pytest.raises(LinesimError, match=f'Did you mean "{nearest}"'):
        open_voice(tts, name)


def test_a_users_own_voice_is_found_in_the_folder_and_its_hash_is_in_the_revision(
    voices, monkeypatch, tmp_path
):
    monkeypatch.setenv("LINESIM_KOKORO", str(tmp_path))
    revisions = set()
    for source in ("af_heart", "af_sky"):
        (tmp_path / "af_mine.bin").write_bytes((voices / f"{source}.bin").read_bytes())
        revisions.add(model_revision(open_voice(name="af_mine")))
    assert len(revisions) == 2 and all(each.startswith(f"{REPO}@") for each in revisions)


@pytest.mark.parametrize("damaged", ["af_heart.bin", "tokenizer.json", kokoro_model.MODEL_FILE])
def test_a_damaged_file_is_named(damaged, voices, monkeypatch, tmp_path):
    monkeypatch.setenv("LINESIM_KOKORO", str(tmp_path))
    (tmp_path / "onnx").mkdir()
    (tmp_path / "af_heart.bin").write_bytes((voices / "af_heart.bin").read_bytes())
    (tmp_path / damaged).write_text("<html>Not found</html>")
    with pytest.raises(LinesimError, match=f"{damaged} is damaged"):
        open_voice(name="af_heart").read("Yes.")


def test_a_folder_that_is_not_there_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("LINESIM_KOKORO", str(tmp_path / "absent"))
    with pytest.raises(LinesimError, match=r"LINESIM_KOKORO names .*absent, which is not a folder"):
        open_voice(name="af_heart")


def test_the_caller_and_the_bystander_avoid_the_agents_voice_and_each_other():
    voices = picker("kokoro", agents=["af_heart"])
    assert (voices.caller().name, voices.bystander().name) == ("am_michael", "bm_fable")
    assert voices.caller("fr").name != voices.bystander("fr").name
    with pytest.raises(LinesimError, match="agent's own voice"):
        voices.named("af_heart")


def test_kokoro_speaks_a_language_whose_piper_voice_cannot_be_had(unreachable_piper, capsys):
    voices = picker()
    assert [voices.caller("es").name, voices.caller("es").name] == ["ef_dora", "ef_dora"]
    assert capsys.readouterr().err.count("Kokoro's voice ef_dora is used") == 1
    assert (voices.alternative("es").name, voices.bystander("es").name) == ("em_alex", "em_santa")
    assert default_voices("ja")[0] == "jf_alpha"


@pytest.mark.parametrize(("asked", "language"), [(None, "en"), (None, "de"), ("es_ES-davefx-medium", "es")])
def test_english_and_a_named_voice_never_change_engine(asked, language, unreachable_piper):
    with pytest.raises(LinesimError, match="The hub lacks it"):
        picker(asked=asked).caller(language)
