"""Tests whole calls to the demo agent over SIP and RTP, on injected time."""

import asyncio

import pytest

from linesim.audio.levels import active_level_dbov
from linesim.audio.samples import Audio
from linesim.demo.call import DemoCallLog
from linesim.demo.language import Prompt
from linesim.demo.server import serve_demo_agent
from linesim.errors import LinesimError
from linesim.speech.engines import open_recogniser, open_voice
from tests.demo.phone import RATE, HummingVoice, Phone, ScriptedRecogniser, greeted, hum
from tests.support.virtual import run

ORDER = "Fifteen spring rolls for delivery, please."


def call_and_say(folder, line, *faults):
    async def scenario():
        async with greeted(folder, line, faults=faults) as phone:
            phone.answer = await phone.ask(hum(1))
            phone.agent_hung_up = phone.inbound.hung_up
        return phone

    return run(scenario())


def test_real_speech_over_the_television_becomes_an_order(tmp_path):
    async def scenario():
        async with greeted(tmp_path, recogniser=open_recogniser(), snr_db=12) as phone:
            for line in (ORDER, "Yes, that's right."):
                assert await phone.ask(open_voice().say(line))
        return phone.logged("outcome", "data")

    items = [{"name": "spring_rolls", "qty": 15}]
    assert run(scenario()) == [{"intent": "place_order", "fulfillment": "delivery", "items": items}]


def test_it_answers_at_the_nominal_level_and_logs_the_call(tmp_path):
    phone = call_and_say(tmp_path, "When do you close?")
    assert 0.9 < phone.answer[0] < 1.5
    assert active_level_dbov(Audio(phone.reply, RATE)) == pytest.approx(-26, abs=1)
    assert [event["type"] for event in phone.events()] == ["said", "heard", "timing", "said", "end"]
    assert all(event["at"] > 1e9 for event in phone.events())
    assert phone.inbound.packets_lost == 0 and not phone.agent_hung_up


def test_it_hangs_up_once_its_whole_goodbye_has_played(tmp_path):
    phone = call_and_say(tmp_path, "Goodbye.")
    assert phone.answer[1] - phone.answer[0] == pytest.approx(len(Prompt.GOODBYE) / 16, abs=0.05)
    assert phone.agent_hung_up and phone.events()[-1]["type"] == "end"


def test_mishears_logs_what_it_acts_on(tmp_path):
    phone = call_and_say(tmp_path, ORDER, "mishears")
    assert phone.logged("heard") == [ORDER.replace("Fifteen", "fifty")]
    assert "50 spring rolls" in phone.logged("said")[-1]


def test_deaf_logs_no_word_of_a_short_line(tmp_path):
    phone = call_and_say(tmp_path, "When do you close?", "deaf")
    assert phone.logged("heard") == [""] and Prompt.PARDON in phone.logged("said")[-1]


def test_mute_logs_a_reply_that_never_plays(tmp_path):
    phone = call_and_say(tmp_path, "When do you close?", "mute")
    assert phone.answer is None and Prompt.HOURS in phone.logged("said")[-1]


def test_slow_answers_five_seconds_late(tmp_path):
    assert 5.9 < call_and_say(tmp_path, "When do you close?", "slow").answer[0] < 6.5


def test_drops_disconnects_without_a_reply(tmp_path):
    phone = call_and_say(tmp_path, "When do you close?", "drops")
    assert phone.answer is None and phone.agent_hung_up
    assert phone.logged("said") == [Prompt.WELCOME] and phone.events()[-1]["type"] == "end"


@pytest.mark.parametrize(
    ("text", "seconds", "stops"),
    [("No, wait.", 0.8, True), ("Stop!", 0.3, True), ("Mm-hmm.", 0.4, False), (ORDER, 0.4, False)],
)
def test_it_stops_and_waits_for_an_interruption_and_not_for_a_murmur(tmp_path, text, seconds, stops):
    async def scenario():
        async with greeted(tmp_path, "What are the specials?", text) as phone:
            await phone.say(hum(1))
            await asyncio.sleep(3)
            await phone.say(hum(seconds))
            _, last_sound_s = await phone.listen()
        assert (last_sound_s < 1) == stops and len(phone.logged("said")) == 2

    run(scenario())


def test_a_caller_who_goes_on_while_it_thinks_gets_one_answer(tmp_path, monkeypatch):
    async def slowly(models, audio):
        await asyncio.sleep(1)
        return models._transcribe(audio)

    async def scenario():
        async with greeted(tmp_path, "Fifteen spring rolls", "for delivery.") as phone:
            await phone.say(hum(1))
            await asyncio.sleep(1.5)
            await phone.ask(hum(1))
        return phone.logged("said")

    monkeypatch.setattr("linesim.demo.models.SpeechModels.hear", slowly)
    _, reply = run(scenario())
    assert "15 spring rolls. That's $30, for delivery." in reply


def test_a_recogniser_that_fails_ends_that_call_with_an_error(tmp_path):
    async def scenario():
        async with greeted(tmp_path) as phone:
            assert await phone.ask(hum(1)) is None and phone.inbound.hung_up
        return [event["type"] for event in phone.events()]

    assert run(scenario()) == ["said", "error", "end"]


def test_it_asks_after_a_caller_who_says_nothing_and_then_gives_up(tmp_path):
    async def scenario():
        async with greeted(tmp_path) as phone:
            asked_s, _ = await phone.listen(timeout_s=15)
            await asyncio.wait_for(phone.inbound.ended.wait(), 130)
            assert 9 < asked_s < 11 and phone.inbound.hung_up
            return phone.logged("said")

    assert run(scenario()) == [Prompt.WELCOME, Prompt.STILL_THERE]


def test_flaky_is_mute_on_every_nth_call(tmp_path):
    async def scenario():
        engines, answered = (HummingVoice(), ScriptedRecogniser(*["Hello."] * 4)), []
        async with serve_demo_agent("127.0.0.1", {"sip": 0}, tmp_path, ["flaky=2"], *engines) as served:
            for _ in range(4):
                async with Phone(served) as phone:
                    await phone.listen()
                    answered.append(await phone.ask(hum(1)) is not None)
        return answered

    assert run(scenario()) == [True, False, True, False]


def test_stopping_hangs_up_every_call_and_ends_its_log(tmp_path):
    async def scenario():
        agent = serve_demo_agent("127.0.0.1", {"sip": 0}, tmp_path, (), HummingVoice(), ScriptedRecogniser())
        served = await agent.__aenter__()
        async with Phone(served, "a") as first, Phone(served, "b") as second:
            await asyncio.sleep(1)
            await agent.__aexit__(None, None, None)
            return [(phone.inbound.hung_up, phone.events()[-1]["type"]) for phone in (first, second)]

    assert run(scenario()) == [(True, "end")] * 2


@pytest.mark.parametrize("call_id", ["../outside", "a/b", "..", "a\\b", "a\0", "x" * 300, "", None])
def test_a_call_id_is_never_a_path(tmp_path, call_id):
    (tmp_path / "logs").mkdir()
    DemoCallLog(tmp_path / "logs", call_id).write("end")
    [file] = tmp_path.rglob("*.jsonl")
    assert file.parent.name == "logs" and file.name.startswith("unnamed-")


def test_an_id_used_again_starts_a_fresh_log(tmp_path):
    DemoCallLog(tmp_path, "same").write("end")
    DemoCallLog(tmp_path, "same").write("said", text="Hello.")
    assert '"end"' not in (tmp_path / "same.jsonl").read_text()


def test_a_log_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LinesimError, match="Choose another --log-dir"):
        call_and_say(tmp_path / "file", "Hello.")
