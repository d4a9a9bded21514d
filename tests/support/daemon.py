"""A small project for the daemon, and its API as a test speaks to it."""

import json
import time

from websockets.sync.client import connect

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


class Api:
    def __init__(self, url, http):
        self.url, self.http = url, http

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
        return connect(f"ws{self.url.removeprefix('http')}{path}", proxy=None, open_timeout=60, **options)

    def events(self, run, query=""):
        with self.socket(f"/runs/{run}/events{query}") as socket:
            return list(map(json.loads, socket))
