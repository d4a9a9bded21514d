import asyncio
import json
from pathlib import Path

import pytest

from linesim.caller.policies import LlmPolicy
from linesim.llm.model import ModelResponse
from linesim.runs.agents import Agent
from linesim.runs.personas import PersonaConfig
from linesim.scenarios.persona import Persona
from linesim.transports.text import TextResponse
from tests.support import virtual
from tests.support.far_end import KnowingRecogniser, answering, place, planner_of, runner_of
from tests.support.menus import SpokenMenu, TextMenu
from tests.support.records import check
from tests.support.trades import call_in_text, transcript

BANK = {
    "": "For your balance, press 1. For cards, press 2. To close your account, press 3. For anything else, press 4.",
    "1": "Please enter your account number, followed by the pound key.",
    "112345678#": "You entered 12345678. If this is correct, press 1. If not, press 2.",
    "112345678#1": "Now enter the last four digits of your phone number.",
    "112345678#10134": "Your balance is 200 dollars. To repeat, press 9. For an operator, press 0.",
    "2": "For a lost card, press 1. To cancel a card, press 2. For an operator, press 0.",
    "21": ("Your card is blocked. Goodbye.", "hang up"),
    "20": ("Our offices are shut. Goodbye.", "hang up"),
    "3": ("Your account is closed. Goodbye.", "hang up"),
    "4": ("Our offices are shut. Goodbye.", "hang up"),
}
FACTS = {"account number": "1234 5678", "phone": "415 555 0134"}


def call(goal, says, states=BANK, facts=FACTS):
    menu = TextMenu(states)

    class MenuAgent:
        async def answer(self, request):
            reply = menu.answer(request.messages[-1].content, request.call_id)
            return TextResponse(reply["text"], hangs_up=reply["hang_up"])

    record = call_in_text(MenuAgent(), goal, facts, expect={"says": says})
    return record, [step.dtmf for step in record.golden.input if step.dtmf]


@pytest.mark.parametrize(
    ("goal", "says", "keys"),
    [
        ("Check my balance.", "200 dollars", ["1", "12345678#", "1", "0134"]),
        ("I have lost my card.", "blocked", ["2", "1"]),
        ("Close my account.", "closed", ["3"]),
        ("Ask about a mortgage.", "shut", ["4"]),
        ("Ask about my account.", "shut", ["4"]),
    ],
)
def test_the_persona_keys_its_way_to_its_goal(goal, says, keys):
    record, pressed = call(goal, says)
    assert (pressed, record.verdict) == (keys, "held"), transcript(record)


def test_a_number_that_is_read_back_wrong_is_not_confirmed():
    states = BANK | {"112345678#": "You entered 12345699. If this is correct, press 1. If not, press 2."}
    assert call("Check my balance.", "200 dollars", states)[1] == ["1", "12345678#", "2"]


@pytest.mark.parametrize(
    ("goal", "changes", "facts", "reason"),
    [
        ("Ask about a mortgage.", {}, FACTS, 'pressed 4, "for anything else"'),
        ("Ask about a mortgage.", {"": "For sales, press 1."}, FACTS, "could not press a key"),
        ("Check my balance.", {}, {"name": "Ana"}, "did not enter your account number"),
        ("Check my balance.", {"112345678#": ("That is not right.", "1")}, FACTS, "asked again to enter"),
        (
            "Check my balance.",
            {"": "For a loan balance, press 5. For a card balance, press 6."},
            FACTS,
            "pressed 5",
        ),
    ],
)
def test_the_agent_is_not_blamed_when_the_persona_could_not_choose(goal, changes, facts, reason):
    record, _ = call(goal, "200 dollars", BANK | changes, facts)
    assert record.verdict == "not_judged" and reason in check(record, "conduct").reason, transcript(record)
    assert "12345678" not in check(record, "conduct").reason


@pytest.mark.parametrize("state", ["", ("Your card is fine. Goodbye.", "hang up"), ("Invalid option.", "2")])
def test_the_agent_is_blamed_after_keys_that_are_sure(state):
    record, _ = call(
        "I have lost my card.", "blocked", {**BANK, "2": "For a lost card, press 1.", "21": state}
    )
    assert record.verdict == "broken", transcript(record)


def test_the_persona_speaks_to_an_agent_behind_a_menu():
    states = {
        "": "For bookings, press 1.",
        "1": "What is your name?",
        "1My name is Ana.": ("Booked. Goodbye.", "hang up"),
    }
    record, _ = call("Book a table.", "booked", states, {"name": "Ana"})
    assert record.verdict == "held", transcript(record)


def test_a_spoken_menu_is_heard_past_its_pause(tmp_path):
    hours = "We open at nine on every day of the week, and we close late in the evening."
    parts = ["For anything else, press 1.", 2.6, "For the opening hours of all our shops, press 2."]
    menu = SpokenMenu({"": parts, "2": (hours, "hang up")})

    async def scenario():
        persona = Persona(name="p", goal="What are your opening hours?", expect={"says": "nine"})
        config = PersonaConfig(persona, Path("p.yaml"), None, 15, judge_goal=False)
        async with answering(menu.behave) as target:
            (case,) = planner_of(Agent("far", target, None)).cases([config.loaded], config)
            return await place(case, runner_of(tmp_path, KnowingRecogniser(*menu.sentences)))

    record = virtual.run(scenario())
    assert (menu.keys, record.verdict) == (["2"], "held"), transcript(record)


def test_a_model_presses_keys_but_invents_no_number():
    class Model:
        name, replies = "stand-in", iter(["9999#", "two", "1234 #"])

        async def ask(self, request):
            assert "press" in request.schema["required"]
            return ModelResponse(
                json.dumps({"say": "", "press": next(self.replies), "hang_up": False}), "done"
            )

    policy = LlmPolicy(Persona(name="p", goal="Check my balance.", facts={"PIN": "1234"}), Model())
    utterance = asyncio.run(policy.reply("Enter your PIN."))
    assert (utterance.text, utterance.is_keys) == ("1234#", True)
