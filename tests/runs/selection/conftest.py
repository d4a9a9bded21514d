import json
from types import SimpleNamespace

import pytest

from linesim.runs import runtime
from linesim.speech.recognisers import Recognisers
from tests.support.virtual_runs import use_virtual_time

AGENT = """
from pathlib import Path

def reply(messages, **_):
    said = messages[-1]["content"]
    with open("said.txt", "a") as log:
        print(said, file=log)
    wrong = Path("wrong.txt")
    lines = wrong.read_text().splitlines() if wrong.exists() else []
    if f"once {said}" in lines:
        lines.remove(f"once {said}")
        wrong.write_text("\\n".join(lines))
        return "I do not know."
    return "I do not know." if said in lines else "We close at ten."
"""
CONFIG = 'default_agent = "shop"\n' + "".join(
    f'[agents.{name}]\nwritten = "python:agent.py:reply"\n' for name in ("shop", "other")
)


@pytest.fixture
def suite(project):
    """A project whose agent answers wrongly to the lines that `wrong` names. `said` takes what it has heard."""

    def golden(name, keys="", line=None):
        project.write(f"goldens/{name}.yaml", f'input: ["{line or name}"]\nexpect: {{says: [ten]}}\n{keys}\n')

    def said():
        log = project.folder / "said.txt"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    def edit(path, change):
        change(data := json.loads((project.folder / path).read_text()))
        project.write(path, data)

    project.write("agent.py", AGENT)
    project.write("linesim.toml", CONFIG)
    project.golden, project.said, project.edit = golden, said, edit
    project.wrong = lambda *lines: project.write("wrong.txt", "\n".join(lines))
    golden("hours", "tags: [smoke]\niterations: 3")
    golden("order", "tags: [smoke, Slow]")
    golden("refund")
    return project


@pytest.fixture
def virtual_calls(monkeypatch):
    """Commands place real calls to the demo agent on the injected clock, and every recogniser hears "ten"."""
    recogniser = SimpleNamespace(
        name="stand-in", transcribe=lambda audio, **_: "What time do you close tonight? Ten."
    )
    use_virtual_time(monkeypatch, recogniser)
    monkeypatch.setattr(runtime, "_local_recognisers", lambda *_: Recognisers(recogniser))
    monkeypatch.setattr("linesim.speech.whisper.open_whisper", lambda model, **_: recogniser)
