"""Each way to fail has its own reason and stage. The far ends here are stand-ins."""

import asyncio
import contextlib
import json
import re
import socket
import ssl
from dataclasses import replace

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from aioice import mdns, stun

from linesim.config.agent import AgentConfig
from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.webrtc import sdp
from linesim.transports.webrtc.outgoing import WebRtcCall
from tests.support.virtual import run
from tests.transports.webrtc.ends import End, both_ends, failure, other_tasks, pick_up, serving, target


@contextlib.asynccontextmanager
async def replying(status, body=b"", tls=None):
    async def reply(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        writer.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
        writer.close()

    async with await asyncio.start_server(reply, "127.0.0.1", 0, ssl=tls) as server:
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@contextlib.contextmanager
def silent_port(kind):
    with socket.socket(type=kind) as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("path", "status", "body", "stage", "words"),
    [
        ("/api/offer", 401, b"", "authenticate", "HTTP 401"),
        ("/start", 404, b"", "answer", "no agent is at that path"),
        ("/call", 500, b"", "answer", "HTTP 500"),
        ("/call", 422, b"", "answer", "to plain SDP. Check webrtc_signalling"),
        ("/api/offer", 200, b"<html>", "answer", 'no "sdp" in JSON'),
        ("/api/offer", 200, b"[" * 100_000, "answer", 'no "sdp" in JSON'),
        ("/api/offer", 200, json.dumps({"sdp": "\ud800"}).encode(), "answer", "cannot be read as SDP"),
        ("/start", 200, b'{"dailyRoom": "x"}', "answer", 'no "sessionId" in JSON'),
        ("/call", 201, b"", "answer", "cannot be read as SDP"),
        ("/call", 200, b"v=0\nm=audio 0 RTP/AVP 0", "answer", "takes no audio"),
        ("/call", 200, b"v=0\nm=audio 9 RTP/AVP 9\na=rtpmap:9 G722/8000", "answer", "only g722/8000"),
        ("/call", 200, b"v=0\nm=audio 9 RTP/AVP 0", "answer", "no ICE credentials"),
        ("/call", 200, b"v=0\n" * 20_000, "answer", "larger than 64 kB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_reply_that_is_no_answer(path, status, body, stage, words):
    async def scenario():
        async with replying(status, body) as url:
            return await failure(target(url + path))

    failed = run(scenario())
    assert failed.stage == stage and words in failed.reason


def test_nothing_listens():
    with silent_port(socket.SOCK_STREAM) as port:
        failed = run(failure(target(f"http://127.0.0.1:{port}/api/offer")))
    assert failed.stage == "connect" and "nothing listens" in failed.reason


def test_an_unknown_host(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    monkeypatch.setenv("no_proxy", "*")
    failed = run(failure(target("http://agent.invalid/api/offer", ice_addresses="127.0.0.1")))
    assert failed.stage == "resolve" and "not known" in failed.reason


def test_a_certificate_is_trusted_only_through_ca_file(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def scenario():
        async with replying(401, tls=tls) as url:
            trusting = replace(target(url, ca_file="ca.pem"), folder=tmp_path)
            return await failure(target(url)), await failure(trusting)

    untrusted, trusted = asyncio.run(scenario())
    assert untrusted.stage == "connect" and "not trusted" in untrusted.reason
    assert trusted.stage == "authenticate"


@pytest.mark.parametrize(
    ("host", "timeout_s", "words"),
    [
        ("127.0.0.1", 5, "at 127.0.0.1"),
        ("127.0.0.1", 100, "at 127.0.0.1"),
        ("a.local", 5, "names no IP address"),
    ],
)
def test_ice_fails_and_multicast_dns_never_starts(host, timeout_s, words, monkeypatch):
    monkeypatch.delattr(mdns, "create_mdns_protocol")

    async def scenario(port):
        lines = ["v=0", "m=audio 9 UDP/TLS/RTP/SAVPF 0", "a=ice-ufrag:abcd", "a=ice-pwd:" + "p" * 22]
        lines += ["a=fingerprint:sha-256 00", f"a=candidate:1 1 udp 1 {host} {port} typ host"]
        async with replying(200, "\n".join(lines).encode()) as url:
            failed = await failure(target(url, timeout_s=timeout_s))
        assert not other_tasks()
        return failed

    with silent_port(socket.SOCK_DGRAM) as port:
        failed = run(scenario(port))
    assert failed.stage == "answer" and "ICE failed" in failed.reason and words in failed.reason


def test_a_certificate_that_is_not_the_one_in_the_answer(monkeypatch):
    honest = sdp.answer
    monkeypatch.setattr(sdp, "answer", lambda *parts: honest(*parts).replace(b"sha-256 ", b"sha-256 00:"))

    async def scenario():
        async with serving() as (url, ringing):
            return (await asyncio.gather(failure(target(url)), pick_up(ringing)))[0]

    assert "DTLS handshake failed" in run(scenario()).reason


class FakeIceServer(asyncio.DatagramProtocol):
    """As a STUN server it sees every client at 127.0.0.9. As a TURN server it refuses them."""

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, source):
        request = stun.parse_message(data)
        binding = request.message_method == stun.Method.BINDING
        kind = stun.Class.RESPONSE if binding else stun.Class.ERROR
        reply = stun.Message(request.message_method, kind, request.transaction_id)
        reply.attributes.update(
            {"XOR-MAPPED-ADDRESS": ("127.0.0.9", source[1])} if binding else {"ERROR-CODE": (403, "No")}
        )
        self.transport.sendto(bytes(reply), source)


def servers_at(port):
    place = f"127.0.0.1:{port}"
    return {"stun": f"stun:{place}", "turn": f"turn:{place}", "turn_username": "u", "turn_password": "p"}


def test_stun_adds_a_candidate_and_a_refusal_by_turn_is_told():
    async def scenario():
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_datagram_endpoint(FakeIceServer, ("127.0.0.1", 0))
        with contextlib.closing(transport):
            async with both_ends(**servers_at(transport.get_extra_info("sockname")[1])) as (caller, _):
                return caller

    caller = run(scenario())
    assert re.search(r"127\.0\.0\.9 \d+ typ srflx", caller.noted("trace"))
    assert re.fullmatch("the TURN server .* refused the request.*", caller.noted("warning"))


@pytest.mark.parametrize("wanted", [True, False])
def test_the_turn_server_that_start_names_is_used_only_if_the_settings_ask(wanted):
    bodies = []

    class Relay(FakeIceServer):
        def datagram_received(self, data, source):
            request = stun.parse_message(data)
            reply = stun.Message(request.message_method, stun.Class.RESPONSE, request.transaction_id)
            reply.attributes.update({"XOR-RELAYED-ADDRESS": ("127.0.0.9", 4000), "LIFETIME": 600})
            reply.attributes["XOR-MAPPED-ADDRESS"] = source
            self.transport.sendto(bytes(reply), source)

    async def scenario():
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Relay, ("127.0.0.1", 0))
        uri = f"turn:127.0.0.1:{transport.get_extra_info('sockname')[1]}?transport=udp"
        servers = [None, {"urls": "stun:127.0.0.1"}, {"urls": [uri], "username": "u", "credential": "hush"}]

        async def answer(request):
            bodies.append(await request.json())
            return web.json_response({"sessionId": "1", "iceConfig": {"iceServers": servers}})

        application = web.Application()
        application.router.add_post("/{path:.*}", answer)
        with contextlib.closing(transport):
            async with TestServer(application, host="127.0.0.1") as server:
                await failure(target(f"http://127.0.0.1:{server.port}/start", pipecat_ice_servers=wanted))

    run(scenario())
    start, offer = bodies
    assert start["enableDefaultIceServers"] == ("127.0.0.9 4000 typ relay" in offer["sdp"]) == wanted


def test_silent_servers_are_told_of_and_do_not_hold_up_closing():
    async def scenario(port):
        caller = End(WebRtcCall(target(f"http://127.0.0.1:{port}", **servers_at(port))))
        opening = asyncio.create_task(caller.call.open(caller.inbound))
        await asyncio.sleep(7)
        await caller.call.close()
        await asyncio.gather(opening, return_exceptions=True)
        assert not other_tasks()
        return caller

    with silent_port(socket.SOCK_DGRAM) as port:
        assert re.fullmatch("the STUN server .* did not answer.*", run(scenario(port)).noted("warning"))


@pytest.mark.parametrize(
    ("address", "codec", "settings", "words"),
    [
        *[
            (address, None, {}, "not a WebRTC address")
            for address in (
                "webrtc+ws://h",
                "webrtc+http://",
                "webrtc+http://h:x",
                "webrtc+http://[",
                "webrtc:h",
            )
        ],
        ("webrtc+http://h", None, {"headers": {"A": "b\r\nC: d"}}, "one line of ASCII"),
        ("webrtc+http://h", None, {"stun": "h:3478"}, "like stun:host"),
        ("webrtc+http://h", None, {"stun": "stun:h:99999"}, "like stun:host"),
        ("webrtc+http://h", None, {"turn": "stun:h"}, "like turn:host"),
        ("webrtc+http://h", None, {"turn": "turn:h"}, "turn_username"),
        ("webrtc+http://h/api/offer", None, {"pipecat_ice_servers": True}, "/start"),
        ("webrtc+http://h", None, {"ice_addresses": "eth0"}, "List IP addresses"),
    ],
)
def test_bad_settings_are_refused_with_no_loop_running(address, codec, settings, words):
    with pytest.raises(LinesimError, match=words):
        WebRtcCall(Target(address, "", codec, settings=AgentConfig(**settings)))
