"""Shows that packets which are sent and read in blocks are the same as those handled one at a time."""

import asyncio
import copy
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.line.codecs import G722, PCMA, PCMU
from linesim.line.network import PacketBlock
from linesim.transports.connection import Inbound
from linesim.transports.rtp.packet import PayloadFormats, RtpPacket, RtpSender
from linesim.transports.rtp.packet_filter import PacketFilter
from linesim.transports.rtp.rtcp import RtcpReporter, parse_reports
from linesim.transports.rtp.srtp import SUITES, SrtpDecrypter, SrtpEncrypter
from linesim.transports.rtp.transmitter import RtpTransmitter, SendParameters
from linesim.transports.rtp.udp import AddressLatch, DatagramReader, udp_socket
from tests.support import virtual

FAR_END = ("127.0.0.1", 4000)
SUITE = next(iter(SUITES))
CHANGES = ["press", "hold", "resume", "move", "renumber", "report", "stop"]


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.dictionaries(st.integers(0, 99), st.sampled_from(CHANGES)), st.booleans())
def test_a_queued_block_leaves_as_its_packets_would_one_by_one(seed, changes, encrypted):
    chance, numbering = np.random.default_rng(seed), RtpSender()
    numbering._sequence, numbering.timestamp = 2**16 - 1 - seed % 99, 2**32 - 1 - seed % 15_000
    blocks = [
        PacketBlock(
            [chance.bytes(chance.integers(1, 160)) for _ in range(size)],
            PCMU,
            (chance.random(size) < 0.1).tolist(),
            (chance.random(size) * (chance.random() < 0.2)).tolist(),
        )
        for size in (30, 1, 19, 50)
    ]

    async def sent(queued):
        loop, wire, latch = asyncio.get_running_loop(), [], AddressLatch()
        encrypter = SrtpEncrypter(SUITE) if encrypted else None
        decrypter = encrypter and SrtpDecrypter(encrypter.key)

        def sendto(data, to):
            wire.append(
                (round(loop.time(), 6), to, decrypter.decrypt(data, control=False) if encrypted else data)
            )

        reporter = RtcpReporter(numbering.ssrc, Inbound(8000))
        transmitter = RtpTransmitter(SimpleNamespace(sendto=sendto), latch, copy.copy(numbering), reporter)
        usual = SendParameters(PayloadFormats({0: PCMU}, {101: 8000}), encrypter)

        def report():
            transmitter.count_sent()
            sender = parse_reports(reporter.report(loop.time()))[0].sender
            wire.append(sender and sender[1:])

        actions = {
            "press": lambda: transmitter.press("5", 100),
            "hold": lambda: transmitter.apply(replace(usual, paused=True)),
            "resume": lambda: transmitter.apply(usual),
            "move": lambda: latch.expect(("127.0.0.2", 4002), 0),
            "renumber": lambda: transmitter.apply(replace(usual, formats=PayloadFormats({96: PCMU}))),
            "report": report,
            "stop": transmitter.stop,
        }
        latch.expect(FAR_END, 0)
        transmitter.apply(usual)
        for number, (block, index) in enumerate((each, n) for each in blocks for n in range(len(each))):
            if queued and not index:
                transmitter.put(block)
            if number in changes:
                actions[changes[number]]()
            if transmitter.has_stopped:
                break
            if queued:
                assert transmitter.unsent == len(block) - index
                transmitter.send_next(loop.time())
            else:
                transmitter.send(block[index])
            await asyncio.sleep(0.02)
        if queued:
            transmitter.send_next(loop.time())
        await asyncio.sleep(1)
        report()
        return wire

    assert virtual.run(sent(queued=True)) == virtual.run(sent(queued=False))


