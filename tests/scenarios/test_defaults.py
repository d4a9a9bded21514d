"""A folder's defaults: where they apply, how they merge, and the files of that name that are something else."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from linesim.config.schemas import json_schema_for
from linesim.errors import LinesimError
from linesim.scenarios.load import load_goldens

FORBIDS = "expect: {not: [refund]}\n"


@pytest.fixture
def load(project):
    def load(files, *paths):
        for name, text in {"linesim.toml": "", **files}.items():
            project.write(name, text)
        return {each.golden.name: each for each in load_goldens([*map(Path, paths or ["goldens"])])}

    return load


def test_checks_add_up_tables_merge_and_the_nearest_value_wins(load):
    files = {
        "goldens/defaults.yaml": """
            description: Of the file.
            tags: all
            repeat: 1
            caller_id: 100
            parameters: {a: outer, b: outer}
            when: {asked: name, say: Outer.}
            Expect: {not: refund, Not-Tools: [pay], latency_ms: 1s, says_any: [a], outcome: {shop: 1, day: 1}}
            """,
        "goldens/inner/Defaults.JSON": {
            "repeat": 2,
            "parameters": {"b": "inner"},
            "expect": {"not": ["free"]},
        },
        "goldens/inner/a.yaml": """
            input: Hi.
            tags: [own, all]
            caller-id: 200
            when: {asked: name, say: Own.}
            expect: {NOT: [[coupon, voucher]], not_tools: drop, latency_ms: 2s, says_any: [b], outcome: {day: 2}}
            """,
        "goldens/b.yaml": "input: Hi.",
    }
    a, b = (each.golden for _, each in sorted(load(files).items()))
    assert a.expect.not_ == [["coupon", "voucher"], ["free"], ["refund"]] and b.expect.not_ == [["refund"]]
    assert [tool.name for tool in a.expect.not_tools] == ["drop", "pay"]
    assert (a.tags, [rule.say for rule in a.when]) == (["own", "all"], ["Own.", "Outer."])
    assert (a.parameters, a.expect.outcome) == ({"a": "outer", "b": "inner"}, {"shop": 1, "day": 2})
    assert (a.repeat, a.caller_id, a.expect.latency_ms, a.expect.says_any) == (2, "200", 2000, [["b"]])
    assert (b.repeat, b.caller_id, b.description) == (1, "100", None)


@pytest.mark.parametrize("has_project", [True, False])
@pytest.mark.parametrize(
    ("folder", "path"), [(".", "goldens/x/a.yaml"), ("goldens/x", "a.yaml"), (".", "link.yaml")]
)
def test_they_apply_to_a_file_that_is_named_alone(project, monkeypatch, has_project, folder, path):
    project.write("goldens/defaults.yaml", FORBIDS)
    project.write("goldens/x/a.yaml", "input: Hi.")
    Path("link.yaml").symlink_to("goldens/x/a.yaml")
    if has_project:
        project.write("linesim.toml", "")
    monkeypatch.chdir(folder)
    assert load_goldens([Path(path)])[0].golden.expect.not_ == [["refund"]]


def test_those_outside_the_project_do_not_apply(load):
    files = {"defaults.yaml": FORBIDS, "shop/linesim.toml": "", "shop/goldens/a.yaml": "input: Hi."}
    assert load(files, "shop/goldens")["a"].golden.expect.not_ == []


def test_a_folders_forbidden_word_breaks_a_golden_through_the_command_and_under_pytest(project):
    project.write("bot.py", "def reply(text): return 'A refund is on its way.'")
    project.write("linesim.toml", '[agents.shop]\nwritten = "python:bot:reply"')
    project.write("goldens/defaults.yaml", FORBIDS)
    project.write("goldens/steps.yaml", "- Hi.")
    project.write("goldens/a.yaml", "input: [include: steps.yaml]\nexpect: {not: [voucher]}")
    project.write("goldens/b.yaml", "input: Hi.\nskip_defaults: [not]")
    assert [project.run("test", f"goldens/{name}.yaml").status for name in "ab"] == [1, 0]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:xdist",
        "-p",
        "no:hypothesispytest",
        "--linesim-agent",
        "shop",
        *Path("goldens").iterdir(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "1 failed, 1 passed" in done.stdout and "error" not in done.stdout.splitlines()[-1], done.stdout


@pytest.mark.parametrize(
    ("skipped", "forbidden", "tools", "repeat"),
    [
        ("true", 0, 0, 0),
        ("no", 1, 1, 1),
        ("not-tools", 1, 0, 1),
        ("[repeat, not]", 0, 1, 0),
        ("expect", 0, 0, 1),
    ],
)
def test_a_golden_leaves_defaults_out_only_by_saying_so(load, skipped, forbidden, tools, repeat):
    defaults, own = "repeat: 1\nexpect: {not: [a], not_tools: [b]}", f"input: Hi.\nskip_defaults: {skipped}"
    golden = load({"goldens/defaults.yaml": defaults, "goldens/a.yaml": own})["a"].golden
    assert (len(golden.expect.not_), len(golden.expect.not_tools), golden.repeat) == (
        forbidden,
        tools,
        repeat,
    )


@pytest.mark.parametrize(
    ("defaults", "own", "place", "cause"),
    [
        (FORBIDS, "expect:\n  not: []", "a.yaml:3", "is empty"),
        (FORBIDS, "expect:\n  not:", "a.yaml:3", "is empty"),
        (FORBIDS, "expect:\n  not: null", "a.yaml:3", "is empty"),
        (FORBIDS, "expect:", "a.yaml:2", "is empty"),
        (FORBIDS, "expect:\n  not: [a]\n  Not: [b]", "a.yaml:4", "given twice"),
        (FORBIDS, "expect:\n  not:\n    - a\n    - '?'", "a.yaml:5", "no word in it"),
        (FORBIDS, "skip_defaults: [nott]", "a.yaml:2", 'Did you mean "not"?'),
        ("expect:\n  not:\n    - a\n    - '?'", "expect: {not: [b, c]}", "defaults.yaml:4", "no word in it"),
        ("\nexpect:\n  not: []", "expect: {not: [b]}", "defaults.yaml:3", "is empty"),
        ("expect:\n  says: a\n  nto: [a]", "expect: {says: b}", "defaults.yaml:3", 'unknown key "nto"'),
        ("expect:\n  not: a, b", "", "defaults.yaml:2", "For a list, write"),
        ("tags: a\nrepeat: 99", "", "defaults.yaml:2", '"repeat"'),
        ("tags: a\nexpcet: {not: [a]}", "", "defaults.yaml:2", 'Did you mean "expect"?'),
        ("not_tools: [a]", "", "defaults.yaml:1", 'Indent it under "expect"'),
        (f"{FORBIDS}name: a", "", "defaults.yaml:2", "belongs to one golden"),
        (f"{FORBIDS}---\ntags: a", "", "defaults.yaml:3", "one set of keys"),
        ("- expect: {not: [a]}", "", "defaults.yaml:1", "not a list"),
        ("expect: [", "", "defaults.yaml:1", "not valid YAML"),
        ("vars: {a: 1}\nexpect:\n  says: ['{{ b }}']", "", "defaults.yaml:3", 'no var "b"'),
    ],
)
def test_a_mistake_is_reported_in_the_file_that_has_it(load, defaults, own, place, cause):
    with pytest.raises(LinesimError) as raised:
        load({"goldens/defaults.yaml": defaults, "goldens/a.yaml": f"input: Hi.\n{own}"}, "goldens/a.yaml")
    assert str(raised.value).startswith(f"goldens/{place}:") and cause in str(raised.value)


def test_two_files_of_defaults_in_a_folder_are_refused_once(load):
    files = {f"goldens/defaults.{suffix}": FORBIDS for suffix in ("yaml", "yml")}
    with pytest.raises(LinesimError, match=r"\A[^\n]*has defaults\.yaml too\. Keep one\.\Z"):
        load(files | {"goldens/a.yaml": "input: Hi.", "goldens/b.yaml": "input: Hi."})


def test_paths_are_relative_to_the_defaults(load):
    files = {
        "goldens/defaults.yaml": "data: rows.csv\nline: {noise: hum.wav}",
        "goldens/rows.csv": "case,x\none,1",
    }
    loaded = load(files | {"goldens/deep/a.yaml": "input: I want {{ x }}."})["a/one"]
    assert (loaded.golden.input[0].say, loaded.folder_of("line")) == ("I want 1.", Path("goldens"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f"input: Hi.\n{FORBIDS}", {"defaults"}),
        (f"- name: c\n  input: Hi.\n  {FORBIDS}", {"c"}),
        ("pickup: voicemail\nexpect: {says: [hello]}", {"defaults"}),
        ("transcript: Hi.\nexpect: {day: 1}", {"defaults"}),
        ("history: [{caller: Hi.}]\nexpect: {says: [hello]}", {"defaults"}),
    ],
)
def test_a_golden_called_defaults_is_still_a_golden(load, text, names):
    loaded = load({"goldens/defaults.yaml": text, "goldens/a.yaml": "input: Hi."})
    assert loaded.keys() == {"a", *names} and not loaded["a"].golden.expect.model_fields_set


def test_another_programs_defaults_and_a_part_of_a_promptfoo_config_are_left_alone(load):
    config = "prompts: ['Hi {{who}}']\ndefaultTest: file://defaults.yaml\ntests: [{description: t}]"
    files = {"defaults.yaml": "language: fr\ndatabase: x", "goldens/defaults.yaml": "vars: {who: Ann}"}
    loaded = load(files | {"goldens/config.yaml": config, "goldens/a.yaml": "input: Hi."})
    assert len(loaded) == 2 and (loaded["a"].golden.language, loaded["a"].golden.vars) == ([], {})


def test_another_tools_tests_get_plain_defaults_and_refuse_tags(load):
    files = {"goldens/config.yaml": "prompts: [Hi]\ntests: [{description: t}]"}
    (loaded,) = load(files | {"goldens/defaults.yaml": FORBIDS}).values()
    assert loaded.golden.expect.not_ == [["refund"]]
    with pytest.raises(LinesimError, match=r"defaults\.yaml:2: .*takes no tags"):
        load({"goldens/defaults.yaml": "vars: {a: b}\nexpect: {not: ['{{ a }}']}"})


def test_the_schema_allows_the_keys_that_the_loader_takes_out():
    jsonschema.validate(
        {"input": [{"include": "a.yaml"}], "skip_defaults": ["not"]}, json_schema_for("golden")
    )


VALUES = st.recursive(
    st.sampled_from([None, "", "word", "other", 1, True]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["not", "Not", "says", "outcome", "audio", "name"]), inner, max_size=2
        )
    ),
    max_leaves=5,
)
KEYS = st.dictionaries(
    st.sampled_from(["expect", "tags", "when", "parameters", "vars", "data"]), VALUES, max_size=2
)


@given(KEYS, KEYS)
@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
def test_whatever_lies_between_a_folders_check_is_kept_or_the_golden_is_refused(load, inner, own):
    files = {"goldens/defaults.yaml": FORBIDS, "goldens/x/defaults.json": json.dumps(inner)}
    try:
        loaded = load(files | {"goldens/x/a.json": json.dumps({"input": "Hi.", **own})}, "goldens/x/a.json")
    except LinesimError:
        return
    assert ["refund"] in loaded["a"].golden.expect.not_
