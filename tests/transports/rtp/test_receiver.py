"""Tests the receiver with the packet sequences that real far ends send."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.line.codecs import G722, OPUS, PCMA, PCMU, linear_pcm
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import COMFORT_NOISE, RtpPacket
from linesim.transports.rtp.receiver import RtpReceiver
from tests.support import virtual
from tests.support.outside import installed

SOUND, QUIET = b"\x20", b"\xff"


def received(arrivals, seconds, codecs=None, warnings=None):
    """Feeds (arrival in seconds, packet) pairs. Returns the inbound side, and its sounds in milliseconds."""

    async def feed():
        inbound = Inbound(8000, None if warnings is None else lambda _, facts: warnings.append(facts["text"]))
        receiver = RtpReceiver(inbound)
        receiver.codecs, receiver.dtmf_types = codecs or {0: PCMU}, {101}
        blocks = []
        for at, packet in arrivals:
            blocks.append(inbound.track.take(round((at - 0.1) * 8000))[0])
            receiver.receive(packet, inbound.track.origin + at)
        blocks.append(inbound.track.take(round(seconds * 8000))[0])
        return inbound, np.concatenate(blocks)

    inbound, audio = virtual.run(feed())
    edges = np.flatnonzero(np.diff(np.abs(audio) > 0.01, prepend=False, append=False)) / 8
    return inbound, [tuple(pair) for pair in edges.reshape(-1, 2)]


def stream(count, *, at=0.0, sequence=0, stamp=0, ssrc=1, fill=SOUND):
    return [
        (at + n * 0.02, RtpPacket(0, (sequence + n) % 2**16, (stamp + 160 * n) % 2**32, ssrc, fill * 160))
        for n in range(count)
    ]


def test_a_new_source_with_lower_numbers_is_recorded_and_no_loss():
    inbound, sounds = received(
        stream(50, sequence=9000, stamp=700_000) + stream(50, at=2, sequence=12, ssrc=2), 4
    )
    assert (sounds, inbound.packets_lost) == ([(0, 1000), (2000, 3000)], 0)


def test_wrapping_counters_go_unnoticed():
    inbound, sounds = received(stream(100, sequence=2**16 - 30, stamp=2**32 - 8000), 3)
    assert (sounds, inbound.packets_lost) == ([(0, 2000)], 0)


def test_a_pause_with_no_packets_has_its_length_and_is_no_loss():
    inbound, sounds = received(stream(50) + stream(50, at=2.5, sequence=50, stamp=20_000), 4)
    assert (sounds, inbound.packets_lost) == ([(0, 1000), (2500, 3500)], 0)


def test_comfort_noise_is_never_decoded():
    comfort = [
        (1 + n / 2, RtpPacket(COMFORT_NOISE, 50 + n, 8000 + 4000 * n, 1, SOUND * 160)) for n in range(3)
    ]
    inbound, sounds = received(stream(50) + comfort + stream(50, at=2.5, sequence=53, stamp=20_000), 4)
    assert (sounds, inbound.packets_lost) == ([(0, 1000), (2500, 3500)], 0)


def test_twelve_packets_at_once_are_unbroken_audio():
    packets = stream(150, fill=QUIET) + stream(210, sequence=150, stamp=24_000)
    _, sounds = received([(n // 12 * 0.24, packet) for n, (_, packet) in enumerate(packets)], 8)
    assert sounds == [(3000, 7200)]


def test_length_comes_from_the_payload():
    uneven = [(n * 0.03 + n % 3 * 0.008, RtpPacket(0, n, n * 240, 1, SOUND * 240)) for n in range(40)]
    assert received(uneven + stream(50, at=1.2, sequence=40, stamp=9600), 3)[1] == [(0, 2200)]


def test_a_lost_packet_is_a_hole_of_its_own_length():
    packets = stream(50)
    inbound, sounds = received(packets[:20] + packets[21:], 2)
    assert (sounds, inbound.packets_lost) == ([(0, 400), (420, 1000)], 1)
    assert inbound.lost == [(3200, 3360)]


def test_an_overtaken_packet_fills_its_hole_and_a_duplicate_changes_nothing():
    packets = stream(50)
    late = (packets[21][0] + 0.001, packets[20][1])
    inbound, sounds = received([*packets[:20], packets[21], late, late, *packets[22:]], 2)
    assert (sounds, inbound.packets_lost) == ([(0, 1000)], 0)


@pytest.mark.parametrize("stamp", [8000, 0, 2**30], ids=["stalled", "reset", "leapt"])
def test_sound_after_a_pause_starts_when_it_arrives_whatever_its_timestamp(stamp):
    assert received(stream(50) + stream(50, at=5, sequence=50, stamp=stamp), 7)[1] == [
        (0, 1000),
        (5000, 6000),
    ]


@pytest.mark.parametrize("drift", [0.998, 1.002])
def test_a_drifting_clock_leaves_no_error_at_the_end_of_a_long_call(drift):
    packets = [
        (n * 0.02 * drift, RtpPacket(0, n, 160 * n, 1, (SOUND if n % 500 >= 400 else QUIET) * 160))
        for n in range(30_000)
    ]
    sounds = received(packets, 610)[1]
    assert len(sounds) == 60
    assert sounds[-1][0] == pytest.approx(29_900 * 20 * drift, abs=4)


def test_one_slow_moment_does_not_delay_all_that_follows():
    packets = stream(200, fill=QUIET) + stream(20, at=4, sequence=200, stamp=32_000)
    held = [(1.5 if 1 <= at < 1.5 else at, packet) for at, packet in packets]
    assert received(held, 5)[1] == [(4000, 4400)]


def test_only_the_packets_that_never_came_are_noted_as_lost():
    packets = stream(50)
    late = (packets[23][0] + 0.001, packets[22][1])
    paused = stream(50, at=2.5, sequence=50, stamp=20_000)
    assert received([*packets[:20], packets[23], late, *packets[24:], *paused], 4)[0].lost == [(3200, 3520)]


@pytest.mark.parametrize("step", [0, 80, 161, 320, 960])
def test_timestamps_at_another_rate_leave_the_audio_whole(step):
    warnings, jitter = [], np.random.default_rng(0).uniform(0, 0.006, 200)
    packets = [
        (n * 0.02 + jitter[n] + (n >= 100), RtpPacket(0, n, step * (n + 50 * (n >= 100)), 1, SOUND * 160))
        for n in range(200)
        if n != 150
    ]
    _, sounds = received(packets, 6, warnings=warnings)
    assert np.ravel(sounds) == pytest.approx([0, 2000, 3000, 4000, 4020, 5000], abs=8)
    assert [f"step by {step} where its codec's clock steps by 160" in text for text in warnings] == [True]


@pytest.mark.parametrize(
    ("codec", "step", "warned"), [(G722, 320, 1), (G722, 160, 0), (OPUS, 320, 1), (OPUS, 960, 0)]
)
def test_a_wideband_codec_is_heard_whole_however_it_is_stamped(codec, step, warned):
    tone = (0.3 * np.sin(np.arange(2 * codec.rate) * 3000 / codec.rate)).astype(np.float32)
    packets = [
        (n * 0.02 - n % 2 * 0.003 + 0.003, RtpPacket(9, n, step * n, 1, payload))
        for n, payload in enumerate(codec.encoder().encode(tone))
    ]
    warnings = []
    inbound, sounds = received(packets, 3, {9: codec}, warnings)
    assert max(np.diff(np.ravel(sounds))[1::2]) < 3 and sounds[-1][1] == pytest.approx(2000, abs=10)
    assert (len(warnings), inbound.lost) == (warned, [])


@pytest.mark.parametrize(("pace", "warning"), [(1.02, "2.0% slower"), (0.98, "2.0% faster"), (1, None)])
def test_a_sender_that_drifts_is_heard_whole(pace, warning):
    warnings = []
    packets = [
        (n * 0.02 * pace, RtpPacket(0, n, 160 * n, 1, (SOUND if n > 300 and n % 75 > 4 else QUIET) * 160))
        for n in range(900)
    ]
    _, sounds = received(packets, 20, warnings=warnings)
    assert [end - start for start, end in sounds] == [1400] * 8
    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_silence_that_catches_up_after_a_stall_does_not_delay_the_next_sound():
    packets = stream(210, fill=QUIET) + stream(20, at=4.2, sequence=210, stamp=33_600)
    stalled = [(4 if 1 <= at < 4 else at, packet) for at, packet in packets]
    assert received(stalled, 9)[1] == [(4200, 4600)]


def steady_stream(rate, numbers, *, kind=96, at=0.0, sequence=0):
    payload = np.full(rate // 50, 8000, "<i2").tobytes()
    return [(at + n * 0.02, RtpPacket(kind, sequence + n, n * rate // 50, 1, payload)) for n in numbers]


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_audio_at_another_rate_keeps_its_time_and_a_loss_its_length(rate):
    _, [(start, gap), (resumed, end)] = received(
        steady_stream(rate, [*range(300), *range(301, 500)]), 11, {96: linear_pcm(rate)}
    )
    assert (start, resumed - gap) == (0, 20)
    assert (gap, end) == pytest.approx((6000, 10_000), abs=2.5)


def test_a_tone_at_another_rate_has_no_seams():
    async def feed():
        inbound = Inbound(8000)
        receiver = RtpReceiver(inbound)
        receiver.codecs = {96: linear_pcm(16_000)}
        for n, payload in enumerate(linear_pcm(16_000).encoder().encode(tone(16_000))):
            receiver.receive(RtpPacket(96, n, 320 * n, 1, payload), inbound.track.origin + n * 0.02)
        return inbound.track.take(7900)

    def tone(rate):
        return (0.5 * np.sin(2 * np.pi * 730 * np.arange(rate) / rate)).astype(np.float32)

    audio, written = virtual.run(feed())
    assert written.all() and np.abs(audio - tone(8000)[:7900])[50:].max() < 0.002


def test_a_change_of_clock_rate_leaves_no_gap():
    packets = steady_stream(16_000, range(50)) + stream(50, at=1, sequence=50, stamp=16_000)
    _, sounds = received(packets, 3, {96: linear_pcm(16_000), 0: PCMU})
    assert sum(end - start for start, end in sounds) > 1997 and sounds[-1][1] == pytest.approx(2000, abs=3)


def read_capture(name):
    """Return the RTP in one of SIPp's captures, which are pcap files of Ethernet, IPv4 and UDP."""
    data, start, packets = installed(f"/usr/share/sip-tester/{name}.pcap", "sip-tester").read_bytes(), 24, []
    while start < len(data):
        seconds, microseconds, length, _ = struct.unpack_from("<4I", data, start)
        udp = data[start + 16 + 34 : start + 16 + length]
        packets.append((seconds + microseconds / 1e6, RtpPacket.parse(udp[8 : int.from_bytes(udp[4:6])])))
        start += 16 + length
    return [(at - packets[0][0], packet) for at, packet in packets]


