"""A PIN from ${NAME} is sent and judged as it is, and is in nothing that linesim stores or shows."""

import asyncio
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from linesim.audio.files import channel_blocks
from linesim.config.secrets import Secrets
from linesim.demo.media import DtmfDetector
from linesim.language.pins import PinMasker
from linesim.llm.model import ChatMessage, ModelRequest, ModelResponse
from linesim.media.phone import LocalPhone
from linesim.media.remote import MediaProcessLost
from linesim.record.call import Check
from linesim.record.events import Event
from linesim.record.log import AgentLog
from linesim.record.pins import EventMasker
from linesim.runs.agents import Agent
from linesim.runs.data.pins import _PinReplacingModel
from linesim.runs.modes.blame.diagnosis import misheard_steps
from linesim.scenarios.load import load_goldens
from tests.support import virtual
from tests.support.far_end import (
    KnowingRecogniser,
    agent_speech,
    answering,
    place,
    planner_of,
    project_of,
    runner_of,
    voice,
)

PIN = "0739"
LEAK = re.compile(
    r"(?i)(?<![\w.:-])(0?739|0?738|07 39|(zero|oh)\W+seven)(?![\w.]| ms)|\"(digit|text)\": \"[0739]\""
)
AGENT = """
    import os

    def reply(messages):
        said = messages[-1]["content"]
        keys = "".join(filter(str.isdigit, said))
        if not keys:
            return "What is your PIN?"
        keys = keys[:-1] + "8" if os.environ.get("SLIPS") else keys
        words = " ".join("zero one two three four five six seven eight nine".split()[int(key)] for key in keys)
        events = [{"type": "x-key", "digit": key} for key in keys]
        events += [{"type": "timing", "stage": "lookup", "ms": 739}]
        events += [{"type": "tool", "name": "verify", "args": {"code": keys, "number": int(keys), "tries": 1}}]
        return {"text": f"I have {words}. Your balance is 250 dollars.", "events": events}
"""
VERIFIED = 'expect: {tools: [{name: verify, args: {code: "${BANK_PIN}"}}], says: balance}\n'


@pytest.fixture
def bank(project):
    project.write("bank.py", AGENT)
    project.write("linesim.toml", '[agents.bank]\nwritten = "python:bank:reply"\n')
    project.write(".env", f"BANK_PIN={PIN}\n")
    project.write("steps/pin.yaml", '- dtmf: "${BANK_PIN}#"\n')
    return project


def judged_again(bank, *flags):
    assert not bank.run("runs", "judge", *flags).err.startswith("error")
    (path,) = bank.folder.glob(".linesim/runs/*/calls/*/call.json")
    record, checks = json.loads(path.read_text()), {}
    assert record["earlier"]
    for check in record["checks"]:
        checks.setdefault(check["judge"], []).append(check["verdict"])
    return checks


def leak_in(text):
    return LEAK.search(re.sub(r'ms": \d+', "", text))


def stored_text(folder):
    files = [path for path in folder.rglob("*") if path.suffix in (".json", ".jsonl", ".xml", ".md", ".yaml")]
    return "\n".join(path.read_text() for path in files)


@pytest.mark.parametrize(
    "steps",
    [
        'input: ["My PIN is ${BANK_PIN}."]',
        "input: [{include: ../steps/pin.yaml}]",
        'input: [Hello.]\nwhen: [{asked: your PIN, dtmf: "${BANK_PIN}#"}]',
    ],
)
@pytest.mark.parametrize(("slips", "verdict"), [("", "held"), ("1", "broken")])
def test_a_pin_is_judged_and_leaves_no_trace(bank, steps, slips, verdict):
    bank.setenv("SLIPS", slips)
    bank.write("goldens/pin.yaml", f"{steps}\n{VERIFIED}")
    run = bank.judged("test", "--junit", "out/junit.xml")
    assert (run.verdict, run.checks["tools"]) == (verdict, [verdict])
    (bank.folder / ".env").unlink()
    assert judged_again(bank) == judged_again(bank, "--goldens", "goldens") == run.checks
    stored = stored_text(bank.folder / ".linesim") + stored_text(bank.folder / "out")
    assert not leak_in(run.shown + stored)
    assert '"ms": 739' in stored and '"tries": 1' in stored and "250 dollars" in stored


