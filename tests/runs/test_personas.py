import asyncio
import json
import os
from pathlib import Path

import pytest

from linesim.caller.rule_policy import RulePolicy
from linesim.config.agent import AgentConfig
from linesim.config.project import Project
from linesim.demo.server import serve_demo_agent
from linesim.runs.agents import build_agent
from linesim.runs.personas import PersonaConfig
from linesim.scenarios.persona import Persona, load_persona
from linesim.speech.engines import DEMO_VOICE
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import place, planner_of, runner_of, voice
from tests.support.models import completion, model_server, ruling
from tests.support.recognition import RECOGNISER, caching_recognisers

ROOT = Path(__file__).parents[2]
SHIPPED = sorted(file.stem for file in (ROOT / "personas").iterdir())


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_persona_reaches_its_goal_in_writing(project, name):
    run = project.judged("simulate", "--persona", name)
    assert run.status == 0 and run.calls[0]["turns"][-1]["text"].endswith("goodbye.")


def test_a_wrong_outcome_breaks_a_persona(project):
    assert project.judged("simulate", "--persona", "hurried", "--fault", "wrong-outcome").checks[
        "outcome"
    ] == ["broken"]


def spoken(folder, name, faults=()):
    persona, events = load_persona(ROOT / "personas" / f"{name}.yaml"), []

    async def scenario():
        project, part = (
            Project.open(ROOT),
            PersonaConfig(persona, ROOT / "personas" / f"{name}.yaml", None, 15, judge_goal=False),
        )
        async with serve_demo_agent(
            "127.0.0.1", {"sip": 0}, folder / "logs", faults, voice(DEMO_VOICE), RECOGNISER
        ) as served:
            agent = build_agent(project, "demo", AgentConfig(spoken=served.addresses["sip"], log=served.log))
            (case,) = planner_of(agent, project).cases([part.loaded], part)
            return await place(case, runner_of(folder, caching_recognisers(), events.append))

    return virtual.run(scenario()), [event.facts["who"] for event in events if event.type == "line"]


def test_a_hurried_persona_really_interrupts_and_reaches_its_goal(tmp_path):
    record, told = spoken(tmp_path, "hurried")
    assert [
        check for check in record.checks if check.decides and check.verdict in ("broken", "not_judged")
    ] == []
    assert any(turn.yield_ms for turn in record.turns) and told[:4] == [
        "agent",
        "caller",
        "heard as",
        "agent",
    ]


def replies(*heard, **persona):
    mind = RulePolicy(Persona(name="p", goal="Book a table.", **persona))
    return [asyncio.run(mind.reply(line)).text for line in ("Welcome.", *heard)][1:]


def test_the_agenda_answers_corrects_repeats_and_leaves():
    asked = [
        "For how many people?",
        "Sorry, could you say that again?",
        "Which day",
        "A table for 40 on Saturday. Is that right?",
    ]
    asked += [
        "Four on Sunday, $20 down. Is that right?",
        "4 on Saturday. Is that right?",
        "Would you like a gift card?",
        "Anything else?",
    ]
    assert replies(*asked, facts={"party size": "four", "day": "Saturday", "phone": "0198"}) == [
        "A party of four.", "A party of four.", "On Saturday, please.", "No. A party of four.",
        "No. On Saturday, please.", "Yes, that's right.", "No, thank you.", "No, that's all. Goodbye.",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("fact", "right", "wrong"),
    [
        ("7:30 pm", ["19:30", "half past seven"], ["7:30 am", "7:15 pm"]),
        ("March 3", ["the third of March, 2027"], ["May 3", "March 13"]),
        (
            "415-555-0134",
            ["+1 415 555 0134", "the number ending in 0134"],
            ["415-555-0143", "one ending in 0143"],
        ),
        ("$12.50", ["twelve dollars and fifty cents"], ["$12.15"]),
        ("jo.lee@example.com", ["jo dot lee at example dot com"], ["joe.lee@example.com"]),
    ],
)
def test_a_read_back_is_checked_by_value(fact, right, wrong):
    for read_back in (*right, *wrong):
        _, answer = replies(
            "What is your detail?", f"I have {read_back}. Is that right?", facts={"detail": fact}
        )
        assert answer.startswith("Yes") == (read_back in right), read_back


