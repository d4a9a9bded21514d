import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.line.codecs import PCMA, PCMU
from linesim.transports.sip.grammar import SipSyntaxError
from linesim.transports.sip.negotiation import NoAgreement, agree, answer, codecs_to_offer, offer
from linesim.transports.sip.sdp import Description, Media
from tests.transports.sip.wire import SDP, damaged

RICH = (
    b"v=0\no=- 1 1 IN IP4 127.0.0.9\ns= \nc=IN IP4 127.0.0.9\nt=5 6\n"
    b"m=video 5000 RTP/AVP 31 32\n"
    b"m=audio 5002 RTP/SAVP 0\na=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:abc\n"
    b"m=audio 5004/2 RTP/AVP 18 97 0 101\nc=IN IP4 127.0.0.3\nb=AS:64\n"
    b"a=rtpmap:97 pcma/8000/1\na=rtpmap:101 telephone-event/8000\n"
)

words = st.from_regex(r"[A-Za-z0-9/-]{1,8}", fullmatch=True)
hosts = st.none() | st.ip_addresses().map(str)
attributes = st.lists(st.tuples(words, st.none() | words), max_size=3).map(tuple)
media = st.builds(Media, words, st.integers(0, 65535), words, st.lists(words).map(tuple), hosts, attributes)


def test_the_offer_puts_the_preferred_codec_first():
    text = bytes(offer("127.0.0.1", 4000, codecs_to_offer(PCMA)))
    assert text.endswith(
        b"s=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=audio 4000 RTP/AVP 8 0\r\n"
        b"a=rtpmap:8 PCMA/8000\r\na=rtpmap:0 PCMU/8000\r\na=ptime:20\r\na=sendrecv\r\n"
    )


def test_a_static_payload_type_needs_no_rtpmap():
    agreement = agree(SDP)
    assert (agreement.remote, agreement.codecs) == (("127.0.0.1", 4000), {0: PCMU})


def test_the_answer_takes_one_stream_and_turns_down_the_others():
    agreement = agree(RICH)
    assert (agreement.remote, agreement.codecs) == (("127.0.0.3", 5004), {97: PCMA, 0: PCMU})
    assert bytes(answer("127.0.0.1", 4000, agreement)).endswith(
        b"t=5 6\r\nm=video 0 RTP/AVP 31\r\nm=audio 0 RTP/SAVP 0\r\n"
        b"m=audio 4000 RTP/AVP 97\r\na=rtpmap:97 PCMA/8000\r\na=ptime:20\r\na=sendrecv\r\n"
    )


def test_a_far_end_that_only_listens_is_answered_with_sendonly():
    assert bytes(answer("127.0.0.1", 4000, agree(SDP + b"a=recvonly\r\n"))).endswith(b"a=sendonly\r\n")


@pytest.mark.parametrize(
    ("sdp", "reason"),
    [
        (b"", "no SDP"),
        (b"hello", "cannot be read"),
        (SDP.replace(b"4000", b"70000"), "cannot be read"),
        (SDP + b"m=video 0 RTP/AVP 31\r\n" * 20, "more than 16"),
        (SDP.replace(b"4000", b"0"), "takes no audio"),
        (SDP.replace(b"AVP", b"SAVP"), "RTP/SAVP, not plain RTP"),
        (SDP.replace(b"AVP 0", b"AVP 18"), "no codec in common with ours, only type 18"),
        (SDP + b"a=rtpmap:0 PCMU/16000\r\n", "only PCMU/16000"),
        (SDP.replace(b"AVP 0", b"AVP 200") + b"a=rtpmap:200 PCMU/8000\r\n", "no codec in common"),
        (SDP + b"c=IN IP4 0.0.0.0\r\n", "on hold"),
        (SDP + b"a=inactive\r\n", "on hold"),
        (SDP.replace(b"m=", b"a=sendonly\r\nm="), "on hold"),
        (SDP + b"c=IN IP4 localhost\r\n", "own IP address"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sdp_that_leaves_no_way_to_talk(sdp, reason):
    with pytest.raises(NoAgreement, match=reason):
        agree(sdp)


@given(st.builds(Description, words, hosts, st.lists(media, max_size=3).map(tuple), attributes))
def test_a_description_survives_the_round_trip(description):
    assert Description.parse(bytes(description)) == description


@given(st.binary() | damaged(RICH) | st.integers(0, len(RICH)).map(lambda length: RICH[:length]))
def test_senseless_sdp_is_refused_or_else_answered(data):
    try:
        assert isinstance(Description.parse(data), Description)
        agreement = agree(data)
    except (SipSyntaxError, NoAgreement) as error:
        assert str(error).isprintable()
    else:
        assert agree(bytes(answer("127.0.0.1", 4000, agreement))).codec is agreement.codec
