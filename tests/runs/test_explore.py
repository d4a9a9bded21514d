import asyncio
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from linesim.config.spec import RunSpec
from linesim.generation.menu_drafts import write_menu_drafts
from linesim.record.menu import MenuNode
from linesim.record.reader import find_run, open_run
from linesim.reports.markdown import render_markdown
from linesim.runs.agents import Agent
from linesim.runs.modes.explore.mode import ExploreMode
from linesim.runs.transcription import Transcriber
from linesim.scenarios.load import load_goldens
from linesim.speech.recognisers import Recognisers
from linesim.transports.sip.dialog import AuthenticatedRequest
from tests.support import virtual
from tests.support.far_end import KnowingRecogniser, answering, place, planner_of, project_of, runner_of, tone
from tests.support.menus import SpokenMenu, TextMenu

MAIN = "For billing, press 1. For opening hours, press 2. For an operator, press 0."
SHOP = {
    "": MAIN,
    "1": "For your balance, press 1. To close your account, press 2. To repeat, press 9. "
    "For the main menu, press star.",
    "11": "Please enter your PIN, followed by pound.",
    "12": ("Your account is closed.", "hang up"),
    "19": ("", "1"),
    "1*": ("", ""),
    "2": ("We open at nine on weekdays. Goodbye.", "hang up"),
    "0": "Please hold while I connect you.",
}


@pytest.fixture
def explore(project, monkeypatch):
    def run(states, *arguments):
        menu = states if isinstance(states, TextMenu) else TextMenu(states)
        monkeypatch.setitem(sys.modules, "the_menu", SimpleNamespace(answer=menu.answer))
        project.write("linesim.toml", '[agents.ivr]\nwritten = "python:ivr:answer"')
        project.write(
            "ivr.py",
            "import sys\ndef answer(text, call_id): return sys.modules['the_menu'].answer(text, call_id)",
        )
        done = project.run("explore", "--json", *arguments)
        root = MenuNode.model_validate(json.loads(done.out)["menu"]) if done.out else MenuNode()
        nodes = {node.keys: node for node in root.walk()}
        return SimpleNamespace(status=done.status, shown=done.err, nodes=nodes, keys=menu.keys)

    return run


def outcomes(nodes):
    return {keys: node.outcome for keys, node in nodes.items()}


def confirm_drafts():
    for file in Path("goldens/drafts").iterdir():
        file.write_text(file.read_text().replace("draft: true\n", ""))


def results(project):
    return {result["name"]: result["verdict"] for result in project.judged("test").results}


def test_a_menu_is_walked_with_one_call_for_each_path(explore, project):
    run = explore(SHOP)
    assert outcomes(run.nodes) == {
        "": "menu",
        "1": "menu",
        "11": "data",
        "12": "not_pressed",
        "19": "loop",
        "1*": "loop",
        "2": "ending",
        "0": "transfer",
    }
    assert (run.status, run.keys) == (0, ["11", "19", "1*", "2", "0"])
    assert "│  └─ * for the main menu: loop (back to the first menu)" in run.shown
    assert "└─ 0 for an operator: transfer" in project.run("runs", "show", "last").out


def test_drafts_hold_against_the_same_menu_and_break_when_a_key_leads_elsewhere(explore, project):
    explore(SHOP)
    assert set(results(project).values()) == {"skipped"}
    confirm_drafts()
    assert results(project) == dict.fromkeys(
        ["menu-0", "menu-1-1", "menu-1-9", "menu-1-star", "menu-2"], "held"
    )
    explore(SHOP | {"1*": ("", "1"), "2": ("", "")}, "--no-drafts")
    assert {name for name, verdict in results(project).items() if verdict != "held"} == {
        "menu-1-star",
        "menu-2",
    }


def test_no_draft_replaces_a_file_or_takes_a_goldens_name(explore, project):
    project.write("goldens/drafts/menu-0.yaml", "name: mine\ninput: Hi")
    project.write("goldens/other.yaml", "name: menu-2\ninput: Hi")
    explore(SHOP)
    assert Path("goldens/drafts/menu-0.yaml").read_text() == "name: mine\ninput: Hi"
    assert len({each.golden.name for each in load_goldens([Path("goldens")])}) == 7


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("", "silence"),
        (("", "hang up"), "hangs up without a word"),
        (("That is not a valid option.", ""), "not a valid option"),
        (("", ""), "the same menu plays again"),
        (("Sorry, I don't understand that. Please try again.", ""), "the same menu plays again"),
        (("An application error has occurred. Goodbye.", "hang up"), "application error"),
    ],
)
def test_a_dead_end_is_met_twice_and_its_draft_breaks_until_it_is_mended(explore, project, state, reason):
    run = explore(SHOP | {"2": state})
    assert (run.status, run.nodes["2"].outcome, run.keys.count("2")) == (1, "dead_end", 2)
    assert reason in run.nodes["2"].reason
    confirm_drafts()
    assert results(project)["menu-2"] == "broken"
    explore(SHOP, "--no-drafts")
    assert results(project)["menu-2"] == "held"


