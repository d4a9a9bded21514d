"""Steps for SIPp, which fails a call that strays from them."""

_CONTACT = "Contact: <sip:agent@[local_ip]:[local_port]>"


def _sdp(version=1, formats="0", more=""):
    return (
        f"v=0\no=- 1 {version} IN IP4 [local_ip]\ns=-\nc=IN IP4 [media_ip]\nt=0 0\n"
        f"m=audio [media_port] RTP/AVP {formats}\n{more}"
    )


def _send(lines, body=""):
    lines = [*lines, *(["Content-Type: application/sdp"] if body else []), "Content-Length: [len]"]
    return "<send><![CDATA[\n" + "\n".join(lines) + f"\n\n{body}\n]]></send>\n"


def _reply(status, *more, body="", tag=";tag=sipp"):
    copied = ["[last_Via:]", "[last_From:]", f"[last_To:]{tag}", "[last_Call-ID:]", "[last_CSeq:]"]
    return _send([f"SIP/2.0 {status}", *copied, *more], body)


def _request(method, sequence, *more, body="", branch=""):
    via = f"Via: SIP/2.0/UDP [local_ip]:[local_port];branch=z9hG4bK{sequence}{branch}"
    parties = ["From: [$us];tag=sipp", "To: [$them]", "Call-ID: [call_id]", f"CSeq: {sequence} {method}"]
    return _send([f"{method} [next_url] SIP/2.0", via, *parties, _CONTACT, *more], body)


def _expect(what, action="", attributes=""):
    kind = "response" if isinstance(what, int) else "request"
    return f'<recv {kind}="{what}" {attributes}>{action and f"<action>{action}</action>"}</recv>\n'


def _holds(pattern):
    return f'<ereg regexp="{pattern}" search_in="msg" check_it="true" assign_to="seen"/>'


def _reinvite(sequence, offer, holding, answer=""):
    ack = _request("ACK", sequence, body=answer, branch="ack")
    return _request("INVITE", sequence, body=offer) + _expect(200, _holds(holding)) + ack


_ANSWER = _reply("200 OK", _CONTACT, body=_sdp()) + _expect("ACK")
_PARTIES = "".join(
    f'<ereg regexp="[^ ].*" search_in="hdr" header="{header}" assign_to="{name}"/>'
    for header, name in (("From:", "them"), ("To:", "us"))
)
_CHALLENGE = 'Digest realm="sipp", nonce="abc123", qop="auth,auth-int"'
_VERIFIED = '<verifyauth assign_to="valid" username="tester" password="sesame"/>'

CHALLENGES = "".join(
    [
        _expect("INVITE"),
        _reply("407 Proxy Authentication Required", f"Proxy-Authenticate: {_CHALLENGE}"),
        _expect("ACK"),
        _expect("INVITE", _holds("Proxy-Authorization: Digest .*qop=auth,")),
        _reply("401 Unauthorized", f"WWW-Authenticate: {_CHALLENGE}"),
        _expect("ACK"),
        _expect("INVITE", _VERIFIED + _holds("Proxy-Authorization")),
        '<nop test="valid" next="verified"/>',
        _reply("403 Forbidden"),
        '<label id="verified"/>',
        _ANSWER,
        _expect("BYE"),
        _reply("200 OK", tag=""),
    ]
)

CHANGES_AND_TRANSFERS = "".join(
    [
        _expect("INVITE", _PARTIES, 'rrs="true"'),
        _ANSWER,
        _reinvite(1, _sdp(2, more="a=sendonly"), "a=recvonly"),
        _reinvite(2, "", "a=sendrecv", answer=_sdp(3)),
        _request("INVITE", 3, body=_sdp(4, "96", "a=rtpmap:96 UNHEARD/8000")),
        _expect(488),
        _request("ACK", 3),
        _request("REFER", 4, "Refer-To: <tel:+15555550123>"),
        _expect(202),
        _expect("NOTIFY", _holds("Subscription-State: terminated.*SIP/2.0 200 OK")),
        _reply("200 OK", tag=""),
        _request("BYE", 5),
        _expect(200),
    ]
)


def redirects(address):
    return _expect("INVITE") + _reply("302 Moved Temporarily", f"Contact: <{address}>") + _expect("ACK")
