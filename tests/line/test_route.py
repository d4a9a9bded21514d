import numpy as np
import pytest
from scipy.signal import correlate

from linesim.audio.levels import level_dbov
from linesim.errors import LinesimError
from linesim.line.acoustics import prepare_speech
from linesim.line.codecs import CODECS, OPUS, PCMA, PCMU, linear_pcm
from linesim.line.conditions import Line
from linesim.line.network import PacketOutcomes, WireFormat
from linesim.line.renderer import LineRoute
from tests.support.far_end import voice
from tests.support.outside import missing

ROUTES = [
    (None, 8000, WireFormat(PCMU)),
    ("pcmu", 8000, WireFormat(PCMA)),
    (None, 16_000, WireFormat(OPUS)),
    (None, 16_000, WireFormat(PCMU)),
    ("pcmu", 8000, WireFormat(OPUS)),
    ("opus", 16_000, WireFormat(PCMU, reliable=True)),
    (None, 8000, WireFormat(PCMU, reliable=True)),
    (None, 16_000, WireFormat(linear_pcm(44_100), reliable=True)),
]


def carry_over_route(asked, rate, wire, every=None):
    speech = prepare_speech(voice().say("A table for four on Saturday, at around seven."), rate, "it").samples
    block = rate // 5
    sound = np.pad(speech, (block, 3 * block - len(speech) % block))
    route = LineRoute(Line(codec=asked), rate, wire)
    fates = PacketOutcomes(np.arange(10) == every, np.zeros(10))
    packets, played, _ = zip(*(route.carry(part, fates) for part in sound.reshape(-1, block)), strict=True)
    return route, sound, [packet for some in packets for packet in some], np.concatenate(played)


@pytest.mark.parametrize(("asked", "rate", "wire"), ROUTES)
def test_a_route_knows_its_own_delay(asked, rate, wire):
    route, sound, packets, played = carry_over_route(asked, rate, wire)
    assert len(played) == len(sound) == len(packets) * rate // 50
    lag_s = (correlate(played, sound).argmax() - len(sound) + 1) / rate
    assert lag_s == pytest.approx(route.delay_s + route.playing_delay_s, abs=0.0005)
    assert level_dbov(played) == pytest.approx(level_dbov(sound), abs=1.5)


@pytest.mark.parametrize(("asked", "rate", "wire"), ROUTES)
def test_losses_are_real_packets_or_else_concealed_before_the_wire(asked, rate, wire):
    route, _, packets, played = carry_over_route(asked, rate, wire, every=4)
    assert sum(packet.lost for packet in packets) == (0 if wire.reliable else len(packets) // 10)
    assert not np.array_equal(played, carry_over_route(asked, rate, wire)[3])
    start = round((0.088 + route.delay_s * wire.reliable + route.playing_delay_s) * rate)
    in_the_holes = played.reshape(-1, rate // 5)[:, start : start + rate // 250].ravel()
    assert level_dbov(in_the_holes) > -40 if route.conceals else level_dbov(in_the_holes) < -70


@pytest.mark.parametrize("name", CODECS)
def test_every_codec_carries_speech_and_knows_its_delay(name):
    try:
        CODECS[name].encoder()
    except LinesimError as error:
        missing(str(error))
    rate = CODECS[name].rate
    test_a_route_knows_its_own_delay(name, rate, WireFormat(linear_pcm(rate), reliable=True))
    _, sound, _, played = carry_over_route(name, rate, WireFormat(linear_pcm(rate), reliable=True), every=4)
    assert level_dbov(played) == pytest.approx(level_dbov(sound), abs=4)


def test_a_jitter_buffer_drops_what_comes_too_late_and_delays_the_rest():
    route = LineRoute(Line(jitter_ms=30), 8000, WireFormat(PCMU, reliable=True))
    done = route.carry(
        np.zeros(480, np.float32), PacketOutcomes(np.zeros(3, bool), np.array([90.0, 149, 151]))
    )
    assert (done.late.tolist(), route.buffered_s) == ([False, False, True], 0.15)
    assert [packet.delay_s for packet in done.packets] == [0, 0, 0]
