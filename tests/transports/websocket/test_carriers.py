"""Tests that linesim behaves as a carrier does, against agents written and deployed in the usual ways."""

import asyncio
import base64
import contextlib
import hmac
import socket
from urllib.parse import parse_qsl

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute

from linesim.errors import LinesimError
from linesim.transports.connection import CallFailed
from linesim.transports.websocket.outgoing import WebSocketCall
from tests.support import virtual
from tests.support.http import serving_http
from tests.transports.websocket.ends import (
    HOST,
    Caller,
    bare_agent,
    bare_call,
    mu_law,
    packets,
    target_of,
    tone,
)

PUBLIC = "agent.invalid"
TOKEN = "a1b2c3d4e5f6a7b8c9d0"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    look_up = socket.getaddrinfo

    def local(host, *arguments, **options):
        assert host in (HOST, HOST.encode())
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local)
    monkeypatch.setenv("no_proxy", "*")


@contextlib.asynccontextmanager
async def starlette_agent(handler):
    app = Starlette(routes=[WebSocketRoute("/", handler)])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server((HOST, 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await serving


@pytest.mark.parametrize("unread_packets", [0, 50])
def test_a_handler_that_returns_has_hung_up(unread_packets):
    async def scenario():
        leave = asyncio.Event()

        async def handler(websocket):
            await websocket.accept()
            await leave.wait()

        async with starlette_agent(handler) as port, Caller(f"twilio+ws://{HOST}:{port}/") as caller:
            for packet in packets(tone(1))[:unread_packets]:
                caller.connection.send(packet)
            leave.set()
            await asyncio.wait_for(caller.inbound.ended.wait(), 120)
        return caller.inbound

    assert asyncio.run(scenario()).hung_up


@pytest.mark.parametrize("end", ["close", "abort"])
def test_an_end_with_no_close_frame_is_a_hang_up_with_a_warning(end):
    async def scenario():
        async with bare_call() as (caller, agent):
            caller.connection.send(packets(tone(0.02))[0])
            getattr(agent.socket.transport, end)()
            await caller.inbound.ended.wait()
        return caller

    caller = virtual.run(scenario())
    assert caller.inbound.hung_up and ["crash" in text for text in caller.noted("warning")] == [True]


def test_our_own_hang_up_gives_no_warning():
    async def scenario():
        async with bare_call() as (caller, agent):
            agent.socket.transport.pause_reading()
            await caller.connection.close()
            agent.socket.transport.abort()
        return caller

    assert virtual.run(scenario()).noted("warning") == []


def stream_twiml(url, inner=""):
    return f'<Response><Connect><Stream url="{url}">{inner}</Stream></Connect></Response>'


def call_webhook(pages, **settings):
    """`pages` has the TwiML of each path. In it and in the settings, {port} is the agent's socket."""
    forms = []

    async def scenario():
        def webhook(request):
            forms.append(dict(parse_qsl(request.body.decode(), keep_blank_values=True)))
            return 200, pages[request.path].format(port=agent.port)

        async with bare_agent() as agent:
            filled = {name: value.format(port=agent.port) for name, value in settings.items()}
            with serving_http(webhook) as url:
                async with Caller(f"twilio+{url}/voice", trace=True, **filled) as caller:
                    pass
        return caller, agent, forms[0]

    return asyncio.run(scenario())


PUBLIC_TWIML = [
    {"/voice": stream_twiml(f"wss://{PUBLIC}/ws")},
    {
        "/voice": f"<Response><Redirect>https://{PUBLIC}/next</Redirect></Response>",
        "/next": stream_twiml(f"wss://{PUBLIC}/ws"),
    },
]


@pytest.mark.parametrize("pages", PUBLIC_TWIML)
def test_a_local_webhook_does_not_lead_to_another_deployment(pages):
    with pytest.raises(CallFailed, match=f'stream_origin = "ws://{HOST}:'):
        call_webhook(pages)


@pytest.mark.parametrize("pages", PUBLIC_TWIML)
def test_stream_origin_replaces_the_scheme_the_host_and_the_port(pages):
    _, agent, _ = call_webhook(pages, stream_origin=f"ws://{HOST}:{{port}}")
    assert agent.socket.request.path == "/ws" and agent.events("start")


@pytest.mark.parametrize(
    ("scheme", "origin", "cause"),
    [
        ("http", HOST, "Write it like"),
        ("http", f"ws://{HOST}/ws", "more than"),
        ("ws", f"ws://{HOST}", "only to"),
    ],
)
def test_a_stream_origin_that_cannot_be_used_is_refused(scheme, origin, cause):
    with pytest.raises(LinesimError, match=cause):
        WebSocketCall(target_of(f"twilio+{scheme}://{HOST}/", stream_origin=origin))


def test_a_streams_query_is_dropped_and_the_form_has_the_location_fields():
    caller, agent, form = call_webhook(
        {"/voice": stream_twiml(f"ws://{HOST}:{{port}}/ws?shop=1")}, caller_id="+442079460000"
    )
    assert agent.socket.request.path == "/ws" and "<Parameter>" in caller.noted("warning")[0]
    assert (form["FromCountry"], form["ToCountry"]) == ("GB", "US")
    assert all(form[party + field] for party in ("From", "To") for field in ("City", "State", "Zip"))


@pytest.mark.parametrize(
    ("verb", "cause"),
    [("<Connect><ConversationRelay/></Connect>", "<ConversationRelay>"), ("<Dial><Sip/></Dial>", "<Dial>")],
)
def test_a_verb_that_reaches_an_agent_in_another_way_is_named(verb, cause):
    with pytest.raises(CallFailed, match=cause):
        call_webhook({"/voice": f"<Response>{verb}</Response>"})


def test_a_token_in_the_streams_path_or_under_any_parameter_name_is_not_traced():
    parameter = f'<Parameter name="t" value="{TOKEN[::-1]}"/>'
    caller, _, _ = call_webhook({"/voice": stream_twiml(f"ws://{HOST}:{{port}}/ws/{TOKEN}", parameter)})
    trace = " ".join(caller.noted("trace"))
    assert TOKEN not in trace and TOKEN[::-1] not in trace and "call-7" in trace


def test_a_plivo_stream_is_signed():
    async def scenario():
        async with bare_call("plivo", "/ws?b=2&a=x%20y", auth_token=TOKEN) as (_, agent):
            return agent.port, agent.socket.request.headers

    port, headers = virtual.run(scenario())
    signed = f"http://{HOST}:{port}/ws?a=x y&b=2.{headers['X-Plivo-Signature-V3-Nonce']}"
    assert base64.b64decode(headers["X-Plivo-Signature-V3"]) == hmac.digest(
        TOKEN.encode(), signed.encode(), "sha256"
    )


def test_plivo_confirms_no_checkpoint_whose_audio_was_cleared():
    async def scenario():
        async with bare_call("plivo") as (_, agent):
            ours = {"streamId": agent.events("start")[0]["streamId"]}
            media = {"contentType": "audio/x-mulaw", "sampleRate": 8000}
            media["payload"] = base64.b64encode(mu_law(tone(1))).decode()
            for name in ("played", "cleared"):
                await agent.send({"event": "playAudio", "media": media})
                await agent.send({"event": "checkpoint", "name": name} | ours)
            await asyncio.sleep(1.5)
            await agent.send({"event": "clearAudio"} | ours)
            await asyncio.sleep(2)
            return [each["name"] for each in agent.events("playedStream")]

    assert virtual.run(scenario()) == ["played"]
