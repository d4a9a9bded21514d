import numpy as np
import pytest

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio, silence
from linesim.errors import LinesimError
from linesim.language.words import contains
from linesim.speech.engines import model_revision, open_recogniser
from tests.support.outside import human_speech

SECOND = np.arange(8000) / 8000
HISS = np.random.default_rng(0).normal(0, 0.003, 24_000)


@pytest.fixture(scope="module")
def moonshine():
    return open_recogniser("moonshine")


def prompt(name):
    return read_audio(human_speech(name))


@pytest.mark.parametrize(("rate", "level"), [(8000, 1), (44_100, 1), (8000, 0.02)])
def test_a_person_is_heard_at_any_rate_and_level(moonshine, rate, level):
    audio = prompt("vm-nonumber").at(rate)
    assert contains(
        moonshine.transcribe(Audio(audio.samples * level, rate), language="en-GB"), "who sent this message"
    )


@pytest.mark.parametrize("name", ["digits/day-1", "vm-goodbye", "digits/tomorrow"])
@pytest.mark.parametrize("silent_s", [0, 2])
def test_one_word_is_heard_whatever_silence_is_around_it(moonshine, name, silent_s):
    assert moonshine.transcribe(Audio(np.pad(prompt(name).samples, silent_s * 16_000), 16_000))


def test_both_ends_of_long_audio_are_heard(moonshine):
    parts = [prompt("vm-nonumber").samples, silence(640_000), prompt("conf-locked").samples]
    text = moonshine.transcribe(Audio(np.concatenate(parts), 16_000))
    assert contains(text, "this message") and contains(text, "conference")


@pytest.mark.parametrize(
    "samples",
    [
        [],
        [0.5],
        np.pad([0.5, -0.5], 320),
        np.zeros(80_000),
        HISS,
        np.pad(HISS, 4000),
        np.pad(np.sin(2 * np.pi * 440 * SECOND) / 10, 4000),
    ],
    ids=["empty", "one sample", "a click", "zeros", "hiss", "a burst of hiss", "a beep"],
)
def test_what_is_not_speech_has_no_words(moonshine, samples):
    assert moonshine.transcribe(Audio(np.float32(samples), 8000)) == ""


def test_the_model_has_a_revision(moonshine):
    assert model_revision(moonshine).startswith("onnx-community/moonshine-base-ONNX@")


def test_another_language_is_refused(moonshine):
    with pytest.raises(LinesimError, match="knows only English"):
        moonshine.transcribe(prompt("vm-goodbye"), language="es")


def test_a_folder_that_is_incomplete_or_damaged_is_named(tmp_path):
    with pytest.raises(LinesimError, match="not a whole Moonshine model: it lacks tokenizer"):
        open_recogniser(f"moonshine:{tmp_path}")
    (tmp_path / "onnx").mkdir()
    for name in (
        "tokenizer.json",
        "onnx/encoder_model_quantized.onnx",
        "onnx/decoder_model_merged_quantized.onnx",
    ):
        (tmp_path / name).write_text("<html>Please sign in</html>")
    with pytest.raises(LinesimError, match=r"encoder_model_quantized\.onnx is damaged"):
        open_recogniser(f"moonshine:{tmp_path}").transcribe(prompt("vm-goodbye"))
