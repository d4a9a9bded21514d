import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.audio.levels import SPEECH_DBOV, active_level_dbov, level_dbov
from linesim.audio.samples import Audio, silence
from linesim.errors import LinesimError
from linesim.line.acoustics import HANDSET_GAIN_DB, band_limited, prepare_speech
from linesim.line.codecs import PCMU
from linesim.line.conditions import Line
from linesim.line.network import WireFormat
from linesim.line.renderer import LinePlan, LineRenderer
from linesim.line.seeding import SeededRandom
from tests.support.far_end import tone, voice

WIRE = WireFormat(PCMU)


def renderer(seed=0, **line):
    return LineRenderer(LinePlan.of(Line(**line), SeededRandom(seed), 8000))


@settings(max_examples=25)
@given(st.integers(), st.floats(0, 30), st.floats(0, 1))
def test_noise_and_loss_are_delivered_as_asked(seed, snr_db, loss):
    noise = renderer(seed, snr_db=snr_db).render(1000, WIRE).delivered
    assert SPEECH_DBOV - level_dbov(noise) == pytest.approx(snr_db, abs=0.5)
    lost = sum(packet.lost for packet in renderer(seed, packet_loss=loss).render(5000, WIRE).packets)
    assert abs(lost - 5000 * loss) <= 1 + 4.5 * (5000 * loss * (1 - loss)) ** 0.5


@settings(max_examples=25)
@given(st.integers(), st.lists(st.integers(1, 20), min_size=1, max_size=8))
def test_the_size_of_the_blocks_changes_nothing(seed, counts):
    whole, pieces = (
        renderer(
            seed, snr_db=10, packet_loss=0.2, loss_burst=3, jitter_ms=9, outage_ms=90, outage_every_ms=400
        )
        for _ in range(2)
    )
    assert list(whole.render(sum(counts), WIRE).packets) == [
        p for n in counts for p in pieces.render(n, WIRE).packets
    ]


def test_noise_does_not_move_the_losses():
    quiet, noisy = renderer(packet_loss=0.2), renderer(packet_loss=0.2, snr_db=5)
    assert [p.lost for p in quiet.render(99, WIRE).packets] == [
        p.lost for p in noisy.render(99, WIRE).packets
    ]


def test_a_step_restarts_the_noise_without_a_click(tmp_path):
    soundfile.write(tmp_path / "hum.wav", tone(3, 400).samples, 8000)
    line = renderer(snr_db=0, noise=str(tmp_path / "hum.wav"))
    blocks = []
    for step in range(20):
        line.begin(str(step), silence(0))
        blocks.append(line.render(5, WIRE).delivered)
    smooth = np.abs(np.diff(blocks[0])).max()
    assert np.abs(np.diff(np.concatenate(blocks))).max() < 1.7 * smooth


@pytest.mark.parametrize(("hertz", "passes"), [(100, False), (500, True), (3000, True), (3800, False)])
def test_the_telephone_band(hertz, passes):
    loss_db = level_dbov(tone(1, hertz).samples) - level_dbov(
        band_limited(tone(1, hertz), 8000).samples[800:-800]
    )
    assert loss_db < 0.2 if passes else loss_db > 40


@pytest.mark.parametrize("volume", [0.02, 1])
def test_speech_is_set_to_the_nominal_level_and_trimmed(volume):
    said = voice().say("What time do you close?")
    speech = prepare_speech(Audio(np.pad(said.samples * np.float32(volume), 32_000), 16_000), 8000, "it")
    assert active_level_dbov(Audio(np.pad(speech.samples, 8000), 8000)) == pytest.approx(SPEECH_DBOV, abs=0.1)
    assert (speech.end - speech.start) / 8000 == pytest.approx(said.duration_s, abs=0.2)


def test_silence_is_refused_as_speech_and_as_noise(tmp_path):
    soundfile.write(tmp_path / "nothing.wav", silence(8000), 8000)
    with pytest.raises(LinesimError, match="silent"):
        prepare_speech(Audio(silence(8000), 8000), 8000, "it")
    with pytest.raises(LinesimError, match="silent"):
        renderer(snr_db=10, noise=str(tmp_path / "nothing.wav"))


def test_handsets():
    said = voice().say("Six fresh fish, please.")
    normal, quiet, muffled, speakerphone = (
        prepare_speech(said, 8000, "it", handset) for handset in HANDSET_GAIN_DB
    )

    def treble_db(speech):
        power = np.abs(np.fft.rfft(speech.samples, 32_000)) ** 2
        return 10 * np.log10(power[8000:].sum() / power.sum())

    assert quiet.level_dbov == pytest.approx(normal.level_dbov - 14, abs=0.2)
    assert treble_db(muffled) < treble_db(normal) - 10
    assert (speakerphone.start, speakerphone.end) == (normal.start, normal.end)
    click = Audio(np.eye(1, 8000, 800, np.float32)[0], 8000)
    dry, wet = (
        level_dbov(band_limited(click, 8000, handset).samples[1200:1600])
        for handset in ("normal", "speakerphone")
    )
    assert wet > -70 > dry + 30
