"""Tests hosted logs against fake servers that follow the platforms' published API references."""

import asyncio
import contextlib
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.elevenlabs import ElevenLabs
from linesim.transports.agent_log.hosted import PlatformApi
from linesim.transports.agent_log.retell import Retell
from linesim.transports.agent_log.sources import FinishedCall, LogUnreadable, open_log, read_log
from linesim.transports.agent_log.vapi import Vapi
from tests.support.http import serving_http

KEY = "private-key"
STARTED = datetime(2026, 1, 1, tzinfo=UTC)
CALL = FinishedCall("ours", STARTED, STARTED + timedelta(seconds=20), "+1 (555) 555-0199", "+15555550100")
EVENTS = [
    {"type": "said", "text": "Hello.", "at": STARTED.timestamp() + 2},
    {"type": "heard", "text": "Two rolls."},
    {"type": "tool", "name": "order", "args": {"qty": 2}},
    {"type": "tool", "name": "end_call", "args": {}},
]
TOOLS = [{"name": "order", "arguments": '{"qty": 2}'}, {"name": "end_call", "arguments": "{}"}]


def iso(seconds):
    return (STARTED + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms(seconds):
    return round((STARTED.timestamp() + seconds) * 1000)


def vapi_call(id, start=1, end=20, header=None, number="+15555550199", analysed=True):
    messages = [
        {"role": "system", "message": "You sell rolls."},
        {"role": "bot", "message": "Hello.", "time": ms(2)},
        {"role": "user", "message": "Two rolls."},
        {"role": "tool_calls", "toolCalls": [{"type": "function", "function": tool} for tool in TOOLS]},
        {"role": "tool_call_result", "name": "order", "result": "done"},
    ]
    return {
        "id": id,
        "type": "inboundPhoneCall",
        "status": "ended",
        "assistantId": "shop",
        "createdAt": iso(start),
        "endedAt": iso(end),
        "updatedAt": iso(end) if analysed else datetime.now(UTC).isoformat(),
        "customer": {"number": number},
        "assistantOverrides": {"variableValues": {"linesim-call-id": header} if header else {}},
        "artifact": {"messages": messages},
        "analysis": {"structuredData": {"of": id}} if analysed else {"summary": "Rolls."},
    }


def retell_call(id, start=1, end=20, header=None, number="+15555550199", analysed=True):
    transcript = [
        {"role": "agent", "content": "Hello.", "words": [{"word": "Hello.", "start": 2 - start}]},
        {"role": "user", "content": "Two rolls.", "words": []},
        *({"role": "tool_call_invocation", **tool} for tool in TOOLS),
        {"role": "tool_call_result", "content": "done"},
    ]
    return {
        "call_id": id,
        "call_status": "ended",
        "start_timestamp": ms(start),
        "end_timestamp": ms(end),
        "from_number": number,
        "to_number": "+15555550100",
        "transcript_with_tool_calls": transcript,
        "custom_sip_headers": {"x-linesim-call-id": header} if header else {},
        "call_analysis": {"call_successful": False, "custom_analysis_data": {"of": id}} if analysed else {},
    }


def elevenlabs_call(id, start=1, end=20, header=None, number="+15555550199", analysed=True):
    tools = [{"tool_name": tool["name"], "params_as_json": tool["arguments"]} for tool in TOOLS]
    transcript = [
        {"role": "agent", "message": "Hello.", "time_in_call_secs": 0},
        {"role": "user", "message": "Two rolls."},
        {"role": "agent", "message": None, "tool_calls": tools},
    ]
    phone = {"direction": "inbound", "external_number": number, "agent_number": "+15555550100"}
    phone["sip_header_dynamic_variables"] = {"sip_linesim_call_id": header} if header else {}
    times = {"start_time_unix_secs": ms(start) // 1000, "call_duration_secs": int(end - start)}
    return {
        "conversation_id": id,
        "status": "done" if analysed else "processing",
        "transcript": transcript,
        "metadata": times | {"phone_call": phone},
        "analysis": {"data_collection_results": {"of": {"value": id}}} if analysed else None,
    }


def elevenlabs_answer(request, calls):
    url = urlsplit(request.path)
    if url.path != "/v1/convai/conversations":
        return next(call for call in calls if url.path.endswith(f"/{call['conversation_id']}"))
    query = {name: int(value) for name, value in parse_qsl(url.query)}
    earliest, latest = query["call_start_after_unix"], query["call_start_before_unix"]
    within = [
        {"conversation_id": call["conversation_id"], "status": call["status"], **call["metadata"]}
        for call in calls
        if earliest <= call["metadata"]["start_time_unix_secs"] <= latest
    ]
    first = query.get("cursor", 0)
    last = first + 3
    return {"conversations": within[first:last], "has_more": last < len(within), "next_cursor": str(last)}


def vapi_answer(request, calls):
    url = urlsplit(request.path)
    if url.path == "/assistant/shop":
        return {"analysisPlan": {"structuredDataPlan": {"enabled": True}}}
    if url.path != "/call":
        return next(call for call in calls if url.path == f"/call/{call['id']}")
    query = dict(parse_qsl(url.query))
    within = [call for call in calls if query["createdAtGe"] <= call["createdAt"] <= query["createdAtLe"]]
    return sorted(within, key=lambda call: call["createdAt"], reverse=True)[: int(query["limit"])]


def retell_answer(request, calls):
    if (request.command, request.path) != ("POST", "/v3/list-calls"):
        return next(call for call in calls if request.path == f"/v2/get-call/{call['call_id']}")
    query = json.loads(request.body)
    earliest, latest = query["filter_criteria"]["start_timestamp"]["value"]
    within = [
        call | {"transcript_with_tool_calls": None}
        for call in calls
        if earliest <= call["start_timestamp"] <= latest
    ]
    first = int(query.get("pagination_key", 0))
    last = first + query["limit"]
    return {"items": within[first:last], "has_more": last < len(within), "pagination_key": str(last)}


MAKERS = {"vapi": vapi_call, "retell": retell_call, "elevenlabs": elevenlabs_call}
ANSWERS = {"vapi": vapi_answer, "retell": retell_answer, "elevenlabs": elevenlabs_answer}
every_platform = pytest.mark.parametrize("name", MAKERS)


@contextlib.contextmanager
def platform(name, calls, key=KEY, refusals=None):
    def answer(request):
        header, value = ("xi-api-key", KEY) if name == "elevenlabs" else ("Authorization", f"Bearer {KEY}")
        if request.headers[header] != value:
            return 401, "{}"
        if refusals:
            return refusals.pop(0)
        return 200, json.dumps(ANSWERS[name](request, calls))

    with serving_http(answer) as url:
        yield open_log(
            name, secrets=Secrets({f"{name.upper()}_API_KEY": key, f"{name.upper()}_BASE_URL": url})
        )


def events_of(name):
    """ElevenLabs gives whole seconds, and each event gets the latest time that they allow."""
    return [EVENTS[0] | {"at": EVENTS[0]["at"] + 1}, *EVENTS[1:]] if name == "elevenlabs" else EVENTS


def read(name, calls, call=CALL, timeout_s=0, **options):
    with platform(name, calls, **options) as source:
        return asyncio.run(read_log(source, call, timeout_s))


@every_platform
def test_the_call_is_found_by_its_header_on_a_later_page_and_mapped(name):
    make = MAKERS[name]
    others = [make(f"other-{n}", start=1.1 + n / 10) for n in range(4 if name == "elevenlabs" else 110)]
    log = read(name, [*others, make("a", header="ours")], timeout_s=60)
    assert log.model_dump()["events"] == [
        *events_of(name),
        {"type": "outcome", "data": {"of": "a"}},
        {"type": "end", "reason": "unknown"},
    ]
    assert log.ended


@every_platform
def test_with_no_header_it_is_found_by_numbers_and_times(name):
    make = MAKERS[name]
    others = [make("before", -15, -1), make("after", 21, 40), make("stranger", number="+15555550111")]
    log = read(name, [*others, make("beside", header="theirs"), make("a")])
    assert log.of("outcome")[0].data == {"of": "a"}


@every_platform
def test_it_never_guesses(name):
    make = MAKERS[name]
    twins = read(name, [make("a"), make("b", start=4)], timeout_s=3600)
    assert "2 of" in twins.problem and not twins.events
    outlasting = read(name, [make("b", 10, 60)])
    numberless = read(name, [make("a")], replace(CALL, from_number=None, to_number=None))
    assert "lists no call" in outlasting.problem and "lists no call" in numberless.problem


@every_platform
def test_the_log_ends_only_with_the_analysis(name):
    calls = [MAKERS[name]("a", analysed=False)]
    with platform(name, calls) as source:
        early = asyncio.run(read_log(source, CALL, 0))
        calls[0] = MAKERS[name]("a")
        assert asyncio.run(read_log(source, CALL, 0)).ended and source.default_timeout_s > 10
    assert early.model_dump()["events"] == events_of(name) and "analysis" in early.problem


def test_vapi_is_waited_for_until_each_structured_output_is_made_or_skipped():
    call = vapi_call("a") | {"assistant": {"artifactPlan": {"structuredOutputIds": ["x", "y"]}}}
    call["updatedAt"] = datetime.now(UTC).isoformat()
    call["artifact"]["structuredOutputs"] = {"x": {"name": "order", "result": {"qty": 2}}}
    assert not read("vapi", [call]).ended
    call["artifact"]["skippedStructuredOutputs"] = {"y": {"name": "refund"}}
    assert read("vapi", [call]).of("outcome")[0].data == {"of": "a", "order": {"qty": 2}}


@pytest.mark.parametrize(("timeout_s", "ended"), [(5, True), (45, False)])
def test_a_vapi_record_that_has_settled_ends_without_its_structured_data(timeout_s, ended):
    plan = {"structuredDataPlan": {"enabled": True, "timeoutSeconds": timeout_s}}
    call = vapi_call("a", analysed=False) | {"assistant": {"analysisPlan": plan}}
    call["updatedAt"] = (datetime.now(UTC) - timedelta(seconds=36)).isoformat()
    assert read("vapi", [call]).ended == ended


def test_a_vapi_squad_has_finished_once_its_analysis_has_lain_still():
    call = vapi_call("a") | {"squadId": "s"}
    assert read("vapi", [call]).ended
    assert not read(
        "vapi", [call | {"updatedAt": (datetime.now(UTC) + timedelta(hours=1)).isoformat()}]
    ).ended


@every_platform
def test_a_call_with_no_transcript_never_ends(name):
    log = read(
        name, [MAKERS[name]("a") | {"artifact": {}, "transcript_with_tool_calls": None, "transcript": []}]
    )
    assert "no transcript" in log.problem and not log.ended


@every_platform
def test_a_missing_key_is_found_at_once_and_a_wrong_one_is_not_waited_on(name):
    with pytest.raises(LinesimError, match=f"{name.upper()}_API_KEY is not set"):
        open_log(name, secrets=Secrets({}))
    problem = read(name, [], timeout_s=3600, key="wrong-key").problem
    assert "HTTP 401" in problem and f"{name.upper()}_BASE_URL" in problem and "wrong-key" not in problem


def test_passing_refusals_are_outwaited_and_retry_after_is_obeyed():
    refusals = [(429, "", {"Retry-After": "0"}), (200, "{")]
    assert read("retell", [retell_call("a")], timeout_s=60, refusals=refusals).ended
    refusals = [(429, "", {"Retry-After": "60"}), (500, "")]
    assert "HTTP 429" in read("retell", [], timeout_s=0.3, refusals=refusals).problem and refusals


def damaged(data, draw):
    """Return the data with one value replaced at random."""
    if isinstance(data, dict | list) and data and draw(st.integers(0, 5)):
        key, copy = (
            draw(st.sampled_from(list(data) if isinstance(data, dict) else range(len(data)))),
            data.copy(),
        )
        copy[key] = damaged(data[key], draw)
        return copy
    return draw(
        st.sampled_from([None, True, 10**400, -1.5, "", "\ud800", "0001-01-01", [], [[]], {}, {"a": []}])
    )


@given(st.sampled_from([Vapi, Retell, ElevenLabs]), st.data())
def test_a_senseless_answer_gives_a_problem_or_a_log_that_can_be_stored(kind, data):
    reader = kind()
    call = damaged(MAKERS[reader.name.lower()]("a"), data.draw)

    class Canned(PlatformApi):
        async def request(self, method, *path, **options):
            if path[-1] == "conversations":
                return {"conversations": [{"conversation_id": "a"}]}
            return {"items": [call]} if method == "POST" else [call] if path == ("call",) else call

    api = Canned(reader, Secrets({f"{reader.name.upper()}_API_KEY": KEY}))
    with contextlib.suppress(LogUnreadable):
        assert len(asyncio.run(reader.calls(api, 0, 1))) == 1
        log = asyncio.run(reader.log(api, "a"))
        assert AgentLog.model_validate_json(log.model_dump_json()) == log
