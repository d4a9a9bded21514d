"""A Pipecat bot with no models, run by Pipecat's own Python: pipecat_bot.py WAV.

It plays the WAV when it first hears energy. Key 1 interrupts it, and key 9 makes it hang up.
With ?chunks=N in the address, each of its messages holds N times 10 ms of audio.
"""

import os
import socket
import sys
import threading
import wave

import numpy as np
import uvicorn
from fastapi import FastAPI, WebSocket
from pipecat.frames.frames import EndWorkerFrame, InputAudioRawFrame, InputDTMFFrame, OutputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.plivo import PlivoFrameSerializer
from pipecat.serializers.telnyx import TelnyxFrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

LIFETIME_S = 600

app = FastAPI()


class Player(FrameProcessor):
    played = False

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            await self.hear(np.frombuffer(frame.audio, np.int16))
        elif isinstance(frame, InputDTMFFrame) and frame.button.value == "1":
            await self.broadcast_interruption()
        elif isinstance(frame, InputDTMFFrame) and frame.button.value == "9":
            await self.push_frame(EndWorkerFrame(), FrameDirection.UPSTREAM)
        else:
            await self.push_frame(frame, direction)

    async def hear(self, samples):
        if samples.std() > 1000 and not self.played:
            self.played = True
            with wave.open(sys.argv[1]) as file:
                await self.push_frame(OutputAudioRawFrame(file.readframes(-1), file.getframerate(), 1))


def serializer_for(carrier, call):
    """With auto_hang_up, each would call its carrier's real API."""
    kind = {"twilio": TwilioFrameSerializer, "telnyx": TelnyxFrameSerializer, "plivo": PlivoFrameSerializer}[
        carrier
    ]
    encodings = [call["outbound_encoding"], "PCMU"] if carrier == "telnyx" else []
    return kind(call["stream_id"], *encodings, params=kind.InputParams(auto_hang_up=False))


@app.websocket("/ws")
async def answer(websocket: WebSocket):
    await websocket.accept()
    carrier, call = await parse_telephony_websocket(websocket)
    print("call", carrier, call["call_id"], call.get("body"), flush=True)
    serializer = serializer_for(carrier, call)
    params = FastAPIWebsocketParams(
        audio_in_enabled=True,
        audio_out_enabled=True,
        audio_out_10ms_chunks=int(websocket.query_params.get("chunks", 4)),
        serializer=serializer,
    )
    transport = FastAPIWebsocketTransport(websocket, params)
    worker = PipelineWorker(
        Pipeline([transport.input(), Player(), transport.output()]),
        params=PipelineParams(audio_in_sample_rate=8000, audio_out_sample_rate=8000),
        enable_rtvi=False,
    )

    @transport.event_handler("on_client_disconnected")
    async def leave(*_):
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    lifetime = threading.Timer(LIFETIME_S, os._exit, [1])  # even if the test was killed
    lifetime.daemon = True
    lifetime.start()
    listener = socket.create_server(("127.0.0.1", 0))
    print("port", listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
