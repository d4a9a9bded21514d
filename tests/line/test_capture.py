"""Captures are read as the network treated them, and a call loses exactly their lost packets."""

import contextlib
import io
import json
import socket
import struct

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.line.capture import choose_stream, read_streams
from linesim.line.conditions import Line
from linesim.transports.rtp.packet import RtpPacket
from tests.support import virtual
from tests.support.far_end import answering, case_of, place, runner_of
from tests.support.outside import installed

START_S = 1_700_000_000
LOST = [7, 30, 31, 32, 90, 141, 142, 260]
ETHERNET = bytes(12) + b"\x08\x00"
LINK_HEADERS = {
    1: ETHERNET,
    0: struct.pack("<I", socket.AF_INET),
    101: b"",
    113: bytes(14) + b"\x08\x00",
    276: b"\x08\x00" + bytes(18),
}


def stream(count=300, lost=(), late_ms=None, *, packet_ms=20, rate=8000, kind=0, first=65_500, port=4000):
    """Return (time, port, RTP) for each packet that arrives. Its counters wrap around early."""
    return [
        (
            (n * packet_ms + (late_ms or {}).get(n, 0)) / 1000,
            port,
            RtpPacket(
                kind, (first + n) % 2**16, (n * packet_ms * rate // 1000 - 4000) % 2**32, port, b"x" * 20
            ),
        )
        for n in range(count)
        if n not in lost
    ]


def ipv4(port, payload):
    udp = dpkt.udp.UDP(sport=5004, dport=port, ulen=8 + len(payload), data=payload)
    return bytes(dpkt.ip.IP(src=b"\xc0\x00\x02\x01", dst=b"\xc0\x00\x02\x02", p=17, data=udp))


def ipv6(port, payload):
    udp = struct.pack("!4H", 5004, port, 8 + len(payload), 0) + payload
    return struct.pack("!IHBB", 6 << 28, len(udp), 17, 64) + (bytes(15) + b"\x01") * 2 + udp


def capture(packets, form=dpkt.pcap, link=1, frame=None):
    file = io.BytesIO()
    writer = form.Writer(file, linktype=link)
    for at_s, port, payload in sorted(packets, key=lambda each: each[0]):
        data = frame(port, bytes(payload)) if frame else LINK_HEADERS[link] + ipv4(port, bytes(payload))
        writer.writepkt(data, START_S + at_s)
    return file.getvalue()


def streams_of(tmp_path, data):
    path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pcap"
    path.write_bytes(data)
    return read_streams(path)


def lost_of(found):
    return np.flatnonzero(found.trace.lost).tolist()


def changed_from(packets, index, sequence=0, timestamp=0, later_s=0):
    return packets[:index] + [
        (
            at_s + later_s,
            port,
            rtp._replace(
                sequence=(rtp.sequence + sequence) % 2**16, timestamp=(rtp.timestamp + timestamp) % 2**32
            ),
        )
        for at_s, port, rtp in packets[index:]
    ]


@pytest.mark.parametrize(
    "options",
    [
        *({"form": form, "link": link} for form in (dpkt.pcap, dpkt.pcapng) for link in LINK_HEADERS),
        {"frame": lambda port, data: bytes(12) + b"\x81\x00\x00\x07\x08\x00" + ipv4(port, data)},
        {"frame": lambda port, data: bytes(12) + b"\x86\xdd" + ipv6(port, data)},
        {"frame": lambda port, data: ETHERNET + ipv4(port, b"\x40\x01\x00\x20" + data)},
        {"frame": lambda port, data: (ETHERNET + ipv4(port, data))[:54]},
    ],
)
def test_every_form_of_file_link_vlan_turn_and_snapshot_gives_the_same(tmp_path, options):
    (found,) = streams_of(tmp_path, capture(stream(lost=LOST, late_ms={50: 45}), **options))
    assert (lost_of(found), found.reordered, found.packet_ms) == (LOST, 1, 20)
    assert found.trace.delay_ms[49:52] == pytest.approx([0, 45, 0], abs=0.01)
    assert found.trace.bursts().tolist() == [1, 3, 1, 2, 1]


def test_sipps_own_capture_has_the_figures_that_wireshark_gives():
    (found,) = read_streams(installed("/usr/share/sip-tester/g711a.pcap", "sip-tester"))
    assert (found.flow.ssrc, found.codec, found.packet_ms) == (0xDEE0EE8F, "PCMA", 30)
    assert (len(found.trace.lost), lost_of(found)) == (236, [])


@pytest.mark.parametrize(
    "packets",
    [
        changed_from(stream(), 100, timestamp=24_000, later_s=3),
        changed_from(stream(), 100, sequence=900, timestamp=777_777),
        changed_from(stream(), 100, sequence=-5000, timestamp=-999_999),
        stream() + [(at_s + 0.03, port, rtp) for at_s, port, rtp in stream()],
        [
            (at_s, port, rtp._replace(payload_type=101, timestamp=12_000) if 100 <= n < 110 else rtp)
            for n, (at_s, port, rtp) in enumerate(stream())
        ],
        [(at_s * 1.0002, port, rtp) for at_s, port, rtp in stream(6000)],
    ],
    ids=["silence", "renumbered", "restarted", "duplicated", "key press", "clock drift"],
)
def test_what_the_sender_did_is_neither_loss_nor_jitter(tmp_path, packets):
    (found,) = streams_of(tmp_path, capture(packets))
    assert lost_of(found) == [] and found.trace.delay_ms.max() < 0.1


def test_a_long_outage_is_loss_and_a_stall_is_delay(tmp_path):
    stall = {n: (130 - n) * 20 for n in range(100, 130)}
    (found,) = streams_of(tmp_path, capture(stream(900, range(300, 700), stall)))
    assert lost_of(found) == list(range(300, 700))
    assert found.trace.delay_ms[[99, 100, 129, 130]] == pytest.approx([0, 600, 20, 0], abs=0.1)


def test_only_audio_is_listed_and_the_worst_is_chosen(tmp_path):
    others = [(n / 10, 4001, b"\x80\xc8\x00\x06" + bytes(24)) for n in range(60)]
    others += [(n / 10, 53, bytes([128 + n % 64]) * 40) for n in range(200)]
    video = stream(kind=96, rate=90_000, packet_ms=40, port=4002)
    opus = stream(lost=LOST, kind=111, rate=48_000, port=4004)
    (path := tmp_path / "call.pcap").write_bytes(capture([*stream(), *others, *video, *opus]))
    assert [each.codec for each in read_streams(path)] == ["PCMU", "payload type 111 at 48 kHz"]
    assert (choose_stream(path, None, 0).number, choose_stream(path, 1, 0).number) == (2, 1)
    with pytest.raises(LinesimError, match="has 2 audio streams, and so no stream 3"):
        choose_stream(path, 3, 0)
    with pytest.raises(LinesimError, match="stream 2 lasts 6 s"):
        choose_stream(path, None, 6000)


def test_longer_packets_and_a_later_start_keep_their_times(tmp_path):
    (found,) = streams_of(tmp_path, capture(stream(100, [10], packet_ms=60)))
    assert np.flatnonzero(found.in_ticks(0).lost).tolist() == [30, 31, 32]
    assert np.flatnonzero(found.in_ticks(500).lost).tolist() == [5, 6, 7]


@pytest.mark.parametrize("form", [dpkt.pcap, dpkt.pcapng])
@pytest.mark.parametrize("cut", [1, 30, 80])
def test_a_capture_that_was_cut_off_is_read_to_there(tmp_path, form, cut):
    (found,) = streams_of(tmp_path, capture(stream(lost=LOST), form)[:-cut])
    assert lost_of(found) == LOST


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is not a pcap or pcapng file"),
        (b"\x1f\x8b" + bytes(60), "Unpack it"),
        (capture([]), "has no audio stream"),
        (capture(stream(), link=127, frame=ipv4), "has the link type 127"),
    ],
)
def test_a_file_with_no_stream_is_refused_in_words(tmp_path, data, message):
    with pytest.raises(LinesimError, match=message):
        streams_of(tmp_path, data)


