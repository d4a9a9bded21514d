import asyncio
from pathlib import Path

import pytest

from linesim.runs.agents import Agent
from linesim.runs.personas import PersonaConfig
from linesim.scenarios.persona import Persona
from tests.support import virtual
from tests.support.far_end import KnowingRecogniser, answering, place, planner_of, runner_of
from tests.support.records import check
from tests.support.trades import transcript

HELLO = "How can I help?"
NAME = "Certainly, may I have your full name, please?"
WAIT = "Please hold on a moment."
BOOKED = "Thank you very much, your appointment is booked for next week with the doctor."
VAGUE = "Lovely, that is in the hands of the doctor and all her many colleagues from here on, my dear friend."
FAREWELL = "Goodbye."


def call(folder, replies, *, turns=15, says="booked", ends=None):
    """Each reply is a list of sentences and of pauses in seconds."""

    async def behave(far):
        await far.say(HELLO)
        for reply in replies:
            await far.pause_after_caller(0.8)
            for part in reply:
                await (far.say(part) if isinstance(part, str) else asyncio.sleep(part))
        return ends

    async def scenario():
        persona = Persona(name="p", goal="Book a visit.", facts={"name": "Ana"}, expect={"says": says})
        config = PersonaConfig(persona, Path("p.yaml"), None, turns, judge_goal=False)
        spoken = {part for reply in replies for part in reply if isinstance(part, str)}
        async with answering(behave) as target:
            (case,) = planner_of(Agent("far", target, None)).cases([config.loaded], config)
            return await place(case, runner_of(folder, KnowingRecogniser(HELLO, *spoken)))

    return virtual.run(scenario())


def test_a_goal_that_is_met_after_a_hold_on_the_last_turn_holds(tmp_path):
    record = call(tmp_path, [[NAME], [WAIT, 5, BOOKED]], turns=2)
    assert record.verdict == "held" and record.out_of_turns, transcript(record)
    assert record.duration_ms > record.turns[-1].end_ms


def test_a_call_that_is_cut_short_by_its_turns_says_when(tmp_path):
    record = call(tmp_path, [[NAME]], turns=1)
    assert record.verdict == "not_judged", transcript(record)
    assert check(record, "conduct").reason.startswith("at turn 1 (0:0")


def test_a_slow_reply_to_the_goodbye_is_heard(tmp_path):
    record = call(tmp_path, [[BOOKED], [5, FAREWELL]])
    assert (record.verdict, record.turns[-1].text) == ("held", FAREWELL), transcript(record)


@pytest.mark.parametrize("ends", [None, "hang up"])
def test_an_agent_that_has_finished_owes_a_thank_you_no_reply(tmp_path, ends):
    record = call(tmp_path, [[NAME], [VAGUE, 2.5]], says="doctor", ends=ends)
    assert record.verdict == "held", transcript(record)


def test_an_agent_that_stays_on_hold_breaks(tmp_path):
    record = call(tmp_path, [[NAME], [WAIT]])
    assert (record.verdict, record.stopped.cause) == ("broken", "on_hold"), transcript(record)


def test_an_agent_may_repeat_a_question_that_the_persona_cannot_answer(tmp_path):
    record = call(tmp_path, [["Could you tell me your zip code?"]] * 5)
    assert record.verdict == "not_judged", transcript(record)
    assert check(record, "delivery").cause is None
