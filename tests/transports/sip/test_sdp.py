import contextlib
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.sip import MediaSettings
from linesim.line.codecs import CODECS, OPUS, PCMA, PCMU
from linesim.transports.connection import Inbound
from linesim.transports.sip.media import MediaSession
from linesim.transports.sip.offer_answer import NegotiationError, negotiate
from linesim.transports.sip.sdp import MediaDescription, SessionDescription
from linesim.transports.sip.syntax import SipSyntaxError
from tests.support import virtual
from tests.transports.sip.messages import SDP, damaged

RICH = (
    b"v=0\no=- 1 1 IN IP4 127.0.0.9\ns= \nc=IN IP4 127.0.0.9\nt=5 6\n"
    b"m=video 5000 RTP/AVP 31 32\n"
    b"m=audio 5002 RTP/SAVP 0\na=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:abc\n"
    b"m=audio 5004/2 RTP/AVP 18 97 0 101\nc=IN IP4 127.0.0.3\nb=AS:64\n"
    b"a=rtpmap:97 pcma/8000/1\na=rtpmap:101 telephone-event/8000\n"
)

KEY = b"inline:" + b"Secret00" * 5
SECURE = SDP.replace(b"AVP", b"SAVP") + b"a=crypto:7 AES_CM_128_HMAC_SHA1_32 " + KEY + b"|2^31\r\n"

words = st.from_regex(r"[A-Za-z0-9/-]{1,8}", fullmatch=True)
hosts = st.none() | st.ip_addresses().map(str)
attributes = st.lists(st.tuples(words, st.none() | words), max_size=3).map(tuple)
media = st.builds(
    MediaDescription, words, st.integers(0, 65535), words, st.lists(words).map(tuple), hosts, attributes
)


def local_sdp(write, *, secure_signalling=False, **settings):
    """Return the SDP that a new media session writes, with 4000 for its port."""

    async def scenario():
        leg = MediaSession(
            "127.0.0.1", Inbound(8000), MediaSettings(**settings), secure_signalling=secure_signalling
        )
        with contextlib.closing(leg):
            sdp = write(leg)
            leg.stream.stop_sending()  # so that no BYE goes to the address in a made-up offer
            return re.sub(rb"m=audio [1-9]\d+", b"m=audio 4000", sdp)

    return virtual.run(scenario())


def offer(codec, **settings):
    return local_sdp(lambda leg: leg.offer(codec), **settings)


def answer(agreement, **settings):
    return local_sdp(lambda leg: leg.answer(agreement), **settings)


def test_the_offer_puts_the_preferred_codec_first_and_names_the_public_address():
    assert offer(PCMA, public_address="127.0.0.8").endswith(
        b" 1 IN IP4 127.0.0.8\r\ns=-\r\nc=IN IP4 127.0.0.8\r\nt=0 0\r\nm=audio 4000 RTP/AVP 8 0 101\r\n"
        b"a=rtpmap:8 PCMA/8000\r\na=rtpmap:0 PCMU/8000\r\na=rtpmap:101 telephone-event/8000\r\n"
        b"a=fmtp:101 0-15\r\na=rtcp-mux\r\na=ptime:20\r\na=sendrecv\r\n"
    )


def test_opus_is_offered_from_its_record_with_digits_on_both_clocks():
    sdp = offer(OPUS)
    assert b"AVP 96 0 8 101 102\r\na=rtpmap:96 opus/48000/2\r\na=fmtp:96 useinbandfec=1\r\n" in sdp
    assert b"AVP 96 102\r\n" in answer(negotiate(sdp))


@pytest.mark.parametrize(
    "codec", [*CODECS.values(), replace(PCMA, rtp_name="")], ids=lambda codec: codec.name
)
def test_every_codec_is_agreed_on_and_one_with_no_rtp_name_means_pcmu(codec):
    assert negotiate(answer(negotiate(offer(codec)))).codec is (codec if codec.rtp_name else PCMU)


@pytest.mark.parametrize(
    ("srtp", "tls", "protocol", "keys"),
    [
        (None, False, b"RTP/AVP", 0),
        (None, True, b"RTP/SAVP", 2),
        ("off", True, b"RTP/AVP", 0),
        ("optional", False, b"RTP/AVP", 2),
        ("optional", True, b"RTP/SAVP", 2),
        ("required", False, b"RTP/SAVP", 2),
    ],
)
def test_the_offer_follows_the_srtp_setting(srtp, tls, protocol, keys):
    sdp = offer(PCMU, srtp=srtp, secure_signalling=tls)
    assert protocol in sdp and len(set(re.findall(rb"inline:\S{40}", sdp))) == keys


def test_the_answer_takes_the_tag_and_the_suite_with_a_key_of_its_own():
    sdp = answer(negotiate(SECURE))
    assert b"RTP/SAVP 0" in sdp and b"a=crypto:7 AES_CM_128_HMAC_SHA1_32 inline:" in sdp and KEY not in sdp
    assert b"crypto" not in answer(negotiate(SECURE.replace(b"SAVP", b"AVP")), srtp="off")