WHOLE = [capture(stream(40, [9], kind=kind), form) for form in (dpkt.pcap, dpkt.pcapng) for kind in (0, 111)]


@given(st.sampled_from(WHOLE), st.dictionaries(st.integers(0, 3000), st.integers(0, 255), max_size=30))
def test_a_damaged_file_is_read_or_refused_in_words(tmp_path, whole, changes):
    with contextlib.suppress(LinesimError):
        for found in streams_of(tmp_path, bytes(changes.get(n, byte) for n, byte in enumerate(whole))):
            assert np.isfinite(found.in_ticks(0).delay_ms).all() and not found.trace.lost.all()


@given(
    st.sets(st.integers(1, 98), max_size=30),
    st.dictionaries(st.integers(1, 98), st.integers(0, 300), max_size=20),
)
def test_any_losses_and_delays_are_recovered(tmp_path, lost, late_ms):
    (found,) = streams_of(tmp_path, capture(stream(100, lost, late_ms)))
    assert lost_of(found) == sorted(lost)
    for n in late_ms.keys() - lost:
        assert found.trace.delay_ms[n] == pytest.approx(late_ms[n], abs=0.01)


@pytest.mark.parametrize("transport", ["sip", "webrtc"])
def test_the_far_end_misses_exactly_the_captures_lost_packets(tmp_path, monkeypatch, transport):
    (path := tmp_path / "call.pcap").write_bytes(capture(stream(lost=LOST, late_ms={50: 45})))
    by_source, parse = {}, RtpPacket.parse

    def noting(data):
        if (packet := parse(data)) is not None:
            by_source.setdefault(packet.ssrc, []).append(packet.sequence)
        return packet

    async def behave(far):
        await far.say("Hello, how can I help?")
        for _ in range(2):
            await far.pause_after_caller(1)
            await far.say("We close at ten.")

    async def scenario():
        async with answering(behave, transport=transport) as target:
            golden = {"input": ["What time do you close?", "And on Sunday?"]}
            return await place(case_of(target, golden, Line(capture=str(path))), runner_of(tmp_path))

    monkeypatch.setattr(RtpPacket, "parse", noting)
    record = virtual.run(scenario())
    (numbers,) = [each for each in by_source.values() if each != sorted(each)]
    arrived = [number - numbers[0] for number in numbers]
    missed = sorted(set(range(max(arrived))) - set(arrived))
    assert max(arrived) > 600 and missed == [n for n in range(max(arrived)) if n % 300 in LOST]
    assert arrived.index(50) > arrived.index(52)
    assert (record.line.delivered.packets_lost, record.line.asked.capture) == (len(missed), "call.pcap")


def test_the_commands_describe_and_replay_a_capture(project):
    project.run("init")
    (project.folder / "captures").mkdir()
    both = stream() + stream(lost=LOST, port=4002)
    (project.folder / "captures/bad call.pcapng").write_bytes(capture(both, dpkt.pcapng))
    described = project.run("line", "captures/bad call.pcapng").out
    assert "8 of 300 (2.7%), in 5 bursts of up to 60 ms" in described and "Stream 2 goes to" in described
    assert json.loads(project.run("line", "captures/bad call.pcapng", "--json").out)["replayed"] == 2
    assert project.run("line", "cafe").out.startswith("Line: cafe: babble 10 dB")
    flags = ["degrade", "fixtures/pickup.wav", "out.wav", "--json", "--line", "captures/bad call.pcapng"]
    assert json.loads(project.run(*flags).out)["delivered"]["longest_burst"] == 3
    assert json.loads(project.run(*flags, "--capture-stream", "1").out)["delivered"]["packets_lost"] == 0
    assert "there is no capture at" in project.run("test", "--voice", "--line", "gone.pcap").err
    assert "Add --capture" in project.run("test", "--voice", "--capture-start", "5s").err
