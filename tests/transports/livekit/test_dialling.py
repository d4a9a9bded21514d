"""The address, the room and the dispatch, and each way in which a call to LiveKit goes unanswered."""

import asyncio
import json
import subprocess
import sys

import pytest
from aiohttp import web
from livekit.protocol import models

from linesim.errors import LinesimError
from linesim.transports.connection import Target
from linesim.transports.livekit.address import LiveKitAddress
from linesim.transports.registry import transport_for
from tests.support.livekit_server.server import Server
from tests.support.outside import livekit_python
from tests.support.stand_ins.base import KEY
from tests.support.stand_ins.livekit import API_KEY, AgentCall, LiveKit, PublishedTrack
from tests.support.virtual import run
from tests.transports.livekit.ends import after, both_ends, caller_of, failure, serving, stand_in

KEYS = {"LIVEKIT_API_KEY": "devkey", "LIVEKIT_API_SECRET": "secret"}
CLOUD = {"LIVEKIT_URL": "https://desk.livekit.cloud/"}

READ_WITH_LIVEKIT_API = """
import json, sys
from livekit import api

key, secret, create_token, join_token, body = sys.argv[1:]
create, join = map(api.TokenVerifier(key, secret).verify, (create_token, join_token))
request = api.CreateRoomRequest.FromString(bytes.fromhex(body))
print(json.dumps({
    "creates": [create.video.room_create, join.video.room_create or False],
    "joins": [join.video.room_join, join.video.can_publish, join.video.room == request.name],
    "caller": [join.identity, join.kind, join.attributes["linesim_call_id"]],
    "agents": [each.agent_name for each in request.agents],
}))
"""


@pytest.mark.parametrize(
    ("address", "url", "agent", "paid"),
    [
        ("livekit+ws://127.0.0.1:7880", "ws://127.0.0.1:7880", "", False),
        ("LiveKit+wss://example.com/lk/?agent=front%20desk", "wss://example.com/lk", "front desk", False),
        ("livekit+wss://other.livekit.cloud?agent=a", "wss://other.livekit.cloud", "a", True),
        ("livekit+wss://?agent=a", "wss://desk.livekit.cloud", "a", True),
        ("livekit+ws:", "wss://desk.livekit.cloud", "", True),
    ],
)
def test_an_address_names_the_server_and_the_agent(address, url, agent, paid):
    target = Target(address, "", variables=KEYS | CLOUD)
    assert LiveKitAddress.of(target) == LiveKitAddress(url, agent)
    assert transport_for(target).paid is paid


@pytest.mark.parametrize(
    ("address", "variables", "words"),
    [
        ("livekit+wss://h?agnet=a", KEYS, 'only the parameter "agent"'),
        ("livekit+wss://h?agent=a&agent=b", KEYS, 'only the parameter "agent"'),
        ("livekit+wss://h?agent=", KEYS, "no name after agent="),
        ("livekit+wss://h:99999", KEYS, "address cannot be used"),
        ("livekit+wss://key:hunter2@h", KEYS, "no credentials"),
        ("livekit+wss://?agent=a", KEYS, "LIVEKIT_URL"),
        ("livekit+wss://", KEYS | {"LIVEKIT_URL": "desk.example.com"}, "LIVEKIT_URL cannot be used"),
        ("livekit+wss://h", {"LIVEKIT_API_KEY": "devkey"}, "LIVEKIT_API_SECRET"),
    ],
)
def test_a_bad_address_or_a_missing_key_is_refused_before_dialling(address, variables, words):
    with pytest.raises(LinesimError, match=words) as caught:
        caller_of(Target(address, "", variables=variables))
    assert "hunter2" not in str(caught.value)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "linesim.transports.livekit.call", raising=False)
    monkeypatch.setitem(sys.modules, "livekit.protocol", None)
    with pytest.raises(LinesimError, match=r"pip install '\.\[livekit\]'"):
        transport_for(Target("livekit+wss://h", ""))


def test_the_agent_gets_the_variables_and_sees_a_caller_as_from_sip():
    own = {"participant_kind": "sip", "attributes": {"tier": "gold"}}
    platform = LiveKit(variables={"name": "Zoë"}, caller_id="+15555550100", transport_settings=own)
    run(after(lambda agent: None, platform))
    (agent,) = platform.calls
    caller = agent.caller.info
    assert json.loads(agent.dispatch.metadata) == {"name": "Zoë"}
    assert (agent.call_id, caller.kind) == ("call-7", models.ParticipantInfo.SIP)
    assert (caller.attributes["sip.phoneNumber"], caller.attributes["tier"]) == ("+15555550100", "gold")
    assert (agent.inbound.end_reason, agent.inbound.hung_up) == ("the caller left", True)


