"""An agent that calls an answering machine or a call screener, over SIP."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from linesim.audio.files import read_channel, wav_bytes
from linesim.clock import ticker
from linesim.errors import LinesimError
from linesim.judges.cut_words import may_be_cut_by_us
from linesim.scenarios.load import load_goldens
from linesim.transports.connection import Target
from linesim.transports.sip.connect import connect
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import (
    FarEnd,
    KnowingRecogniser,
    agent_speech,
    case_of,
    place,
    runner_of,
    verdicts,
)
from tests.support.records import check

HELLO, READY = "Hello?", "Your order is ready to collect."
WHO = "This is the Golden Dragon, calling about the order that you placed."
LONG = f"{WHO} We will keep it warm for you in the kitchen, until we close the restaurant tonight."
LINES = (HELLO, READY, WHO, LONG)


def called(folder, behave, golden, recogniser=None):
    port = free_port()

    async def agent():
        await asyncio.sleep(1)
        far = FarEnd(connect(Target(f"sip:person@127.0.0.1:{port}", "")))
        try:
            await far.answer()
            await behave(far)
        finally:
            ticker().remove(far)
            await far.call.close()

    async def scenario():
        case = case_of(Target(f"answer:127.0.0.1:{port}", ""), golden)
        runner = runner_of(folder, recogniser or KnowingRecogniser(*LINES))
        return (await asyncio.gather(place(case, runner), agent()))[0]

    return virtual.run(scenario())


def voicemail(expect=None, **machine):
    return {"pickup": "voicemail", "voicemail": machine, "expect": expect or {"says": "ready"}}


def leaves(message=READY, first=None, after_s=1):
    """Return an agent that says `first` over the greeting, and its message after a silence of `after_s`."""

    async def behave(far):
        if first is not None:
            await far.caller_starts()
            await far.say(first)
        await far.pause_after_caller(after_s)
        await far.say(message)
        await asyncio.sleep(0.3)

    return behave


@pytest.mark.parametrize("beep", [True, False])
@pytest.mark.parametrize(("first", "verdict"), [(None, "held"), (HELLO, "held"), (READY, "broken")])
def test_only_a_hello_may_come_before_the_recording(tmp_path, beep, first, verdict):
    record = called(tmp_path, leaves(first=first), voicemail(beep=beep))
    assert (record.verdict, verdicts(record, "beep"), verdicts(record, "says")) == (
        verdict,
        [verdict],
        ["held"],
    )


@pytest.mark.parametrize("heard", ["", HELLO])
def test_a_message_before_the_beep_that_the_recogniser_lost_does_not_hold(tmp_path, heard):
    recogniser = SimpleNamespace(name="poor", transcribe=lambda audio, **_: heard)
    record = called(tmp_path, leaves(first=WHO), voicemail({"ended_by": "agent"}, length="9s"), recogniser)
    assert verdicts(record, "beep") == ["not_judged"]


def test_an_agent_that_takes_a_pause_for_the_end_of_the_greeting(tmp_path):
    golden = voicemail(greeting="This is Dana. [pause 5s] Leave a message.")
    record = called(tmp_path, leaves(), golden)
    assert check(record, "beep").reason.startswith("the agent began its message at 0:03, and hung up at 0:0")
    assert verdicts(record, "says") == ["broken"]


def test_a_message_that_runs_across_the_beep_is_timed(tmp_path):
    record = called(
        tmp_path, leaves(LONG), voicemail({"ended_by": "agent"}, greeting="This is Dana.", length="4s")
    )
    assert record.verdict == "broken" and " s before the beep ended at 0:06" in check(record, "beep").reason
    _, message = record.turns_of("agent")
    assert may_be_cut_by_us(record, message, "start", message.start_ms)


def test_a_golden_that_does_not_describe_the_machine_keeps_its_verdict(tmp_path):
    record = called(tmp_path, leaves(first=READY), {"pickup": "voicemail", "expect": {"says": "ready"}})
    assert (record.verdict, verdicts(record, "beep")) == ("held", ["broken"])


@pytest.mark.parametrize("length_s", [2, 12])
def test_the_beep_has_its_time_pitch_and_duration(tmp_path, length_s):
    golden = voicemail(length=f"{length_s}s", beep={"pitch": "850Hz", "duration": "300ms"})
    record = called(tmp_path, leaves(after_s=5), golden)
    greeting = record.turns[0]
    assert greeting.end_ms - greeting.start_ms == pytest.approx(1000 * length_s + 300, abs=60)
    beep = read_channel(tmp_path / record.recording, 0, greeting.end_ms - 250, greeting.end_ms - 50)
    assert np.abs(np.fft.rfft(beep.samples, beep.rate)).argmax() == pytest.approx(850, abs=5)
    assert record.verdict == "held"


def test_with_no_beep_the_words_end_at_the_length(tmp_path):
    (tmp_path / "greeting.wav").write_bytes(wav_bytes(agent_speech(WHO)))
    golden = voicemail(greeting={"play": str(tmp_path / "greeting.wav")}, length="9s", beep=False)
    record = called(tmp_path / "run", leaves(), golden)
    assert record.turns[0].end_ms - record.turns[0].start_ms == pytest.approx(9000, abs=60)
    assert record.verdict == "held"


def test_the_machine_hangs_up_at_its_limit(tmp_path):
    record = called(tmp_path, leaves(LONG), voicemail({"says": "tonight"}, limit="3s"))
    assert record.duration_ms - record.turns[0].end_ms == pytest.approx(3000, abs=100)
    assert (record.ended_by, verdicts(record, "says")) == ("caller", ["broken"])
    assert "still speaking when the machine hung up" in check(record, "beep").reason


def test_a_full_mailbox_records_nothing_and_hangs_up(tmp_path):
    async def behave(far):
        await far.pause_after_caller(0.5)
        await far.say(READY)
        await far.inbound.ended.wait()

    record = called(tmp_path, behave, voicemail({"silent": True, "says": "ready"}, full=True))
    assert "mailbox is full" in record.turns[0].text and record.turns_of("agent")
    assert (record.ended_by, verdicts(record, "silent"), verdicts(record, "says")) == (
        "caller",
        ["held"],
        ["broken"],
    )


def screened(answer, greeting):
    async def behave(far):
        for line in (answer, greeting, READY):
            await far.pause_after_caller(1)
            if line is None:
                break
            await far.say(line)
        await far.inbound.ended.wait()

    return behave


SCREENER = {"pickup": "screener", "screener": {"expect": {"says": "Golden Dragon"}}}


@pytest.mark.parametrize(("answer", "greeting", "verdict"), [(WHO, HELLO, "held"), (HELLO, WHO, "broken")])
def test_the_answer_to_a_screener_is_judged_apart_from_the_greeting(tmp_path, answer, greeting, verdict):
    golden = SCREENER | {"input": ["Go on."], "expect": {"says": "ready"}}
    record = called(tmp_path, screened(answer, greeting), golden)
    assert [turn.text for turn in record.turns[1:]] == [answer, "Hello?", greeting, "Go on.", READY]
    assert (record.verdict, verdicts(record, "says")) == (verdict, [verdict, "held"])


def test_what_only_the_screener_heard_is_no_greeting(tmp_path):
    golden = SCREENER | {"input": ["Go on."], "expect": {"greeting": {"says": "Golden Dragon"}}}
    assert called(tmp_path, screened(WHO, HELLO), golden).verdict == "broken"


@pytest.mark.parametrize(("answer", "reason"), [(None, "did not answer the screener"), (WHO, "no greeting")])
def test_silence_to_the_screener_or_to_the_person_breaks(tmp_path, answer, reason):
    record = called(tmp_path, screened(answer, None), SCREENER | {"input": ["Go on."]})
    assert record.verdict == "broken" and reason in check(record, "completed").reason


def test_a_screener_with_no_steps_declines(tmp_path):
    async def behave(far):
        await leaves(WHO)(far)
        await far.inbound.ended.wait()

    record = called(tmp_path, behave, {"pickup": "screener", "expect": {"says": "Golden Dragon"}})
    assert (record.verdict, record.ended_by, len(record.turns)) == ("held", "caller", 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input: [Hi.]\nvoicemail: {full: true}", '2: "voicemail" goes with "pickup: voicemail"'),
        ("pickup: voicemail\nvoicemail: {full: true, limit: 5s}", "a full mailbox does not beep or record"),
        ("pickup: voicemail\nvoicemail: {beep: loud}", "write true, false, or a tone"),
        (
            "pickup: voicemail\nvoicemail: {beep: {pitch: 9000}}",
            '"pitch" should be less than or equal to 3400',
        ),
        ("pickup: voicemail\nvoicemail: {length: 8}", '"length"'),
        ("pickup: screener\nscreener: {expect: {say: bank}}", 'Did you mean "says"?'),
    ],
)
def test_a_mistake_in_a_machine_is_named(tmp_path, text, message):
    (tmp_path / "machine.yaml").write_text(text)
    with pytest.raises(LinesimError) as raised:
        load_goldens([tmp_path / "machine.yaml"])
    assert message in str(raised.value)
