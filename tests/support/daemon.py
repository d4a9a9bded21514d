"""A small project for the daemon, and its API as a test speaks to it."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.support.command import LINESIM

CONFIG = '[agents.shop]\nwritten = "python:shop:reply"\n'
AGENT = """
    import asyncio, pathlib
    HERE = pathlib.Path(__file__).parent

    async def reply(text, call_id):
        with (HERE / "dialled").open("a") as file:
            print(call_id, file=file)
        while "wait" in text and not (HERE / "go").exists():
            await asyncio.sleep(0.01)
        return "Sorry." if (HERE / "wrong").exists() else f"You said {text}"
"""


def write_project(project):
    project.setenv("XDG_STATE_HOME", str(project.folder.with_name(f"{project.folder.name}-state")))
    project.write("linesim.toml", CONFIG)
    project.write("shop.py", AGENT)
    project.write("goldens/a.yaml", "name: hours\ntags: [ok]\ninput: [ten]\nexpect: {says: [ten]}\n")
    project.write("goldens/b.yaml", "name: price\ntags: [bad]\ninput: [ten]\nexpect: {says: [dollars]}\n")
    project.write("goldens/c.yaml", "name: waits\ninput: [wait]\nexpect: {says: [wait]}\n")


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)
    return found


def dialled(project):
    file = project.folder / "dialled"
    return file.read_text().split() if file.exists() else []


def token_file(url):
    return Path(os.environ["XDG_STATE_HOME"], "linesim/tokens", url.removeprefix("http://").replace(":", "-"))


@contextlib.contextmanager
def api_at(url):
    """Sends the token that the daemon generated, if it generated one."""
    file = token_file(url)
    headers = {"Authorization": f"Bearer {file.read_text()}"} if file.exists() else {}
    with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60, verify=False) as http:
        yield Api(url, http, headers)


@contextlib.contextmanager
def daemon_process(folder, port=0):
    """Yields the process of `linesim serve`, and its API."""
    command = [*LINESIM, "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (found := re.search(r"Serving .* at (http://[\d.]+:\d+)", log)):
                line = process.stderr.readline()
                assert line, log
                log += line
            with api_at(found[1]) as api:
                yield process, api
        finally:
            process.kill()


class Api:
    def __init__(self, url, http, headers):
        self.url, self.http, self.headers = url, http, headers

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, **order):
        response = self.http.post(path, json=order)
        assert response.is_success, response.text
        return response.json()["id"] if response.content else None

    def submit(self, **order):
        return self.post("/runs", **order)

    def over(self, run):
        until(lambda: self.get(f"/runs/{run}")["state"] not in ("queued", "running"))
        return self.get(f"/runs/{run}")

    def socket(self, path, **options):
        address = f"ws{self.url.removeprefix('http')}{path}"
        return connect(address, additional_headers=self.headers, proxy=None, open_timeout=60, **options)

    def events(self, run, query=""):
        with self.socket(f"/runs/{run}/events{query}") as socket:
            return list(map(json.loads, socket))
