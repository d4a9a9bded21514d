"""Calls between the transport and the stand-in's agent, with plain packets and no line."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.connection import CallFailed
from linesim.transports.registry import transport_for
from tests.support.stand_ins.livekit import LiveKit
from tests.transports.webrtc.ends import End


def stand_in(settings=None, **members):
    """A stand-in with some of its members replaced, such as `call_type`."""
    return type("Variant", (LiveKit,), members)(**settings or {})


def caller_of(target, **changes):
    target = replace(target, call_id="call-7", trace=True, **changes)
    return End(transport_for(target).connect(target))


@contextlib.asynccontextmanager
async def serving(platform):
    """Yields a target whose agents join as soon as they are dispatched. `platform.ends` has their ends."""
    platform.ends, tasks = [], []

    def on_call(call):
        platform.ends.append(End(call))
        tasks.append(asyncio.create_task(call.open(platform.ends[-1].inbound)))

    async with platform.serve(on_call) as target:
        try:
            yield target
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


@contextlib.asynccontextmanager
async def both_ends(platform=None):
    platform = platform or LiveKit()
    async with serving(platform) as target:
        caller = caller_of(target)
        try:
            await caller.call.open(caller.inbound)
            await asyncio.sleep(0.1)
            yield caller, platform.ends[0]
        finally:
            await caller.call.close()
    assert platform.open_sessions == 0


async def failure(platform, **changes):
    async with serving(platform) as target:
        caller = caller_of(target, answer_timeout_s=5, **changes)
        with pytest.raises(CallFailed) as caught:
            await caller.call.open(caller.inbound)
        await caller.call.close()
    assert platform.open_sessions == 0
    return caught.value


async def after(act, platform=None):
    """Returns the caller's end of a call that is closed a while after `act(agent)`."""
    async with both_ends(platform) as (caller, agent):
        if asyncio.iscoroutine(acting := act(agent.call)):
            await acting
        await asyncio.sleep(1.5)
    return caller


def log_of(caller):
    return log_from_events(caller.inbound.log)
