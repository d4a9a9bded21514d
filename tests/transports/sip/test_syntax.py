import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.transports.sip.message import SipRequest, SipResponse, parse_message
from linesim.transports.sip.syntax import Headers, NameAddr, SipSyntaxError, SipUri, Via
from tests.support.outside import reference
from tests.transports.sip.messages import INVITE, damaged

tokens = st.from_regex(r"[a-z0-9.!*_+~-]{1,8}", fullmatch=True)
hosts = st.ip_addresses().map(str) | st.from_regex(r"([a-z0-9-]{1,6}\.){0,2}[a-z]{1,6}", fullmatch=True)
ports = st.none() | st.integers(1, 65535)
parameters = st.lists(st.tuples(tokens, st.none() | tokens), max_size=3).map(tuple)
values = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=30).map(str.strip)
uris = st.builds(SipUri, hosts, ports, st.none() | tokens, st.none(), parameters, st.just("") | tokens)
vias = st.builds(Via, st.sampled_from(["UDP", "TLS"]), hosts, ports, parameters)
addresses = st.builds(NameAddr, uris.map(str), parameters, st.sampled_from(["", "Al B", r'"a, <b>; \" c"']))


@pytest.mark.parametrize(
    ("name", "start", "sequence", "body_bytes"),
    [
        ("dblreq", "REGISTER", 8, 0),
        ("esc01", "INVITE", 234234, 150),
        ("esc02", "RE%47IST%45R", 29344, 0),
        ("escnull", "REGISTER", 14398234, 0),
        ("intmeth", "!interesting-Method0123456789_*+`.%indeed'~", 139122385, 0),
        ("longreq", "INVITE", 3882340, 150),
        ("lwsdisp", "OPTIONS", 60, 0),
        ("mpart01", "MESSAGE", 1, 553),
        ("noreason", 100, 35, 0),
        ("semiuri", "OPTIONS", 8, 0),
        ("transports", "OPTIONS", 60, 0),
        ("unreason", 200, 35, 154),
        ("wsinv", "INVITE", 9, 150),
    ],
)
def test_the_valid_messages_of_rfc_4475_parse(name, start, sequence, body_bytes):
    message = parse_message(reference(f"sip-messages/{name}.dat").read_bytes())
    assert (message.method if isinstance(message, SipRequest) else message.status) == start
    assert (message.cseq.number, len(message.body)) == (sequence, body_bytes)
    assert parse_message(bytes(message)) == message
    for via in message.headers.get_list("Via"):
        assert Via.parse(via).host
    if isinstance(message, SipRequest):
        assert str(SipUri.parse(message.uri)) == message.uri


