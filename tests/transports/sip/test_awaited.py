"""Tests `answer:` calls. A call of our own acts as the outbound agent, and a fake server as its dialler."""

import asyncio
import json
import os
import socket
from urllib.parse import parse_qs

import pytest
import trustme

from linesim.clock import now
from linesim.config.sip import TrunkConfig
from linesim.transports.connection import CallDeclined, Inbound
from tests.transports.sip.harness import HOST, failure, loudest, on_virtual_time, sdp_of, speak
from tests.transports.sip.messages import SDP, reply, request

BODY = {"json": {"to": "{number}", "tags": ["{call_id}", 1]}}
FROM_FAR = {"calls_from": "far"}


@pytest.fixture
def port():
    """Return a port that is free for UDP and TCP, below the range that the system gives to other tests."""
    for candidate in range(5100 + os.getpid() % 4000, 9999):
        with socket.socket() as stream, socket.socket(type=socket.SOCK_DGRAM) as datagram:
            try:
                stream.bind((HOST, candidate))
                datagram.bind((HOST, candidate))
            except OSError:
                continue
        return candidate
    raise AssertionError("no port is free")


async def dialler(harness, status=200):
    """Return its URL and a queue of each request's head and body. With no `status` it never replies."""
    asked = asyncio.Queue()

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.partition("Content-Length: ")[2].partition("\r")[0] or 0)
        asked.put_nowait((head, (await reader.readexactly(length)).decode()))
        if status:
            writer.write(b"HTTP/1.1 %d Done\r\nContent-Length: 0\r\n\r\n" % status)
        await reader.read()
        writer.close()

    return f"http://{HOST}:{await harness.serve(serve)}", asked


async def ring(harness, port, user="agent", extra="", body=None, name="c1"):
    """Sends a bare INVITE, and returns its socket."""
    far = await harness.far()
    invite = request("INVITE", extra=f"Contact: <sip:{HOST}:{far.port}>\r\n{extra}", body=body or sdp_of(far))
    far.send(invite.replace(b"agent@", f"{user}@".encode()).replace(b"ID: c1", f"ID: {name}".encode()), port)
    return far


async def pick_up(far, name="c1"):
    ack = request("ACK", branch="2", tag=(await far.expect(200)).to.tag)
    far.send(ack.replace(b"ID: c1", f"ID: {name}".encode()))


@pytest.mark.parametrize(("transport", "status"), [("udp", 200), ("tcp", None)])
@on_virtual_time
async def test_the_agent_is_triggered_and_answered(harness, port, transport, status):
    url, asked = await dialler(harness, status)
    trigger = {"url": url + "/calls/{call_id}", "headers": {"Authorization": "Bearer k"}, **BODY}
    call, opening = harness.dial(f"answer:{HOST}:{port}", settings={"trigger": trigger}, trace=True)
    head, body = await asked.get()
    assert (head.split()[:2], "Bearer k" in head) == (["POST", "/calls/call-1"], True)
    assert json.loads(body)["tags"] == ["call-1", 1]
    agent, dialling = harness.dial(f"{json.loads(body)['to']};transport={transport}", inbound=harness.theirs)
    await asyncio.gather(opening, dialling)
    await speak(call, 0.25)
    await speak(agent, 0.5)
    assert (loudest(harness.theirs), loudest(harness.ours)) == (0.25, 0.5)
    await asyncio.sleep(60)
    await agent.close()
    assert (harness.ours.end_reason, harness.ours.identity) == ("the agent hung up", harness.theirs.identity)
    assert [text[:3] for text in harness.noted("trace")] == ["INV", "SIP", "SIP", "SIP", "ACK", "BYE", "SIP"]


@pytest.mark.parametrize(
    ("pickup", "reason", "after_s"), [("busy", "is busy", 0), ("no-answer", "rang, but", 50)]
)
@on_virtual_time
async def test_not_picking_up(harness, port, pickup, reason, after_s):
    _, opening = harness.dial(f"answer:{HOST}:{port}", pickup=pickup)
    await asyncio.sleep(1)
    start = now()
    _, dialling = harness.dial(f"sip:a@{HOST}:{port}", answer_timeout_s=50, inbound=harness.theirs)
    with pytest.raises(CallDeclined):
        await opening
    assert (reason in (await failure(dialling)).reason, now() - start) == (True, pytest.approx(after_s))


