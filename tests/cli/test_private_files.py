"""What holds people's words stays out of git and from other users, and no command replaces a user's file."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.support import outside


def git(*arguments):
    command = [outside.program("git", "git"), "-c", f"core.excludesFile={os.devnull}", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def seen_by_git():
    return set(git("ls-files", "--others", "--exclude-standard", "-z").split("\0")) - {""}


def mode(path):
    return Path(path).stat().st_mode & 0o777


@pytest.fixture
def shop(project):
    """Returns the files that git sees before any run."""
    git("init", "-q")
    project.write("shop.py", "def reply(text):\n    return 'We close at ten.'")
    project.write("linesim.toml", '[agents.shop]\nwritten = "python:shop:reply"')
    project.write("goldens/hours.yaml", "{input: [When do you close], expect: {says: ten}}")
    project.write("Jane Doe [1].txt", "Caller: I am Jane Doe.\nAgent: Hello.")
    project.write(".gitignore", "__pycache__")
    return seen_by_git()


@pytest.mark.parametrize("before", [None, "", "build", "build\r\n", ".env\n", ".env\n!.env\n", "*\n!.e*\n"])
def test_init_has_git_ignore_the_env_file(project, before):
    git("init", "-q")
    if before is not None:
        Path(".gitignore").write_bytes(before.encode())
    project.write(".env", "OPENAI_API_KEY=x")
    assert project.run("init").status == 0
    after = Path(".gitignore").read_bytes()
    assert ".env" not in seen_by_git() and after.startswith((before or "").encode())
    assert ("linesim.toml" in seen_by_git()) == (b"*" not in after)
    assert project.run("init").status == 0 and Path(".gitignore").read_bytes() == after


def test_init_does_not_write_through_a_link(project):
    Path("linesim.toml").symlink_to("elsewhere")
    assert project.run("init").status == 0 and not Path("elsewhere").exists()


def test_new_folders_of_calls_are_private_and_ignore_themselves(project, shop):
    Path(".linesim").mkdir(0o755)
    for command in (
        ("test", "--agent", "shop"),
        ("test", "--agent", "shop", "--out", "deep/run"),
        ("runs", "report", "--out", "report"),
        ("runs", "report", "--evidence", "--out", "proof"),
        ("runs", "promote", "Jane Doe [1].txt", "--out", "customers/jane.yaml"),
    ):
        assert project.run(*command).status == 0
    folders = [".linesim", *Path(".linesim/runs").iterdir(), "deep/run", "report", "proof", "customers"]
    assert {mode(folder) for folder in folders} == {0o700} and seen_by_git() == shop


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        *((("test", "--agent", "shop", "--out", folder), folder) for folder in (".", "mine")),
        *((("runs", "report", "--out", folder), folder) for folder in (".", "mine")),
        (("runs", "report", "--evidence", "--out", "mine"), "mine"),
        (("runs", "promote", "Jane Doe [1].txt"), "goldens"),
        (("runs", "promote", "Jane Doe [1].txt", "--out", "mine/Jane [1]*.yaml"), "mine"),
    ],
)
def test_in_a_users_folder_only_what_linesim_wrote_is_private(project, shop, command, folder):
    project.run("test", "--agent", "shop")
    project.write(f"{folder}/notes.txt", "mine")
    Path(folder).chmod(0o755)
    seen, entries = seen_by_git(), set(Path(folder).iterdir())
    assert project.run(*command).status == 0
    written = [path for path in set(Path(folder).iterdir()) - entries if path.name != ".gitignore"]
    assert written and not [path for path in written if mode(path) & 0o077]
    project.write(f"{folder}/later.yaml", "mine")
    assert mode(folder) == 0o755 and seen_by_git() == seen | {str(Path(folder, "later.yaml"))}


def test_promoting_a_transcript_does_not_hide_the_goldens_that_come_later(project):
    git("init", "-q")
    project.write("jane.txt", "Caller: I am Jane Doe.")
    assert project.run("runs", "promote", "jane.txt").status == 0
    project.write("goldens/later.yaml", "mine")
    assert seen_by_git() == {"jane.txt", "goldens/later.yaml"}


def test_a_golden_promoted_from_a_test_call_can_be_committed(project, shop):
    project.run("test", "--agent", "shop")
    assert project.run("runs", "promote", "hours", "--out", "more/new.yaml").status == 0
    assert seen_by_git() == shop | {"more/new.yaml"}


@pytest.mark.parametrize("name", ["mine/events.jsonl", "mine/calls/notes.txt"])
def test_a_run_does_not_take_over_a_users_file_or_folder(project, shop, name):
    project.write(name, "mine\n")
    assert project.run("test", "--agent", "shop", "--out", "mine").status == 2
    assert Path(name).read_text() == "mine\n" and name in seen_by_git()


@pytest.fixture
def speech(project):
    for name in ("in.wav", "noise.wav"):
        soundfile.write(name, np.random.default_rng(0).normal(0, 0.1, 16_000), 8000)


@pytest.mark.parametrize("name", ["out.wav", "out.flac", "out.ogg", "out.mp3"])
def test_degrade_replaces_its_own_output_and_nothing_else(project, speech, name):
    project.write(name, "my notes")
    assert project.run("degrade", "in.wav", name).status == 2 and Path(name).read_text() == "my notes"
    project.write(name, "")
    assert [project.run("degrade", "in.wav", name).status for _ in range(2)] == [0, 0]


def test_degrade_keeps_a_recording_that_it_did_not_write(project, speech):
    before = Path("noise.wav").read_bytes()
    done = project.run("degrade", "in.wav", "noise.wav")
    assert done.status == 2 and "did not write" in done.err and Path("noise.wav").read_bytes() == before


@pytest.mark.parametrize("name", ["in.wav", "noise.wav", "link.wav"])
def test_degrade_replaces_none_of_its_inputs(project, speech, name):
    Path("link.wav").symlink_to("noise.wav")
    before = Path(name).read_bytes()
    done = project.run("degrade", "in.wav", name, "--noise", "noise.wav", "--background-noise", 12)
    assert done.status == 2 and "input" in done.err and Path(name).read_bytes() == before
