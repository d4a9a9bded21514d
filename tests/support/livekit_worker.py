"""Runs a `livekit-agents` worker and a server for it, in a network namespace.

The server is `livekit-server` if that is on the path, and otherwise the stand-in.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.support.namespace import ADDRESS, network_namespace
from tests.support.outside import livekit_python

KEY, SECRET = "APIworkerTest", "a-secret-of-the-worker-test-5c1d7e90b3"
PORT = 7880  # Nothing else can hold a port in a new namespace.

_ROOT = Path(__file__).parents[2]
_START_TIMEOUT_S = 300
_LIST_ROOMS = """
import asyncio, json
from livekit import api

async def main():
    async with api.LiveKitAPI() as client:
        print(json.dumps([room.name for room in (await client.room.list_rooms(api.ListRoomsRequest())).rooms]))

asyncio.run(main())
"""


class Deployment:
    """`enter` goes before a command that is to reach the server, and `variables` are LiveKit's own."""

    def __init__(self, enter, folder):
        self.enter, self._folder = enter, folder
        self.variables = {
            "LIVEKIT_URL": f"ws://127.0.0.1:{PORT}",
            "LIVEKIT_API_KEY": KEY,
            "LIVEKIT_API_SECRET": SECRET,
            "no_proxy": "*",
        }

    def rooms(self):
        """The names of the open rooms, as LiveKit's own client lists them."""
        command = [*self.enter, livekit_python(), "-c", _LIST_ROOMS]
        return json.loads(subprocess.check_output(command, env=os.environ | self.variables, timeout=120))

    def logs(self):
        return "\n".join(f"{path.name}:\n{path.read_text()}" for path in sorted(self._folder.glob("*.log")))

    @contextlib.contextmanager
    def running(self, name, command, ready, **variables):
        """Starts the command, and waits until its output has the words `ready`."""
        output, variables = self._folder / f"{name}.log", os.environ | self.variables | variables
        options = {
            "cwd": self._folder,
            "env": variables,
            "stderr": subprocess.STDOUT,
            "start_new_session": True,
        }
        with (
            output.open("w") as log,
            subprocess.Popen([*self.enter, *command], stdout=log, **options) as process,
        ):
            try:
                deadline = time.monotonic() + _START_TIMEOUT_S
                while ready not in output.read_text():
                    assert process.poll() is None and time.monotonic() < deadline, self.logs()
                    time.sleep(0.1)
                yield
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, 9)


def _server():
    """The server's command, and the words that it prints once it listens."""
    if real := shutil.which("livekit-server"):
        options = ["--dev", "--bind", "127.0.0.1", "--node-ip", ADDRESS, "--keys", f"{KEY}: {SECRET}"]
        return [real, *options], "starting LiveKit server"
    return [
        sys.executable,
        "-um",
        "tests.support.livekit_server",
        ADDRESS,
        str(PORT),
        KEY,
        SECRET,
    ], "Running on"


@contextlib.contextmanager
def running_worker(agent_file, folder, **variables):
    """Yields a `Deployment` once the worker has registered. Each program runs in `folder`, and logs there."""
    worker = [livekit_python(), "-m", "livekit.agents", "start", shutil.copy(agent_file, folder)]
    with network_namespace() as enter:
        deployment = Deployment(enter, folder)
        with (
            deployment.running("server", *_server(), PYTHONPATH=str(_ROOT)),
            deployment.running("worker", worker, "registered worker", **variables),
        ):
            yield deployment
