import json

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from linesim.audio.levels import active_level_dbov, level_dbov
from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.line.conditions import PRESETS, Line
from linesim.line.degrade import degrade_file
from tests.audio.test_files import save
from tests.support.command import linesim
from tests.support.far_end import voice


@pytest.fixture
def speech(tmp_path):
    said = voice().say("A table for four on Saturday, at around seven.").at(44_100).samples * 0.3
    soundfile.write(tmp_path / "in.flac", np.tile(np.pad(said, 22_050)[:, None], (5, 2)), 44_100)
    return tmp_path / "in.flac"


def through(source, seed=0, **line):
    record = degrade_file(source, source.with_name("out.wav"), Line(**line), seed)
    return soundfile.read(source.with_name("out.wav"), dtype="float32")[0], record.delivered


@pytest.mark.parametrize(("line", "later_s"), [({}, 0), ({"codec": "g726"}, 0), ({"delay_ms": 200}, 0.2)])
def test_the_output_lines_up_with_the_input_at_the_nominal_level(speech, line, later_s):
    source = Audio(soundfile.read(speech, dtype="float32")[0][:, 0], 44_100).at(8000).samples
    output, _ = through(speech, **line)
    assert len(output) == pytest.approx(len(source) + later_s * 8000, abs=2)
    assert correlate(output, source).argmax() - len(source) + 1 == later_s * 8000
    assert active_level_dbov(Audio(output, 8000)) == pytest.approx(-26, abs=0.2)


def test_the_noise_in_the_file_is_what_was_asked_and_reported(speech):
    (clean, _), (noisy, delivered) = through(speech), through(speech, snr_db=9)
    measured = active_level_dbov(Audio(clean, 8000)) - level_dbov(noisy - clean)
    assert measured == pytest.approx(9, abs=0.5) and delivered.snr_db == pytest.approx(measured, abs=0.2)


@pytest.mark.parametrize("preset", PRESETS)
def test_one_seed_gives_identical_bytes(speech, preset):
    def written(seed):
        degrade_file(speech, speech.with_name("out.wav"), PRESETS[preset], seed)
        return speech.with_name("out.wav").read_bytes()

    assert written(1) == written(1)
    assert (written(1) == written(2)) == (preset == "clean")


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3", "a.m4a"])
def test_a_truncated_file_is_refused_and_leaves_nothing(tmp_path, name):
    save(tmp_path / name, 44_100, 2, seconds=6)
    assert len(through(tmp_path / name)[0]) == pytest.approx(48_000, abs=500)
    earlier = (tmp_path / "out.wav").read_bytes()
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(LinesimError, match="cut short"):
        through(tmp_path / name)
    assert {file.name for file in tmp_path.iterdir()} == {name, "out.wav"}
    assert (tmp_path / "out.wav").read_bytes() == earlier


@pytest.mark.parametrize(("length", "message"), [(0, "holds no audio"), (8000, "is silent")])
def test_an_empty_or_silent_file_is_refused(tmp_path, length, message):
    soundfile.write(tmp_path / "in.wav", np.zeros(length), 8000)
    with pytest.raises(LinesimError, match=message):
        through(tmp_path / "in.wav")
    assert [file.name for file in tmp_path.iterdir()] == ["in.wav"]


def test_the_command(speech):
    flags = ["--background-noise", "12", "--packet-loss", "5%", "--jitter", "20", "--json"]
    done = linesim("degrade", speech, "out.mp3", *flags, cwd=speech.parent)
    line = json.loads(done.stdout)
    assert done.returncode == 0 and "raised to three times the jitter" in done.stderr
    assert (line["asked"]["packet_loss"], line["delivered"]["delay_ms"]) == (0.05, 100)
    assert soundfile.info(speech.with_name("out.mp3")).samplerate == 8000
    for target, message in (
        (speech, "is the input"),
        ("out.txt", "must end in"),
        ("absent/out.wav", "Cannot write"),
    ):
        refused = linesim("degrade", speech, target, cwd=speech.parent)
        assert refused.returncode == 2 and message in refused.stderr
