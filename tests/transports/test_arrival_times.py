"""Audio is placed when the kernel received it, however late we read it. These tests run on the real clock."""

import asyncio
import base64
import ssl
import sys
import time

import numpy as np
import pytest
import trustme

from linesim.clock import now
from linesim.line.codecs import PCMU
from linesim.line.network import Packet
from tests.transports.webrtc.ends import both_ends, until
from tests.transports.websocket.ends import HOST, Caller, bare_agent, mu_law, tone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux records arrival times")

BLOCKED_S = 0.2


async def sent_while_we_are_busy(sending):
    """Return the earliest and the latest moment at which the audio may be placed."""
    before = now()
    await sending
    after = now()
    time.sleep(BLOCKED_S)
    return before - 0.01, after + BLOCKED_S / 2


def onsets(track):
    _, written = track.take(track.end)
    return [track.moment(each) for each in np.flatnonzero(np.diff(written, prepend=False))[::2]]


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_a_websockets_audio_whether_it_is_parsed_or_collected(scheme, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    sound = mu_law(tone(0.02))

    async def scenario():
        async with (
            bare_agent(ssl=context if scheme == "wss" else None) as agent,
            Caller(f"twilio+{scheme}://{HOST}:{agent.port}/", ca_file=str(tmp_path / "ca.pem")) as caller,
        ):
            inbound, bounds = caller.inbound, []
            inbound.reads_in_blocks = True
            await until(lambda: agent.events("start"))
            for _ in range(2):
                bounds.append(await sent_while_we_are_busy(agent.play(sound)))
                await asyncio.sleep(0.02)
            assert inbound.packets == 1  # The second is still with the collector.
            await agent.twilio("media", payload=base64.b64encode(sound).decode().replace("=", "!"))
            await until(lambda: caller.noted("warning"))
            inbound.collect()
            assert inbound.packets == 2 and "not valid base64" in caller.noted("warning")[0]
            return bounds, onsets(caller.track)

    bounds, placed = asyncio.run(scenario())
    assert all(first <= moment <= last for (first, last), moment in zip(bounds, placed, strict=True))


def test_webrtcs_audio():
    async def scenario():
        async with both_ends("pcmu") as (caller, agent):

            async def send():
                agent.call.send(Packet(mu_law(tone(0.02)), PCMU))

            bounds = await sent_while_we_are_busy(send())
            await until(lambda: caller.inbound.packets)
            return bounds, onsets(caller.inbound.track)

    (first, last), (placed,) = asyncio.run(scenario())
    assert first <= placed <= last
