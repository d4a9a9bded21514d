"""The real program, on a pseudo-terminal."""

import contextlib
import os
import pty
import select
import subprocess
import sys
import termios
import time
from pathlib import Path

import psutil
import pytest

from tests.support.command import LINESIM

TAKEN, GIVEN_BACK = b"\x1b[?1049h", b"\x1b[?1049l"
AGENT = """
    import pathlib, time

    def reply(messages):
        while not pathlib.Path("go").exists():
            time.sleep(0.02)
        return "We close at ten."
"""


class Terminal:
    def __init__(self, ours, theirs, process):
        self.ours, self.theirs, self.process, self.shown = ours, theirs, process, b""

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.shown[-3000:]
            if select.select([self.ours], [], [], 0.02)[0]:
                self.shown += os.read(self.ours, 1 << 16)

    def shows(self, text):
        self.until(lambda: text in self.shown)

    def is_cooked(self):
        return bool(termios.tcgetattr(self.theirs)[3] & termios.ECHO)

    def tui(self):
        (found,) = [child for child in self.process.children() if "linesim.tui" in child.cmdline()]
        return found


@pytest.fixture
def beside(project):
    """`linesim test --tui` with its one call up. The agent answers once the file `go` exists."""
    project.write("agent.py", AGENT)
    project.write("goldens/hours.yaml", "input: [What time do you close?]\nexpect: {says: [ten]}")
    ours, theirs = pty.openpty()
    command = [*LINESIM, "test", "--tui", "--agent", "python:agent:reply"]
    process = psutil.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    terminal, started = Terminal(ours, theirs, process), [process]
    try:
        terminal.shows(b"1 live")
        started.append(terminal.tui())
        assert TAKEN in terminal.shown and not terminal.is_cooked()
        yield terminal
    finally:
        for each in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_the_tui_stays_until_it_is_closed_and_then_the_runs_output_comes(project, beside):
    project.write("go", "")
    beside.shows(b"summary")
    assert b"Held: " not in beside.shown and beside.process.poll() is None
    os.write(beside.ours, b"q")
    beside.shows(b"The run is in")
    assert beside.process.wait(60) == 0 and beside.is_cooked()
    assert b"hours" in beside.shown.rpartition(GIVEN_BACK)[2]


def test_a_tui_that_is_killed_leaves_the_terminal_as_it_was_and_the_run_going(project, beside):
    beside.tui().kill()
    beside.shows(b"The run goes on")
    assert GIVEN_BACK in beside.shown and beside.is_cooked()
    project.write("go", "")
    beside.shows(b"1 held (1 call")
    assert beside.process.wait(60) == 0


def test_a_tui_does_not_outlive_its_run(beside):
    beside.process.kill()
    beside.shows(GIVEN_BACK)
    assert beside.is_cooked()


def test_without_a_terminal_it_is_refused_before_any_call(project):
    project.write("goldens/hours.yaml", "input: [What time do you close?]")
    for command in (["watch"], ["test", "--tui"]):
        done = project.run(*command)
        assert done.status == 2 and "needs a terminal" in done.err
    assert not list(project.folder.glob(".linesim/runs/*/calls/*"))


def test_the_benchmark_runs_small():
    script = Path(__file__).parents[2] / "benchmarks" / "tui.py"
    flags = ["--calls", "200", "--seconds", "0.3", "--soak-calls", "40"]
    done = subprocess.run([sys.executable, script, *flags], capture_output=True, text=True, timeout=300)
    assert "200 live calls" in done.stdout and "after 40 calls" in done.stdout, done.stderr
