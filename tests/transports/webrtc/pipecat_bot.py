"""A real Pipecat bot under Pipecat's own development runner, with no models. It runs in Pipecat's environment.

It answers each sound with a tone, and pushes the frames that speech and language services would, so that Pipecat's
RTVI observer writes the messages. The request's data may set `report_level` and `hang_up`.
"""

import aioice.ice
import numpy as np
from pipecat.frames import frames
from pipecat.metrics.metrics import TTFBMetricsData
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.processors.frameworks.rtvi import RTVIObserverParams, RTVIServerMessageFrame
from pipecat.runner import run
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport
from pipecat.workers.runner import WorkerRunner

RATE = 16_000
TONE = (6000 * np.sin(2 * np.pi * 600 * np.arange(RATE * 6 // 10) / RATE)).astype(np.int16).tobytes()

aioice.ice.get_host_addresses = lambda **_: ["127.0.0.1"]
run._setup_file_uploads_routes = lambda *_: None  # they need python-multipart, and no call uses them


class ScriptedBot(FrameProcessor):
    def __init__(self, body):
        super().__init__()
        self._body, self._sounding = body, False

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InputAudioRawFrame):
            return await self._hear(np.frombuffer(frame.audio, np.int16))
        if isinstance(frame, frames.InputDTMFFrame):
            await self.push_frame(frames.TranscriptionFrame(f"key {frame.button.value}", "caller", "now"))
        elif isinstance(frame, frames.BotStoppedSpeakingFrame) and self._body.get("hang_up"):
            await self.push_frame(frames.EndWorkerFrame())
        return await self.push_frame(frame, direction)

    async def _hear(self, samples):
        sounded, self._sounding = self._sounding, samples.std() > (100 if self._sounding else 2000)
        if sounded and not self._sounding:
            for frame in self._reply():
                await self.push_frame(frame)
            await self.push_error("the printer is out of paper")

    def _reply(self):
        call = {"function_name": "place_order", "tool_call_id": "t1", "arguments": {"qty": 2}}
        yield frames.InterimTranscriptionFrame("two", "caller", "now")
        yield frames.TranscriptionFrame("two rolls", "caller", "now")
        yield frames.FunctionCallsStartedFrame([frames.FunctionCallFromLLM(**call, context=None)])
        yield frames.FunctionCallInProgressFrame(**call)
        yield frames.FunctionCallResultFrame(**call, result="done")
        yield RTVIServerMessageFrame({"type": "outcome", "data": self._body})
        yield frames.MetricsFrame([TTFBMetricsData(processor="clerk", value=0.25)])
        yield from self._speech("Two rolls it is.")

    def _speech(self, text):
        planned, spoken = frames.AggregatedTextFrame(text, "sentence"), frames.TTSTextFrame(text, "sentence")
        planned.will_be_spoken = spoken.will_be_spoken = True
        spoken.segment_id = planned.id
        audio = frames.TTSAudioRawFrame(TONE, RATE, 1)
        return planned, frames.TTSStartedFrame(), audio, spoken, frames.TTSStoppedFrame()


async def bot(arguments):
    body = arguments.body
    transport = SmallWebRTCTransport(
        arguments.webrtc_connection, TransportParams(audio_in_enabled=True, audio_out_enabled=True)
    )
    levels = {"function_call_report_level": {"*": body["report_level"]}} if "report_level" in body else {}
    worker = PipelineWorker(
        Pipeline([transport.input(), ScriptedBot(body), transport.output()]),
        params=PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=RATE),
        rtvi_observer_params=RTVIObserverParams(**levels),
    )

    @worker.rtvi.event_handler("on_client_ready")
    async def greet(rtvi):
        await rtvi.send_server_message({"type": "retrieved", "text": "the menu"})

    @transport.event_handler("on_client_disconnected")
    async def leave(*_):
        print("the caller left", body["linesim_call_id"], flush=True)
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    run.main()
