"""Tests Twilio's voice webhook in real time, since it is served from a thread."""

import asyncio
import contextlib
from urllib.parse import parse_qsl

import pytest
from hypothesis import given
from hypothesis import strategies as st
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import VoiceResponse

from linesim.transports.connection import CallFailed
from linesim.transports.websocket.address import headers_for
from linesim.transports.websocket.twiml import read_twiml
from tests.support.http import serving_http
from tests.transports.websocket.ends import HOST, Caller, bare_agent, target_of

TOKEN = "twilio-auth-token"
HOME = f"http://{HOST}/voice"


def twiml_for(url):
    response = VoiceResponse()
    response.say("Connecting you.")
    stream = response.connect().stream(url=url)
    stream.parameter(name="shop", value="Zoë & co")
    stream.parameter(name="session_token", value="hush")
    return str(response)


def is_signed(request, form):
    url = f"http://{request.headers['Host']}{request.path}"
    return RequestValidator(TOKEN).validate(url, form, request.headers.get("X-Twilio-Signature", ""))


async def call_through(path, **settings):
    forms = []

    def webhook(request):
        forms.append(dict(parse_qsl(request.body.decode())))
        if not is_signed(request, forms[-1]):
            return 403, ""
        if request.path.startswith("/old"):
            return 200, '<Response><Redirect method="GET">/voice?a=b</Redirect></Response>'
        if request.path.startswith("/loop"):
            return 200, "<Response><Redirect>/loop</Redirect></Response>"
        return 200, twiml_for(f"ws://{HOST}:{agent.port}/ws") if "/voice" in request.path else "<Response/>"

    async with bare_agent() as agent:
        with serving_http(webhook) as url:
            async with Caller(f"twilio+{url}{path}", trace=True, **settings) as caller:
                pass
    return caller, agent, forms[0]


@pytest.mark.parametrize("path", ["/voice", "/voice?shop=a b&x=é#part", "/old"])
def test_twilios_own_validator_accepts_the_webhook_and_the_socket(path):
    caller, agent, form = asyncio.run(call_through(path, auth_token=TOKEN, caller_id="+15555550123"))
    start = agent.events("start")[0]["start"]
    assert start["customParameters"] == {
        "linesim_call_id": "call-7",
        "shop": "Zoë & co",
        "session_token": "hush",
    }
    assert caller.inbound.identity == {"from": "+15555550123", "to": form["To"], "call_sid": start["callSid"]}
    assert (form["From"], form["CallSid"]) == ("+15555550123", start["callSid"])
    signature = agent.socket.request.headers["X-Twilio-Signature"]
    assert RequestValidator(TOKEN).validate(f"ws://{HOST}:{agent.port}/ws", {}, signature)
    assert "<Say>" in caller.noted("warning")[0] and "hush" not in str(caller.notes)


@pytest.mark.parametrize(
    ("path", "token", "stage", "cause"),
    [
        ("/voice", None, "authenticate", "Set auth_token"),
        ("/voice", "wrong", "authenticate", "Check auth_token"),
        ("", TOKEN, "answer", "no <Connect><Stream>"),
        ("/loop", TOKEN, "answer", "redirects more than"),
    ],
)
def test_a_webhook_that_leads_nowhere_says_why(path, token, stage, cause):
    with pytest.raises(CallFailed, match=cause) as raised:
        asyncio.run(call_through(path, auth_token=token))
    assert raised.value.stage == stage


@pytest.mark.parametrize(
    ("twiml", "cause"),
    [
        ("<html/>", "not with TwiML"),
        ('<?xml version="1.0" encoding="nonesuch"?><Response/>', "not with TwiML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><Response>&b;</Response>', "not with TwiML"),
        (f'<Response><Start><Stream url="ws://{HOST}"/></Start></Response>', "only listens"),
        ("<Response><Reject/></Response>", "turns the call away"),
        ('<Response><Connect><Stream url="/ws"/></Connect></Response>', "ws:// or wss://"),
        ("<Response>" + "<a>" * 30_000, "larger than 64 kB"),
    ],
    ids=lambda value: value[:30],
)
def test_twiml_that_cannot_be_followed(twiml, cause):
    with pytest.raises(ValueError, match=cause):
        read_twiml(twiml.encode(), HOME)


@given(st.integers(0, 260), st.integers(0, 260), st.binary(max_size=3))
def test_damaged_twiml_gives_a_stream_or_a_reason(cut, resumed, junk):
    whole = twiml_for(f"ws://{HOST}/ws").encode()
    with contextlib.suppress(ValueError):
        assert read_twiml(whole[:cut] + junk + whole[max(cut, resumed) :], HOME).url.startswith("ws")


def test_the_users_headers_follow_twiml_to_no_other_host_and_never_into_the_clear():
    target, home = target_of("", headers={"Authorization": "hush"}), f"https://{HOST}/voice"
    urls = [f"wss://{HOST}:8443/", "wss://127.0.0.2/", f"ws://{HOST}/"]
    assert ["Authorization" in headers_for(target, home, url) for url in urls] == [True, False, False]