@pytest.mark.parametrize(
    ("sdp", "srtp", "reason"), [(SDP, "required", "not encrypt"), (SECURE, "off", "wants enc")]
)
def test_a_setting_that_was_given_is_held_to_when_answering(sdp, srtp, reason):
    with pytest.raises(NegotiationError, match=reason):
        answer(negotiate(sdp), srtp=srtp)


def test_keys_are_kept_out_of_messages():
    with pytest.raises(NegotiationError) as caught:
        negotiate(SDP + KEY)
    assert "Secret" not in str(caught.value) + repr(negotiate(SECURE).crypto)


@pytest.mark.parametrize(
    ("sdp", "control"),
    [
        (SDP, ("127.0.0.1", 4001)),
        (SDP + b"a=rtcp:5000\r\n", ("127.0.0.1", 5000)),
        (SDP + b"a=rtcp:5000 IN IP4 127.0.0.2\r\n", ("127.0.0.2", 5000)),
        (SDP + b"a=rtcp:5000 IN IP4 0.0.0.0\r\n", ("127.0.0.1", 5000)),
        (SDP.replace(b"4000", b"65535"), None),
    ],
)
def test_where_reports_go(sdp, control):
    assert negotiate(sdp).rtcp_address == control


def test_a_static_payload_type_needs_no_rtpmap():
    agreement = negotiate(SDP)
    assert (agreement.rtp_address, agreement.formats.codecs) == (("127.0.0.1", 4000), {0: PCMU})


def test_the_answer_takes_one_stream_and_turns_down_the_others():
    agreement = negotiate(RICH)
    assert (agreement.rtp_address, agreement.formats.codecs) == (("127.0.0.3", 5004), {97: PCMA, 0: PCMU})
    assert answer(agreement).endswith(
        b"t=5 6\r\nm=video 0 RTP/AVP 31\r\nm=audio 0 RTP/SAVP 0\r\nm=audio 4000 RTP/AVP 97 101\r\n"
        b"a=rtpmap:97 PCMA/8000\r\na=rtpmap:101 telephone-event/8000\r\na=fmtp:101 0-15\r\n"
        b"a=ptime:20\r\na=sendrecv\r\n"
    )


def test_a_far_end_that_only_listens_is_answered_with_sendonly():
    assert answer(negotiate(SDP + b"a=recvonly\r\n")).endswith(b"a=sendonly\r\n")


@pytest.mark.parametrize(
    ("sdp", "reason"),
    [
        (b"", "no SDP"),
        (b"hello", "cannot be read"),
        (SDP.replace(b"4000", b"70000"), "cannot be read"),
        (SDP + b"m=video 0 RTP/AVP 31\r\n" * 20, "more than 16"),
        (SDP.replace(b"4000", b"0"), "has no audio stream"),
        (SDP.replace(b"AVP", b"SAVP"), "no SRTP key"),
        (SECURE.replace(b"2^31", b"2^31|1:4"), "with no MKI"),
        (SECURE.replace(b"2^31", b"2^31 UNENCRYPTED_SRTP"), "no SRTP key"),
        (SECURE.replace(b"RTP/", b"UDP/TLS/RTP/"), "with SDES"),
        (SDP.replace(b"AVP 0", b"AVP 18"), "no codec in common with ours, only type 18"),
        (SDP + b"a=rtpmap:0 PCMU/16000\r\n", "only PCMU/16000"),
        (SDP.replace(b"AVP 0", b"AVP 200") + b"a=rtpmap:200 PCMU/8000\r\n", "no codec in common"),
        (SDP + b"c=IN IP4 0.0.0.0\r\n", "on hold"),
        (SDP + b"a=inactive\r\n", "on hold"),
        (SDP.replace(b"m=", b"a=sendonly\r\nm="), "on hold"),
        (SDP + b"c=IN IP4 1.2.3\r\n", "its IP address"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sdp_that_leaves_no_way_to_talk(sdp, reason):
    with pytest.raises(NegotiationError, match=reason):
        negotiate(sdp)


@given(st.builds(SessionDescription, words, hosts, st.lists(media, max_size=3).map(tuple), attributes))
def test_a_description_survives_the_round_trip(description):
    assert SessionDescription.parse(bytes(description)) == description


@given(
    st.binary()
    | damaged(RICH)
    | damaged(SECURE)
    | st.integers(0, len(RICH)).map(lambda length: RICH[:length])
)
def test_senseless_sdp_is_refused_or_else_answered(data):
    try:
        assert isinstance(SessionDescription.parse(data), SessionDescription)
        agreement = negotiate(data)
    except (SipSyntaxError, NegotiationError) as error:
        assert str(error).isprintable()
    else:
        assert negotiate(answer(agreement)).codec is agreement.codec


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"rtp_ports": "10000"}, "the first port and the last"),
        ({"rtp_ports": "20000-10000"}, "the lower one comes first"),
        ({"rtp_ports": "10001-10002"}, "an even port and the one after"),
        ({"public_address": "example.test"}, "the IP address"),
        ({"public_address": "0.0.0.0"}, "the IP address"),
        ({"srtp": "yes"}, "optional"),
    ],
)
def test_settings_that_make_no_sense(settings, cure):
    with pytest.raises(ValueError, match=cure):
        MediaSettings(**settings)