def test_a_changed_expectation_of_a_masked_pin_is_not_judged_again(bank):
    steps = 'input: [{dtmf: "${BANK_PIN}#"}]\n'
    bank.write("goldens/pin.yaml", steps + VERIFIED)
    bank.judged("test")
    bank.write("goldens/pin.yaml", steps + VERIFIED.replace("code", "number"))
    assert judged_again(bank, "--goldens", "goldens")["tools"] == ["not_judged"]
    bank.write("goldens/pin.yaml", steps + VERIFIED.replace("BANK_PIN", "OTHER_PIN"))
    assert "had no PIN from OTHER_PIN" in bank.run("runs", "judge", "--goldens", "goldens").err


def test_a_promoted_call_takes_its_pin_from_the_environment_again(bank):
    bank.write("goldens/pin.yaml", f'input: [{{dtmf: "${{BANK_PIN}}#"}}]\n{VERIFIED}')
    bank.run("runs", "promote", bank.judged("test").calls[0]["id"], "--out", "new/pin.yaml")
    draft = (bank.folder / "new/pin.yaml").read_text()
    bank.write("new/pin.yaml", draft.replace("draft: true", ""))
    assert not leak_in(draft) and bank.judged("test", "new").checks["tools"] == ["held"]


def test_a_persona_gives_a_pin_from_its_facts(bank):
    bank.write("personas/dana.yaml", 'goal: Hear my balance.\nfacts: {PIN: "${BANK_PIN}"}\n' + VERIFIED)
    run = bank.judged("simulate", "--persona", "dana", "--turns", "2")
    assert run.checks["tools"] == ["held"]
    assert not leak_in(run.shown + stored_text(bank.folder / ".linesim"))


def test_the_model_of_a_persona_gets_other_digits():
    class Parrot:
        name = "parrot"

        async def ask(self, request):
            self.request = request
            return ModelResponse(f"It is {' '.join(request.system[-4:])}.", "done")

    model = _PinReplacingModel(parrot := Parrot(), [PIN], ["en"])
    answer = asyncio.run(model.ask(ModelRequest(f"pin: {PIN}", [ChatMessage("assistant", f"It is {PIN}.")])))
    assert answer.text == f"It is {PIN}." and PIN not in repr(parrot.request)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("", "is not set"),
        ("BANK_PIN=hunter22", "should hold 4 to 32 digits"),
        ("BANK_PIN=739", "should hold"),
    ],
)
def test_a_missing_or_wrong_variable_is_refused_without_its_value(bank, env, message):
    bank.write(".env", env)
    bank.write("goldens/pin.yaml", 'input:\n  - Hello.\n  - dtmf: "${BANK_PIN}#"\n')
    done = bank.run("test")
    assert done.status == 2 and f"pin.yaml:3: BANK_PIN {message}" in done.err
    assert "hunter22" not in done.err and "739" not in done.err


def test_any_other_variable_stays_text(bank):
    bank.setenv("SHOP_ACCOUNT", "55501234")
    bank.write("goldens/text.yaml", 'input: ["What is ${SHOP_ACCOUNT}?"]\nexpect: {not: ["${name}"]}\n')
    run = bank.judged("test")
    assert run.calls[0]["turns"][0]["text"] == "What is ${SHOP_ACCOUNT}?"
    assert "write [digits ${SHOP_ACCOUNT}]" in run.shown


READ_BACK, BALANCE = (
    "I have zero seven three nine.",
    "Your balance is two hundred and fifty dollars, as of today.",
)


def spoken_call(folder, step, transport="sip"):
    """Return the stored record, and the keys that reached the agent."""
    (folder / "pin.yaml").write_text(
        json.dumps({"input": [step, "Thanks."], "expect": {"says": "${BANK_PIN}"}})
    )
    project, keys = replace(project_of(trace=True), secrets=Secrets({"BANK_PIN": PIN})), []

    async def behave(far):
        await far.say("Hello.")
        await (asyncio.sleep(4) if "dtmf" in step else far.pause_after_caller(0.8))
        keys.append(far.inbound.digits)
        await far.say(READ_BACK)
        await far.pause_after_caller(0.8)
        await far.say(BALANCE)

    async def scenario():
        async with answering(behave, transport=transport) as target:
            agent = Agent("bank", replace(target, trace=True), None)
            (case,) = planner_of(agent, project).cases(load_goldens([folder / "pin.yaml"]))
            runner = runner_of(
                folder / "run", KnowingRecogniser("Hello.", READ_BACK, BALANCE), project=project
            )
            return await place(case, runner)

    return virtual.run(scenario()), keys[0]


