import json
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from linesim.results.imports import json_values as reader
from linesim.results.imports.exports import Conversation, read_export_turns, read_exports
from linesim.userfiles.text import FileError
from tests.support import outside
from tests.support.exported_calls import BOOKING, PLATFORMS, elevenlabs_call, retell_call, timed, vapi_call

LINES = timed(*BOOKING)
SAID = [(line.speaker, line.text) for line in LINES if line.speaker != "tool"]

LIVEKIT_REPORT = """
import asyncio, json, pathlib
from livekit.agents import AgentSession, CloseEvent, CloseReason, llm
from livekit.agents.voice.report import SessionReport

async def main():
    chat = llm.ChatContext.empty()
    chat.add_message(role="system", content="Be brief.", created_at=100.0)
    for role, text, start, end in [("assistant", "Hello, how can", 101.0, 102.5), ("user", "Book it.", 102.0, 103.25)]:
        times = {"started_speaking_at": start, "stopped_speaking_at": end}
        chat.add_message(role=role, content=text, created_at=start, metrics=times, interrupted=role == "assistant")
    chat.insert(llm.FunctionCall(call_id="c1", name="book", arguments='{"day": "tuesday"}', created_at=104.0))
    report = SessionReport(
        job_id="AJ_1", room_id="RM_1", room="room", options=AgentSession(vad=None).options, chat_history=chat,
        events=[CloseEvent(reason=CloseReason.PARTICIPANT_DISCONNECTED, created_at=106.0)],
        audio_recording_path=pathlib.Path("/srv/session/audio.ogg"), audio_recording_started_at=100.0,
    )
    print(json.dumps(report.to_dict()))

asyncio.run(main())
"""


def read(folder, data, name="calls.json", encoding="utf-8"):
    (folder / name).write_text(
        data if isinstance(data, str) else json.dumps(data, indent=1), encoding=encoding
    )
    return list(read_exports(folder / name))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_each_platform_gives_its_turns_its_tools_and_who_hung_up(tmp_path, platform):
    (call,) = read(tmp_path, PLATFORMS[platform](LINES, ended_by="caller"))
    assert (call.platform, call.ended_by, call.problem) == (platform, "caller", None)
    assert [(each.speaker, each.text) for each in call.utterances] == SAID
    assert [(each.name, each.args) for each in call.log.of("tool")] == [("book", {"day": "tuesday"})]
    edges = (5000, None) if platform == "ElevenLabs" else (5580, 7920)
    assert (call.utterances[1].start_ms, call.utterances[1].end_ms) == edges
    assert call.log.ended


@pytest.mark.parametrize("platform", PLATFORMS)
def test_an_export_without_its_ids_keeps_its_tools_and_who_hung_up(tmp_path, platform):
    removed = {"id", "orgId", "call_id", "call_status", "conversation_id", "agent_id", "job_id"}
    removed |= {"status"} if platform == "Vapi" else set()
    export = PLATFORMS[platform](LINES, ended_by="caller")
    (call,) = read(tmp_path, {key: value for key, value in export.items() if key not in removed})
    assert (call.platform, call.id, call.ended_by, call.problem) == (platform, None, "caller", None)
    assert [each.name for each in call.log.of("tool")] == ["book"]


def test_the_fixtures_are_what_the_makers_types_accept():
    vapi, elevenlabs = outside.sdk("vapi"), outside.sdk("elevenlabs")
    types = {"bot": vapi.BotMessage, "user": vapi.UserMessage, "tool_calls": vapi.ToolCallMessage}
    messages = [
        types[each["role"]].model_validate(each) for each in vapi_call(LINES)["artifact"]["messages"][1:]
    ]
    assert [message.seconds_from_start for message in messages] == [each.start_s for each in LINES]
    conversation = elevenlabs.GetConversationResponseModel.model_validate(
        elevenlabs_call(LINES, outcome={"a": 1})
    )
    assert conversation.transcript[2].tool_calls[0].tool_name == "book"


