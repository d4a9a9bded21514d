import asyncio
import contextlib
import errno
import socket
import ssl

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from linesim.clock import TICK_S
from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed
from linesim.transports.websocket.link import MAX_MESSAGE_BYTES
from linesim.transports.websocket.outgoing import WebSocketCall, websocket_transport
from tests.support import virtual
from tests.transports.websocket.ends import (
    HOST,
    Caller,
    assert_no_task_is_left,
    bare_agent,
    bare_call,
    packets,
    target_of,
    tone,
)


async def failure_of(address, **options):
    with pytest.raises(CallFailed) as raised:
        await Caller(address, **options).__aenter__()
    return raised.value


@contextlib.asynccontextmanager
async def replying(reply):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, HOST, 0) as server:
        yield server.sockets[0].getsockname()[1]


@pytest.mark.parametrize(
    ("address", "settings", "cause"),
    [
        ("twilio:127.0.0.1", {}, "begins with twilio"),
        ("telnyx+https://127.0.0.1/voice", {}, "ws:// or wss://"),
        ("twilio+wss:///path", {}, "no host"),
        ("twilio+ws://127.0.0.1:99999/", {}, "well-formed"),
        ("pcm+ws://127.0.0.1/?rate=fast", {}, "multiple of 50"),
        ("pcm+ws://127.0.0.1/?rate=11025", {}, "multiple of 50"),
        ("pcm+ws://127.0.0.1/", {"headers": {"X-A": "b\r\nc: d"}}, "one line"),
        ("pcm+ws://127.0.0.1/", {"headers": {"X A": "b"}}, "header's name"),
        ("pcm+ws://127.0.0.1/", {"headers": {"upgrade": "b"}}, "itself"),
        ("plivo+ws://127.0.0.1/", {"parameters": {"a": "b;c"}}, "cannot hold"),
    ],
)
def test_a_bad_address_or_setting_is_refused_with_no_loop(address, settings, cause):
    with pytest.raises(LinesimError, match=cause):
        WebSocketCall(target_of(address, **settings))


@given(
    st.sampled_from(["twilio+ws://", "pcm+wss://", "twilio+http://", ""]),
    st.text("a1.:/@[]?=% é\n-", max_size=12),
)
def test_any_address_is_taken_or_refused_in_words(scheme, rest):
    target = target_of(scheme + rest)
    with contextlib.suppress(LinesimError):
        assert WebSocketCall(target).wire.reliable and websocket_transport(target).rate in (8000, 16_000)


@pytest.mark.parametrize(
    ("reply", "stage", "cause"),
    [
        (401, "authenticate", "HTTP 401"),
        (403, "authenticate", "HTTP 403"),
        (404, "answer", "no agent is at that path"),
        (502, "answer", "HTTP 502"),
        (302, "answer", "a redirect"),
        (200, "answer", "not a WebSocket"),
        (b"SSH-2.0\r\n", "connect", "did not answer as a WebSocket"),
        (b"", "connect", "did not answer as a WebSocket"),
    ],
)
def test_each_refusal_has_its_own_reason(reply, stage, cause):
    if isinstance(reply, int):
        reply = b"HTTP/1.1 %d No\r\nLocation: /else\r\nContent-Length: 0\r\n\r\n" % reply

    async def scenario():
        async with replying(reply) as port:
            failure = await failure_of(f"twilio+ws://me:hush@{HOST}:{port}/?key=hush")
        assert_no_task_is_left()
        return failure

    failure = virtual.run(scenario())
    assert failure.stage == stage and cause in failure.reason and "hush" not in failure.reason


@pytest.mark.parametrize("scheme", ["ws", "http"])
def test_a_closed_port_a_silent_one_and_an_unknown_host(scheme, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "not known")

    with socket.socket() as port:
        port.bind((HOST, 0))
        address = f"twilio+{scheme}://{HOST}:{port.getsockname()[1]}/"
        closed = virtual.run(failure_of(address))
        port.listen()
        silent = virtual.run(failure_of(address))
        monkeypatch.setattr(socket, "getaddrinfo", unknown)
        nameless = virtual.run(failure_of(address.replace(HOST, "localhost")))
    assert closed.cause == "remote"
    assert closed.stage == "connect" and "nothing listens" in closed.reason
    assert "did not answer" in silent.reason
    assert nameless.stage == "resolve" and "not known" in nameless.reason


