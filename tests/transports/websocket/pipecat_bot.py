"""A Pipecat bot with no models, run by Pipecat's own Python: pipecat_bot.py WAV.

It plays the WAV when it first hears energy. Key 1 interrupts it, and key 9 makes it hang up.
Its path is /CARRIER/N, where each of its messages holds N times 10 ms of audio. With the carrier `pipecat` it speaks
protobuf and RTVI: key 2 then calls a tool, and key 3 reports a transfer.
"""

import os
import socket
import sys
import threading
import wave

import numpy as np
import uvicorn
from fastapi import FastAPI, WebSocket
from pipecat.frames import frames
from pipecat.frames.frames import EndWorkerFrame, InputAudioRawFrame, InputDTMFFrame, OutputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi import RTVIObserverParams, RTVIServerMessageFrame
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.exotel import ExotelFrameSerializer
from pipecat.serializers.plivo import PlivoFrameSerializer
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.serializers.telnyx import TelnyxFrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.serializers.vonage import VonageFrameSerializer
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
        elif isinstance(frame, InputDTMFFrame) and frame.button.value == "2":
            call = {"function_name": "place_order", "tool_call_id": "t1", "arguments": {"qty": 2}}
            await self.push_frame(frames.TranscriptionFrame("two rolls", "caller", "now"))
            await self.push_frame(frames.FunctionCallInProgressFrame(**call))
            await self.push_frame(frames.FunctionCallResultFrame(**call, result="done"))
        elif isinstance(frame, InputDTMFFrame) and frame.button.value == "3":
            await self.push_frame(RTVIServerMessageFrame({"type": "transfer", "to": "+15555550142"}))
        elif isinstance(frame, InputDTMFFrame) and frame.button.value == "9":
            await self.push_frame(EndWorkerFrame(), FrameDirection.UPSTREAM)
        else:
            await self.push_frame(frame, direction)

    async def hear(self, samples):
        if samples.std() > 1000 and not self.played:
            self.played = True
            with wave.open(sys.argv[1]) as file:
                await self.push_frame(OutputAudioRawFrame(file.readframes(-1), file.getframerate(), 1))


async def serializer_for(name, websocket):
    if name == "pipecat":
        return ProtobufFrameSerializer()
    if name == "vonage":
        return VonageFrameSerializer(VonageFrameSerializer.InputParams(vonage_sample_rate=8000))
    carrier, call = await parse_telephony_websocket(websocket)
    print("call", carrier, call["call_id"], call.get("body") or call.get("custom_parameters"), flush=True)
    if carrier == "exotel":
        return ExotelFrameSerializer(call["stream_id"])
    kinds = {"twilio": TwilioFrameSerializer, "telnyx": TelnyxFrameSerializer, "plivo": PlivoFrameSerializer}
    kind, encodings = kinds[carrier], [call["outbound_encoding"], "PCMU"] if carrier == "telnyx" else []
    # With auto_hang_up, each of these would call its carrier's real API.
    return kind(call["stream_id"], *encodings, params=kind.InputParams(auto_hang_up=False))


@app.websocket("/{name}/{chunks}")
async def answer(websocket: WebSocket, name: str, chunks: int):
    await websocket.accept()
    serializer = await serializer_for(name, websocket)
    params = FastAPIWebsocketParams(
        audio_in_enabled=True,
        audio_out_enabled=True,
        audio_out_10ms_chunks=chunks,
        add_wav_header="wav" in websocket.query_params,
        serializer=serializer,
    )
    transport = FastAPIWebsocketTransport(websocket, params)
    worker = PipelineWorker(
        Pipeline([transport.input(), Player(), transport.output()]),
        params=PipelineParams(audio_in_sample_rate=8000, audio_out_sample_rate=8000),
        enable_rtvi=name == "pipecat",
        rtvi_observer_params=RTVIObserverParams(function_call_report_level={"*": "arguments"}),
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
