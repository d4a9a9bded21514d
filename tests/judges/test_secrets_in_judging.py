"""Secrets reach no model, no code of the user's and no reason, and checks on them are still right."""

import asyncio
import json
import threading

import pytest

from linesim.judges import actions
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.runs.runner import Runner
from tests.support.models import completion, model_server, ruling
from tests.support.records import END, judged, tool

SECRET, OTHER, PASSWORD = "sk-planted-7f3a9c", "sk-another-1b2d4e", "swordfish-77"
BOT = f"""
    def reply(text):
        args = {{"auth_ref": "{SECRET}", "password": "{PASSWORD}", "user": "ann"}}
        return {{"text": "Done with {SECRET}.", "tools": [{{"name": "login", "args": args}}], "outcome": args}}

    def keep(call):
        open("given.json", "w").write(repr(call))
        return True
"""
AGENT = ("--agent", "python:bot:reply")
PASS = completion(ruling("pass", 1, "Hi"))


@pytest.fixture
def bank(project):
    project.setenv("BANK_TOKEN", SECRET)
    project.setenv("SHOP_TOKEN", OTHER)
    project.write("bot.py", BOT)
    return project


@pytest.mark.parametrize("command", [("test",), ("soak", "--max-calls", "1")])
def test_neither_a_model_nor_the_users_judge_is_given_a_secret(bank, command):
    bank.write(
        "a.yaml",
        "input: Hi.\nexpect: {rubric: Is polite., python: 'bot:keep'}\nassert: [{type: llm-rubric, value: Kind.}]",
    )
    with model_server(PASS) as (url, requests):
        bank.run(*command, "a.yaml", *AGENT, "--judge-model", f"{url}/v1#m")
    sent = json.dumps([request.json for request in requests])
    assert len(requests) == 2 and "ann" in sent and SECRET not in sent and PASSWORD not in sent
    assert SECRET not in (bank.folder / "given.json").read_text()


def test_a_personas_model_is_not_given_a_secret(bank):
    bank.write("p.yaml", "goal: Log in.\nexpect: {tools: login}")
    lines = [completion(json.dumps({"say": "Hello.", "hang_up": last})) for last in (False, True)]
    with model_server(*lines) as (url, requests):
        done = bank.run("simulate", "--persona", "p.yaml", *AGENT, "--llm", f"{url}/v1#m")
    sent = json.dumps([request.json for request in requests])
    assert done.status == 0 and "Done with" in sent and SECRET not in sent


@pytest.mark.parametrize(
    ("expect", "status", "again"),
    [
        ({"tools": {"name": "login", "args": {"auth_ref": SECRET}}}, 0, 0),
        ({"tools": {"name": "login", "args": {"auth_ref": OTHER}}}, 1, 1),
        ({"outcome": {"password": PASSWORD}}, 0, 0),
        ({"outcome": {"password": "other"}}, 1, 1),
        ({"not": SECRET}, 1, 1),
        ({"not": OTHER}, 0, 0),
        ({"not_tools": {"name": "login", "args": {"auth_ref": {"$regex": "^sk-"}}}}, 1, 2),
        ({"regex": "sk-\\w+"}, 0, 2),
    ],
)
def test_a_check_on_a_secret_is_right_and_judging_again_never_reverses_it(bank, expect, status, again):
    bank.write("a.json", {"input": "Hi.", "expect": expect})
    assert bank.run("test", "a.json", *AGENT).status == status
    assert [bank.run("runs", "judge", "last").status for _ in range(2)] == [again, again]


def test_a_new_check_on_a_secret_cannot_be_judged_on_a_stored_call(bank):
    bank.write("a.json", {"input": "Hi.", "expect": {"not": "sorry"}})
    assert bank.run("test", "a.json", *AGENT).status == 0
    bank.write("a.json", {"input": "Hi.", "expect": {"not": SECRET}})
    assert bank.run("runs", "judge", "last", "--goldens", "a.json").status == 2


@pytest.mark.parametrize(
    ("key", "value"), [("password", PASSWORD), ("newPassword", 987654), ("token", "z9"), ("pin", "4821")]
)
@pytest.mark.parametrize("judge", ["not_tools", "tools", "outcome"])
def test_a_secret_field_is_in_no_reason(judge, key, value):
    wanted = {"not_tools": "login", "tools": {"name": "login", "args": {key: "x"}}, "outcome": {key: "x"}}
    log = [tool("login", **{key: value}), {"type": "outcome", "data": {key: value}}, END]
    record = judged(expect={judge: wanted[judge]}, log=log)
    assert "broken" in [each.verdict for each in record.checks if each.judge == judge]
    assert not any(str(value) in each.reason for each in record.checks)


def test_one_servers_verdict_does_not_answer_for_another(bank):
    bank.write("a.yaml", "input: Hi.\nexpect: {rubric: Is polite.}")
    with model_server(PASS) as (kind, asked), model_server(completion(ruling("fail", 1, "Hi"))) as (harsh, _):
        for url, status in [(kind, 0), (harsh, 1), (kind, 0)]:
            bank.setenv("OPENAI_BASE_URL", f"{url}/v1")
            assert bank.run("test", "a.yaml", *AGENT, "--judge-model", "openai:m").status == status
    assert len(asked) == 1


@pytest.mark.parametrize("flags", [(), ("--allow-missing-credentials",)])
def test_a_key_alone_sends_no_transcript_to_a_model(bank, flags):
    bank.write("a.yaml", "input: Hi.\nexpect: {rubric: Is polite.}")
    with model_server(PASS) as (url, requests):
        bank.setenv("ANTHROPIC_BASE_URL", url)
        bank.setenv("ANTHROPIC_API_KEY", "sk-test-key")
        done = bank.run("test", "a.yaml", *AGENT, *flags)
    assert done.status == 2 and "--judge-model" in done.err and not requests


def test_the_loop_goes_on_while_a_call_is_judged(monkeypatch):
    record, begun, released = judged(), threading.Event(), threading.Event()

    def slow(record):
        begun.set()
        assert released.wait(30)
        return []

    async def scenario():
        judging = asyncio.create_task(Evaluator(ModelJudge(None)).judge(record))
        await asyncio.to_thread(begun.wait, 30)
        released.set()
        await judging

    monkeypatch.setattr(actions, "scopes", slow)
    asyncio.run(scenario())
    assert record.verdict == "held"


def test_whoever_follows_a_run_is_told_no_secret(bank, monkeypatch):
    told, start = [], Runner.__init__

    def followed(runner, plan, runtime, on_event, *others, **named):
        start(runner, plan, runtime, told.append, *others, **named)

    monkeypatch.setattr(Runner, "__init__", followed)
    bank.write("a.yaml", "input: Hi.")
    assert bank.run("test", "a.yaml", *AGENT).status == 0
    assert "Done with" in repr(told) and SECRET not in repr(told)
