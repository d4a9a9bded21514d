"""Literal SIP messages, and functions that vary them."""

from hypothesis import strategies as st

SDP = b"v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\nm=audio 4000 RTP/AVP 0\r\n"

INVITE = (
    b"INVITE sip:agent@127.0.0.1:5060 SIP/2.0\r\n"
    b"Via: SIP/2.0/UDP 127.0.0.2:5070;branch=z9hG4bK1;rport\r\n"
    b"From: <sip:far@127.0.0.2>;tag=far\r\n"
    b"To: <sip:agent@127.0.0.1>\r\n"
    b"Call-ID: c1\r\n"
    b"CSeq: 1 INVITE\r\n"
    b"Contact: <sip:far@127.0.0.2:5070>\r\n"
    b"Content-Type: application/sdp\r\n"
    b"\r\n" + SDP
)


def request(method, *, sequence=1, branch="1", tag="", extra="", body=b""):
    """Return another request of the call that INVITE begins. `tag` is the answering side's."""
    return (
        f"{method} sip:agent@127.0.0.1:5060 SIP/2.0\r\n"
        f"Via: SIP/2.0/UDP 127.0.0.2:5070;branch=z9hG4bK{branch};rport\r\n"
        "From: <sip:far@127.0.0.2>;tag=far\r\n"
        f"To: <sip:agent@127.0.0.1>{tag and ';tag='}{tag}\r\n"
        f"Call-ID: c1\r\nCSeq: {sequence} {method}\r\n{extra}\r\n"
    ).encode() + body


def reply(asked, status, *, tag="far", extra="", body=b""):
    head = asked.headers
    to = head.get("To") + ("" if asked.to.tag else f";tag={tag}")
    return (
        f"SIP/2.0 {status}\r\nVia: {head.get('Via')}\r\nFrom: {head.get('From')}\r\nTo: {to}\r\n"
        f"Call-ID: {asked.call_id}\r\nCSeq: {asked.cseq}\r\n{extra}\r\n"
    ).encode() + body


@st.composite
def damaged(draw, data):
    """Draw the data with a few short stretches replaced, mostly by characters that have a meaning in SIP."""
    marks = st.sampled_from([bytes([mark]) for mark in b'\r\n \t:;,<>"\\@=/[]0\0\xff'])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(data) + 1)))
        data = data[:start] + draw(marks | st.binary(max_size=3)) + data[start + draw(st.integers(0, 4)) :]
    return data