def test_an_address_with_no_agent_reaches_a_worker_with_no_name():
    platform = stand_in(worker_name="", query="")
    assert run(after(lambda agent: None, platform)).inbound.end_reason is None
    assert [call.dispatch.metadata for call in platform.calls] == [""]


class Initializing(AgentCall):
    def publish_voice(self):
        self.set_state("initializing")
        return super().publish_voice()

    def set_state(self, state):
        super().set_state("initializing")


class NotSubscribing(AgentCall):
    def on_track(self, owner, track):
        pass


class Crashing(AgentCall):
    async def open(self, inbound):
        self.inbound = inbound
        self.room.join(self)
        await asyncio.sleep(1)
        self.room.leave(self, models.AGENT_ERROR)


class Encrypting(AgentCall):
    def publish_voice(self):
        return PublishedTrack(self.room, self, encryption=models.Encryption.GCM)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"worker_name": "other"}, 'no worker took the job for the agent "receptionist" within 5 s'),
        ({"query": ""}, "A worker that has an agent_name needs ?agent=NAME"),
        ({"call_type": Initializing}, "did not start its session"),
        ({"call_type": NotSubscribing}, "did not subscribe to the caller's audio"),
        ({"call_type": Crashing}, "(AGENT_ERROR). See the worker's log."),
        ({"call_type": Encrypting}, "encrypted from end to end"),
    ],
)
def test_a_call_that_is_not_answered_names_the_cause_and_leaves_no_room(members, words):
    failed = run(failure(stand_in(**members)))
    assert words in failed.reason and failed.stage == "answer"


@pytest.mark.parametrize(
    ("path", "refusal", "words", "stage"),
    [
        ("CreateRoom", web.HTTPTooManyRequests, "rate limit or quota", "answer"),
        ("CreateRoom", web.HTTPNotFound, "is not a LiveKit server", "connect"),
        ("/rtc", web.HTTPServiceUnavailable, "LiveKit refused the call (HTTP 503: no ", "answer"),
        ("/rtc", web.HTTPUnauthorized, "Check LIVEKIT_API_KEY and LIVEKIT_API_SECRET", "authenticate"),
    ],
)
def test_a_refusal_is_explained_without_the_token(path, refusal, words, stage):
    class Refusing(Server):
        def authorize(self, request):
            if request.path.endswith(path):
                raise refusal(text=f"no {request.headers['Authorization']}")
            return super().authorize(request)

    failed = run(failure(stand_in(server_type=Refusing)))
    assert words in failed.reason and failed.stage == stage and "eyJ" not in failed.reason


@pytest.mark.parametrize("turns", range(0, 60, 6))
def test_no_room_is_left_by_a_call_that_is_closed_while_it_joins(turns):
    async def scenario():
        async with serving(platform := LiveKit()) as target:
            caller = caller_of(target)
            opening = asyncio.create_task(caller.call.open(caller.inbound))
            for _ in range(turns):
                await asyncio.sleep(0)
            opening.cancel()
            await caller.call.close()
            await asyncio.sleep(1)
            return platform.open_sessions, caller.noted("warning")

    assert run(scenario()) == (0, "")


def test_the_trace_shows_the_signalling_and_no_secret():
    trace = run(after(lambda agent: agent.send_unknown())).noted("trace")
    assert all(words in trace for words in ("join room linesim-", "a=sendonly", "agent-1 listening", "leave"))
    assert not any(secret in trace for secret in (KEY, API_KEY, "eyJ", "refreshed-token"))
    assert trace.count("ice-pwd:") == trace.count("ice-pwd:[redacted]")


def test_livekits_own_library_accepts_the_tokens_and_the_request_for_a_room():
    python, tokens, bodies = livekit_python(), [], []

    class Recording(Server):
        def authorize(self, request):
            tokens.append(request.headers["Authorization"].removeprefix("Bearer "))
            return super().authorize(request)

        def _create_room(self, request, grants):
            bodies.append(request.SerializeToString().hex())
            return super()._create_room(request, grants)

    async def scenario():
        async with both_ends(stand_in(server_type=Recording)):
            pass

    run(scenario())
    command = [python, "-W", "ignore", "-c", READ_WITH_LIVEKIT_API, API_KEY, KEY, *tokens[:2], *bodies]
    assert json.loads(subprocess.check_output(command, timeout=120)) == {
        "creates": [True, False],
        "joins": [True, True, True],
        "caller": ["linesim-caller", "standard", "call-7"],
        "agents": ["receptionist"],
    }
