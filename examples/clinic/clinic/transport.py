"""Pipecat's WebRTC transport, changed to hold several calls on a small machine with no gaps in the agent's speech."""

import asyncio
import re
from fractions import Fraction

import av
import numpy as np
from aiortc import AudioStreamTrack
from pipecat.frames.frames import InputAudioRawFrame, OutputAudioRawFrame
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
from pipecat.transports.smallwebrtc.transport import (
    SmallWebRTCInputTransport,
    SmallWebRTCOutputTransport,
    SmallWebRTCTransport,
)

from clinic.speech import RATE

_INPUT_FRAME_BYTES = 2 * RATE * 60 // 1000


class _BatchedInput(SmallWebRTCInputTransport):
    """Passes the caller's audio on in frames of 60 ms in place of 20, since every processor handles each frame."""

    _waiting = b""

    async def push_audio_frame(self, frame: InputAudioRawFrame) -> None:
        self._waiting += frame.audio
        if len(self._waiting) >= _INPUT_FRAME_BYTES:
            audio, self._waiting = self._waiting, b""
            await super().push_audio_frame(InputAudioRawFrame(audio, frame.sample_rate, frame.num_channels))


class _BufferedOutput(SmallWebRTCOutputTransport):
    """Queues each chunk while the one before it plays.

    Pipecat's own queues a chunk only when the one before it has played, and sends silence until it gets to that.
    """

    _playing: asyncio.Task[bool] | None = None

    async def write_audio_frame(self, frame: OutputAudioRawFrame) -> bool:
        previous, self._playing = self._playing, asyncio.create_task(super().write_audio_frame(frame))
        return previous is None or await previous

    async def cleanup(self) -> None:
        if self._playing is not None:
            self._playing.cancel()
        await super().cleanup()


class _OpusTrack(AudioStreamTrack):
    """Encodes Pipecat's 10 ms frames on the event loop, in mono.

    aiortc would hand each one to a thread, and on a busy machine that takes longer than the frame lasts.
    """

    def __init__(self, source: AudioStreamTrack) -> None:
        super().__init__()
        self._source = source
        self._codec = codec = av.CodecContext.create("libopus", "w")
        codec.sample_rate, codec.layout, codec.format, codec.bit_rate = RATE, "mono", "s16", 48_000
        codec.time_base, codec.options = Fraction(1, RATE), {"application": "voip", "compression_level": "3"}

    async def recv(self) -> av.Packet:
        halves = [await self._source.recv(), await self._source.recv()]
        frame = av.AudioFrame.from_ndarray(np.hstack([each.to_ndarray() for each in halves]), layout="mono")
        frame.sample_rate, frame.pts, frame.time_base = RATE, halves[0].pts, halves[0].time_base
        [packet] = self._codec.encode(frame)
        packet.pts, packet.time_base = frame.pts, frame.time_base
        return packet


class BufferedWebRTCTransport(SmallWebRTCTransport):
    """Carries one call's audio in both directions, and keeps 100 to 200 ms of the agent's speech queued."""

    def __init__(self, connection: SmallWebRTCConnection) -> None:
        params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_10ms_chunks=10)
        super().__init__(connection, params)
        self._input = _BatchedInput(self._client, params)
        self._output = _BufferedOutput(self._client, params)

    async def _on_client_connected(self, connection: SmallWebRTCConnection) -> None:
        if re.findall(r"a=rtpmap:\d+ (\w+)", connection.pc.localDescription.sdp)[0] == "opus":
            sender = connection.pc.getTransceivers()[0].sender
            sender.replaceTrack(_OpusTrack(sender.track))
        await super()._on_client_connected(connection)
