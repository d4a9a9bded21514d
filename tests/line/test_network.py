import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.line.codecs import GSM, OPUS, PCMU
from linesim.line.conditions import Line
from linesim.line.measurement import Delivered, LineMeter, estimate_mos
from linesim.line.network import NetworkModel, WireFormat
from linesim.line.renderer import LinePlan, LineRenderer
from linesim.line.seeding import SeededRandom

PACKETS = 50_000
Z = 4  # standard errors: a right line falls outside once in 16,000


def packet_outcomes(seed=0, **line):
    return NetworkModel(Line(**line), SeededRandom(seed), "1").outcomes(PACKETS)


def run_lengths(flags):
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[1::2] - edges[::2]


@settings(max_examples=20)
@given(st.integers(), st.floats(0.01, 0.3), st.floats(1, 8))
def test_loss_share_and_burst_length_fall_inside_their_confidence_intervals(seed, share, burst):
    lost = packet_outcomes(seed, packet_loss=share, loss_burst=burst).lost
    memory = 1 - 1 / burst - share / burst / (1 - share)
    assert abs(lost.mean() - share) <= Z * math.sqrt(
        share * (1 - share) / PACKETS * (1 + memory) / (1 - memory)
    )
    bursts = run_lengths(lost)
    assert abs(bursts.mean() - burst) <= Z * math.sqrt(burst * (burst - 1) / len(bursts)) + 1e-3


def test_jitter_is_correlated_and_reorders_a_few_packets():
    renderer, meter = (
        LineRenderer(LinePlan.of(Line(jitter_ms=30, packet_loss=0.05), SeededRandom(), 8000)),
        LineMeter(),
    )
    blocks = [renderer.render(1000, WireFormat(PCMU)) for _ in range(30)]
    for block in blocks:
        meter.add(block)
    delivered = meter.delivered(renderer.route(WireFormat(PCMU)))
    assert (delivered.delay_ms, delivered.jitter_ms) == pytest.approx((90, 30), abs=3)
    assert delivered.packets_reordered / delivered.packets == pytest.approx(0.03, abs=0.01)
    packets = [packet for block in blocks for packet in block.packets]
    lost = np.array([packet.lost for packet in packets])
    assert min(packet.delay_s for packet in packets) >= 0
    assert (delivered.packets_lost, delivered.bursts, delivered.longest_burst) == (
        lost.sum(),
        len(run_lengths(lost)),
        run_lengths(lost).max(),
    )


def test_outages_have_their_length_and_their_rate():
    outages = run_lengths(packet_outcomes(outage_ms=400, outage_every_ms=5000).lost)[:-1]
    assert not (outages % 20).any()
    assert len(outages) == pytest.approx(PACKETS * 20 / 5400, rel=0.25)


def test_bursts_too_short_for_the_share_are_refused():
    with pytest.raises(LinesimError, match="Make them longer"):
        Line(packet_loss=0.6, loss_burst=1)


@pytest.mark.parametrize(
    ("line", "mos"),
    [
        ({"codec": "g729"}, 4.14),
        ({}, 4.41),
        ({"packets_lost": 50, "loss_burst": 1.05}, 3.92),
        ({"codec": OPUS.name}, None),
        ({"codec": GSM.name, "packets_lost": 50}, None),
    ],
)
def test_the_estimate_gives_the_published_figures_or_none(line, mos):
    estimate = estimate_mos(Delivered(**{"codec": "pcmu", "packets": 1000} | line), lost_before=False)
    assert estimate == (mos and pytest.approx(mos, abs=0.005))


def test_bursts_delay_and_a_mobile_leg_each_lower_the_estimate():
    def mos(**line):
        return estimate_mos(Delivered(codec="pcmu", packets=1000, packets_lost=30, **line), lost_before=False)

    assert max(mos(loss_burst=4), mos(delay_ms=300), mos(leg_before="gsm")) < mos()
