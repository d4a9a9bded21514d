"""Tests the transfers that TwiML and a PCM agent's messages show."""

import asyncio
import contextlib

import pytest
from aiohttp import web
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import VoiceResponse

from linesim.transports.websocket.signals import Notice, Transfer
from linesim.transports.websocket.twiml import read_sequel
from tests.support import virtual
from tests.transports.websocket.ends import HOST, Caller, assert_no_task_is_left, bare_agent, bare_call

DESK, TOKEN = "+15555550142", "twilio-auth-token"
DIAL = f"<Dial>{DESK}</Dial>"


def written_by_twilio(write):
    write(response := VoiceResponse())
    return str(response).encode()


@pytest.mark.parametrize(
    ("write", "destination"),
    [
        (lambda twiml: (twiml.say("One moment."), twiml.dial(DESK)), DESK),
        (lambda twiml: twiml.dial().number(DESK), DESK),
        (lambda twiml: twiml.dial().sip("sip:desk@pbx?X-Token=hush", password="hush"), "sip:desk@pbx"),
        (lambda twiml: twiml.dial().client().identity("maria"), "maria"),
        (lambda twiml: twiml.dial().conference("room 1"), "room 1"),
        (lambda twiml: twiml.refer().sip("sip:desk@pbx"), "sip:desk@pbx"),
        (lambda twiml: twiml.enqueue("support"), "support"),
        (lambda twiml: twiml.enqueue(workflow_sid="WW1").task('{"a": 1}'), "WW1"),
        (lambda twiml: (twiml.hangup(), twiml.dial(DESK)), None),
        (lambda twiml: twiml.say("Goodbye."), None),
    ],
)
def test_the_destination_of_each_verb(write, destination):
    assert read_sequel(written_by_twilio(write), f"http://{HOST}/") == (destination and Transfer(destination))


@pytest.mark.parametrize("verb", ["<Gather/>", "<Connect/>", "<Dial/>", "<Redirect>ftp://a</Redirect>"])
def test_a_dial_after_a_verb_that_may_never_lead_to_it_is_no_transfer(verb):
    assert isinstance(read_sequel(f"<Response>{verb}{DIAL}</Response>".encode(), f"http://{HOST}/"), Notice)


@contextlib.asynccontextmanager
async def webhook(pages, forms):
    """A page that is None never answers."""

    async def answer(request):
        form = dict(await request.post())
        forms.append((request.path, form or dict(request.query)))
        url = f"http://{request.host}{request.raw_path}"
        if not RequestValidator(TOKEN).validate(url, form, request.headers["X-Twilio-Signature"]):
            return web.Response(status=403)
        if request.path not in pages:
            return web.Response(status=404)
        await asyncio.sleep(60 if pages[request.path] is None else 0)
        return web.Response(text=f"<Response>{pages[request.path]}</Response>")

    application = web.Application()
    application.router.add_route("*", "/{page}", answer)
    await (runner := web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)).setup()
    try:
        await web.TCPSite(runner, HOST, 0).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def after_stream(attributes="", rest="", pages=None, close_code=1000):
    """With no `close_code`, the caller hangs up. {other} is a port on which nothing expects a request."""
    forms = []

    async def scenario():
        async with bare_agent() as agent:
            parameter = f'<Parameter name="desk" value="{DESK}"/>'  # A trace would redact this value.
            stream = f'<Stream url="ws://{HOST}:{agent.port}/ws">{parameter}</Stream>'
            voice = f"<Connect {attributes}>{stream}</Connect>{rest}".format(other=agent.port)
            async with (
                webhook({"/voice": voice, **(pages or {})}, forms) as url,
                Caller(f"twilio+{url}/voice", auth_token=TOKEN) as caller,
            ):
                await asyncio.sleep(0.1)
                if close_code is not None:
                    await agent.socket.close(close_code)
                    await caller.inbound.ended.wait()
        assert_no_task_is_left()
        return caller

    return virtual.run(scenario()), forms


def test_the_verbs_after_the_stream_run_when_the_agent_ends_it():
    caller, forms = after_stream(rest=DIAL)
    assert (caller.inbound.transferred_to, len(forms), caller.noted("warning")) == (DESK, 1, [])


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_the_action_is_signed_and_takes_the_place_of_the_later_verbs(method):
    pages = {"/after": "<Redirect>next</Redirect>", "/next": "<Enqueue>support</Enqueue>"}
    caller, forms = after_stream(f'action="/after" method="{method}"', DIAL, pages)
    assert caller.inbound.transferred_to == "support"
    assert [(path, form["CallStatus"]) for path, form in forms] == [
        ("/voice", "ringing"),
        ("/after", "in-progress"),
        ("/next", "in-progress"),
    ]
    assert {form["CallSid"] for _, form in forms} == {caller.inbound.identity["call_sid"]}


@pytest.mark.parametrize("close_code", [None, 1011])
def test_nothing_runs_after_the_caller_hangs_up_or_the_stream_fails(close_code):
    caller, forms = after_stream('action="/after"', pages={"/after": DIAL}, close_code=close_code)
    assert (caller.inbound.transferred_to, len(forms)) == (None, 1)


@pytest.mark.parametrize(
    ("action", "page", "cause", "requests"),
    [
        (f"http://{HOST}:{{other}}/after", DIAL, "own host and port", 1),
        ("/missing", DIAL, "HTTP 404", 2),
        ("/after", None, "within 5 s", 2),
        ("/after", "<Dial", "not with TwiML", 2),
        ("/after", "<Redirect>/after</Redirect>", "more than 5 times", 7),
    ],
)
def test_an_action_that_cannot_be_followed_gives_a_warning_and_no_transfer(action, page, cause, requests):
    caller, forms = after_stream(f'action="{action}"', DIAL, {"/after": page})
    assert (caller.inbound.transferred_to, caller.inbound.hung_up, len(forms)) == (None, True, requests)
    assert [cause in text for text in caller.noted("warning")] == [True]


@pytest.mark.parametrize(
    ("is_described", "message", "destination"),
    [
        (True, {"type": "handoff", "data": {"target": DESK, "why": "asked"}}, DESK),
        (True, {"type": "handoff", "data": {"target": 204}}, "204"),
        (True, {"type": "status", "data": {"target": DESK}}, None),
        (True, {"type": "handoff", "data": {"target": [DESK]}}, None),
        (False, {"type": "handoff", "data": {"target": DESK}}, None),
    ],
)
def test_a_pcm_agent_transfers_with_the_message_that_its_settings_describe(
    is_described, message, destination
):
    controls = {"transfer": {"type": "handoff", "data": {"target": "{destination}"}}} if is_described else {}

    async def scenario():
        async with bare_call("pcm", pcm=controls) as (caller, agent):
            await agent.send(message)
            await asyncio.sleep(0.1)
            return caller.inbound.transferred_to, caller.inbound.hung_up, caller.inbound.shows_transfers

    assert virtual.run(scenario()) == (destination, destination is not None, is_described)
