import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.config.spec import Shard
from linesim.errors import LinesimError
from linesim.record.call import CaseKey
from linesim.runs.modes.selection.planned import PlannedCase
from linesim.runs.modes.selection.shards import assign_shards


def run_shards(suite, total, *arguments):
    return [
        suite.run("test", "--shard", f"{n}/{total}", "--out", f"s/{n}", *arguments).status
        for n in range(1, total + 1)
    ]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def outcomes(run):
    return sorted(
        (each["name"], each["agent"], each["verdict"], each["calls"], each["held"], each["flaky"])
        for each in run.results
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(0, 20), max_size=30), st.integers(1, 8), st.randoms())
def test_shards_are_a_balanced_partition_in_any_order(sizes, total, random):
    cases = [PlannedCase(None, CaseKey(f"g{n}", "shop", "clean"), size) for n, size in enumerate(sizes)]
    shards = assign_shards(cases, total)
    assert shards == assign_shards(random.sample(cases, len(cases)), total)
    loads = [sum(case.calls for case in cases if shards[case.key] == n) for n in range(1, total + 1)]
    assert sum(loads) == sum(sizes) and max(loads) - min(loads) <= max(sizes, default=0)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("0123/ -.", max_size=8))
def test_a_shard_is_read_or_refused(text):
    try:
        shard = Shard.parse(text)
    except LinesimError as error:
        assert "as in 2/4" in str(error)
    else:
        assert 1 <= shard.number <= shard.total and Shard.parse(str(shard)) == shard


def test_merged_shards_give_what_the_whole_run_gives(suite):
    suite.golden("pin", "quarantine: Being rewritten.")
    suite.golden("new", "draft: true")
    suite.wrong("pin", "order", "once refund")
    whole, said = suite.judged("test", "--retries", "1"), suite.said()
    suite.wrong("pin", "order", "once refund")
    assert run_shards(suite, 6, "--retries", "1") == [0, 1, 0, 0, 0, 0]
    assert Counter(suite.said()) == Counter(said)
    before = files(suite.folder / "s")
    merged = suite.judged("runs", "merge", *(f"s/{n}" for n in (6, 2, 3, 1, 5, 4)), "--junit", "all.xml")
    assert (merged.status, outcomes(merged)) == (1, outcomes(whole)) and len(merged.calls) == len(whole.calls)
    assert (
        "1 flaky" in merged.shown and "only shard" not in merged.shown and files(suite.folder / "s") == before
    )
    assert ElementTree.parse("all.xml").getroot().get("failures") == "1"
    assert (
        suite.run("runs", "judge").status == 1
        and suite.run("runs", "report", "--out", "page.html").status == 0
    )
    suite.wrong()
    assert suite.run("test", "--failed").status == 0 and suite.said() == ["order"]


def test_a_shard_with_nothing_that_counts_passes_unless_the_whole_suite_has_nothing(suite):
    done = suite.run("test", "--shard", "9/9", "--junit", "empty.xml")
    assert done.status == 0 and "only shard 9/9" in done.out.splitlines()[-1]
    assert ElementTree.parse("empty.xml").getroot().get("errors") == "0"
    suite.golden("pin", "quarantine: Being rewritten.")
    done = suite.run("test", "--shard", "2/2", "--grep", "pin")
    assert done.status == 2 and "no shard would check anything" in done.err


def test_unique_values_are_those_of_the_whole_run_in_any_order_of_files(suite):
    for name in "abc":
        suite.golden(name, "iterations: 2", name + " {{ unique_number(1, 6) }}")
    paths = [f"goldens/{name}.yaml" for name in "abc"]
    suite.run("test", *paths)
    whole = sorted(suite.said())
    for n in (1, 2, 3):
        assert suite.run("test", *paths[n:], *paths[:n], "--shard", f"{n}/3", "--out", f"s/{n}").status == 0
    assert sorted(suite.said()) == whole and len({line.split()[1] for line in whole}) == 6
    assert suite.run("runs", "merge", "s/1", "s/2", "s/3").status == 0


def test_values_drawn_for_retries_do_not_collide_between_shards(suite):
    for name in "ab":
        suite.golden(name, line="{{ unique_number(1, 30) }}")
    suite.wrong(*map(str, range(1, 31)))
    assert run_shards(suite, 2, "--grep", "^[ab]$", "--retries", "3") == [1, 1]
    assert len(set(suite.said())) == 8


def test_shards_from_other_folders_merge(suite, monkeypatch):
    suite.write("hooks.py", "def before(vars): pass")
    suite.golden("dated", 'setup: {python: "hooks:before"}', "{{ tomorrow }}")
    shutil.copytree(suite.folder, copy := suite.folder / "elsewhere")
    suite.run("test", "--shard", "1/2", "--out", "one")
    monkeypatch.chdir(copy)
    assert suite.run("test", copy / "goldens", "--shard", "2/2", "--concurrency", "3").err == ""
    assert suite.run("runs", "merge", suite.folder / "one", "last").status == 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--seed", "7"], "seed"),
        (["--agent", "other"], "agents"),
        (["--iterations", "1"], "iterations"),
        (["--exclude-tag", "slow"], "goldens (order)"),
        (["--shard", "2/3"], "split the suite differently"),
        (["--shard", "1/2"], "Shard 1/2 is given twice"),
        ([], "goldens (refund)"),
    ],
)
def test_shards_of_different_runs_are_refused(suite, arguments, named):
    suite.run("test", "--shard", "1/2", "--out", "s/1")
    if not arguments:
        suite.golden("refund", line="my money back")
    suite.run("test", "--shard", "2/2", "--out", "s/2", *arguments)
    done = suite.run("runs", "merge", "s/1", "s/2")
    assert done.status == 2 and named in done.err and not (suite.folder / ".linesim/runs").exists()


