from xml.etree import ElementTree

import pytest


def test_only_the_failed_calls_are_repeated_and_the_result_says_so(suite):
    suite.golden("hours", "iterations: 3\npass_rate: 0.9")
    suite.wrong("once hours", "once order")
    first = suite.judged("test", "--agent", "other", "--agent", "shop", "--seed", "9")
    again = suite.judged("test", "--failed", "--junit", "again.xml")
    calls = [(call["name"], call["agent"], call["iteration"], call["seed"]) for call in again.calls]
    assert (first.status, again.status, calls) == (1, 0, [("hours", "other", 1, 9), ("order", "other", 1, 9)])
    assert f"only the failures of {first.id}" in again.shown.splitlines()[-1]
    assert "nor that a pass rate is met" in (suite.folder / "again.xml").read_text()
    done = suite.run("test", "--failed")
    assert done.status == 0 and f"which repeated only the failures of run {first.id}" in done.out


def test_every_repeated_call_must_hold_whatever_the_pass_rate(suite):
    suite.golden("hours", "iterations: 4\npass_rate: 0.5")
    suite.wrong("hours")
    suite.run("test")
    suite.wrong("once hours")
    assert suite.run("test", "--failed").status == 1


def test_a_row_and_a_variant_are_repeated_with_their_values_by_todays_golden(suite):
    golden = (
        'data: rows.csv\niterations: 2\ninput: ["{{ who }} {{ unique_digits(6) }}"]\nexpect: {says: [%s]}'
    )
    suite.write("goldens/rows.csv", "who,word\nann,ten\nbob,nine\n")
    suite.write("goldens/rows.yaml", golden % '"{{ word }}"')
    suite.write("goldens/either.yaml", "input: [{say: hi, variants: [hello, hey]}]\nexpect: {says: [ten]}")
    suite.wrong("hey")
    suite.run("test")
    failed = sorted(line for line in suite.said() if line.startswith(("bob", "hey")))
    suite.write("goldens/rows.csv", "who,word\nbob,nine\ncy,ten\nann,ten\n")
    suite.write("goldens/rows.yaml", golden % "ten")
    suite.wrong()
    assert suite.run("test", "--failed").status == 0 and sorted(suite.said()) == failed and len(failed) == 3


def test_goldens_that_did_not_fail_the_run_are_named_and_not_repeated(suite):
    suite.golden("pin", "quarantine: Being rewritten.")
    suite.golden("hours", "iterations: 3\npass_rate: 0.6")
    suite.wrong("pin", "once hours", "once order")
    assert suite.run("test", "--retries", "1").status == 0
    suite.said()
    done = suite.run("test", "--failed")
    assert (done.status, suite.said()) == (0, []) and "Nothing failed" in done.out
    assert "hours (within its pass rate), order (flaky), pin (quarantined)" in done.out
    suite.wrong("once order", "refund")
    assert suite.run("test", "--retries", "2", "--fail-flaky").status == 1
    assert [call["name"] for call in suite.judged("test", "--failed").calls] == ["order", "refund"]


def test_a_golden_that_has_gone_is_not_a_pass(suite):
    suite.wrong("order", "refund")
    first = suite.judged("test").id
    suite.wrong()
    (suite.folder / "goldens/order.yaml").unlink()
    (suite.folder / "goldens/refund.yaml").rename(suite.folder / "goldens/refund.yml")
    again = suite.judged("test", "--failed")
    assert again.status == 2 and 'there is no longer a golden "order"' in again.shown
    assert {each["name"]: each["verdict"] for each in again.results} == {
        "refund": "held",
        "order": "not_judged",
    }
    (suite.folder / "goldens/refund.yml").unlink()
    done = suite.run("test", "--failed", first)
    assert done.status == 2 and "Nothing of run" in done.err


def test_calls_that_a_killed_run_never_placed_are_placed(suite):
    run = suite.judged("test", "--exclude-tag", "slow", "--out", "killed")
    for call in run.calls[1:]:
        (suite.folder / "killed/calls" / call["id"] / "call.json").unlink()
    suite.edit("killed/run.json", lambda run: run.update(finished=None, results=[], calls=[]))
    again = suite.judged("test", "--failed", "killed")
    assert sorted((call["name"], call["iteration"]) for call in again.calls) == [
        ("hours", 2),
        ("hours", 3),
        ("refund", 1),
    ]
    assert "3 that it never placed" in again.shown and "was interrupted" in again.shown


def test_a_path_narrows_the_failures_and_a_run_is_named_by_id_or_label(suite):
    suite.wrong("order", "refund")
    first = suite.judged("test", "--label", "goldens").id
    suite.said()
    assert "both a path and the name of a run" in suite.run("test", "--failed", "goldens").err
    assert suite.run("test", "--failed", "goldens/order.yaml").status == 1 and suite.said() == ["order"]
    assert suite.run("test", "--failed", first, "--exclude-tag", "slow").status == 1 and suite.said() == [
        "refund"
    ]
    assert (
        "2 goldens, 2 text calls" in suite.run("test", "--failed", first, "--list").out and suite.said() == []
    )
    assert {call["agent"] for call in suite.judged("test", "--failed", first, "--agent", "other").calls} == {
        "other"
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["goldens/hours.yaml"], "no golden that failed is among those chosen"),
        (["goldens/nothing.yaml"], "nothing.yaml"),
        (["nightly"], 'There is no run "nightly"'),
        (["last", "last"], "takes one run"),
        (["--seed", "1"], "takes it from the earlier run"),
        (["--pass-rate", "50%"], "Every repeated call must hold"),
        (["--voice"], "was in text"),
        (["--shard", "1/2"], "does not apply"),
    ],
)
def test_what_cannot_be_repeated_is_refused(suite, arguments, message):
    suite.wrong("order")
    suite.run("test")
    suite.said()
    done = suite.run("test", "--failed", *arguments)
    assert (done.status, suite.said()) == (2, []) and message in done.err


def test_a_soak_and_a_run_that_checked_nothing_are_refused(suite):
    suite.run("soak", "--max-calls", "3")
    assert "of the kind soak" in suite.run("test", "--failed").err
    suite.golden("new", "draft: true")
    suite.run("test", "--grep", "new")
    assert suite.run("test", "--failed").status == 2


def test_the_run_may_follow_an_equals_sign_and_may_not_be_empty(suite):
    suite.wrong("order")
    suite.run("test", "--label", "night")
    suite.wrong()
    suite.run("test")
    assert [call["name"] for call in suite.judged("test", "--failed=night").calls] == ["order"]
    for arguments in (["--failed="], ["--failed", ""]):
        done = suite.run("test", *arguments)
        assert done.status == 2 and "is empty" in done.err


def test_an_earlier_report_is_replaced_when_nothing_failed(suite):
    suite.wrong("once order")
    assert suite.run("test", "--junit", "calls.xml").status == 1
    suite.run("test")
    done = suite.run("test", "--failed", "--junit", "calls.xml", "--json")
    (case,) = ElementTree.parse(suite.folder / "calls.xml").iter("testcase")
    assert (done.status, done.out) == (0, "null\n") and "Nothing failed" in case.find("skipped").get(
        "message"
    )


def test_the_failure_of_an_agent_that_was_not_chosen_is_not_denied(suite):
    suite.wrong("once order")
    suite.run("test", "--agent", "other", "--agent", "shop")
    done = suite.run("test", "--failed", "--agent", "shop")
    assert done.status == 2 and "no golden failed it with shop" in done.err