def test_a_real_capture_of_30_ms_packets_is_recorded_whole():
    async def feed():
        inbound = Inbound(8000)
        receiver = RtpReceiver(inbound)
        receiver.codecs = {8: PCMA}
        for at, packet in packets:
            receiver.receive(packet, inbound.track.origin + at)
        return inbound

    packets = read_capture("g711a")
    inbound = virtual.run(feed())
    audio, sent = inbound.track.take(inbound.track.end)[0], b"".join(packet.payload for _, packet in packets)
    assert ({len(packet.payload) for _, packet in packets}, inbound.packets_lost) == ({240}, 0)
    assert len(audio) == pytest.approx(len(sent), abs=320)
    assert np.square(audio).sum() == pytest.approx(np.square(PCMA.decoder().decode(sent)).sum(), rel=0.001)


def test_real_captures_of_digits_give_each_once():
    names = [*"0123456789", "star", "pound"]
    packets = [
        (n + at, packet) for n, name in enumerate(names) for at, packet in read_capture(f"dtmf_2833_{name}")
    ]
    inbound, sounds = received(packets, 13)
    assert (inbound.digits, sounds) == ("0123456789*#", [])


_packets = st.builds(
    RtpPacket,
    st.sampled_from([0, 0, 13, 101]),
    st.integers(0, 2**16 - 1) | st.integers(0, 9),
    st.integers(0, 2**32 - 1) | st.integers(0, 9000),
    st.integers(0, 1),
    st.binary(max_size=400),
    st.booleans(),
)


@given(_packets)
def test_a_packet_survives_the_wire(packet):
    assert RtpPacket.parse(bytes(packet)) == packet


@given(st.binary(max_size=40))
def test_any_bytes_are_a_packet_or_nothing(data):
    packet = RtpPacket.parse(data)
    assert packet is None or packet.payload in data


@given(st.lists(_packets, max_size=40))
def test_senseless_packets_stay_near_the_present(packets):
    inbound, _ = received([(n * 0.02, packet) for n, packet in enumerate(packets)], 1)
    assert inbound.packets == len(packets) and inbound.packets_lost >= 0
    assert inbound.track.end <= (1 + 1.05 * len(packets)) * 8000