@on_virtual_time
async def test_an_agent_that_never_gives_up_fails(harness, port):
    _, opening = harness.dial(f"answer:{HOST}:{port}", pickup="no-answer")
    await asyncio.sleep(1)
    await ring(harness, port)
    assert "ring for 180 s" in (await failure(opening)).reason


@pytest.mark.parametrize(
    ("status", "stage", "reason"),
    [(401, "authenticate", "the trigger failed"), (200, "answer", "did not call +15555550199 within 30 s")],
)
@on_virtual_time
async def test_no_call_comes(harness, port, status, stage, reason):
    url, asked = await dialler(harness, status)
    settings = {
        "caller_id": "+15555550199",
        "trigger": {"url": url + "?to={number}", "form": {"To": "{number}"}},
    }
    error = await failure(harness.dial(f"answer:{HOST}:{port}", settings=settings)[1])
    head, body = asked.get_nowait()
    assert (error.stage, reason in error.reason) == (stage, True)
    assert ("?to=%2B15555550199 " in head, parse_qs(body)) == (True, {"To": ["+15555550199"]})


@on_virtual_time
async def test_an_unusable_offer_is_rejected_and_a_port_in_use_is_a_local_failure(harness, port):
    _, opening = harness.dial(f"answer:{HOST}:{port}")
    await asyncio.sleep(1)
    await (await ring(harness, port, body=SDP.replace(b"AVP 0", b"AVP 99"))).expect(488)
    assert "the agent called, but it has no codec" in (await failure(opening)).reason
    error = await failure(harness.dial(f"answer:{HOST}:{(await harness.far()).port}")[1])
    assert (error.stage, error.cause, "choose another port" in error.reason) == ("connect", "local", True)


@pytest.mark.parametrize("by", ["header", "number", "turns"])
@on_virtual_time
async def test_concurrent_calls_each_get_their_own(harness, port, by):
    async def call_back(body):
        call_id, user = json.loads(body)["tags"][0], json.loads(body)["to"][4:].partition("@")[0]
        extra = f"X-Linesim-Call-Id: {call_id}\r\n" if by == "header" else ""
        await pick_up(
            await ring(harness, port, user if by == "number" else "desk", extra, name=call_id), call_id
        )

    url, asked = await dialler(harness)
    inbounds = {f"call-{n}": Inbound(8000) for n in range(4)}
    settings = {"trigger": {"url": url, **BODY}}
    dialled = [harness.dial(f"answer:{HOST}:{port}", name, settings, each) for name, each in inbounds.items()]
    for expected in [1, 1, 1, 1] if by == "turns" else [1, 3]:
        await asyncio.sleep(5)
        assert asked.qsize() == expected
        await (await ring(harness, port, extra="X-Linesim-Call-Id: stale\r\n", name=f"stray{now()}")).expect(
            486
        )
        for _, body in reversed([asked.get_nowait() for _ in range(expected)]):
            await call_back(body)
    await asyncio.gather(*(opening for _, opening in dialled))
    assert [each.identity["sip_call_id"] for each in inbounds.values()] == list(inbounds)
    await asyncio.gather(*(call.close() for call, _ in dialled))
    with socket.socket(type=socket.SOCK_DGRAM) as freed:
        freed.bind((HOST, port))


def write_certificates(folder):
    authority = trustme.CA()
    ours = authority.issue_cert(HOST)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    ours.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    ours.private_key_pem.write_to_path(folder / "key.pem")


@pytest.mark.parametrize("is_trusted", [True, False])
@on_virtual_time
async def test_a_call_is_taken_over_tls(harness, port, tmp_path, is_trusted):
    write_certificates(tmp_path)
    url, asked = await dialler(harness)
    settings = {"trigger": {"url": url, **BODY}, "cert_file": "cert.pem", "key_file": "key.pem"}
    call, opening = harness.dial(f"answer:{HOST}:{port};transport=tls", settings=settings, folder=tmp_path)
    number = json.loads((await asked.get())[1])["to"]
    trust = {"ca_file": "ca.pem" if is_trusted else None}
    agent, dialling = harness.dial(number, settings=trust, folder=tmp_path, inbound=harness.theirs)
    if not is_trusted:
        assert "trust the certificate" in (await failure(opening)).reason
        return
    await asyncio.gather(opening, dialling)
    await speak(agent, 0.5)
    await call.close()
    assert (loudest(harness.ours), harness.theirs.hung_up) == (0.5, True)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "give the agent a cert_file"),
        ({"cert_file": "absent.pem"}, "No such file"),
        ({"cert_file": "cert.pem"}, "no certificate and key"),
        ({"cert_file": "ca.pem", "key_file": "key.pem"}, "its own key"),
    ],
)
@on_virtual_time
async def test_a_certificate_that_cannot_be_used_is_our_fault(harness, port, tmp_path, settings, reason):
    write_certificates(tmp_path)
    _, opening = harness.dial(f"answer:{HOST}:{port};transport=tls", settings=settings, folder=tmp_path)
    error = await failure(opening)
    assert (reason in error.reason, error.cause) == (True, "local")


