import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.audio.levels import at_speech_level, level_dbov
from linesim.audio.samples import from_int16, to_int16
from linesim.errors import LinesimError
from linesim.line import codec_bindings
from linesim.line.codecs import CODECS, G722, OPUS, PCMA, PCMU
from tests.support.far_end import voice
from tests.support.outside import reference


def vector(name):
    return np.fromfile(reference(f"itu/{name}"), "<i2")


@pytest.mark.parametrize(("codec", "law"), [(PCMU, "u"), (PCMA, "a")])
def test_g711_matches_the_itu_vectors_bit_for_bit(codec, law):
    coded = b"".join(codec.encoder().encode(from_int16(vector("sweep.src"))))
    assert coded == vector(f"sweep-r.{law}").astype(np.uint8).tobytes()
    assert np.array_equal(to_int16(codec.decoder().decode(coded)), vector(f"sweep-r.re{law}"))


def test_g722_matches_the_itu_vectors_bit_for_bit():
    speech = vector("inpsp.bin")[: 300 * 320]
    coded = b"".join(G722.encoder().encode(from_int16(speech)))
    assert coded == vector("codsp.cod").byteswap().tobytes()[: len(speech) // 2]
    assert np.array_equal(to_int16(G722.decoder().decode(coded)), vector("outsp1.bin")[: len(speech)])


def test_opus_repairs_a_lost_packet_from_the_next_better_than_it_can_guess():
    speech = at_speech_level(voice().say("A table for four on Saturday, at around seven.")).samples
    payloads = OPUS.encoder().encode(speech[: len(speech) // 320 * 320])

    def decoded(fill):
        decoder = OPUS.decoder()
        return np.concatenate(
            [fill(decoder, n) if n % 9 == 4 else decoder.decode(p) for n, p in enumerate(payloads[:-1])]
        )

    whole = decoded(lambda decoder, n: decoder.decode(payloads[n]))
    repaired = decoded(lambda decoder, n: decoder.recover(payloads[n + 1]))
    guessed = decoded(lambda decoder, n: decoder.recover(None))
    assert level_dbov(repaired - whole) < level_dbov(guessed - whole) - 3


def test_a_missing_encoder_says_what_to_install():
    with pytest.raises(LinesimError, match="apt install libabsent0"):
        codec_bindings._library("absent-codec", "absent", "libabsent0")


@given(st.sampled_from([codec for codec in CODECS.values() if codec.rtp_name]), st.binary(max_size=300))
def test_any_payload_decodes_to_finite_samples_or_none(codec, payload):
    samples = codec.decoder().decode(payload)
    assert samples.dtype == np.float32 and np.isfinite(samples).all()
