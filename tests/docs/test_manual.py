"""Every command that a page shows is run, in the page's order, in a project that `linesim init` made.

Calls are real but on the injected clock, with few goldens and a stand-in for the recognisers.
"""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from linesim.cli import app
from linesim.record.reader import open_run_header
from linesim.runs import runtime
from linesim.speech.recognisers import Recognisers
from tests.support import virtual
from tests.support.baresip import free_port
from tests.support.far_end import answering
from tests.support.manual import PAGES, ROOT, commands, files, needs_processes
from tests.support.outside import human_speech
from tests.support.speech_services import speech_services
from tests.support.stand_ins import elevenlabs, stand_in, vapi
from tests.support.virtual_runs import serve_demo, use_virtual_time

RECOGNISER = SimpleNamespace(
    name="stand-in", transcribe=lambda audio, **_: "What time do you close tonight? Ten."
)
SPEECH_URL = "http://127.0.0.1:8880"
PLATFORMS = {
    "docs/agents/discord.md": ["discord"],
    "docs/agents/hosted.md": ["elevenlabs", "vapi"],
    "docs/agents/realtime.md": ["openai_realtime", "gemini_live"],
}
IDS = {"elevenlabs:AGENT_ID": elevenlabs.AGENT_ID, "vapi:ASSISTANT_ID": vapi.ASSISTANT_ID}
FEWER_CALLS = {
    "soak": ["--max-calls", "3"],
    "margin": ["--max-calls", "4"],
    "load": ["--ramp", "1..2", "--over", "10s"],
}


@pytest.fixture
def speech_url(project, page):
    """Start the stand-in speech services for the page about them, and yield what replaces its server's URL."""
    if page != "docs/speech-services.md":
        yield SPEECH_URL
        return
    with speech_services() as server:
        for name, value in server.variables.items():
            project.setenv(name, value)
        yield server.url


@pytest.fixture
def platforms(project, page):
    """Return the stand-ins for the page's platforms. Each has a fixed port, which the environment names."""
    chosen = [stand_in(name) for name in PLATFORMS.get(page, [])]
    for platform in chosen:
        platform.serve = partial(platform.serve, port=free_port())
        for name, value in virtual.run(_target_of(platform)).variables.items():
            project.setenv(name, value)
    return chosen


async def _target_of(platform):
    async with platform.serve(lambda call: None) as target:
        return target


async def _greet_and_reply(far):
    await far.say("Hello, how can I help?")
    await far.pause_after_caller(1)
    await far.say("We close at ten.")


@pytest.fixture
def run_command(project, monkeypatch, page, speech_url, platforms):
    """Return a function that runs a command, with agents at the addresses that the pages give."""
    ports = {}

    async def beside_an_agent(work):
        async with contextlib.AsyncExitStack() as stack:
            if ports:
                await stack.enter_async_context(serve_demo(ports, RECOGNISER))
            for platform in platforms:
                await stack.enter_async_context(answering(_greet_and_reply, transport=platform))
            return await work

    use_virtual_time(monkeypatch, RECOGNISER)
    monkeypatch.setattr(asyncio, "run", lambda work: virtual.run(beside_an_agent(work)))
    monkeypatch.setattr(runtime, "_local_recognisers", lambda *_: Recognisers(RECOGNISER))
    monkeypatch.setattr("linesim.speech.whisper.open_whisper", lambda model, **_: RECOGNISER)
    project.write("bin/ffplay", "#!/bin/sh\ncat > /dev/null")
    (project.folder / "bin/ffplay").chmod(0o755)
    project.setenv("PATH", f"{project.folder / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def run(words):
        if words[0] == "cd":
            monkeypatch.chdir(words[1])
            return _prepare_files(page)
        if words[:2] == ["python", "-m"]:  # A benchmark takes minutes, so only its help is asked for.
            subprocess.run([sys.executable, *words[1:], "--help"], check=True, cwd=ROOT)
            return None
        if words[0] == "python":
            human_speech("conf-getpin")
            subprocess.run([sys.executable, ROOT / words[1], *words[2:]], check=True)
            return None
        ports.clear()
        words = [word.replace(SPEECH_URL, speech_url) for word in words]
        words = [f"{word.partition(':')[0]}:{IDS[word]}" if word in IDS else word for word in words]
        if any(re.search(r":5060|:7860|^shop$", word) for word in words):
            ports.update(sip=free_port(), webrtc=free_port())
            local = {"127.0.0.1:5060": ports["sip"], "localhost:7860": ports["webrtc"]}
            words = [
                re.sub("|".join(local), lambda found: f"127.0.0.1:{local[found[0]]}", word) for word in words
            ]
            words = [f"sip:bot@127.0.0.1:{ports['sip']}" if word == "shop" else word for word in words]
        return project.run(*words[1:], *FEWER_CALLS.get(words[1], []))

    project.run("init", ".")
    _prepare_files(page)
    return run


def _prepare_files(page):
    """Keep one short golden and those that the page selects, and write the files that the page shows."""
    selected = [words[words.index("--grep") + 1] for words in commands(page) if "--grep" in words]
    for golden in Path("goldens").iterdir():
        if not re.search("|".join(["hours", *selected]), golden.stem):
            golden.unlink()
    for name, text in files(page).items():
        Path(name).write_text(text)
    shutil.copy("fixtures/pickup.wav", "in.wav")
    Path("prompt.txt").write_text("You answer a restaurant's phone. It closes at ten.")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and not needs_processes(page)])
def test_a_pages_commands_run(run_command, page):
    for words in commands(page):
        before = set(Path().glob(".linesim/runs/*"))
        if (done := run_command(words)) is None:
            continue
        assert not re.search(r"^(error|Usage):", done.err, re.MULTILINE), (words, done.err)
        made = [open_run_header(folder) for folder in set(Path().glob(".linesim/runs/*")) - before]
        assert done.status == (made[0].exit_status if made else 0), (words, done.out)
        assert all(run.placed and run.finished for run in made) and "stopped at the stage" not in done.out, (
            words
        )


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_prose_exist_with_their_flags(page):
    for text in re.findall(r"`linesim ([a-z][^`]*)`", (ROOT / page).read_text()):
        command, words = typer.main.get_command(app), text.replace("[", "").replace("]", "").split()
        while hasattr(command, "commands") and words:
            command = command.commands[words.pop(0).split("\\|")[0]]
        known = {name for parameter in command.params for name in parameter.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= known, text


@pytest.mark.parametrize("page", [*PAGES, "CONTRIBUTING.md", "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
        ]
