"""Tests Pipecat's protobuf frames, and when the log that they carry may end."""

import asyncio
import contextlib

import numpy as np
import pytest
from google.protobuf import descriptor_pb2
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.platforms.pipecat import decode_fields, encode_fields
from linesim.transports.rtvi import rtvi_message
from linesim.transports.websocket.signals import InvalidMessage
from tests.support import virtual
from tests.support.stand_ins.pipecat import audio_frame, message_frame
from tests.transports.websocket.ends import Caller, bare_call, tone

HEARD = message_frame(rtvi_message("user-transcription", text="yes", final=True))


@given(st.integers(0, 2**64 - 1), st.binary(max_size=300))
def test_protobufs_own_runtime_agrees(number, data):
    theirs = descriptor_pb2.UninterpretedOption(positive_int_value=number, string_value=data)
    assert encode_fields({4: number, 7: data}) == theirs.SerializeToString()
    theirs.double_value = 0.0
    assert decode_fields(theirs.SerializeToString()) == {4: number, 6: bytes(8), 7: data}


@given(st.integers(1, len(HEARD) - 1), st.binary(max_size=12))
def test_a_truncated_frame_is_refused_and_noise_is_read_or_refused(length, noise):
    with pytest.raises(InvalidMessage):
        decode_fields(HEARD[:length])
    with contextlib.suppress(InvalidMessage):
        assert all(number > 0 for number in decode_fields(noise))


@pytest.mark.parametrize(
    ("extra", "ending", "ends"),
    [
        (None, "close", True),
        (None, "abort", False),
        (None, "ignore the flush", False),
        (HEARD[:-1], "close", False),
        (encode_fields({4: encode_fields({1: b'{"label": "rtvi'})}), "close", False),
        ("text", "close", False),
        ('{"type": "text"}', "close", False),
    ],
)
def test_the_log_ends_only_if_no_message_can_be_missing(extra, ending, ends):
    async def scenario():
        async with bare_call("pipecat") as (caller, agent):
            for message in filter(None, [HEARD, extra]):
                await agent.send(message)
            await asyncio.sleep(0.1)
            if ending == "close":
                await agent.socket.close()
            elif ending == "abort":
                agent.socket.transport.abort()
            await asyncio.sleep(0.1)
        return log_from_events(caller.inbound.log)

    log = virtual.run(scenario())
    assert ([event.text for event in log.of("heard")], log.ended) == (["yes"], ends)


def test_audio_plays_at_the_rate_and_with_the_channels_that_each_frame_states():
    stereo = np.repeat(tone(1, 48_000) * 32767, 2).astype("<i2").tobytes()

    async def scenario():
        async with bare_call("pipecat") as (caller, agent):
            for frame in (
                audio_frame(stereo, 48_000, 2),
                audio_frame(stereo, 7),
                audio_frame(stereo, 8000, 6),
            ):
                await agent.send(frame)
            await asyncio.sleep(3)
            assert agent.socket.request.headers["X-Linesim-Call-Id"] == "call-7"
        assert caller.inbound.log is None and len(caller.noted("warning")) == 2
        return caller.track.take(caller.track.end)

    samples, written = virtual.run(scenario())
    assert written.sum() == pytest.approx(16_000, abs=40)
    assert np.abs(samples[written][50:15_900] - tone(1, 16_000)[50:15_900]).max() < 0.02


@pytest.mark.parametrize("address", ["pipecat+ws://", "pipecat+ws://h/?rate=7"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(LinesimError, match="Write pipecat"):
        Caller(address)