def test_a_message_before_the_menu_comes_again_is_no_dead_end(explore):
    run = explore(SHOP | {"2": ("Our shops welcome visitors all week.", "")})
    assert (run.status, run.nodes["2"].reason) == (0, "a message, then this menu")


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ("The lift is not in service on Sundays.", "loop"),
        ("Parking is not an option on Sundays.", "loop"),
        ("We have not received any reports of closures.", "loop"),
        ("We are closed.", "loop"),
        ("Closed.", "unknown"),
    ],
)
def test_a_short_or_negative_message_is_no_dead_end(explore, words, outcome):
    assert explore(SHOP | {"2": (words, "")}).nodes["2"].outcome == outcome


def test_another_time_of_day_does_not_hide_a_dead_end(explore):
    run = explore(SHOP | {"": f"It is 10:41. {MAIN}", "2": f"It is 11:02. {MAIN}"})
    assert run.nodes["2"].outcome == "dead_end"


def test_no_answer_is_given_to_a_request_for_consent(explore):
    consent = "You are about to cancel your booking. Press 1 to finish. Press 2 to go back."
    run = explore(SHOP | {"2": consent, "22": ("", "")})
    assert (run.nodes["21"].outcome, "21" in run.keys, "22" in run.keys) == ("not_pressed", False, True)


def test_a_queue_that_offers_keys_is_a_transfer(explore):
    run = explore(SHOP | {"0": "All of our staff are busy. To hear the news while you wait, press 1."})
    assert (run.nodes["0"].outcome, run.keys[-1]) == ("transfer", "0")


def test_keys_that_never_have_an_effect_are_no_dead_ends(explore):
    run = explore({"": MAIN})
    assert (run.status, run.keys) == (2, ["1", "2", "0"])
    assert "may not be receiving them" in run.nodes["1"].reason


def test_no_key_is_pressed_in_a_menu_that_has_changed(explore):
    class Changing(TextMenu):
        def answer(self, text, call_id):
            if self.calls and call_id not in self.calls:
                self.states = self.states | {"": MAIN.replace("For opening hours", "To donate")}
            return super().answer(text, call_id)

    run = explore(Changing({"": MAIN, "1": ("Goodbye.", "hang up"), "0": SHOP["0"]}))
    assert (run.status, run.nodes["2"].outcome, "2" in run.keys) == (2, "unknown", False)


@pytest.mark.parametrize(
    ("flag", "keys", "left"),
    [
        ("--depth=1", ["1", "2", "0"], "deeper than --depth 1"),
        ("--max-calls=2", ["11", "19"], "--max-calls 2 was reached"),
    ],
)
def test_what_a_limit_leaves_is_shown_and_is_no_pass(explore, project, flag, keys, left):
    run = explore(SHOP, flag)
    assert (run.status, run.keys, run.nodes["1*"].reason) == (2, keys, left)
    assert left in render_markdown(open_run(find_run(project.folder, "last")))


def test_a_committing_choice_is_pressed_only_when_it_is_named(explore):
    run = explore(SHOP, "--press", "1-2", "--avoid", "Operator")
    assert (run.nodes["12"].outcome, run.nodes["0"].outcome, "0" in run.keys) == (
        "ending",
        "not_pressed",
        False,
    )


@pytest.mark.parametrize("greeting", ["How can I help?", ""])
def test_an_agent_with_no_menu_is_called_once(explore, greeting):
    run = explore({"": greeting})
    assert (run.status, run.keys, run.nodes[""].reason) == (2, [""], "no keypad menu was heard")
    assert not Path("goldens").exists()


def test_the_agents_words_stay_text(explore):
    words = "\x1b[2J[bold]Card 4111 1111 1111 1111 {{ x }} ${HOME}\ndraft: false"
    run = explore({"": "For {{ news }}, press 1.", "1": (words, "hang up")})
    assert "\x1b" not in run.shown and "[bold]" in run.shown and "4111 1111 1111" not in run.shown
    assert [each.golden.draft for each in load_goldens([Path("goldens")])] == [True]


@pytest.mark.parametrize(
    "arguments",
    [
        ("--press", "billing"),
        ("--avoid", " "),
        ("--agent", "a", "--agent", "b"),
        ("--drafts", "linesim.toml/x"),
    ],
)
def test_a_mistake_is_refused_before_any_call(explore, arguments):
    run = explore(SHOP, *arguments)
    assert (run.status, run.keys) == (2, []) and run.shown.startswith("error: ")


FIRST, SECOND = "For billing, press 1.", "For the opening hours of all our shops, press 2."
HOURS, HOLD = (
    "We open at nine on every day of the week, and we close late in the evening.",
    "Please hold while I connect you to one of the people in the billing department of our head office "
    "in the north of the country.",  # The stand-in recogniser knows it by its length, even when it is cut short.
)
SPOKEN = {"": [FIRST, 2.5, SECOND], "1": (HOLD, "hang up"), "2": (HOURS, "hang up")}


