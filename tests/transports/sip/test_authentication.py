"""Tests digest authentication with the RFCs' own examples, and with calls that are challenged."""

import asyncio
import hashlib
import re

import pytest
from hypothesis import given

from linesim.transports.sip.authentication import Credentials, DigestChallenge
from linesim.transports.sip.message import SipRequest, parse_message
from tests.transports.sip.harness import LossyRelay, failure, on_virtual_time, sdp_of
from tests.transports.sip.messages import damaged, reply

LOGIN = {"username": "tester", "password": "sesame"}
OFFERED = 'Digest realm="shop", nonce="n1", qop="auth,auth-int", opaque="o,p"'


def digest_fields(header):
    return {
        name: quoted or bare for name, quoted, bare in re.findall(r'(\w+)=(?:"([^"]*)"|([^, ]+))', header)
    }


def has_valid_digest(request, header, nonce="n1", algorithm="md5"):
    def digest(*texts):
        return hashlib.new(algorithm, ":".join(texts).encode()).hexdigest()

    said = digest_fields(request.headers.get(header) or "")
    body = [digest(request.body.decode())] if said.get("qop") == "auth-int" else []
    middle = [said[name] for name in ("nc", "cnonce", "qop") if "qop" in said]
    secret, asked = digest("tester", "shop", "sesame"), digest(request.method, request.uri, *body)
    return said.get("response") == digest(secret, nonce, *middle, asked)


def challenge(request, text=OFFERED, status=407):
    header = "Proxy-Authenticate" if status == 407 else "WWW-Authenticate"
    return reply(request, f"{status} Who", extra=f"{header}: {text}\r\n")


@pytest.mark.parametrize(
    ("algorithm", "response"),
    [
        ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
        ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
    ],
)
def test_the_examples_of_rfc_7616(algorithm, response):
    asked = DigestChallenge.parse(
        f'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm={algorithm}, '
        'nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"'
    )
    cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
    answer = asked.answer(Credentials("Mufasa", "Circle of Life"), "GET", "/dir/index.html", b"", cnonce)
    assert digest_fields(answer)["response"] == response


@given(damaged(OFFERED.encode()))
def test_a_damaged_challenge_is_answered_or_passed_over(data):
    asked = DigestChallenge.parse(data.decode(errors="surrogateescape"))
    assert asked is None or "sesame" not in asked.answer(Credentials(**LOGIN), "BYE", "sip:a@b", b"", "c")


@pytest.mark.parametrize(
    ("status", "offered", "algorithm", "qop"),
    [
        (407, OFFERED, "md5", "auth"),
        (401, 'Digest realm="shop",nonce="n1"', "md5", None),
        (401, 'digest realm="shop", nonce="n1", qop="auth-int"', "md5", "auth-int"),
        (
            401,
            f"{OFFERED}, algorithm=SHA-1\r\nWWW-Authenticate: {OFFERED}, algorithm=SHA-256",
            "sha256",
            "auth",
        ),
    ],
    ids=["qop-list", "no-qop", "auth-int", "sha-256"],
)
@on_virtual_time
async def test_a_challenge_is_acknowledged_and_answered(harness, status, offered, algorithm, qop):
    far, media = await harness.far(), await harness.far()
    _, opening = harness.dial(far, settings=LOGIN)
    far.send(challenge(first := await far.expect("INVITE"), offered, status))
    ack, second = parse_message(await far.received.get()), parse_message(await far.received.get())
    header = "Proxy-Authorization" if status == 407 else "Authorization"
    assert (ack.cseq, second.cseq, second.call_id) == ((1, "ACK"), (2, "INVITE"), first.call_id)
    assert has_valid_digest(second, header, algorithm=algorithm)
    assert digest_fields(second.headers.get(header)).get("qop") == qop
    far.send(reply(second, "200 OK", body=sdp_of(media)))
    await opening
    assert (await far.expect("ACK")).cseq == (2, "ACK")


@pytest.mark.parametrize(
    ("offered", "tries", "reason"),
    [
        (OFFERED, 2, 'refused the username "tester" and its password (407'),
        (f"{OFFERED}, stale=TRUE", 6, 'refused the username "tester"'),
        ('Basic realm="shop"', 1, "unsupported authentication"),
    ],
    ids=["qop-list", "always-stale", "basic"],
)
@on_virtual_time
async def test_a_second_refusal_names_the_credentials(harness, offered, tries, reason):
    far = await harness.far()
    _, opening = harness.dial(far, settings=LOGIN)
    for n in range(tries):
        far.send(challenge(await far.expect("INVITE"), offered.replace("n1", f"n{n}")))
    error = await failure(opening)
    assert (error.stage, reason in error.reason, "sesame" in error.reason) == ("authenticate", True, False)


@on_virtual_time
async def test_a_password_in_the_address_is_used_and_never_sent(harness):
    far = await harness.far()
    harness.dial(f"sip:tester:ses%61me@127.0.0.1:{far.port}")
    far.send(challenge(await far.expect("INVITE")))
    invite = await far.expect("INVITE")
    assert (has_valid_digest(invite, "Proxy-Authorization"), b"ses%61me" in bytes(invite)) == (True, False)


@pytest.mark.parametrize("taken", [True, False])
@on_virtual_time
async def test_a_refresh_and_a_bye_are_challenged_too(harness, taken):
    call, far, media = await harness.answered("Session-Expires: 90;refresher=uac\r\n", settings=LOGIN)
    far.send(challenge(await far.expect("INVITE")))
    refresh = await far.expect("INVITE")
    assert has_valid_digest(refresh, "Proxy-Authorization")
    far.send(reply(refresh, "200 OK", body=sdp_of(media)) if taken else challenge(refresh))
    await far.expect("ACK")
    assert harness.ours.end_reason == (
        None if taken else "the SIP username and password were refused in mid-call (407)"
    )
    closing = asyncio.create_task(call.close())
    bye = await far.expect("BYE")
    assert has_valid_digest(bye, "Proxy-Authorization")
    far.send(challenge(bye, OFFERED.replace("n1", "n2")))
    bye = await far.expect("BYE")
    assert has_valid_digest(bye, "Proxy-Authorization", "n2")
    far.send(reply(bye, "200 OK") if taken else challenge(bye))
    await closing
    assert len(harness.noted("warning")) == (not taken)


class ChallengingLossyRelay(LossyRelay):
    """A lossy relay that also challenges each INVITE and BYE from the caller that has no credentials."""

    def datagram_received(self, data, source):
        message = parse_message(data)
        guarded = source != self.server and isinstance(message, SipRequest) and message.method != "ACK"
        if not guarded or has_valid_digest(message, "Proxy-Authorization"):
            super().datagram_received(data, source)
        elif min(self.chance.random(), self.chance.random()) < 0.2:  # on the way here, or on the way back
            self.lost += 1
        else:
            self.transport.sendto(challenge(message), source)


def test_calls_with_digest_connect_and_end_when_a_fifth_of_the_signalling_is_lost():
    @on_virtual_time
    async def one_call(harness, seed):
        relay = await harness.far(ChallengingLossyRelay((await harness.server()).port, seed))
        placed, _ = await harness.connect(relay, settings=LOGIN)
        await placed.close()
        assert (harness.theirs.hung_up, harness.ringing.empty()) == (True, True)
        losses.append(relay.lost)

    losses = []
    for seed in range(40):
        one_call(seed=seed)
    assert sum(losses) > 40
