"""Tests that each fault of the demo agent's voice does what the manual says, without any judge."""

import asyncio

import numpy as np
import pytest

from linesim.audio.levels import active_level_dbov, at_speech_level
from linesim.audio.samples import Audio
from linesim.demo.audio_faults import AUDIO_FAULTS, spoil_audio
from linesim.demo.dialogue import Dialogue
from linesim.demo.faults import FAULTS, FAULTS_WITH_STRENGTH, STRENGTHS, parse_faults, strength_of
from linesim.demo.language import Prompt
from linesim.errors import LinesimError
from tests.demo.phone import greeted, hum
from tests.support.virtual import run

REPLY = at_speech_level(hum(3))


def spoiled(name, strength=2, seed=0, reply=REPLY):
    return spoil_audio(reply, name, strength, np.random.default_rng(seed), at_speech_level(hum(2)))


def test_a_fault_has_one_strength_from_one_to_three():
    faults = parse_faults(["gaps", "gaps=2", "faint=3"])
    assert [strength_of(name, faults) for name in ("gaps", "faint", "static")] == [2, 3, 0]
    assert FAULTS["faint=3"] == FAULTS["faint"] and AUDIO_FAULTS.keys() <= FAULTS_WITH_STRENGTH.keys()


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (["gaps=4"], "give a strength of 1, 2 or 3"),
        (["gaps="], "give a strength of 1, 2 or 3"),
        (["mute=2"], '"mute" has no strength'),
        (["gap=2"], 'Did you mean "gaps"'),
        (["gaps", "gaps=3"], "more than one strength"),
    ],
)
def test_a_wrong_strength_is_refused(faults, message):
    with pytest.raises(LinesimError, match=message):
        parse_faults(faults)


@pytest.mark.parametrize("name", AUDIO_FAULTS)
def test_each_strength_differs_and_the_same_seed_gives_the_same_samples(name):
    before = REPLY.samples.copy()
    versions = [spoiled(name, strength).samples for strength in STRENGTHS]
    assert len({samples.tobytes() for samples in (before, *versions)}) == 4
    assert np.array_equal(spoiled(name).samples, versions[1]) and np.array_equal(REPLY.samples, before)
    assert all(samples.dtype == np.float32 and np.abs(samples).max() <= 1 for samples in versions)
    assert spoiled(name, 3, reply=at_speech_level(hum(0.2))).samples.any()


@pytest.mark.parametrize(
    ("name", "duration_s"),
    [("plays-slow", 6), ("plays-fast", 1.5), ("cut-start", 2.6), ("cut-end", 2.6), ("says-twice", 6.3)],
)
def test_the_default_strength_changes_the_length(name, duration_s):
    assert spoiled(name).duration_s == pytest.approx(duration_s, abs=0.01)


def test_gaps_lose_no_sample_and_depend_on_the_seed():
    first, second = (spoiled("gaps", seed=seed).samples for seed in (1, 2))
    assert np.array_equal(first[first != 0], REPLY.samples[REPLY.samples != 0])
    assert len(first) != len(second) and len(first) > 1.2 * len(REPLY.samples)


@pytest.mark.parametrize(("fault", "dbov"), [("faint=1", -45), ("hold-music", -30)])
def test_the_level_reaches_the_caller(tmp_path, fault, dbov):
    async def scenario():
        async with greeted(tmp_path, "When do you close?", faults=[fault]) as phone:
            await phone.say(hum(1))
            await asyncio.sleep(1 if fault == "faint=1" else 40)
            phone.take()
            await asyncio.sleep(8)
            return active_level_dbov(Audio(phone.take(), 8000))

    assert run(scenario()) == pytest.approx(dbov, abs=1.5)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("markup", "We open at eleven, and we close at **ten**. Anything else?"),
        ("wrong-language", "Abrimos a las once y cerramos a las diez."),
        ("same-reply", Prompt.CHOICES),
        ("hold-silence", "One moment."),
        ("cut-start", "We open at eleven, and we close at ten. Anything else?"),
    ],
)
def test_the_log_has_the_text_that_the_agent_meant_to_say(tmp_path, fault, said):
    async def scenario():
        async with greeted(tmp_path, "When do you close?", faults=[fault]) as phone:
            assert await phone.ask(hum(1))
        return phone.logged("said")

    assert run(scenario()) == [Prompt.WELCOME, said]


@pytest.mark.parametrize(("strength", "counts"), [(1, [0, 1, 1, 0]), (2, [0, 2, 0, 0]), (3, [0, 3, 0, 0])])
def test_repeats_tool_calls_a_tool_again(strength, counts):
    dialogue = Dialogue(parse_faults([f"repeats-tool={strength}"]))
    lines = ("A gift card, please.", "Yes.", "Thank you.", "Goodbye.")
    assert [len(dialogue.reply(line).tools) for line in lines] == counts
