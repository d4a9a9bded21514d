import contextlib

import numpy as np
from aiortc import RTCDtlsFingerprint, RTCIceParameters
from aiortc.sdp import candidate_from_sdp
from hypothesis import given
from hypothesis import strategies as st

from linesim.line.codecs import OPUS, PCMA, PCMU
from linesim.transports.webrtc import sdp

LOCAL = sdp.LocalDescription(
    RTCIceParameters("user", "hush" * 6),
    [candidate_from_sdp("1 1 udp 1 127.0.0.1 4000 typ host")],
    RTCDtlsFingerprint("sha-256", "00:11"),
    7,
)
OFFER = sdp.offer(LOCAL, PCMA, channel=True)
WORDS = OFFER.replace(b"\r\n", b" \r\n ").split(b" ")


def test_an_offer_reads_back():
    remote = sdp.read(OFFER)
    assert list(remote.formats.codecs.values()) == [PCMA, OPUS, PCMU]
    assert (remote.ice, remote.candidates, remote.sctp_port) == (LOCAL.ice, LOCAL.candidates, 5000)
    assert remote.channel and not remote.active


def test_only_so_many_candidates_are_taken_and_only_udp_at_an_address():
    useless = ["udp 1 a.local 1", "udp 1 224.0.0.251 1", "udp 1 0.0.0.0 1", "tcp 1 127.0.0.1 9", "udp x"]
    places = useless + [f"udp 1 127.0.0.1 {port}" for port in range(100, 200)]
    lines = "".join(f"a=candidate:1 1 {place} typ host\r\n" for place in places).encode()
    remote = sdp.read(OFFER.replace(b"a=candidate", lines + b"a=candidate", 1))
    assert [each.port for each in remote.candidates] == list(range(100, 100 + sdp.MAX_CANDIDATES))


def test_opus_keeps_to_the_far_ends_bitrate():
    remote = sdp.read(OFFER.replace(b"useinbandfec=1", b"useinbandfec=1;maxaveragebitrate=12000"))
    noise = np.random.default_rng(0).normal(0, 0.1, 32_000).astype("f")
    payloads = remote.formats.with_one_codec(OPUS).codec.encoder().encode(noise)
    assert 6 < sum(map(len, payloads)) * 8 / 2000 < 13


def answerable_or_refused(data):
    with contextlib.suppress(sdp.UnusableSdp):
        remote = sdp.read(data)
        assert 0 <= remote.sctp_port < 65536
        answer = sdp.read(sdp.answer(LOCAL, remote, remote.formats.with_one_codec(None)))
        assert answer.formats.codec is remote.formats.codec


def test_every_truncation():
    for length in range(len(OFFER)):
        answerable_or_refused(OFFER[:length])
        assert "hush" not in sdp.without_keys(OFFER[:length])


@given(
    st.dictionaries(
        st.integers(0, len(WORDS) - 1), st.binary(max_size=8) | st.sampled_from(WORDS), max_size=4
    )
)
def test_senseless_words(changes):
    answerable_or_refused(b" ".join(changes.get(number, word) for number, word in enumerate(WORDS)))


@given(st.lists(st.sampled_from(OFFER.splitlines()), max_size=80))
def test_lines_in_any_order(lines):
    answerable_or_refused(b"\n".join([b"v=0", b"m=audio 9 UDP/TLS/RTP/SAVPF 0", *lines]))