def explore_spoken(folder, menu, recognisers=None, then=None):
    async def scenario():
        mode = ExploreMode(RunSpec(mode="explore", voice=True, agents=["demo"]), project_of())
        runner = runner_of(folder / "run", recognisers or KnowingRecogniser(*menu.sentences), plan=mode.plan)
        menu.runner = runner
        async with answering(menu.behave) as target:
            planner = planner_of(Agent("far", target, None))
            runner.workload = mode.prepare(planner)
            runner.store.create = lambda: None
            run = await runner.run(mode)
            nodes = {node.keys: node for node in runner.store.load_run().menu.walk()}
            return run, nodes, then and await then(folder, mode.root, planner, runner)

    return virtual.run(scenario())


async def run_drafts(folder, root, planner, runner):
    files = list(write_menu_drafts(root, folder / "drafts", project_of(), is_spoken=True))
    for file in files:
        file.write_text(file.read_text().replace("draft: true\n", ""))
    other = runner_of(folder / "drafted", runner.media[1]._recognisers)
    return [await place(case, other) for case in planner.cases(load_goldens(files))]


def test_a_spoken_menu_is_heard_past_its_pauses_and_its_drafts_hold(tmp_path):
    run, nodes, records = explore_spoken(tmp_path, SpokenMenu(SPOKEN), then=run_drafts)
    assert (run.verdict, outcomes(nodes)) == ("held", {"": "menu", "1": "transfer", "2": "ending"})
    call = json.loads((tmp_path / "run" / "calls" / nodes["1"].call / "call.json").read_text())
    assert call["duration_ms"] - call["turns"][-1]["end_ms"] < 1500
    assert (tmp_path / "run" / call["recording"]).is_file()
    assert [record.verdict for record in records] == ["held", "held"], [record.checks for record in records]
    assert records[0].duration_ms - records[0].turns_of("agent")[-1].end_ms < 1000


def test_a_refer_is_hung_up_on_and_its_draft_expects_the_address(tmp_path):
    async def refer(far):
        session = far.call._session
        fields = [("Refer-To", "<sip:desk@127.0.0.1>")]
        with far.call._endpoint.core():
            AuthenticatedRequest(session._context.transactions, session.dialog, "REFER", fields, b"")

    menu = SpokenMenu({"": FIRST, "1": [refer]})
    run, nodes, (drafted,) = explore_spoken(tmp_path, menu, then=run_drafts)
    assert (run.verdict, nodes["1"].outcome, menu.keys) == ("held", "transfer", ["1", "1"])
    assert nodes["1"].transferred_to == drafted.transferred_to == "sip:desk@127.0.0.1"
    call = json.loads((tmp_path / "run" / "calls" / nodes["1"].call / "call.json").read_text())
    assert call["duration_ms"] - call["turns"][-1]["end_ms"] < 2000 and menu.calls[0].inbound.ended.is_set()
    assert drafted.verdict == "held"


@pytest.mark.parametrize(("second", "outcome"), [(None, "dead_end"), ("For billing, press 9.", "unknown")])
def test_silence_is_a_dead_end_only_if_two_recognisers_heard_the_key_offered(tmp_path, second, outcome):
    menu = SpokenMenu(SPOKEN | {"1": ""})
    other = second and SimpleNamespace(name="other", transcribe=lambda audio, **_: second)
    recognisers = Recognisers(KnowingRecogniser(*menu.sentences), second=lambda language: other)
    _, nodes, _ = explore_spoken(tmp_path, menu, recognisers)
    assert (nodes["1"].outcome, menu.keys.count("1")) == (outcome, 2), nodes["1"].reason


def test_ringing_is_hung_up_on_and_is_no_dead_end(tmp_path):
    menu = SpokenMenu({"": FIRST, "1": [tone(2, 440, 480), 4, HOURS]})
    run, nodes, _ = explore_spoken(tmp_path, menu)
    assert (run.verdict, nodes["1"].text) == ("not_judged", "") and "ringing" in nodes["1"].reason


def test_an_interrupted_run_keeps_what_was_found(tmp_path):
    class Interrupting(SpokenMenu):
        async def behave(self, far):
            if self.calls:
                asyncio.get_running_loop().call_later(1, self.runner.interrupted.set)
            return await super().behave(far)

    run, nodes, _ = explore_spoken(tmp_path, Interrupting(SPOKEN))
    assert (run.exit_status, nodes["1"].outcome, nodes["2"].verdict) == (130, "transfer", "not_judged")


def test_no_key_is_pressed_once_the_menu_has_moved_on(tmp_path, monkeypatch):
    transcribe = Transcriber.transcribe_reply

    async def slowly(*arguments):
        await asyncio.sleep(6)
        return await transcribe(*arguments)

    monkeypatch.setattr(Transcriber, "transcribe_reply", slowly)
    menu = SpokenMenu({"": [FIRST, 4, "To confirm the payment that is now due on your account, press 1."]})
    run, nodes, _ = explore_spoken(tmp_path, menu)
    assert (run.verdict, set(menu.keys), nodes[""].text) == ("not_judged", {""}, FIRST)
