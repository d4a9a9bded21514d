"""Tests DTMF, RTCP reports and SRTP, with no sockets."""

from aiortc.rtp import RtcpPacket
from hypothesis import given
from hypothesis import strategies as st

from linesim.transports.connection import DIGITS
from linesim.transports.rtp.packet import DtmfFormat, DtmfReceiver, DtmfSender, RtpPacket
from linesim.transports.rtp.rtcp import MAX_LOST, ReportBlock, RtcpReport, SenderInfo, is_rtcp, parse_reports
from linesim.transports.rtp.srtp import SUITES, SrtpDecrypter, SrtpEncrypter
from tests.transports.sip.messages import damaged

words = st.integers(0, 2**32 - 1)
blocks = st.builds(ReportBlock, words, st.integers(0, 255), st.integers(-MAX_LOST, MAX_LOST), *[words] * 4)
senders = st.builds(SenderInfo, st.integers(0, 2**64 - 1), words, words, words)
reports = st.builds(RtcpReport, words, st.none() | senders, st.lists(blocks, max_size=3).map(tuple))
suites = st.sampled_from(sorted(SUITES))

COMPOUND = RtcpReport(1, SenderInfo(2, 3, 4, 5), (ReportBlock(6, 7, 8, 9, 10, 11, 12),)).compound(
    b"name", leaving=True
)


def audio_packet(n, ssrc=1):
    return RtpPacket(0, n % 2**16, 160 * n, ssrc, b"\x55" * 160)


def dtmf_packets(presses, clock_rate=8000):
    keypad, packets = DtmfSender(), []
    for press in presses:
        keypad.press(*press)
    while keypad.waiting:
        packets.append(keypad.replace_audio(audio_packet(5 + len(packets)), DtmfFormat(101, clock_rate)))
    return packets


def test_a_digit_on_the_wire():
    packets = dtmf_packets([("#", 60)])
    assert [packet.payload.hex() for packet in packets] == ["0b0a00a0", "0b0a0140", *["0b8a01e0"] * 3]
    assert [(p.payload_type, p.sequence, p.timestamp, p.marker) for p in packets] == [
        (101, n, 800, n == 5) for n in range(5, 10)
    ]


@given(
    st.lists(st.tuples(st.sampled_from(DIGITS), st.integers(0, 2000)), max_size=5),
    st.sampled_from([8000, 48_000]),
    st.integers(0, 2),
)
def test_each_press_is_read_once_from_any_third_of_its_packets(presses, clock_rate, first):
    reader = DtmfReceiver()
    read = [reader.read(packet) for packet in dtmf_packets(presses, clock_rate)[first::3]]
    assert list(filter(None, read)) == [digit for digit, _ in presses]


def test_a_long_press_in_segments_is_one_digit():
    reader = DtmfReceiver()
    segments = [(0, "050affff"), (0xFFFF, "050a00a0"), (0xFFFF, "058a0140")]
    read = [reader.read(RtpPacket(101, 0, stamp, 1, bytes.fromhex(event))) for stamp, event in segments]
    assert read == ["5", None, None]


@given(st.binary(max_size=8))
def test_any_payload_is_a_digit_or_nothing(payload):
    assert DtmfReceiver().read(RtpPacket(101, 0, 0, 1, payload)) in (None, *DIGITS)


@given(reports, st.binary(min_size=1, max_size=20), st.booleans())
def test_a_report_survives_the_wire_and_aiortc_reads_it(report, name, leaving):
    data = report.compound(name, leaving=leaving)
    assert is_rtcp(data) and parse_reports(data) == [report]
    first, description, *bye = RtcpPacket.parse(data)
    assert [(each.ssrc, each.packets_lost) for each in first.reports] == [
        (b.ssrc, b.lost) for b in report.blocks
    ]
    assert description.chunks[0].items == [(1, name)]
    assert [each.sources for each in bye] == ([[report.ssrc]] if leaving else [])


@given(st.binary() | damaged(COMPOUND) | st.integers(0, len(COMPOUND)).map(lambda size: COMPOUND[:size]))
def test_any_bytes_are_whole_reports_or_nothing(data):
    assert sum(8 + 24 * len(report.blocks) for report in parse_reports(data)) <= len(data)


@given(suites, st.data())
def test_only_what_was_encrypted_is_decrypted_and_only_once(suite, data):
    encrypter = SrtpEncrypter(suite)
    decrypter = SrtpDecrypter(encrypter.key)
    for plain, control in ((bytes(audio_packet(7)), False), (COMPOUND, True)):
        sealed = (encrypter.rtcp if control else encrypter.rtp)(plain)
        place, mask = data.draw(st.integers(0, len(sealed) - 1)), data.draw(st.integers(1, 255))
        flipped = sealed[:place] + bytes([sealed[place] ^ mask]) + sealed[place + 1 :]
        for garbage in (flipped, sealed[:place], data.draw(st.binary()), sealed * 30, plain):
            assert decrypter.decrypt(garbage, control=control) is None
        assert [decrypter.decrypt(sealed, control=control) for _ in range(2)] == [plain, None]


def test_endless_new_sources_do_not_pile_up():
    encrypter = SrtpEncrypter(next(iter(SUITES)))
    decrypter = SrtpDecrypter(encrypter.key)
    sealed = [encrypter.rtp(bytes(audio_packet(1, ssrc))) for ssrc in range(200)]
    assert all(decrypter.decrypt(each, control=False) for each in sealed)
    remembered = [decrypter.decrypt(each, control=False) is None for each in (sealed[-1], sealed[0])]
    assert remembered == [True, False]
