import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.record.log import AgentLog
from linesim.transports.agent_log.parse import parse_log
from linesim.transports.agent_log.sources import FinishedCall, open_log, read_log
from tests.support import virtual
from tests.support.http import serving_http

EVENTS = [{"type": "heard", "text": "café", "at": 1.5}, {"type": "timing", "ms": 3}, {"type": "end"}]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
        json.dumps(EVENTS, indent=1).encode("utf-8-sig"),
    ],
)
def test_lines_or_one_array_in_any_encoding(data):
    log = parse_log(data)
    assert log.ended and log.model_dump()["events"] == EVENTS


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"type": "heard"', "line 1 of the agent's log cannot be read: it is not a JSON object"),
        ('{"type": "tool"}', 'a "tool" event needs "name"'),
        ('{"type": "outcome", "data": ' + "[" * 99 + "]" * 99 + "}", "nested more than 32 deep"),
    ],
)
def test_a_bad_line_is_named_and_the_log_is_not_taken_for_whole(line, problem):
    log = parse_log(f"{line}\n{LINES}".encode())
    assert problem in log.problem and not log.ended and len(log.events) == 3


_json = st.recursive(
    st.none() | st.floats() | st.sampled_from(["heard", "tool", "end", "\ud800"]),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["type", "text", "name", "args", "at"]), inner)
    ),
    max_leaves=10,
)


@given(st.binary(max_size=60) | _json.map(lambda value: json.dumps(value).encode()))
def test_whatever_is_read_can_be_stored_and_read_again(data):
    log = parse_log(data)
    assert AgentLog.model_validate_json(log.model_dump_json()) == log


def test_a_file_is_read_until_it_ends(tmp_path):
    async def scenario():
        asyncio.get_running_loop().call_later(3, (tmp_path / "7.jsonl").write_bytes, LINES.encode())
        source = open_log("{call_id}.jsonl", tmp_path)
        return await read_log(source, FinishedCall("7"), 1), await read_log(source, FinishedCall("7"), 10)

    early, late = virtual.run(scenario())
    assert "7.jsonl cannot be read" in early.problem and late.ended


def test_a_url_is_read_and_its_refusal_is_reported():
    with serving_http(lambda request: (200, LINES) if request.path == "/7" else (401, "")) as url:
        found, refused = (
            asyncio.run(read_log(open_log(url + "/{call_id}"), FinishedCall(n), 0)) for n in "78"
        )
    assert found.ended and "HTTP 401" in refused.problem


def test_one_log_for_all_calls_is_refused():
    with pytest.raises(LinesimError, match="call_id"):
        open_log("agent.jsonl")
