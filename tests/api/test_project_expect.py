"""A program's call is judged by the `[expect]` of linesim.toml when it ends."""

import asyncio
import json

import pytest

import linesim
from tests.api.test_calls import GREETING, exchanges, talk  # noqa: F401


async def greets(far):
    await far.say(GREETING)
    await asyncio.sleep(30)


async def listens(call):
    await call.listen()
    await call.say("Goodbye.")


def stored_call(folder):
    (run_file,) = folder.glob(".linesim/runs/*/run.json")
    return json.loads(run_file.read_text())["calls"][0]


def test_a_program_that_only_listens_is_judged_too(tmp_path):
    (tmp_path / "linesim.toml").write_text('[expect]\nnot = "refund"\ngreeting = {says = "some words"}')
    talk(greets, lambda call: call.listen())
    assert [each["verdict"] for each in stored_call(tmp_path)["checks"]] == ["held", "held"]


def test_a_broken_rule_raises_and_is_stored(tmp_path):
    (tmp_path / "linesim.toml").write_text('[expect]\nnot = "some words"')
    with pytest.raises(linesim.ExpectationFailed, match=r"some words.*linesim\.toml"):
        talk(greets, listens)
    assert stored_call(tmp_path)["verdict"] == "broken"


@pytest.mark.parametrize(
    ("word", "skipped", "checks"), [("refund", False, ["held"]), ("some words", ["not"], [])]
)
def test_a_rule_that_holds_or_is_skipped_leaves_the_call_unjudged(tmp_path, word, skipped, checks):
    (tmp_path / "linesim.toml").write_text(f'[expect]\nnot = "{word}"')
    talk(greets, listens, skip_defaults=skipped)
    call = stored_call(tmp_path)
    assert (call["verdict"], [each["verdict"] for each in call["checks"]]) == ("not_judged", checks)
