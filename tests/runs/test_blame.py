import json

import pytest

from benchmarks.blame import PLANTS, planted
from linesim.line.conditions import Line
from linesim.record.call import Check
from linesim.runs.modes.blame.diagnosis import impairments, is_explicable, own_cause
from linesim.speech.word_timing import locate_term, word_times
from tests.support.far_end import voice

CASES = [(kind, plant) for kind, plants in PLANTS.items() for plant in plants[: 2 if kind == "ears" else 1]]


@pytest.mark.parametrize(("kind", "plant"), CASES, ids=[kind for kind, _ in CASES])
def test_a_planted_cause_is_named(tmp_path, kind, plant):
    blame = planted(tmp_path, plant, plant.goldens[0], 0)
    assert blame.cause == kind, blame.reason
    if plant.line.noise == "white":
        assert blame.impairments == ["noise"]
    assert all(retry.what == f"only {retry.impairment}" for retry in blame.retrials if retry.impairment)
    if kind == "line":
        assert {word.word for word in blame.words} >= {"close", "tonight"}
        assert all(word.start_ms - 10 <= at < word.end_ms for word in blame.words for at in word.lost_ms)


def test_words_are_placed_where_a_dropped_word_is_aimed_at():
    text = "I need fifteen spring rolls, for pickup."
    audio = voice().say(text)
    for word, start_s, end_s in word_times(text, audio, voice()):
        if len(word) > 4:
            aimed = locate_term(word, text, audio, voice())
            assert aimed[0] < (start_s + end_s) / 2 < aimed[1] and abs(start_s - aimed[0]) < 0.1, word


def test_a_personas_own_fault_is_explained_without_retries():
    checks = [Check(judge="conduct", verdict="not_judged", reason="it was stuck", cause="persona")]
    assert is_explicable("not_judged", checks) and own_cause(checks) == ("persona", "it was stuck")


def test_a_line_comes_apart():
    assert impairments(Line(name="clean")) == {}
    assert impairments(Line(snr_db=9, noise="car", packet_loss=0.1, loss_burst=2, name="bad")) == {
        "noise": Line(snr_db=9, noise="car"),
        "packet loss": Line(packet_loss=0.1, loss_burst=2),
    }


@pytest.fixture
def shop(project):
    project.run("init", ".")
    return project


def test_explaining_changes_no_verdict_and_is_kept_with_the_run(shop):
    run = shop.judged("test", "--grep", "fifteen|hours", "--fault", "wrong-outcome", "--explain")
    assert (run.status, len(run.calls), [blame["cause"] for blame in run.blames]) == (1, 2, ["logic"])
    assert run.shown.index("3 calls at most") < run.shown.index("the agent's logic")
    assert "the agent's logic" in shop.run("runs", "show").out
    assert len(shop.run("runs", "list").out.splitlines()) == 1


def test_a_stored_run_is_explained_with_the_faults_that_it_had(shop):
    run = shop.judged("test", "--grep", "fifteen", "--fault", "wrong-outcome")
    assert shop.run("runs", "explain", run.calls[0]["id"]).status == 0
    shown = json.loads(shop.run("runs", "show", "--explain", "--json").out)
    assert [(blame["cause"], len(blame["retrials"])) for blame in shown["blames"]] == [("logic", 3)]
    shop.run("test", "--grep", "hours")
    assert "nothing to explain" in shop.run("runs", "explain").out


def test_an_agent_that_fails_only_once_is_put_down_to_chance(shop):
    shop.write(
        "once.py",
        "calls = []\ndef reply(messages):\n    calls.append(1)\n    return 'ten' if calls[1:] else 'no'",
    )
    shop.write("when.yaml", "{input: [When?], expect: {says: [ten]}}")
    run = shop.judged("test", "when.yaml", "--agent", "python:once:reply", "--explain")
    assert (run.status, run.blames[0]["cause"]) == (1, "chance")
