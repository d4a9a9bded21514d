"""Evidence holds only what was asked for, and a failure to write it costs nothing."""

import errno
import json
import os
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.reports.redaction import without_quoted_secrets

SHOP = """
    def reply(text):
        if "Bob" in text:
            return {"text": "Your zeppelin is ready.", "tools": []}
        return {"text": "We close at ten.", "tools": [{"name": "log_in", "args": ARGS}]}

    ARGS = {"user": "alice-smith", "password": 'hunter"22', "accessToken": 7654321, "secret": "q7z"}
"""


@pytest.fixture(autouse=True)
def shop(project):
    project.write("shop.py", SHOP)
    project.write("goldens/alice.yaml", "{input: [This is Alice], expect: {says: ten}}")
    project.write("goldens/bobby.yaml", "{input: [This is Bob], expect: {says: zeppelin}}")


def place(project, *flags):
    return project.run("test", "--agent", "python:shop:reply", *flags).status


def evidence(project, *flags):
    return project.run("runs", "report", "--evidence", "--out", "proof", *flags)


def contents(folder="proof"):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def files_containing(*words):
    return [
        name
        for name, data in contents().items()
        if any(word in name or word.encode() in (data or b"") for word in words)
    ]


def test_a_call_that_was_not_chosen_is_in_no_file(project):
    assert place(project, "--label", "first") == 0
    project.write("goldens/bobby.yaml", "{input: [This is Bob], expect: {says: airship}}")
    assert place(project, "--baseline", "first") == 1
    assert evidence(project).status == 0 and len(files_containing("zeppelin")) >= 3
    assert evidence(project, "--call", "alice").status == 0
    assert files_containing("Bob", "bobby", "zeppelin", "airship") == []
    assert {"proof/index.html", "proof/junit.xml"} <= set(files_containing("This is Alice"))
    assert project.run("runs", "verify", "proof").status == 0
    assert "only 1 of the run's 2 calls" in parse("proof/junit.xml").find(".//error").get("message")


def test_a_chosen_call_of_a_run_that_held_is_no_failure(project):
    place(project)
    assert evidence(project, "--call", "alice").status == 0
    assert parse("proof/junit.xml").getroot().attrib.items() >= {"tests": "1", "errors": "0"}.items()


def test_a_report_of_all_calls_is_not_written_into_evidence_of_some(project):
    place(project)
    evidence(project, "--call", "alice")
    before = contents()
    assert project.run("runs", "report", "--out", "proof").status == 2 and contents() == before


@pytest.mark.parametrize(
    "reason",
    [
        'log_in was called with {"user": "alice-smith", "password": "hunter\\"22", "accessToken": 7654321}',
        'log_in was called with {"user": "alice-smith", "secret": "q7z", "password": "hunte...',
        'log_in was called, but password is "hunter\\"22", expected "the-right-one"; user is "alice-smith"',
        'log_in was called, but secret is "q7z", expected "the-right-one"; user is "alice-smith"',
        'The agent logged alice-smith in with hunter"22.',
    ],
)
def test_a_secret_argument_is_not_in_a_reason_that_was_stored_with_it(project, reason):
    project.write(
        "goldens/alice.yaml",
        "{input: [This is Alice], expect: {tools: [{name: log_in, args: {password: the-right-one}}]}}",
    )
    assert place(project, "goldens/alice.yaml") == 1
    for path in [*Path(".linesim").rglob("run.json"), *Path(".linesim").rglob("call.json")]:
        data = json.loads(path.read_text())
        for check in data.get("calls", [data])[0]["checks"]:
            check["reason"] = reason
        path.write_text(json.dumps(data))
    assert evidence(project).status == 0
    assert files_containing("hunte", "7654321", "q7z\\", 'q7z"', "the-right-one") == []
    assert "alice-smith" in Path("proof/junit.xml").read_text()


@given(st.text(min_size=1), st.integers(1, 60), st.sampled_from(["password", "apiKey", "user.token"]))
def test_a_quoted_secret_is_redacted_wherever_it_is_cut(value, length, name):
    shown = json.dumps(value, ensure_ascii=False)[:length]
    for start in (f'called with {{"{name}": ', f"but {name} is "):
        assert without_quoted_secrets(start + shown) == f"{start}[redacted]" or value == "[redacted]"


def test_ordinary_words_are_not_taken_for_a_secret():
    text = 'Your password is on its way, and the token is 5 days old: {"tokens": 12, "secretary": "Jo"}'
    assert without_quoted_secrets(text) == text


@pytest.mark.parametrize("flags", [["--call", "alcie"], ["--call", ""], ["no-such-run"]])
def test_a_mistake_leaves_the_earlier_evidence(project, flags):
    place(project)
    evidence(project, "--call", "alice")
    before = contents()
    assert evidence(project, *flags).status == 2 and contents() == before


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KeyboardInterrupt()])
def test_a_failure_while_the_files_are_swapped_leaves_the_earlier_evidence(project, monkeypatch, error):
    place(project)
    evidence(project, "--call", "alice")
    before, rename = contents(), Path.rename

    def failing(source, target):
        if "bobby" in str(target) and target.name == "stages.json":
            raise error
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    assert evidence(project).status in (2, 130) and contents() == before
    assert not list(Path().glob(".linesim-*"))


def test_a_users_files_stay_and_are_indexed(project):
    place(project)
    project.write("proof/notes.txt", "mine")
    assert evidence(project).status == evidence(project).status == 0
    Path("proof/.gitignore").unlink()  # A CI upload leaves hidden files out.
    assert project.run("runs", "verify", "proof").status == 0
    project.write("proof/notes.txt", "changed")
    assert project.run("runs", "verify", "proof").status == 1


@pytest.mark.parametrize("name", ["index.json", "artifacts/build/events.jsonl"])
def test_a_users_file_with_a_name_of_ours_is_not_replaced(project, name):
    place(project)
    project.write("proof/artifacts/build/log.txt", "mine")
    project.write(f"proof/{name}", "mine")
    before = contents()
    assert evidence(project).status == 2 and contents() == before
