"""An agent's `log` setting in a text run."""

import pytest

from linesim.clock import now
from linesim.record.log import AgentLog
from linesim.runs.text_log import TextRunLog
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.agent_log.sources import FinishedCall, LogUnreadable
from tests.support import virtual
from tests.support.records import END, judged, tool

AGENT = """
    import json

    def reply(text, call_id):
        for event in {events}:
            with open(call_id + ".jsonl", "a") as file:
                print(json.dumps(event), file=file)
        return {reply}
"""
WITH_TOOLS = {"text": "Booked.", "tools": [{"name": "book"}]}
ACTIONS = {"says": "booked", "not": "sorry", "tools": ["book"], "not_tools": ["refund"]}


@pytest.mark.parametrize(
    ("events", "reply", "expect", "status"),
    [
        ([], "Booked.", {"says": "booked", "not": "sorry"}, 0),
        ([], WITH_TOOLS, ACTIONS, 0),
        ([{"type": "said", "text": "Booked."}], WITH_TOOLS, ACTIONS, 0),
        ([{"type": "said", "text": "Booked."}], "Booked.", {"not": "sorry"}, 0),
        ([tool("refund")], WITH_TOOLS, ACTIONS, 1),
        ([tool("refund"), END], WITH_TOOLS, ACTIONS, 1),
        ([], "Booked.", {"not_tools": ["refund"]}, 2),
        ([tool("book")], "Booked.", {"not_tools": ["refund"]}, 2),
    ],
)
def test_a_log_that_text_calls_do_not_write_or_end_takes_no_evidence_away(
    project, events, reply, expect, status
):
    project.write("shop.py", AGENT.format(events=events, reply=repr(reply)))
    project.write(
        "linesim.toml",
        '[run]\nlog_timeout_ms = 100\n[agents.shop]\nwritten = "python:shop:reply"\nlog = "{call_id}.jsonl"',
    )
    project.write("book.yaml", {"input": ["A table."], "expect": expect})
    run = project.judged("test", "book.yaml")
    assert run.status == status, run.shown


class Source:
    default_timeout_s = 10

    def __init__(self, *stages):
        self.stages = stages

    async def fetch(self, call):
        events = [event for at_s, event in self.stages if now() - self.began >= at_s]
        if not events:
            raise LogUnreadable("there is none")
        return log_from_events(events)


def read_twice(source, **known):
    async def reading():
        log, results = TextRunLog(source, **known), []
        for _ in range(2):
            source.began = now()
            read = await log.read(judged().model_copy(update={"log": AgentLog()}), FinishedCall("id"), None)
            results.append((round(now() - source.began), read and [event.type for event in read.events]))
        return results

    return virtual.run(reading())


def test_only_the_first_call_waits_for_a_log_that_is_never_written_or_never_ended():
    assert read_twice(Source()) == [(1, None), (0, None)]
    assert read_twice(Source((0, tool("a")))) == [(11, ["tool", "end"]), (0, ["tool", "end"])]


def test_a_log_that_ends_late_or_that_was_asked_for_is_waited_for():
    late = Source((0, tool("a")), (3, tool("b")), (3, END))
    assert [events for _, events in read_twice(late)] == [["tool", "tool", "end"]] * 2
    assert read_twice(Source(), is_complete=True) == [(10, [])] * 2