def read_in_blocks(packets, size, codec, encrypted=False):
    """Take (arrival in seconds, packet) pairs, and return the counts, the audio and the warnings."""

    async def read():
        warnings = []
        inbound = Inbound(codec.rate, lambda _, facts: warnings.append(facts["text"]))
        reporter, encrypter = RtcpReporter(1, inbound), SrtpEncrypter(SUITE)
        intake = PacketFilter(inbound, reporter, kernel_timestamps=True)
        intake.listen(PayloadFormats({codec.payload_type: codec}), encrypter.key if encrypted else None)
        protect = encrypter.rtp if encrypted else bytes
        datagrams = [(protect(bytes(packet)), FAR_END, inbound.track.origin + at) for at, packet in packets]
        for start in range(0, len(datagrams), size):
            intake.on_media_batch(datagrams[start : start + size])
        counts = inbound.packets, inbound.packets_lost, reporter.report(0)[8:32]
        return counts, inbound.track.take(inbound.track.end)[0], warnings

    return virtual.run(read())


def sound_edges(audio, rate):
    loud = np.flatnonzero(np.abs(audio) > 0.01) * 1000 / rate
    gaps = np.flatnonzero(np.diff(loud) > 10)
    return np.sort([*loud[:1], *loud[gaps], *loud[gaps + 1], *loud[-1:]])


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(2, 60), st.sampled_from([PCMU, PCMA, G722]), st.booleans())
def test_packets_read_in_blocks_land_where_they_would_one_by_one(seed, size, codec, encrypted):
    chance = np.random.default_rng(seed)
    delays = np.cumsum(np.where(chance.random(200) < 0.02, chance.uniform(0, 0.1, 200), 0))
    levels = np.repeat(chance.choice([0, 0.3], 10), 20 * codec.packet_samples)
    payloads = codec.encoder().encode((levels * np.sin(np.arange(len(levels)))).astype(np.float32))
    packets = [
        (
            n * 0.02 + delays[n],
            RtpPacket(codec.payload_type, (65_500 + n) % 2**16, (160 * n - 999) % 2**32, 7, data),
        )
        for n, data in enumerate(payloads)
        if chance.random() > 0.03
    ]
    counts, audio, _ = read_in_blocks(packets, 1, codec)
    block_counts, block_audio, _ = read_in_blocks(packets, size, codec, encrypted)
    assert block_counts == counts
    assert sound_edges(block_audio, codec.rate) == pytest.approx(sound_edges(audio, codec.rate), abs=8)


@pytest.mark.parametrize(
    ("pace", "step", "warning"),
    [(1.02, 160, "slower"), (0.98, 160, "faster"), (1, 320, "step by"), (1, 160, None)],
)
def test_a_wrong_clock_is_noticed_in_blocks_too(pace, step, warning):
    packets = [(n * 0.02 * pace, RtpPacket(9, n, step * n, 1, b"\xfa" * 160)) for n in range(700)]
    warnings = read_in_blocks(packets, 50, G722)[2]
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_datagrams_that_waited_keep_their_bytes_their_source_and_their_time(host):
    async def read(ours, *theirs):
        taken, loop = [], asyncio.get_running_loop()
        reader = DatagramReader(ours, taken.extend)
        if not reader.kernel_timestamps:
            pytest.skip("only Linux stamps datagrams for us")
        reader.defer()
        reader.collect()
        for _ in range(200):  # The kernel begins to stamp a moment after it is asked to.
            sent = [(bytes([size % 256]) * size, theirs[size % 2]) for size in (172, 0, 4096, 1, 33)]
            before = loop.time()
            for data, sock in sent:
                sock.sendto(data, ours.getsockname())
            after = loop.time()
            time.sleep(0.03)
            taken.clear()
            reader.collect()
            assert [each[:2] for each in taken] == [(data, sock.getsockname()[:2]) for data, sock in sent]
            if all(before - 0.005 <= each[2] <= after + 0.005 for each in taken):
                return True
        return False

    with udp_socket(host) as ours, udp_socket(host) as first, udp_socket(host) as second:
        try:
            for sock in (ours, first, second):
                sock.bind((host, 0))
        except OSError:
            pytest.skip(f"this machine has no {host}")
        ours.setblocking(False)
        assert asyncio.run(read(ours, first, second))
