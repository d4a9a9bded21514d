"""The table of event types is checked against the events of real runs."""

import json
import re
import types
import typing

import pytest

from linesim.record.events import EVENT_TYPES, Event
from tests.contracts.scenes import greeting_agent
from tests.support.daemon import daemon_process, write_project
from tests.support.manual import ROOT


def fits(value, annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if typing.is_typeddict(annotation):
        hints = typing.get_type_hints(annotation)
        return value.keys() == hints.keys() and all(fits(value[key], hints[key]) for key in hints)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(fits(each, *arguments) for each in value)
    return type(value) is annotation or (type(value), annotation) == (int, float)


@pytest.mark.parametrize("facts", [{}, {"ahead": "1"}, {"ahead": None}, {"ahead": 1, "extra": 1}])
def test_the_check_notices_a_missing_wrong_or_extra_fact(facts):
    assert not fits(facts, EVENT_TYPES["queued"])


def test_every_event_of_real_runs_has_exactly_the_facts_of_its_type(project):
    write_project(project)
    golden = {"name": "call", "reply_gap_ms": 500, "reply_timeout_ms": 500, "input": [{"dtmf": "1"}]}
    project.write("goldens/call.json", golden)
    with greeting_agent() as address:
        project.write("linesim.toml", f'[agents.shop]\nwritten = "python:shop:reply"\nspoken = "{address}"\n')
        with daemon_process(project.folder) as (_, daemon):
            runs = [
                daemon.submit(goldens=["waits", "price"]),
                daemon.submit(kind="simulate", personas=["agreeable"], turns=1, llm="none"),
                daemon.submit(kind="soak", tags=["ok"], soak={"max_calls": 2}),
                daemon.submit(voice=True, goldens=["call"], line={"packet_loss": "20%"}, trace=True),
            ]
            with daemon.socket(f"/runs/{runs[1]}/events") as socket:
                lines = [json.loads(socket.recv())]
            project.write("go", "")
            lines += [line for run in runs for line in daemon.events(run, "?past_calls=true")]
    events = [Event.from_line({key: line[key] for key in line.keys() - {"time"}}) for line in lines]
    assert [event for event in events if not fits(event.facts, EVENT_TYPES[event.type])] == []
    rare = {"claimed", "ringing", "early_media", "held", "resumed", "redirected", "request_declined", "digit"}
    assert EVENT_TYPES.keys() - {event.type for event in events} <= rare | {"warning", "overloaded"}


def test_every_type_that_the_source_names_is_in_the_table():
    """This covers the types that need a SIP server, a cluster or an overloaded machine."""
    pattern = r'(?:\bEvent\([\w."]+, |\b(?:inbound\.note|self\.note|_note_once|self\._emit)\()"(\w+)"'
    named = {
        name for file in (ROOT / "linesim").rglob("*.py") for name in re.findall(pattern, file.read_text())
    }
    assert {"ringing", "claimed"} <= named <= EVENT_TYPES.keys()
