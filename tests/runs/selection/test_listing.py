import json

import pytest


def listed(suite, *arguments):
    done = suite.run("test", "--list", "--json", *arguments)
    assert done.status == 0, done.err
    return {each["name"]: each for each in json.loads(done.out)["goldens"]}


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["--exclude-tag", "slow"], ["hours", "refund"]),
        (["--tag", "smoke", "--exclude-tag", "SLOW"], ["hours"]),
        (["--exclude-tag", "smoke", "--max-cases", "1"], ["refund"]),
    ],
)
def test_an_excluded_tag_wins_in_a_list_and_in_a_run(suite, arguments, names):
    assert list(listed(suite, *arguments)) == names
    assert [result["name"] for result in suite.judged("test", *arguments).results] == names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--exclude-tag", "slwo"], 'has the tag "slwo"'),
        (["--tag", "slow", "--exclude-tag", "smoke"], "leaves out every"),
    ],
)
def test_a_mistaken_exclusion_calls_nobody(suite, arguments, message):
    done = suite.run("test", *arguments)
    assert (done.status, suite.said()) == (2, []) and message in done.err


def test_the_list_counts_the_calls_that_the_run_places(suite):
    suite.write("goldens/either.yaml", "input: [{say: hi, variants: [hello, hey]}]\nexpect: {says: [ten]}")
    suite.golden("new", "draft: true")
    suite.golden("pin", "quarantine: Being rewritten.")
    agents = ["--agent", "shop", "--agent", "other"]
    goldens = listed(suite, *agents)
    assert not (suite.folder / ".linesim").exists() and suite.said() == []
    assert goldens["order"].items() >= {"file": "goldens/order.yaml", "tags": ["smoke", "Slow"]}.items()
    assert goldens["new"]["draft"] and goldens["pin"]["quarantine"] == "Being rewritten."
    shown = suite.run("test", "--list", *agents).out
    assert "skipped: it is a draft" in shown and "quarantined: Being rewritten." in shown
    suite.run("test", *agents)
    assert len(suite.said()) == sum(each["calls"] for each in goldens.values()) == 18


def test_a_list_needs_no_secret_and_imports_no_code(suite):
    suite.write("linesim.toml", '[agents.bank]\nspoken = "sip:bot:${UNSET_PASSWORD}@127.0.0.1:9"\n')
    suite.write("hooks.py", "open('imported', 'w')\ndef before(**_): pass")
    suite.write("goldens/pin.yaml", 'input: [{dtmf: "${UNSET_PIN}#"}]\nsetup: {python: "hooks:before"}')
    suite.write(
        "promptfoo.yaml",
        {
            "providers": ["openai:gpt-4o", "python:hooks.py"],
            "prompts": ["{{q}}"],
            "tests": [{"vars": {"q": "hi"}}],
        },
    )
    goldens = listed(suite, "--voice", "--line", "mobile,cafe", "--pace", "1,1.2")
    assert {name: each["calls"] for name, each in goldens.items()} == {
        "hours": 12,
        "order": 4,
        "pin": 4,
        "refund": 4,
    }
    assert [each["calls"] for each in listed(suite, "promptfoo.yaml").values()] == [2]
    assert not (suite.folder / "imported").exists()
