"""Makes the commands of the `project` fixture place their calls in this process, on injected time.

A command in a process of its own takes 20 s for one call, and loads every model again.
"""

import asyncio
import contextlib
from dataclasses import asdict
from pathlib import Path

from linesim.demo.server import serve_demo_agent
from linesim.media.phone import LocalPhoneFactory
from linesim.runs import agents, runtime
from linesim.speech.engines import DEMO_VOICE
from tests.support import virtual
from tests.support.far_end import voice
from tests.support.recognition import RECOGNISER


class InProcessPhones(LocalPhoneFactory):
    """Takes the place of the media process."""

    async def prepare(self, target):
        pass

    async def wait_until_lost(self):
        await asyncio.Event().wait()


def serve_demo(ports, recogniser, faults=()):
    return serve_demo_agent("127.0.0.1", ports, Path("logs"), faults, voice(DEMO_VOICE), recogniser)


def use_virtual_time(monkeypatch, demo_recogniser=RECOGNISER):
    @contextlib.asynccontextmanager
    async def demo_agent(flags):
        faults = [flag.removeprefix("--fault=") for flag in flags if flag.startswith("--fault=")]
        async with serve_demo({"sip": 0}, demo_recogniser, faults) as served:
            yield served.addresses | asdict(served)

    monkeypatch.setattr(asyncio, "run", virtual.run)
    monkeypatch.setattr(runtime, "media_process", lambda: contextlib.nullcontext(InProcessPhones()))
    monkeypatch.setattr(agents, "_demo_agent", demo_agent)
