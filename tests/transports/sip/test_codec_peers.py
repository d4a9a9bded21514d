"""Tests G.722, GSM and G.726 on the wire, against baresip's own encoders and decoders."""

import asyncio

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from linesim.audio.files import read_audio
from linesim.audio.samples import Audio
from linesim.line import codec_bindings
from linesim.line.acoustics import band_limited
from linesim.line.codecs import CODECS
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan, LineRenderer
from linesim.line.seeding import SeededRandom
from linesim.transports.connection import Inbound, Target
from linesim.transports.sip.connect import connect
from tests.support.baresip import baresip
from tests.support.far_end import case_of, place, runner_of
from tests.support.outside import human_speech
from tests.transports.sip.harness import run_in_real_time

CALL_ENDED = "Transmit:"
PACKETS = 125
PIECE_S = 0.2


def correlation(heard, source):
    """Return the median over short pieces, each at its best lag, since a busy machine makes either end slip."""
    heard, size = heard.at(source.rate).samples.astype(float), round(PIECE_S * source.rate)
    energy = np.maximum(correlate(heard**2, np.ones(size), "valid"), 1e-4)
    pieces = source.samples[: len(source.samples) // size * size].reshape(-1, size)
    return np.median([max(correlate(heard, p, "valid") / np.sqrt(energy * (p @ p))) for p in pieces])


def speech(name, rate):
    return Audio(
        band_limited(read_audio(human_speech(name)), 8000).at(rate).samples[rate // 5 :][: 2 * rate] / 2, rate
    )


async def exchange(peer, codec, ours):
    """Returns what we heard."""
    call, inbound = connect(Target(peer.address, "call-1", codec)), Inbound(ours.rate)
    renderer = LineRenderer(LinePlan.of(Line(codec=codec), SeededRandom(), ours.rate))
    try:
        await call.open(inbound)
        assert call.wire.codec.name == codec
        for packet in renderer.render(PACKETS, call.wire, ours.samples).packets:
            call.send(packet)
            await asyncio.sleep(0.02)
    finally:
        await call.close()
    return Audio(inbound.track.take(inbound.track.end)[0], ours.rate)


@pytest.fixture
def g726_packed_as_baresip_does(monkeypatch):
    """Pack G726-32 from the high bits down, as baresip does against RFC 3551. Our own packing goes unchecked."""
    context = codec_bindings._ffmpeg_context
    monkeypatch.setattr(
        codec_bindings, "_ffmpeg_context", lambda name, *rest: context(name.removesuffix("le"), *rest)
    )


def test_g726_has_its_first_sample_in_the_low_bits():
    """RFC 3551, section 4.5.4. Code 7 is the largest step up, and 0 is no step."""
    first, second = CODECS["g726"].decoder().decode(b"\x07")
    assert first > second == 0


@pytest.mark.usefixtures("g726_packed_as_baresip_does")
@pytest.mark.parametrize(
    ("codec", "its_codec", "least"),
    [("g722", "G722/16000/1", 0.98), ("gsm", "GSM", 0.9), ("g726", "G726-32", 0.98)],
)
def test_each_end_decodes_the_other(tmp_path, codec, its_codec, least):
    rate = CODECS[codec].rate
    ours, theirs = speech("vm-intro", rate), speech("agent-alreadyon", rate)
    soundfile.write(tmp_path / "theirs.wav", np.tile(theirs.samples, 50), rate, "PCM_16")
    with baresip(tmp_path, plays=tmp_path / "theirs.wav", codec=its_codec, records=True) as peer:
        heard = run_in_real_time(exchange(peer, codec, ours))
        assert peer.wait_for(CALL_ENDED)
    assert correlation(peer.heard(), ours) > least
    assert correlation(heard, theirs) > least > correlation(heard, ours)


def test_a_codec_that_baresip_lacks_is_a_leg_before_g711(tmp_path):
    soundfile.write(tmp_path / "theirs.wav", speech("vm-intro", 8000).samples, 8000, "PCM_16")
    with baresip(tmp_path, plays=tmp_path / "theirs.wav") as peer:
        case = case_of(Target(peer.address, ""), {"input": "Hello."}, Line(codec="gsm"))
        delivered = run_in_real_time(place(case, runner_of(tmp_path / "run"))).line.delivered
        assert "GSM/8000" in peer.log and "Set audio decoder: PCMU" in peer.log
    assert (delivered.leg_before, delivered.codec) == ("gsm", "pcmu")
