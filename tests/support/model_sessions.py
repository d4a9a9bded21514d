"""A session with a stand-in model on injected time, with no caller and no judges."""

import asyncio
from dataclasses import replace

import numpy as np

from linesim.line.network import Packet
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.connection import Inbound
from linesim.transports.registry import transport_for
from tests.support import virtual


def run_session(server, act, **target_fields):
    """Runs `act(call, inbound)` with the stand-in's call, and returns the caller's `Inbound` after the hang-up."""

    async def scenario():
        calls, inbound = asyncio.Queue(), Inbound(16_000)
        async with server.serve(calls.put_nowait) as target:
            target = replace(target, **target_fields)
            connection = transport_for(target).connect(target)
            opening = asyncio.create_task(connection.open(inbound))
            call = await calls.get()
            await call.open(Inbound(16_000))
            try:
                await opening
                connection.send(Packet(bytes(160), connection.wire.codec))
                await asyncio.sleep(0.1)
                await act(call, inbound)
                await asyncio.sleep(0.1)
            finally:
                await connection.close()
        return inbound

    return virtual.run(scenario())


def speak(call, seconds):
    """Sends that much sound at once, as a model does."""
    codec = call.wire.codec
    samples = 0.1 * np.sin(np.arange(round(seconds * codec.rate), dtype=np.float32) / 10)
    call.send(Packet(b"".join(codec.encoder().encode(samples)), codec))


def logged(inbound):
    """Returns each event's type, with its name or its text."""
    log = log_from_events(inbound.log or [])
    assert log.problem is None
    return [" ".join(filter(None, [event.type, event.name or event.text])) for event in log.events]