def _link_recording(suite, call):
    (call / "call.wav").symlink_to(suite.folder / "linesim.toml")


DAMAGE = {
    "Shard 2/2 (s/2) was interrupted": lambda suite, call: suite.edit(
        "s/2/run.json", lambda run: run.update(interrupted=True)
    ),
    "Shard 2/2 (s/2) has not finished": lambda suite, call: suite.edit(
        "s/2/run.json", lambda run: run.update(finished=None)
    ),
    "is not a shard": lambda suite, call: suite.edit("s/2/run.json", lambda run: run["setup"].pop("shard")),
    "calls do not match": lambda suite, call: suite.edit("s/2/run.json", lambda run: run["calls"].pop()),
    "1 of the suite's 3 results": lambda suite, call: suite.edit(
        "s/2/run.json", lambda run: run.update(calls=[], results=[])
    ),
    "is not the id of a call": lambda suite, call: suite.edit(
        "s/2/run.json", lambda run: run["calls"][0].update(id="../../1-1-a")
    ),
    "disagree": lambda suite, call: suite.edit(
        call / "call.json", lambda record: record.update(verdict="broken")
    ),
    "call.json cannot be read": lambda suite, call: shutil.rmtree(call),
    "is a link": _link_recording,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_unfinished_shard_is_refused(suite, message):
    run_shards(suite, 2)
    DAMAGE[message](suite, next((suite.folder / "s/2/calls").iterdir()))
    before = files(suite.folder / "s")
    done = suite.run("runs", "merge", "s/1", "s/2")
    assert done.status == 2 and message in done.err
    assert files(suite.folder / "s") == before and not (suite.folder / ".linesim/runs").exists()


def test_a_missing_shard_is_named_and_a_recording_elsewhere_is_not_followed(suite):
    run_shards(suite, 3)
    assert "Shard 2/3 is missing" in suite.run("runs", "merge", "s/1", "s/3").err
    shutil.copytree("s/3", "cut")
    suite.edit("cut/run.json", lambda run: run.update(interrupted=True))
    assert "Run that shard again" in suite.run("test", "--failed", "cut").err
    assert "inside shard" in suite.run("runs", "merge", "s/1", "s/2", "s/3", "--out", "s/1/all").err
    suite.edit(
        next(suite.folder.glob("s/2/calls/*/call.json")),
        lambda call: call.update(recording="../../linesim.toml"),
    )
    assert {call["recording"] for call in suite.judged("runs", "merge", "s/1", "s/2", "s/3").calls} == {None}


def test_a_spoken_call_loses_the_same_packets_in_a_shard_and_when_it_is_repeated(suite, virtual_calls):
    def losses(run):
        """Only a step's losses are compared, since the length of the whole call depends on the agent."""
        return {
            (call["line"]["asked"]["packet_loss"], call["iteration"], call["seed"]): tuple(
                round((at_ms - turn["start_ms"]) / 20)
                for turn in call["turns"]
                for at_ms in turn["lost_ms"] or ()
            )
            for call in run.calls
        }

    suite.write("a.yaml", "input: [What time do you close tonight?]\nexpect: {ended_by: agent}")
    flags = [
        "a.yaml",
        "--agent",
        "demo",
        "--voice",
        "--packet-loss",
        "10%,20%",
        "--seed",
        "5",
        "--iterations",
        "2",
    ]
    whole = suite.judged("test", *flags)
    assert run_shards(suite, 2, *flags) == [1, 1]
    merged = suite.judged("runs", "merge", "s/1", "s/2", "--out", "all")
    assert losses(merged) == losses(whole) and len(set(losses(whole).values())) > 2
    for call in merged.calls:
        (source,) = suite.folder.glob(f"s/*/{call['recording']}")
        assert (suite.folder / "all" / call["recording"]).read_bytes() == source.read_bytes()
    suite.edit("all/run.json", lambda run: [call.update(verdict="held") for call in run["calls"][:3]])
    assert list(losses(suite.judged("test", "--failed", "all")).items()) == list(losses(merged).items())[3:]


@pytest.mark.parametrize(("variable", "status"), [("SHOP_FILE", 2), ("SHOP_STAGE", 2), ("SHOP_LOGIN", 0)])
def test_shards_merge_only_if_their_variables_chose_the_same_agent(suite, monkeypatch, variable, status):
    settings = 'written = "python:${SHOP_FILE}:reply"\napi_key = "${SHOP_LOGIN}"\n'
    suite.write("linesim.toml", f"[agents.shop]\n{settings}" + 'options = {stage = "${SHOP_STAGE}"}')
    shutil.copy(suite.folder / "agent.py", suite.folder / "second.py")
    for name, value in {"SHOP_FILE": "agent.py", "SHOP_STAGE": "staging", "SHOP_LOGIN": "letmein"}.items():
        monkeypatch.setenv(name, value)
    assert suite.run("test", "--shard", "1/2", "--out", "s/1").status == 0
    monkeypatch.setenv(variable, "second.py")
    assert suite.run("test", "--shard", "2/2", "--out", "s/2").status == 0
    done = suite.run("runs", "merge", "s/1", "s/2")
    assert (done.status, "values of ${NAME} for the agents" in done.err) == (status, status == 2)


def test_a_merge_says_that_a_shard_was_judged_again(suite):
    suite.wrong("order")
    assert run_shards(suite, 2) == [0, 1]
    suite.write("goldens/order.yaml", "input: [order]\nexpect: {says: [know]}")
    assert suite.run("runs", "judge", "s/2", "--goldens", "goldens").status == 0
    assert "Before that the suite was broken" in suite.run("runs", "merge", "s/1", "s/2").out