def test_a_call_that_is_stuck_on_what_the_persona_does_not_know_is_not_the_agents_fault(project):
    project.write("personas/vague.yaml", "goal: Book a table.\nexpect: {tools: book_table}")
    run = project.judged("simulate", "--persona", "vague", "--turns", 3)
    assert run.status == 2 and run.checks["conduct"] == ["not_judged"]
    assert "Add `party size` to its facts" in " ".join(run.shown.split())


def test_a_persona_with_no_sign_of_its_goal_is_not_a_pass(project):
    project.write("p.yaml", "goal: What time do you close?")
    assert project.judged("simulate", "--persona", "p.yaml").checks["goal"] == ["not_judged"]


def line(text, hang_up=False):
    return completion(json.dumps({"say": text, "hang_up": hang_up}))


def test_a_model_improvises_invents_no_number_and_never_sees_what_the_judges_do(project):
    project.write(
        "p.yaml",
        "goal: Get a call back.\nfacts: {phone: 020 7946 0958}\naccepts_when: SECRET RULE\nexpect: {says: [number]}",
    )
    script = [
        line("Please call me back."),
        line("It is 555 0123."),
        line("It is 020 7946 0958."),
        line("Yes. Goodbye.", True),
    ]
    with (
        model_server(*script) as (player, played),
        model_server(completion(ruling("pass", 1, "call me back"))) as (judge, judged),
    ):
        run = project.judged(
            "simulate",
            "--persona",
            "p.yaml",
            "--llm",
            f"{player}/v1",
            "--judge",
            "--judge-model",
            f"{judge}/v1",
        )
    said = [turn["text"] for turn in run.calls[0]["turns"] if turn["speaker"] == "caller"]
    assert said == ["Please call me back.", "It is 020 7946 0958.", "Yes. Goodbye."]
    assert (run.status, run.checks["rubric"], run.calls[0]["persona_tokens"]["input"]) == (
        0,
        ["held", "held"],
        480,
    )
    assert "phone number" in played[1].json["messages"][-1]["content"]
    assert not any(b"SECRET RULE" in request.body for request in played) and b"SECRET RULE" in judged[1].body


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--persona huried", 'Did you mean "hurried"'),
        ("--persona hurried --turns 41", "--turns"),
        ("--persona hurried --packet-loss 5", "Add --voice"),
        ("--persona hurried --voice --packet-loss 1", "could mean 1% or all"),
        ("--persona hurried --judge", "ANTHROPIC_API_KEY is not set"),
    ],
)
def test_bad_input(project, flags, message):
    done = project.run("simulate", *flags.split())
    assert done.status == 2 and message in done.err


def test_loss_alone_is_read_kindly_and_said_so(project):
    run = project.judged(
        "simulate",
        "--persona",
        "hurried",
        "--voice",
        "--packet-loss",
        "5",
        "--agent",
        f"sip:a@127.0.0.1:{free_port()}",
    )
    asked = run.calls[0]["line"]["asked"]
    assert (
        (asked["packet_loss"], asked["snr_db"]) == (0.05, 15)
        and "read as 5%" in run.shown
        and "television on" in run.shown
    )


def test_listening_says_what_to_install(project):
    project.setenv("PATH", os.devnull)
    done = project.run("simulate", "--persona", "hurried", "--listen")
    assert done.status == 2 and "ffplay, play, aplay, pw-play" in done.err


@pytest.mark.parametrize(("persona", "agent"), [("language: hi", ""), ("", 'language = "es"')])
def test_a_persona_with_no_model_is_refused_in_its_own_or_its_agents_other_language(project, persona, agent):
    project.write("p.yaml", f"goal: Book a table.\n{persona}")
    project.write("linesim.toml", f'[agents.shop]\nwritten = "http://127.0.0.1:9/"\n{agent}')
    done = project.run("simulate", "--persona", "p.yaml")
    assert done.status == 2 and "With no model a persona speaks only English" in done.err