def test_a_report_made_by_livekit_agents(tmp_path):
    made = subprocess.run([outside.livekit_python(), "-c", LIVEKIT_REPORT], capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    (call,) = read(tmp_path, made.stdout)
    assert [
        (each.speaker, each.text, each.start_ms, each.end_ms, each.cut_off) for each in call.utterances
    ] == [
        ("agent", "Hello, how can", 1000, 2500, True),
        ("caller", "Book it.", 2000, 3250, False),
    ]
    assert (call.id, call.ended_by, call.duration_s, call.recording_name) == (
        "AJ_1",
        "caller",
        6,
        "audio.ogg",
    )
    assert call.log.of("tool")[0].args == {"day": "tuesday"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lists_pages_lines_and_webhooks_give_the_same_calls(tmp_path, encoding):
    vapi, retell, eleven = vapi_call(LINES), retell_call(LINES), elevenlabs_call(LINES)
    report = {key: vapi[key] for key in ("artifact", "analysis", "endedReason", "startedAt", "endedAt")}
    webhooks = [
        {"message": {"type": "end-of-call-report", "call": {"id": vapi["id"], "status": "ringing"}} | report},
        {"event": "call_analyzed", "call": retell},
        {"type": "post_call_transcription", "data": eleven},
    ]
    pages = [
        {"results": [vapi], "metadata": {}},
        {"items": [retell], "has_more": False},
        {"conversations": [eleven]},
    ]
    expected = read(tmp_path, [vapi, retell, eleven])
    assert [call.platform for call in expected] == ["Vapi", "Retell", "ElevenLabs"]
    assert read(tmp_path, webhooks, encoding=encoding) == expected
    assert read(tmp_path, "\r\n\r\n".join(map(json.dumps, pages)), "calls.jsonl", encoding) == expected
    assert read(tmp_path, "\n".join(map(json.dumps, pages)), encoding=encoding) == expected


def test_a_bad_line_is_reported_and_the_others_are_read(tmp_path):
    call = json.dumps(vapi_call(LINES))
    first, cut, other, deep, last = read(
        tmp_path, f'{call}\n{call[:50]}\n{{"a": 1}}\n{"[" * 5000}\n{call}', "a.jsonl"
    )
    assert isinstance(first, Conversation) and first == last
    assert "a.jsonl:2: this is not valid JSON" in str(cut)
    assert "a.jsonl:3: this is no call" in str(other)
    assert "a.jsonl:4: this is nested too deep" in str(deep)


def test_a_list_that_is_cut_short_keeps_its_whole_calls_and_says_so(tmp_path):
    text = json.dumps([vapi_call(LINES)] * 2)
    for cut in (text[:-1], text[:-40]):
        *calls, error = read(tmp_path, cut)
        assert calls and all(isinstance(call, Conversation) for call in calls)
        assert "not valid JSON" in str(error)


def test_a_call_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_VALUE_CHARACTERS", 500)
    monkeypatch.setattr(reader, "_FIRST_READ", 100)
    for name in ("a.json", "a.jsonl"):
        (error,) = read(tmp_path, json.dumps(vapi_call(LINES)), name)
        assert "Export smaller pages" in str(error)


def test_one_calls_turns_are_read_for_promote(tmp_path):
    read(tmp_path, retell_call(LINES))
    assert [each.text for each in read_export_turns(tmp_path / "calls.json")] == [text for _, text in SAID]
    read(tmp_path, [{"role": "user", "content": "Hello"}])
    assert read_export_turns(tmp_path / "calls.json") is None
    read(tmp_path, [retell_call(LINES)] * 2)
    with pytest.raises(FileError, match="several calls"):
        read_export_turns(tmp_path / "calls.json")


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
QUICK = settings(
    max_examples=80,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@QUICK
@given(
    st.lists(st.dictionaries(st.text(max_size=3), JSON, max_size=3), max_size=4),
    st.integers(1, 9),
    st.booleans(),
)
def test_values_are_the_same_wherever_a_read_ends(tmp_path, monkeypatch, values, size, is_indented):
    monkeypatch.setattr(reader, "_FIRST_READ", size)
    (tmp_path / "a.json").write_text(json.dumps(values, indent=1 if is_indented else None))
    assert [value for _, value in reader.json_values(tmp_path / "a.json")] == values


@QUICK
@given(st.sampled_from(list(PLATFORMS)), st.randoms(use_true_random=False), JSON)
def test_no_value_in_any_field_makes_a_reader_fail(tmp_path, platform, pick, value):
    holder = call = PLATFORMS[platform](LINES)
    while True:
        key = pick.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or pick.random() < 0.2:
            break
        holder = holder[key]
    holder[key] = value
    assert all(isinstance(each, Conversation) for each in read(tmp_path, call))
