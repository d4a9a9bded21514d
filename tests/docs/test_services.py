"""The pages whose commands are programs that run side by side, in real time: a daemon, Dask, pytest."""

import asyncio
import contextlib
import itertools
import json
import os
import pty
import re
import select
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.support.baresip import free_port, running
from tests.support.far_end import answering
from tests.support.manual import PAGES, commands, needs_processes
from tests.support.outside import program

PATIENCE_S = 180
SENTENCES = ("We close at ten.", "Parking is free.", "The menu is on our website.", "Dogs are welcome.")


async def _reply(far):
    """A caller on a busy machine may hear several sentences. They differ, since a repeated one breaks the call."""
    for sentence in itertools.cycle(SENTENCES):
        if far.inbound.ended.is_set():
            return
        await asyncio.sleep(2.5)
        await far.say(sentence)


@pytest.fixture
def shop(project):
    """A project whose one agent answers every few seconds, and whose one golden is short."""
    ready, done, address = threading.Event(), threading.Event(), []

    async def serve():
        async with answering(_reply) as target:
            address.append(target.address)
            ready.set()
            await asyncio.to_thread(done.wait)

    agent = threading.Thread(target=asyncio.run, args=[serve()])
    agent.start()
    assert ready.wait(PATIENCE_S)
    project.write(
        "linesim.toml",
        f'[agents.shop]\nspoken = "{address[0]}"\nwritten = "python:linesim.demo.written:reply"',
    )
    project.write(
        "goldens/smoke.yaml", "{tags: [smoke], greeting: false, reply_gap_ms: 500, input: [Hello there.]}"
    )
    yield project.folder
    done.set()
    agent.join()


def _await_port(port, process):
    while process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    pytest.fail(f"{process.args} ended")


def _watch(words):
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(words, env=os.environ | {"TERM": "xterm"}, **terminal) as process:
        shown, deadline = b"", time.monotonic() + PATIENCE_S
        while process.poll() is None and time.monotonic() < deadline:
            if select.select([ours], [], [], 0.2)[0]:
                shown += os.read(ours, 65536)
            if b"help" in shown:
                os.write(ours, b"q")
        process.kill()
    os.close(ours), os.close(theirs)
    assert process.returncode == 0, shown[-2000:]


def _expanded(word, folder):
    """Stands in for the shell function `bearer` that the page defines."""
    if word != "@<(bearer)":
        return word
    (file,) = (folder / "state/linesim/tokens").iterdir()
    (folder / "header").write_text(f"Authorization: Bearer {file.read_text()}\n")
    return f"@{folder / 'header'}"


@pytest.mark.parametrize("page", [page for page in PAGES if needs_processes(page)])
def test_a_pages_commands_run(shop, monkeypatch, page):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_STATE_HOME", str(shop / "state"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    ports, shown = {port: str(free_port()) for port in ("8750", "8786", "8787")}, commands(page)
    if any("--daemon" in words for words in shown) and ["linesim", "serve"] not in shown:
        shown.insert(0, ["linesim", "serve"])  # in place of the container's
    with contextlib.ExitStack() as started:
        for number, words in enumerate(shown):
            words = [re.sub("|".join(ports), lambda found: ports[found[0]], word) for word in words]
            if words[1] in ("serve", "scheduler", "worker"):
                port = ports["8750" if words[1] == "serve" else "8786"]
                words += ["--port", port] * (words[1] == "serve") + ["--no-nanny"] * (words[1] == "worker")
                _await_port(int(port), started.enter_context(running(words, shop / f"{number}.log")))
            elif words[1] == "watch":
                _watch(words)
            else:
                if words[0] == "curl":
                    words = [program("curl", "curl"), *(_expanded(word, shop) for word in words[1:])]
                done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_S)
                assert done.returncode == 0, (words, done.stdout, done.stderr)
                assert not words[0].endswith("curl") or "id" in json.loads(done.stdout), done.stdout
    assert list(shop.glob(".linesim/runs/*/calls/*/call.wav"))
