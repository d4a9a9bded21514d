"""Answers to a media server's offers. The offer is laid out as those of Pion, the WebRTC stack of livekit-server."""

import contextlib

from aiortc import RTCDtlsFingerprint, RTCIceParameters
from aiortc.sdp import SessionDescription, candidate_from_sdp
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.transports.webrtc import sdp

LOCAL = sdp.LocalDescription(
    RTCIceParameters("user", "hush" * 6),
    [candidate_from_sdp("1 1 udp 1 127.0.0.1 4000 typ host")],
    RTCDtlsFingerprint("sha-256", "00:11"),
    7,
)
OFFER = b"""v=0
o=- 1 2 IN IP4 0.0.0.0
s=-
t=0 0
a=fingerprint:sha-256 31:B0
a=ice-lite
a=group:BUNDLE 0 1 2 3
m=application 9 UDP/DTLS/SCTP webrtc-datachannel
a=setup:actpass
a=mid:0
a=sctp-port:5000
a=ice-ufrag:sZdC
a=ice-pwd:BfsKNtImVnFmyagxNLZxuy
a=candidate:14 1 udp 2130706431 127.0.0.2 55029 typ host
a=candidate:14 2 udp 2130706431 127.0.0.2 55029 typ host
a=candidate:15 1 tcp 1671430143 127.0.0.2 7881 typ host tcptype passive
m=audio 9 UDP/TLS/RTP/SAVPF 63 111
a=mid:1
a=rtpmap:63 red/48000/2
a=fmtp:63 111/111
a=rtpmap:111 opus/48000/2
a=rtcp-fb:111 nack
a=extmap:1 urn:ietf:params:rtp-hdrext:ssrc-audio-level
a=sendrecv
m=video 9 UDP/TLS/RTP/SAVPF 96
a=mid:2
a=rtpmap:96 VP8/90000
a=sendrecv
m=audio 9 UDP/TLS/RTP/SAVPF 111
a=mid:3
a=rtpmap:111 opus/48000/2
a=recvonly
"""
WORDS = OFFER.replace(b"\n", b" \n ").split(b" ")


def test_the_answer_takes_plain_opus_from_each_stream_that_is_sent_and_no_video():
    remote = sdp.read_bundle(OFFER)
    answer, codecs = sdp.subscribing_answer(LOCAL, remote)
    parsed = SessionDescription.parse(answer.decode())
    assert remote.ice.iceLite and [each.port for each in remote.candidates] == [55029]
    assert parsed.group[0].items == ["0", "1", "3"]
    assert [(each.port, each.direction) for each in parsed.media[1:]] == [
        (9, "recvonly"),
        (0, "inactive"),
        (9, "inactive"),
    ]
    assert list(codecs) == parsed.media[1].fmt == [111]
    assert not any(word in answer for word in (b"extmap", b"nack", b"ssrc"))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.integers(0, len(WORDS) - 1), st.binary(max_size=8) | st.sampled_from(WORDS), max_size=4
    )
)
def test_a_damaged_offer_is_answered_stream_for_stream_or_refused(changes):
    offer = b" ".join(changes.get(number, word) for number, word in enumerate(WORDS)).replace(b" \n ", b"\n")
    with contextlib.suppress(sdp.UnusableSdp):
        remote = sdp.read_bundle(offer)
        assert sdp.subscribing_answer(LOCAL, remote)[0].count(b"\r\nm=") == len(remote.description.media)
