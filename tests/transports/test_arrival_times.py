"""Audio is placed when the kernel received it, however late we read it. These tests run on the real clock."""

import asyncio
import base64
import socket
import ssl
import sys
import time

import numpy as np
import pytest
import trustme

from linesim.clock import now
from linesim.line.codecs import PCMU
from linesim.line.network import Packet
from linesim.transports import timestamped_socket
from linesim.transports.websocket import poller
from tests.transports.webrtc.ends import both_ends, until
from tests.transports.websocket.ends import HOST, Caller, bare_agent, bare_call, mu_law, tone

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


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda agent: agent.socket.transport.write(b"\x88\x02\x03\xf3"), "code 1011"),
        (lambda agent: agent.socket.transport.abort(), "hung up"),
        (lambda agent: agent.socket.transport.write_eof(), "hung up"),
    ],
    ids=["close frame", "abort", "end of stream"],
)
def test_a_socket_that_is_polled_with_the_crowds_loses_no_audio_mark_or_ending(act, reason):
    pieces = [bytes([number]) * 160 for number in range(40)]

    async def scenario():
        async with bare_call() as (caller, agent):
            caller.inbound.reads_in_blocks = True
            await until(lambda: agent.events("start"))
            for half, piece_list in enumerate((pieces[:20], pieces[20:])):
                for piece in piece_list:
                    await agent.play(piece)
                    await asyncio.sleep(0.002)
                assert poller._pollers
                if not half:
                    await agent.twilio("mark", name="half")
                    await until(lambda: agent.events("mark"))
            act(agent)
            for _ in range(1000):
                caller.connection.send(Packet(bytes(160), PCMU))
                await asyncio.sleep(0.005)
                if caller.inbound.end_reason:
                    break
            assert reason in caller.inbound.end_reason and caller.inbound.packets == 40
            assert not poller._pollers
            samples, written = caller.track.take(caller.track.end)
            assert written.sum() + caller.track.unplayed == 40 * 160
            assert np.array_equal(samples[written], PCMU.decoder().decode(b"".join(pieces))[: written.sum()])

    asyncio.run(scenario())


def test_data_with_no_timestamp_keeps_the_time_at_which_it_was_read(monkeypatch):
    monkeypatch.setattr(timestamped_socket, "_SO_TIMESTAMPNS", -1)

    async def scenario():
        with timestamped_socket.TimestampedSocket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.bind((HOST, 0))
            sock.sendto(b"audio", sock.getsockname())
            first, last = await sent_while_we_are_busy(asyncio.get_running_loop().sock_recv(sock, 100))
            assert first <= sock.arrivals([sock.timestamp])[0] <= last

    asyncio.run(scenario())


@pytest.mark.parametrize("reads_in_blocks", [False, True])
def test_webrtcs_audio(reads_in_blocks):
    async def scenario():
        async with both_ends("pcmu") as (caller, agent):
            caller.inbound.reads_in_blocks = reads_in_blocks

            async def send():
                agent.call.send(Packet(mu_law(tone(0.02)), PCMU))

            bounds = await sent_while_we_are_busy(send())
            await until(lambda: caller.inbound.collect() or caller.inbound.packets)
            return bounds, onsets(caller.inbound.track)

    (first, last), (placed,) = asyncio.run(scenario())
    assert first <= placed <= last