def side(folder, record, channel):
    blocks = list(channel_blocks(folder / "run" / record.recording, channel))
    return np.concatenate([block.samples for block in blocks]), blocks[0].rate


def peak(folder, record, channel, turn):
    samples, rate = side(folder, record, channel)
    return np.abs(samples[turn.start_ms * rate // 1000 : turn.end_ms * rate // 1000]).max()


@pytest.mark.parametrize("transport", ["sip", "twilio"])
def test_the_keys_reach_the_agent_and_are_in_no_trace_and_no_recording(tmp_path, transport):
    record, keys = spoken_call(tmp_path, {"dtmf": "${BANK_PIN}#"}, transport)
    assert (keys, record.verdict) == (f"{PIN}#", "held")
    stored = stored_text(tmp_path / "run")
    assert '"trace"' in stored and not leak_in(stored)
    assert not re.search(r'(digit|dtmf)\\": \\"\d', stored)
    samples, rate = side(tmp_path, record, 0)
    assert not DtmfDetector(rate).feed(samples)
    _, read_back, balance = record.turns_of("agent")
    assert peak(tmp_path, record, 1, read_back) < 0.03 and peak(tmp_path, record, 1, balance) > 0.1


@pytest.mark.parametrize(
    "message",
    [
        '{"event": "dtmf", "dtmf": "7", "duration": 800}',
        '{"type": "dtmf", "data": {"buttons": ["7"]}}',
        '{"kind": "pressed", "which": 7}',
        "INFO sip:a SIP/2.0\nContent-Type: application/dtmf-relay\n\nSignal=7\nDuration=100",
        "INFO sip:a SIP/2.0\nContent-Type: application/dtmf\n\n7",
    ],
)
def test_a_single_key_is_masked_in_any_signalling(message):
    masker = EventMasker(PinMasker([PIN], [], "[redacted]"))
    masked = masker.mask(Event("call", "trace", 0, {"text": message})).facts["text"]
    assert masked.replace('"', "") == message.replace("7", "[redacted]").replace('"', "")


def test_blame_does_not_take_a_mask_for_a_mishearing(tmp_path):
    record, _ = spoken_call(tmp_path, {"dtmf": "${BANK_PIN}#"})
    record.log = AgentLog(events=[{"type": "heard", "text": "[redacted]#"}, {"type": "end"}])
    record.turns_of("caller")[0].heard = "[redacted]#"
    for verdict, steps in (("held", set()), ("broken", {1})):
        record.checks = [Check(judge="heard", step=1, verdict=verdict, reason="")]
        assert misheard_steps(record) == steps


def test_a_spoken_pin_is_in_neither_the_recording_nor_the_speech_cache(tmp_path, monkeypatch):
    voice()  # The voice is opened from the usual cache.
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / "cache"))
    for line in ("Hello.", READ_BACK, BALANCE):
        agent_speech(line)
    before = set(tmp_path.glob("cache/phrases/*/*"))
    record, _ = spoken_call(tmp_path, {"say": "It is ${BANK_PIN}."})
    said, thanks = record.turns_of("caller")
    assert said.text == "It is [redacted]." and not leak_in(stored_text(tmp_path / "run"))
    assert peak(tmp_path, record, 0, said) < 0.03 and peak(tmp_path, record, 0, thanks) > 0.1
    assert set(tmp_path.glob("cache/phrases/*/*")) == before


def test_both_sides_are_masked_in_the_recording_of_a_call_whose_media_process_was_lost(tmp_path, monkeypatch):
    async def lose(phone):
        await hang_up(phone)
        raise MediaProcessLost("it ended")

    hang_up = LocalPhone.hang_up
    monkeypatch.setattr(LocalPhone, "hang_up", lose)
    record, _ = spoken_call(tmp_path, {"dtmf": "${BANK_PIN}"})
    assert (record.verdict, record.stopped.cause, record.turns) == ("not_judged", "fault", [])
    assert all(np.abs(side(tmp_path, record, channel)[0]).max() < 0.03 for channel in (0, 1))
