import io
import itertools

import numpy as np
import pytest
import soundfile
from scipy.ndimage import uniform_filter1d
from scipy.signal import welch

from linesim.audio.levels import envelope_dbov
from linesim.errors import LinesimError
from linesim.line.acoustics import HANDSET_GAIN_DB, NOISE_KINDS, noise_loop, prepare_speech
from linesim.line.codecs import G722, PCMU
from linesim.line.conditions import Line
from linesim.line.network import WireFormat
from linesim.line.renderer import LinePlan, LineRenderer
from linesim.line.seeding import SeededRandom
from tests.support.far_end import tone, voice
from tests.support.outside import reference

RATE = 8000
COFFEE_SHOP = "noise/coffee-shop.ogg"


@pytest.fixture(scope="module")
def speech():
    return voice().say("A table for four on Saturday, at around seven.")


def snrs_db(speech, noise, codec, handset, window_s):
    """Return the SNR of every window of the decoded audio, through the whole noise loop."""
    plan = LinePlan.of(Line(snr_db=12, noise=noise, handset=handset), SeededRandom(), codec.rate)
    window = round(window_s * codec.rate)
    packets = (len(plan.noise) + window) // codec.packet_samples + 1
    energy = np.cumsum(LineRenderer(plan).render(packets, WireFormat(codec)).delivered.astype(float) ** 2)
    speech_dbov = prepare_speech(speech, codec.rate, "it", handset).level_dbov
    return speech_dbov - 10 * np.log10((energy[window:] - energy[:-window]) / window)


def octaves_db(noise):
    hertz, power = welch(noise_loop(noise, RATE), RATE)
    edges = itertools.pairwise((300, 600, 1200, 2400, 3400))
    return np.array([10 * np.log10(power[(hertz >= low) & (hertz < high)].mean()) for low, high in edges])


def tilt_db(noise):
    return octaves_db(noise)[-1] - octaves_db(noise)[0]


def modulation(noise, slowest_hz, fastest_hz):
    """Return the depth of the envelope's modulation between those rates."""
    envelope = 10 ** (envelope_dbov(noise_loop(noise, RATE), RATE // 100) / 20)
    hertz, power = welch(envelope / envelope.mean(), 100, nperseg=1000)
    return np.sqrt(power[(hertz >= slowest_hz) & (hertz < fastest_hz)].sum() * hertz[1])


def peaks_db(noise):
    """Return how far the loudest 1% of the 20 ms frames is above the median."""
    return np.subtract(*np.percentile(envelope_dbov(noise_loop(noise, RATE), RATE // 50), (99, 50)))


@pytest.mark.parametrize("codec", [PCMU, G722], ids=["8 kHz", "16 kHz"])
@pytest.mark.parametrize("kind", NOISE_KINDS)
def test_any_ten_seconds_have_the_snr_that_was_asked(speech, kind, codec):
    for handset in HANDSET_GAIN_DB:
        assert abs(snrs_db(speech, kind, codec, handset, 10) - 12).max() < 0.5, handset


def test_white_is_flat_and_steady():
    assert np.ptp(octaves_db("white")) < 1
    assert modulation("white", 0.1, 8) < 0.05 and peaks_db("white") < 2


def test_a_car_rumbles_steadily_and_a_kitchen_hisses():
    assert tilt_db("car") < -18 < tilt_db("street") < -8 < tilt_db("kitchen")
    assert modulation("car", 0.1, 1) < 0.08


def test_talk_moves_at_the_pace_of_syllables_and_a_crowd_fills_its_own_gaps():
    television, babble, street, car = (modulation(k, 2, 8) for k in ("television", "babble", "street", "car"))
    assert television > 1.5 * babble and babble > 1.5 * max(street, car)


def test_traffic_still_passes_after_steadying():
    power = uniform_filter1d(noise_loop("street", RATE).astype(float) ** 2, RATE // 2, mode="wrap")
    assert 10 * np.log10(power.max() / power.min()) > 6
    assert modulation("street", 0.1, 1) > 3 * modulation("street", 2, 8)


def test_a_kitchen_still_clatters_after_steadying():
    assert peaks_db("kitchen") > 10 > 1.5 * max(map(peaks_db, ("street", "car", "white")))


def test_babble_is_like_a_real_restaurant():
    real = str(reference(COFFEE_SHOP))
    assert abs(octaves_db("babble") - octaves_db(real)).max() < 4
    assert modulation("babble", 2, 8) == pytest.approx(modulation(real, 2, 8), rel=0.3)


def test_a_recording_has_the_snr_over_its_whole_length_and_keeps_its_own_swings(speech):
    real = str(reference(COFFEE_SHOP))
    assert abs(snrs_db(speech, real, PCMU, "normal", len(noise_loop(real, RATE)) / RATE) - 12).max() < 0.1
    assert np.ptp(snrs_db(speech, real, PCMU, "normal", 3)) > 3


def recording(kind, rate=44_100, channels=1):
    file = io.BytesIO()
    soundfile.write(file, np.tile(tone(3, 440).at(rate).samples[:, None], channels), rate, format=kind)
    return file.getvalue()


def with_chunk(wav, body):
    return wav[:36] + b"JUNK" + len(body).to_bytes(4, "little") + body + wav[36:]


def with_id3_tag(mp3):
    return b"ID3\3\0\0\0\0\x40\0" + bytes(8192) + mp3


@pytest.mark.parametrize(
    ("make", "seconds"),
    [
        (lambda: with_chunk(recording("WAV"), b"call data set 1."), 3),
        (lambda: with_chunk(recording("WAV"), bytes(8000)), 3),
        (lambda: recording("RF64"), 3),
        (lambda: recording("AIFF"), 3),
        (lambda: with_id3_tag(recording("MP3")), 3),
        (lambda: with_id3_tag(recording("MP3")) + with_id3_tag(recording("MP3", 16_000, 2)), 6),
    ],
    ids=["a comment", "a long header", "rf64", "aiff", "a long tag", "joined at two rates"],
)
def test_an_odd_recording_is_taken_whole_and_refused_when_cut(tmp_path, make, seconds):
    (tmp_path / "whole").write_bytes(whole := make())
    loop = noise_loop(str(tmp_path / "whole"), RATE)
    assert len(loop) / RATE == pytest.approx(seconds, abs=0.25)
    assert abs(np.fft.rfft(loop[-RATE:])).argmax() == 440
    (tmp_path / "cut").write_bytes(whole[: 8192 + (len(whole) - 8192) // 5])
    with pytest.raises(LinesimError, match="cut short"):
        noise_loop(str(tmp_path / "cut"), RATE)
