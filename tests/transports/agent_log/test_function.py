import asyncio
import sys
from dataclasses import replace

import pytest

from linesim.errors import LinesimError
from linesim.transports.agent_log.sources import FinishedCall, open_log, read_log

MODULE = """
import asyncio, datetime, sys, threading

released = threading.Event()

def plain(call):
    return [{"type": "heard", "text": call.ids["call_sid"], "day": datetime.date(2026, 1, 2)}, {"type": "end"}]

async def awaited(call):
    await asyncio.sleep(0)
    return plain(call)

def raises(call):
    raise TimeoutError("no database")

def exits(call):
    sys.exit(3)

def forgets(call):
    pass

def hangs(call):
    released.wait(60)

async def sleeps(call):
    await asyncio.sleep(60)
"""
CALL = FinishedCall("7", ids={"call_sid": "CA1"})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "users_logs.py").write_text(MODULE)
    (tmp_path / "users_typo.py").write_text("def (")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    if module := sys.modules.pop("users_logs", None):
        module.released.set()


@pytest.mark.parametrize("name", ["plain", "awaited"])
def test_the_function_gets_the_call_and_gives_the_events(folder, name):
    log = asyncio.run(read_log(open_log(f"python:users_logs:{name}", folder), CALL, 0))
    assert log.ended and log.model_dump()["events"][0] == {
        "type": "heard",
        "text": "CA1",
        "day": "2026-01-02",
    }


@pytest.mark.parametrize(
    ("name", "problem"),
    [("raises", "raised TimeoutError: no database"), ("exits", "SystemExit: 3"), ("forgets", "not a list")],
)
def test_its_fault_is_the_logs_problem(folder, name, problem):
    log = asyncio.run(read_log(open_log(f"python:users_logs:{name}", folder), CALL, 0))
    assert problem in log.problem and not log.ended


@pytest.mark.parametrize("name", ["hangs", "sleeps"])
def test_one_that_hangs_is_given_up(folder, name):
    source = replace(open_log(f"python:users_logs:{name}", folder), call_timeout_s=0.05)
    assert "did not return within" in asyncio.run(read_log(source, CALL, 3600)).problem


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("python:users_logs", "names no function"),
        ("python:users_logs:absent", 'no function "absent"'),
        ("python:users_absent:read", "No module named"),
        ("python:users_typo:read", "SyntaxError"),
    ],
)
def test_a_function_that_cannot_be_found_is_refused_before_any_call(folder, location, cause):
    with pytest.raises(LinesimError, match=cause):
        open_log(location, folder)