def test_compact_names_folding_and_lists():
    message = parse_message(
        b"\r\nOPTIONS sip:a@127.0.0.1 SIP/2.0\r\n"
        b"v: SIP / 2.0 / udp one : 5070 ; Branch = z9hG4bK1 ,\r\n\tSIP/2.0/TCP [::1]\r\n"
        b"VIA: SIP/2.0/UDP three\n"
        b'f: "Smith; <J>" <sip:j@one;lr>\r\n ;tag=7\r\n'
        b"t: tel:+15550100;tag=8\r\ni: abc\r\nCSeq: 007\r\n OPTIONS\r\n"
        b'm: "A, B" <sip:a,b@one>, <sip:c@two>\r\nl: 2\r\n\r\nhi and more'
    )
    assert message.via == Via("UDP", "one", 5070, (("branch", "z9hG4bK1"),))
    assert [Via.parse(via).host for via in message.headers.get_list("Via")] == ["one", "::1", "three"]
    assert (message.from_.uri, message.from_.tag, message.to.tag) == ("sip:j@one;lr", "7", "8")
    assert message.headers.get_list("Contact") == ['"A, B" <sip:a,b@one>', "<sip:c@two>"]
    assert (message.call_id, message.cseq, message.body) == ("abc", (7, "OPTIONS"), b"hi")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"Call-ID: c1\r\n", b"", "one Call-ID"),
        (b"Call-ID: c1\r\n", b"Call-ID: c1\r\ni: c2\r\n", "one Call-ID"),
        (b"1 INVITE", b"1 BYE", "another method"),
        (b"1 INVITE", b"9" * 5000 + b" INVITE", "not a number"),
        (b"Call-ID:", b"l: 9999\r\nCall-ID:", "Content-Length"),
        (b"Call-ID:", b"l: -1\r\nCall-ID:", "Content-Length"),
        (b"c1", b"c\r1", "holds the character"),
        (b"Call-ID:", b"X: y\r\n" * 200 + b"Call-ID:", "more than 128 headers"),
        (b"c1", b"c" * 20_000, "longer than"),
        (b" SIP/2.0\r\n", b" SIP/3.0\r\n", "neither"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_a_malformed_message_is_refused(old, new, reason):
    with pytest.raises(SipSyntaxError, match=reason):
        parse_message(INVITE.replace(old, new))


@pytest.mark.parametrize("text", ["a\r\nVia: b", "a\nb", "a\rb", "a\ud800"])
def test_nothing_can_carry_a_line_break_into_a_message(text):
    for build in (
        lambda: Headers((("X", text),)),
        lambda: Headers(((text, "x"),)),
        lambda: SipRequest("BYE", f"sip:{text}", headers=Headers(())),
        lambda: SipResponse(200, text, headers=Headers(())),
        lambda: SipUri.parse(f"sip:{text}@host"),
    ):
        with pytest.raises(SipSyntaxError) as error:
            build()
        assert str(error.value).isprintable()


def test_the_parts_of_an_address():
    uri = SipUri.parse("SIP:+1555;x=y:secret@[::1]:5070;Transport=TCP;lr?subject=hi")
    assert (uri.user, uri.host, uri.port, uri.transport) == ("+1555;x=y", "::1", 5070, "tcp")
    assert str(uri.for_request()) == "sip:+1555;x=y@[::1]:5070;transport=TCP;lr"
    assert [SipUri.parse(text).port_or_default for text in ("sip:host", "sips:host")] == [5060, 5061]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("agent@127.0.0.1", 'start with "sip:"'),
        ("sip:agent@", "no host"),
        ("sip:@host", "between the user and the host"),
        ("sip://host", "not a host name"),
        ("sip:a@127.0.0.256", "not a host name"),
        ("sip:a@::1", "not a host name"),
        ("sip:a@host:70000", "from 1 to 65535"),
        ("sip:a@host:0", "from 1 to 65535"),
        ("sip:my agent@host", "character ' '"),
        ("sip:a:secret@host:x", r"sip:a:\*\*\*@host"),
    ],
)
def test_a_bad_address_has_a_plain_reason(text, reason):
    with pytest.raises(LinesimError, match=reason):
        SipUri.parse(text)


@given(uris | vias | addresses)
def test_a_value_survives_the_round_trip(value):
    assert type(value).parse(str(value)) == value


@given(vias, addresses, uris, st.lists(st.tuples(tokens, values), max_size=4), st.binary(), values)
def test_a_message_survives_the_round_trip(via, party, uri, extra, body, phrase):
    required = {"Via": via, "From": party, "To": party, "Call-ID": "c", "CSeq": "1 INFO"}
    fields = [(name, str(value)) for name, value in required.items()] + [(f"X-{n}", v) for n, v in extra]
    parts = {"headers": Headers(tuple(fields)), "body": body}
    for message in (SipRequest("INFO", str(uri), **parts), SipResponse(486, phrase, **parts)):
        assert parse_message(bytes(message)) == message


def test_every_truncation_is_refused():
    whole = bytes(parse_message(INVITE))
    for length in range(len(whole)):
        with pytest.raises(SipSyntaxError):
            parse_message(whole[:length])


@given(st.binary() | damaged(INVITE))
def test_a_senseless_message_is_refused_or_else_read_consistently(data):
    with contextlib.suppress(SipSyntaxError):
        message = parse_message(data)
        assert parse_message(bytes(message)) == message


@given(
    st.text()
    | st.one_of(
        map(damaged, [b"sip:a:b@[::1]:50;x=y?z", b"SIP/2.0/UDP h:1;branch=b", b'"A" <sip:a@h>;tag=1'])
    ).map(lambda data: data.decode("latin-1"))
)
def test_a_senseless_value_is_refused_with_a_printable_reason(text):
    for kind in (SipUri, Via, NameAddr):
        try:
            assert isinstance(kind.parse(text), kind)
        except SipSyntaxError as error:
            assert str(error).isprintable()
