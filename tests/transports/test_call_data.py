"""A golden's `caller_id` and `parameters`, as the far end of each transport gets them."""

import asyncio
import json
import pickle
from dataclasses import replace
from urllib.parse import parse_qsl

import pytest
from twilio.request_validator import RequestValidator

from linesim.cluster.portability import portable_target
from linesim.config.agent import AgentConfig
from linesim.runs.agents import Agent
from linesim.runs.call_data import call_data_notices, call_data_obstacle, with_call_data
from linesim.scenarios.golden import Golden
from linesim.scenarios.persona import Persona
from linesim.transports.connection import CallFailed, Inbound, Target
from linesim.transports.registry import transport_for
from tests.support import virtual
from tests.support.http import serving_http
from tests.support.platform_calls import call_platform
from tests.support.stand_ins.elevenlabs import ElevenLabs
from tests.support.stand_ins.livekit import LiveKit
from tests.support.stand_ins.vapi import Vapi
from tests.transports.sip.harness import HOST, failure, on_virtual_time
from tests.transports.sip.messages import reply
from tests.transports.sip.test_awaited import dialler, port  # noqa: F401
from tests.transports.websocket.ends import bare_agent
from tests.transports.websocket.test_webhook import twiml_for

NUMBER, AGENTS_NUMBER = "+12025550143", "+15555550111"
DATA = {"caller_id": NUMBER, "parameters": {"account_id": "A-17", "tier": "gold"}}
KEYS = dict.fromkeys(
    ("OPENAI_API_KEY", "DEEPGRAM_API_KEY", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET"), "a-test-key"
)


def golden(**keys):
    return Golden.model_validate({"name": "call", "input": ["Hello."], **keys})


def target_of(address, data=DATA, **settings):
    return with_call_data(Target(address, "call-7", settings=AgentConfig(**settings)), golden(**data))


async def open_and_close(target):
    transport = transport_for(target)
    connection, inbound = transport.connect(target), Inbound(transport.rate)
    try:
        await connection.open(inbound)
        await asyncio.sleep(0.1)
    finally:
        await connection.close()
    return inbound


def at_socket(scheme, data=DATA, **settings):
    async def scenario():
        async with bare_agent() as agent:
            inbound = await open_and_close(target_of(f"{scheme}+ws://{HOST}:{agent.port}/", data, **settings))
        return agent, inbound

    return virtual.run(scenario())


@on_virtual_time
async def test_sip_has_them_in_from_and_in_headers_over_the_agents_own_and_after_a_redirect(harness):
    first, second, media = await harness.far(), await harness.far(host="127.0.0.2"), await harness.far()
    headers = {"x-TIER": "none", "X-Key": "k", "P-Asserted-Identity": "<sip:billing@example.com>"}
    data = {
        "caller_id": "+1 (202) 555-0143",
        "parameters": {"account_id": "Zoë; 1", "tier": "gold", "X-a_b": ""},
    }
    settings = {"caller_id": AGENTS_NUMBER, "headers": headers}
    _, opening = harness.dial(first, settings=settings, **data)
    invite = await first.expect("INVITE")
    first.send(reply(invite, "302 Moved", extra=f"Contact: <sip:b@127.0.0.2:{second.port}>\r\n"))
    redirected = await second.answer(media)
    await opening
    for each, key in ((invite, ["k"]), (redirected, [])):
        assert each.from_.uri.startswith(f"sip:{NUMBER}@")
        assert each.headers.get_all("P-Asserted-Identity") == [f"<{each.from_.uri}>"]
        names = ("X-Account-Id", "X-Tier", "X-a_b", "X-Key", "X-Linesim-Call-Id")
        assert list(map(each.headers.get_all, names)) == [["Zoë; 1"], ["gold"], [""], key, ["call-1"]]
    assert harness.ours.identity["from"] == NUMBER  # A hosted log is found by this.


@on_virtual_time
async def test_an_agent_that_calls_us_gets_parameters_in_its_trigger(harness, port):  # noqa: F811
    url, asked = await dialler(harness, 401)
    trigger = {"url": url + "?who={parameters.name}", "json": {"patient": "{parameters.name}"}}
    parameters = {"name": 'A & "B" {call_id}'}
    await failure(
        harness.dial(f"answer:{HOST}:{port}", settings={"trigger": trigger}, parameters=parameters)[1]
    )
    head, body = asked.get_nowait()
    assert "?who=A%20%26%20%22B%22%20%7Bcall_id%7D " in head and json.loads(body) == {
        "patient": parameters["name"]
    }


OWN = {"shop": "7", "linesim_call_id": "call-7"} | DATA["parameters"]


@pytest.mark.parametrize(
    ("dialect", "read", "expected"),
    [
        ("twilio", lambda m: m[1]["start"]["customParameters"], OWN | {"caller_id": NUMBER}),
        ("telnyx", lambda m: (m[1]["start"]["from"], m[1]["start"]["custom_parameters"]), (NUMBER, OWN)),
        ("exotel", lambda m: (m[1]["start"]["from"], m[1]["start"]["custom_parameters"]), (NUMBER, OWN)),
        ("jambonz", lambda m: {key: m[0][key] for key in (*OWN, "from")}, OWN | {"from": NUMBER}),
        ("vonage", lambda m: {key: m[0][key] for key in (*OWN, "caller_id")}, OWN | {"caller_id": NUMBER}),
        (
            "plivo",
            lambda m: dict(pair.split("=") for pair in m[0]["extra_headers"].split(";")),
            OWN | {"caller_id": NUMBER},
        ),
    ],
)
def test_a_carrier_has_them_in_its_start_message(dialect, read, expected):
    agent, inbound = at_socket(dialect, caller_id=AGENTS_NUMBER, parameters={"shop": "7", "tier": "none"})
    assert read([message for _, message in agent.received]) == expected
    assert inbound.identity["from"] == NUMBER


def test_the_agent_names_the_parameter_that_holds_the_number():
    agent, _ = at_socket("twilio", {"caller_id": NUMBER}, caller_id_parameter="from_number")
    assert agent.events("start")[0]["start"]["customParameters"]["from_number"] == NUMBER


def test_pcm_has_them_where_its_start_message_says():
    start = {"from": "{from}", "all": "{parameters}", "text": "is {parameters.tier}"}
    agent, _ = at_socket("pcm", DATA | {"parameters": {"tier": "{call_id}"}}, pcm={"start": start})
    all_of_them = {"tier": "{call_id}", "linesim_call_id": "call-7"}
    assert agent.received[0][1] == {"from": NUMBER, "all": all_of_them, "text": "is {call_id}"}


def test_pipecats_own_socket_has_them_in_headers():
    headers = at_socket("pipecat", headers={"X-Tier": "none"})[0].socket.request.headers
    found = [headers.get_all(name) for name in ("X-Caller-Id", "X-Account-Id", "X-Tier")]
    assert found == [[NUMBER], ["A-17"], ["gold"]]


def test_twilios_webhook_has_them_in_a_form_that_its_validator_accepts_and_then_in_the_stream():
    forms = []

    def webhook(request):
        forms.append(form := dict(parse_qsl(request.body.decode())))
        url, signature = f"http://{request.headers['Host']}/voice", request.headers["X-Twilio-Signature"]
        is_signed = RequestValidator("token").validate(url, form, signature)
        return (200, twiml_for(f"ws://{HOST}:{agents[0].port}/ws")) if is_signed else (403, "")

    async def scenario():
        async with bare_agent() as agent:
            agents.append(agent)
            with serving_http(webhook) as url:
                data = DATA | {"parameters": {"shop": "Mine"}}
                await open_and_close(target_of(f"twilio+{url}/voice", data, auth_token="token"))

    agents = []
    asyncio.run(scenario())
    assert [forms[0][name] for name in ("From", "Caller", "shop")] == [NUMBER, NUMBER, "Mine"]
    assert agents[0].events("start")[0]["start"]["customParameters"]["shop"] == "Mine"


@pytest.mark.parametrize("path", ["/api/offer", "/start", "/whip"])
def test_webrtc_has_them_in_the_request_data_or_else_in_headers(path):
    requests = []
    with (
        serving_http(lambda request: requests.append(request) or (503, "")) as url,
        pytest.raises(CallFailed),
    ):
        asyncio.run(open_and_close(target_of(f"webrtc+{url}{path}", request_data={"shop": "7", "tier": 0})))
    if path == "/whip":
        assert [requests[0].headers[name] for name in ("X-Caller-Id", "X-Account-Id")] == [NUMBER, "A-17"]
    else:
        body = json.loads(requests[0].body)
        assert body["body" if path == "/start" else "request_data"] == OWN | {"caller_id": NUMBER}


async def greet(far):
    await far.say("Hello.")


def placed_on(folder, platform):
    call_platform(folder, platform, greet, {"name": "call", "input": [{"silence": 200}], **DATA})
    return platform.calls[0]


def test_vapi_has_them_as_variables(tmp_path):
    platform = Vapi(variables={"shop": 7}, extra_body={"assistantOverrides": {"variableValues": {"tier": 0}}})
    placed_on(tmp_path, platform)
    variables = platform.requests[0]["assistantOverrides"]["variableValues"]
    assert variables.items() > (DATA["parameters"] | {"shop": 7, "caller_id": NUMBER}).items()


def test_elevenlabs_has_them_as_variables(tmp_path):
    variables = placed_on(tmp_path, ElevenLabs(variables={"shop": 7, "tier": 0})).received[0][
        "dynamic_variables"
    ]
    assert variables.items() > (DATA["parameters"] | {"shop": 7, "caller_id": NUMBER}).items()


def test_livekit_has_them_as_attributes_and_in_the_dispatchs_metadata(tmp_path):
    own = {"attributes": {"tier": "none", "sip.phoneNumber": AGENTS_NUMBER}}
    call = placed_on(tmp_path, LiveKit(variables={"shop": 7}, transport_settings=own))
    assert json.loads(call.dispatch.metadata) == DATA["parameters"] | {"shop": 7}
    assert (
        dict(call.caller.info.attributes).items() > (DATA["parameters"] | {"sip.phoneNumber": NUMBER}).items()
    )


def test_a_cluster_worker_is_sent_them():
    sent = pickle.loads(pickle.dumps(portable_target(target_of(f"sip:bot@{HOST}"))))
    assert (sent.caller_id, sent.parameters) == (NUMBER, DATA["parameters"])


TRIGGER = {"url": f"http://{HOST}/call", "json": {"name": "{parameters.name}"}}


@pytest.mark.parametrize(
    ("address", "settings", "data", "cause"),
    [
        (f"audiosocket://{HOST}:9092", {}, {"caller_id": NUMBER}, "audiosocket transport has no place"),
        ("openai-realtime:m", {}, {"parameters": {"a": 1}}, "has no place"),
        ("deepgram-agent:", {}, {"parameters": {"a": 1}}, "has no place"),
        (f"sip:bot@{HOST}", {}, {"caller_id": "911"}, "emergency"),
        (f"sip:bot@{HOST}", {}, {"caller_id": "a>;tag=b"}, "is not understood"),
        (f"sip:bot@{HOST}", {}, {"parameters": {"a_b": 1, "X-a-b": 2}}, "both be the header"),
        (f"sip:bot@{HOST}", {}, {"parameters": dict.fromkeys("abcde", "x" * 1000)}, "over 4096"),
        (f"answer:{HOST}:5070", {}, {"caller_id": NUMBER}, "would dial that number"),
        (f"answer:{HOST}:5070", {}, {"parameters": {"a": 1}}, "only through its trigger"),
        (f"answer:{HOST}:5070", {"trigger": TRIGGER}, {"parameters": {"name": 1, "a": 1}}, "{parameters.a}"),
        (f"answer:{HOST}:5070", {"trigger": TRIGGER}, {}, 'needs the parameter "name"'),
        (f"pcm+ws://{HOST}/", {}, {"caller_id": NUMBER}, '"{from}"'),
        (f"pcm+ws://{HOST}/", {}, {"parameters": {"a": 1}}, '"{parameters.a}"'),
        (f"plivo+ws://{HOST}/", {}, {"parameters": {"a": "b;c=d"}}, "cannot hold them"),
        (f"vonage+ws://{HOST}/", {}, {"parameters": {"event": "x"}}, "would replace a field"),
        (f"jambonz+ws://{HOST}/", {}, {"parameters": {"callSid": "x"}}, "would replace a field"),
        (f"twilio+http://{HOST}/voice", {}, {"parameters": {"From": "x"}}, "would replace a field"),
        (f"livekit+ws://{HOST}", {}, {"parameters": {"sip.callID": "x"}}, "would replace a field"),
        (f"twilio+ws://{HOST}/", {}, {"caller_id": 1, "parameters": {"caller_id": 2}}, "another value"),
        (f"webrtc+http://{HOST}/whip", {}, {"parameters": {"a": "Zoë"}}, "only ASCII"),
    ],
)
def test_what_a_transport_cannot_carry_is_said_before_dialling(address, settings, data, cause):
    agent = Agent("shop", Target(address, "", settings=AgentConfig(**settings), variables=KEYS))
    assert cause in call_data_obstacle(agent, golden(**data))
    (notice,) = call_data_notices([(agent, golden(**data))] * 2)
    assert notice.text.startswith("call will not call shop") and cause in notice.text


def test_a_number_that_travels_as_a_parameter_is_noted_until_the_agent_names_it():
    target = Target(f"twilio+ws://{HOST}/", "")
    named = replace(target, settings=AgentConfig(caller_id_parameter="from"))
    (notice,) = call_data_notices(
        (Agent(name, each), golden(**DATA)) for name, each in (("a", target), ("b", named))
    )
    assert 'a gets caller_id as the parameter "caller_id"' in notice.text


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ('caller_id: "1\\r\\nVia: x"', 2, "line break"),
        ('parameters:\n  a: "1\\nVia: x"', 3, "line break"),
        ('parameters:\n  a: "1\\u2028x"', 3, "line break"),
        ('parameters:\n  ok: 1\n  "a: b": x', 4, "cannot be the name"),
        ("parameters:\n  X-Linesim-Call-Id: x", 3, "itself"),
        ("parameters:\n  linesim_call_id: x", 3, "itself"),
        ("parameters:\n  a: [1]", 3, "should be text"),
        ("parameters:\n  order: combo #3", 3, "would be lost"),
    ],
)
def test_a_value_that_is_not_one_line_of_text_is_refused_at_its_line(project, lines, line, cause):
    project.write("a.yaml", f"input: [Hello.]\n{lines}\n")
    done = project.run("test", "a.yaml")
    assert done.status == 2 and f"a.yaml:{line}:" in done.err and cause in done.err