def trunk_at(far, parameters=""):
    return TrunkConfig(address=f"{HOST}:{far.port}{parameters}", username="acct", password="sesame")


@on_virtual_time
async def test_calls_share_a_registration_which_is_refreshed_and_taken_back(harness):
    far = await harness.far()
    calls = [
        harness.dial("answer:carrier", str(n), settings=FROM_FAR, trunk=trunk_at(far), answer_timeout_s=500)[
            0
        ]
        for n in range(2)
    ]
    challenge = 'WWW-Authenticate: Digest realm="t", nonce="n"\r\n'
    far.send(reply(await far.expect("REGISTER"), "401 Who", extra=challenge))
    far.send(reply(await far.expect("REGISTER"), "423 Brief", extra="Min-Expires: 600\r\n"))
    first, start = await far.expect("REGISTER"), now()
    assert (first.to.uri, first.headers.get("Expires")) == (f"sip:acct@{HOST}", "600")
    contacts = f"Contact: <sip:other@{HOST}>;expires=5, {first.headers.get('Contact')};expires=60\r\n"
    far.send(reply(first, "200 OK", extra=contacts))
    assert await far.received.get() == b"\r\n\r\n"
    again = await far.expect("REGISTER")
    assert (now() - start, again.call_id, again.cseq.number) == (pytest.approx(30), first.call_id, 4)
    far.send(reply(again, "200 OK"))
    await calls[0].close()
    assert far.received.empty()
    await calls[1].close()
    assert (await far.expect("REGISTER")).headers.get("Expires") == "0"


@on_virtual_time
async def test_a_registration_with_the_wrong_password(harness):
    far = await harness.far()
    _, opening = harness.dial("answer:carrier", settings=FROM_FAR, trunk=trunk_at(far))
    for _ in range(2):
        far.send(
            reply(await far.expect("REGISTER"), "401 Who", extra='WWW-Authenticate: Digest nonce="n"\r\n')
        )
    error = await failure(opening)
    assert (error.stage, 'refused the username "acct"' in error.reason) == ("authenticate", True)
    assert error.cause == "local"


@on_virtual_time
async def test_a_registration_that_is_lost_fails_the_waiting_call_and_the_next_registers_anew(harness):
    far = await harness.far_stream()
    _, opening = harness.dial("answer:carrier", settings=FROM_FAR, trunk=trunk_at(far, ";transport=tcp"))
    far.send(reply(first := await far.expect("REGISTER"), "200 OK"))
    await asyncio.sleep(1)
    far.writer.close()
    error = await failure(opening)
    assert (error.stage, "the registration was lost" in error.reason) == ("connect", True)
    harness.dial("answer:carrier", settings=FROM_FAR, trunk=trunk_at(far, ";transport=tcp"))
    assert (await far.expect("REGISTER")).call_id != first.call_id


@pytest.mark.parametrize("host", [HOST, "127.0.0.2"])
@on_virtual_time
async def test_only_the_trunks_host_gets_its_credentials_for_our_bye(harness, host):
    trunk, far = await harness.far(), await harness.far(host=host)
    call, opening = harness.dial("answer:carrier", settings=FROM_FAR, trunk=trunk_at(trunk))
    trunk.send(reply(await trunk.expect("REGISTER"), "200 OK"))
    await asyncio.sleep(1)
    far.send(
        request("INVITE", extra=f"Contact: <sip:{host}:{far.port}>\r\n", body=sdp_of(trunk)), trunk.source[1]
    )
    await pick_up(far)
    await opening
    closing = asyncio.create_task(call.close())
    far.send(reply(await far.expect("BYE"), "407 Who", extra='Proxy-Authenticate: Digest nonce="n"\r\n'))
    await closing
    assert (not far.received.empty() and b"response=" in far.received.get_nowait()) == (host == HOST)
