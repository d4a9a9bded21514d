import numpy as np
import pytest

from linesim.audio.samples import from_int16, to_int16
from linesim.line.codecs import PCMA, PCMU
from tests.support.outside import reference


def vector(name):
    return np.fromfile(reference(f"itu/{name}"), "<i2")


@pytest.mark.parametrize(("codec", "law"), [(PCMU, "u"), (PCMA, "a")])
def test_g711_matches_the_itu_vectors_bit_for_bit(codec, law):
    coded = b"".join(codec.encoder().encode(from_int16(vector("sweep.src"))))
    assert coded == vector(f"sweep-r.{law}").astype(np.uint8).tobytes()
    assert np.array_equal(to_int16(codec.decoder().decode(coded)), vector(f"sweep-r.re{law}"))