def test_a_persona_has_them_as_a_golden_does():
    made = Persona.model_validate({"name": "p", "goal": "Book.", **DATA}).as_golden([], judge_goal=False)
    assert (made.caller_id, made.parameters) == (NUMBER, DATA["parameters"])


def test_a_function_gets_them_by_name_and_one_that_takes_neither_is_not_judged(project):
    project.write(
        "bot.py",
        """
        def takes(text, parameters, caller_id="withheld"):
            return f"You are {caller_id}, with {parameters.get('tier', 'nothing')}."

        def lacks(text):
            return "You are anyone."
        """,
    )
    given = {
        "name": "a",
        "input": "Hi.",
        "caller_id": "{{ unique_phone('GB') }}",
        "parameters": {"tier": "gold"},
    }
    bare = {"name": "b", "input": "Hi.", "expect": {"says": ["withheld", "nothing"]}}
    project.write("a.json", [given | {"expect": {"regex": r"\+447700900\d{3}, with gold"}}, bare])
    assert project.judged("test", "a.json", "--agent", "python:bot:takes").status == 0
    run = project.judged("test", "a.json", "--agent", "python:bot:lacks", "--grep", "a")
    assert run.checks == {"completed": ["not_judged"]} and 'has no argument "caller_id"' in run.shown


def test_a_chat_endpoint_gets_headers_and_a_model_is_not_asked(project):
    requests, answer = (
        [],
        json.dumps({"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}),
    )
    project.write("a.json", {"input": "Hi.", **DATA})
    with serving_http(lambda request: requests.append(request) or (200, answer)) as url:
        assert project.judged("test", "a.json", "--agent", f"{url}/v1#m").status == 0
        project.setenv("OPENAI_BASE_URL", f"{url}/v1")
        assert project.judged("test", "a.json", "--agent", "openai:m").checks == {"completed": ["not_judged"]}
    (request,) = requests
    assert [request.headers[name] for name in ("X-Caller-Id", "X-Account-Id")] == [NUMBER, "A-17"]
