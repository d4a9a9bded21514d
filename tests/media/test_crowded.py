"""Tests crowded calls, which are read in blocks, split into turns by energy, and may never be transcribed."""

import asyncio
import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import crowd
from linesim.audio.detector import EnergyDetector
from linesim.line.conditions import Line
from linesim.line.renderer import LinePlan
from linesim.line.seeding import SeededRandom
from linesim.media.phone import LocalPhone, LocalPhoneFactory
from linesim.media.protocol import CallPlan
from linesim.transports.connection import Inbound, Target
from linesim.transports.sip.user_agent import UacSession
from tests.support import virtual
from tests.support.far_end import answering, case_of, place, project_of, runner_of, tone, verdicts
from tests.support.outside import program
from tests.support.sipp import sipp

GOLDEN = {"input": ["What time do you close?", "And on Sunday?"], "expect": {"latency_ms": 1500}}


def replying(delay_s=0.8, reply=None):
    async def behave(far):
        await far.say("Hello, how can I help?")
        for _ in GOLDEN["input"]:
            await far.pause_after_caller(delay_s)
            await (far.say("We close at ten.") if reply is None else far.play(reply))

    return behave


def call(folder, behave, *, crowded=True, recognise=1.0, line=None, events=None, golden=GOLDEN):
    async def placed():
        async with answering(behave) as target:
            project = project_of(concurrency=100 if crowded else 1, recognise=recognise)
            runner = runner_of(folder, on_event=([] if events is None else events).append, project=project)
            return await place(case_of(target, golden, line), runner)

    return virtual.run(placed())


def test_a_crowded_call_is_degraded_and_timed_as_one_alone_is(tmp_path):
    line, events = Line(packet_loss=0.05), []
    alone = call(tmp_path / "alone", replying(), crowded=False, line=line)
    crowded = call(tmp_path / "crowded", replying(), line=line, events=events)
    assert (alone.verdict, crowded.verdict) == ("held", "held")
    assert crowded.latencies_ms == pytest.approx(alone.latencies_ms, abs=25)
    assert crowded.received.packets_lost == 0

    def losses(record):
        return [[at - turn.start_ms for at in turn.lost_ms] for turn in record.turns_of("caller")]

    assert losses(crowded) == losses(alone) and any(losses(alone))
    assert crowded.turn("caller", 2).start_ms - crowded.turn("agent", 1).end_ms < 3400
    levels = [event.facts for event in events if event.type == "levels"]
    assert {at for turn in crowded.turns_of("caller") for at in turn.lost_ms} <= {
        at for each in levels for at in each["lost_ms"]
    }
    assert sum(len(each["agent"]) for each in levels) == crowded.duration_ms // 100
    assert max(max(each["agent"]) for each in levels) > -30


@pytest.mark.parametrize(("delay_s", "verdict"), [(0.8, "not_judged"), (2.5, "broken")])
def test_a_call_that_is_not_transcribed_can_break_but_never_holds(tmp_path, delay_s, verdict):
    record = call(tmp_path, replying(delay_s), recognise=0)
    assert (record.verdict, verdicts(record, "latency_ms"), record.listened) == (verdict, [verdict], False)
    assert "held" not in {check.verdict for check in record.checks}
    assert {turn.text for turn in record.turns_of("agent")} == {None}


def test_a_mute_agent_breaks_without_being_transcribed(tmp_path):
    record = call(tmp_path, lambda far: far.say("Hello, how can I help?"), recognise=0)
    assert (record.verdict, record.stopped.cause) == ("broken", "silent")


@pytest.mark.parametrize("recognise", [0, 1])
def test_a_tone_that_passed_for_a_reply_neither_holds_nor_blames(tmp_path, recognise):
    record = call(tmp_path, replying(2.5, tone(1, 440, 480)), recognise=recognise)
    assert (record.verdict, record.stopped.cause) == ("not_judged", "fault")
    assert "took another sound" in record.stopped.reason


@given(st.lists(st.integers(1, 9000), max_size=12), st.sampled_from([0, 0.004]))
def test_energy_finds_the_same_sounds_however_the_stream_is_cut(cuts, hiss):
    sound = np.random.default_rng(0).normal(0, hiss, 48_000).astype(np.float32)
    for start, length in ((8000, 4000), (13_600, 2400), (24_000, 160), (32_000, 8000)):
        sound[start : start + length] += tone(length / 8000, 500).samples
    finder = EnergyDetector(8000)
    for block in np.split(sound, np.cumsum([2000, *cuts])):
        finder.feed(block)
    assert [(span.start_ms, span.end_ms) for span in finder.spans] == [(1000, 2000), (4000, 5000)]
    assert not finder.speaking


def test_an_overloaded_clock_is_reported_and_its_timings_are_not_judged(tmp_path):
    async def behave(far):
        await far.say("Hello, how can I help?")
        for _ in GOLDEN["input"]:
            await far.pause_after_caller(0.8)
            asyncio.get_running_loop().stall(0.12)
            await far.say("We close at ten.")

    events = []
    record = call(tmp_path, behave, events=events)
    assert verdicts(record, "latency_ms") == ["not_judged"] and record.verdict == "not_judged"
    assert [event.facts["late_ms"] >= 100 for event in events if event.type == "overloaded"] == [True, True]


def test_an_ended_sip_call_leaves_nothing_for_the_collector(tmp_path):
    async def placed(address):
        plan = CallPlan(
            Target(address, "id"), LinePlan.of(Line(), SeededRandom(), 8000), tmp_path / "call.wav", True
        )
        phone = await LocalPhoneFactory().phone(plan, lambda event: None)
        await phone.dial()
        await phone.wait(300)
        await phone.hang_up()

    def alive():
        return {id(each) for each in gc.get_objects() if type(each) in (LocalPhone, Inbound, UacSession)}

    with sipp(tmp_path, calls=1) as agent:
        gc.collect()
        gc.disable()
        before = alive()
        try:
            asyncio.run(placed(agent.address))
            assert alive() <= before
        finally:
            gc.enable()


def test_the_benchmark_runs_small(tmp_path):
    program("sipp", "sip-tester")
    samples, run = crowd.measure(tmp_path, crowd.ROWS["g711"], calls=20, at_once=20, steps=1, percent=0)
    assert max(sample.live for sample in samples) > 16 and len(run["calls"]) == 20
    assert not any(call["listened"] or call["verdict"] == "held" for call in run["calls"])
    assert all(
        call["line"]["delivered"]["packets_lost"] and call["received"]["packets"] for call in run["calls"]
    )


@pytest.mark.parametrize(("slow_s", "verdict"), [(0, "broken"), (8, "not_judged")])
def test_an_agent_that_we_kept_waiting_is_not_blamed_for_hanging_up(tmp_path, slow_s, verdict):
    async def impatient(far):
        await far.say("Hello, how can I help?")
        await asyncio.sleep(7)
        return "hang up"

    async def understand(*_):
        await asyncio.sleep(slow_s)
        return "hello"

    async def placed():
        async with answering(impatient) as target:
            runner = runner_of(tmp_path)
            runner.media[1].transcribe_reply = understand
            return await place(case_of(target, GOLDEN | {"when": {"asked": "name", "say": "Dana."}}), runner)

    record = virtual.run(placed())
    assert (record.stopped.cause, record.verdict) == ("hung_up", verdict)
