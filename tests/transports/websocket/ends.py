"""Both ends of a stream for tests: ours, and a bare socket that says exactly what a test gives it."""

import asyncio
import base64
import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from linesim.clock import now
from linesim.config.agent import AgentConfig
from linesim.line.codecs import PCMU
from linesim.line.network import Packet
from linesim.transports.connection import Inbound, Target
from linesim.transports.registry import transport_for

HOST = "127.0.0.1"


def tone(seconds, rate=8000):
    return (0.3 * np.cos(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def packets(samples, codec=PCMU):
    return [Packet(payload, codec) for payload in codec.encoder().encode(samples)]


def mu_law(samples):
    return b"".join(packet.payload for packet in packets(samples))


def target_of(address, *, timeout_s=30, trace=False, folder=Path(), own=None, **settings):
    """`own` has the golden's parameters."""
    return Target(
        address,
        "call-7",
        None,
        timeout_s,
        AgentConfig(**settings),
        folder=folder,
        trace=trace,
        parameters=own or {},
    )


class Caller:
    def __init__(self, address, **options):
        target = target_of(address, **options)
        self.notes = []
        transport = transport_for(target)
        self.connection = transport.connect(target)
        self.inbound = Inbound(transport.rate, lambda kind, facts: self.notes.append((kind, facts)))
        self.track = self.inbound.track

    async def __aenter__(self):
        try:
            await self.connection.open(self.inbound)
        except BaseException:
            await self.connection.close()
            raise
        return self

    async def __aexit__(self, *_):
        await self.connection.close()

    def noted(self, kind):
        return [facts["text"] for each, facts in self.notes if each == kind]

    def played(self):
        return self.track.take(self.track.position(now()))


@dataclass
class BareSocket:
    """The agent's socket, and all that came on it, each with its moment."""

    port: int = 0
    socket: object = None
    received: list = field(default_factory=list)

    def events(self, name):
        return [each for _, each in self.received if isinstance(each, dict) and each.get("event") == name]

    async def send(self, message):
        await self.socket.send(json.dumps(message) if isinstance(message, dict) else message)

    async def twilio(self, event, **body):
        stream = self.events("start")[0]["streamSid"]
        await self.send({"event": event, "streamSid": stream, event: body})

    async def play(self, payload):
        await self.twilio("media", payload=base64.b64encode(payload).decode())


@contextlib.asynccontextmanager
async def bare_agent(**options):
    agent = BareSocket()

    async def keep(socket):
        agent.socket = socket
        with contextlib.suppress(ConnectionClosed):
            async for data in socket:
                agent.received.append((now(), json.loads(data) if isinstance(data, str) else data))

    async with serve(keep, HOST, 0, ping_interval=None, close_timeout=1, **options) as server:
        agent.port = server.sockets[0].getsockname()[1]
        yield agent


@contextlib.asynccontextmanager
async def bare_call(dialect="twilio", path="/", **options):
    async with (
        bare_agent() as agent,
        Caller(f"{dialect}+ws://{HOST}:{agent.port}{path}", **options) as caller,
    ):
        await asyncio.sleep(0.1)
        yield caller, agent
    assert_no_task_is_left()


def assert_no_task_is_left():
    assert asyncio.all_tasks() == {asyncio.current_task()}