@pytest.mark.parametrize("scheme", ["ws", "http"])
def test_a_failure_on_this_machine_is_not_the_agents(scheme, monkeypatch):
    def out_of_files(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(socket.socket, "connect", out_of_files)
    assert asyncio.run(failure_of(f"twilio+{scheme}://{HOST}:9/")).cause == "local"
    assert asyncio.run(failure_of(f"twilio+{scheme}s://{HOST}:9/", ca_file="absent.pem")).cause == "local"


def test_a_certificate_is_trusted_only_through_ca_file(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def scenario():
        async with bare_agent(ssl=context) as agent:
            address = f"telnyx+wss://{HOST}:{agent.port}/"
            async with Caller(address, ca_file="ca.pem", folder=tmp_path):
                await asyncio.sleep(0.1)
            assert agent.events("start") and agent.events("stop")
            return await failure_of(address)

    failure = virtual.run(scenario())
    assert failure.stage == "connect" and "not trusted" in failure.reason


def test_loopback_takes_no_proxy_and_credentials_and_subprotocols_go(monkeypatch):
    async def scenario():
        async with replying(b"") as proxy, bare_agent(subprotocols=["audio"]) as agent:
            monkeypatch.setenv("ws_proxy", f"http://{HOST}:{proxy}")
            monkeypatch.setenv("no_proxy", "")
            settings = {"username": "a", "password": "b", "headers": {"Sec-WebSocket-Protocol": "x, audio"}}
            async with Caller(f"pcm+ws://{HOST}:{agent.port}/", **settings):
                return agent.socket.subprotocol, agent.socket.request.headers["Authorization"]

    assert virtual.run(scenario()) == ("audio", "Basic YTpi")


async def _send_too_much(agent):
    with contextlib.suppress(Exception):
        await agent.socket.send(bytes(MAX_MESSAGE_BYTES + 1))


def _close_and_linger(agent):
    agent.socket.transport.pause_reading()
    agent.socket.transport.write(b"\x88\x00")


@pytest.mark.parametrize(
    ("act", "hung_up", "cause"),
    [
        (lambda agent: agent.socket.close(), True, "hung up"),
        (_close_and_linger, True, "hung up"),
        (lambda agent: agent.socket.close(1011, "oops"), False, "1011 (internal error) oops"),
        (lambda agent: agent.socket.transport.abort(), True, "hung up"),
        (lambda agent: agent.socket.transport.write(b"\xff\x00"), False, "broke the WebSocket protocol"),
        (lambda agent: agent.socket.transport.pause_reading(), False, "stopped reading"),
        (_send_too_much, False, "more than 4 MB"),
    ],
)
def test_each_end_in_mid_call_has_its_own_reason(act, hung_up, cause):
    async def scenario():
        async with bare_call() as (caller, agent):
            (packet,), acting = packets(tone(0.02)), act(agent)
            acting = asyncio.ensure_future(acting or asyncio.sleep(0))
            async with asyncio.timeout(120):
                while not caller.inbound.ended.is_set():
                    caller.connection.send(packet)
                    await asyncio.sleep(TICK_S)
            agent.socket.transport.abort()
            await acting
            return caller.inbound

    inbound = virtual.run(scenario())
    assert inbound.hung_up == hung_up and cause in inbound.end_reason


def test_closing_is_quick_when_the_agent_is_deaf_and_safe_before_opening():
    async def scenario():
        async with bare_call() as (caller, agent):
            agent.socket.transport.pause_reading()
            async with asyncio.timeout(1.5):
                await caller.connection.close()
            agent.socket.transport.abort()
            unopened = Caller(f"twilio+ws://{HOST}:{agent.port}/")
            await unopened.connection.close()
            with pytest.raises(CallFailed, match="given up"):
                await unopened.connection.open(unopened.inbound)

    virtual.run(scenario())
