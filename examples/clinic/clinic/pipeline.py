"""The Pipecat pipeline that holds one call."""

import asyncio

from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames.frames import EndWorkerFrame, TTSSpeakFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frameworks.rtvi import RTVIObserverParams
from pipecat.services.llm_service import FunctionCallParams
from pipecat.transports.base_transport import BaseTransport
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from clinic.backend import TOOLS, Clinic
from clinic.dialogue import GREETING
from clinic.llm import RuleLLMService
from clinic.speech import RATE, InlineVADAnalyzer, LocalSTTService, LocalTTSService

# A search of real patient records is slow, so the agent says "One moment" and the caller has to wait.
_PATIENT_SEARCH_S = 4.5
# A shorter silence would split a phone number between its groups of digits.
_END_OF_UTTERANCE_S = 0.6


async def run_call(transport: BaseTransport, clinic: Clinic, caller_id: str | None) -> None:
    # A language model goes here, with a prompt and the tools' schemas in the context.
    llm = RuleLLMService(caller_id)
    turn_taking = LLMUserAggregatorParams(
        vad_analyzer=InlineVADAnalyzer(VADParams(stop_secs=_END_OF_UTTERANCE_S)),
        user_turn_strategies=UserTurnStrategies(
            stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.2)]
        ),
    )
    context = LLMContextAggregatorPair(LLMContext(), user_params=turn_taking)
    pipeline = Pipeline(
        [
            transport.input(),
            LocalSTTService(),
            context.user(),
            llm,
            LocalTTSService(),
            transport.output(),
            context.assistant(),
        ]
    )
    worker = PipelineWorker(
        pipeline,
        params=PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=RATE),
        # Without this, RTVI hides the names and the arguments of tools.
        rtvi_observer_params=RTVIObserverParams(function_call_report_level={"*": "arguments"}),
    )

    async def call_tool(call: FunctionCallParams) -> None:
        if call.function_name == "find_patient":
            await asyncio.sleep(_PATIENT_SEARCH_S)
        result = clinic.run_tool(call.function_name, call.arguments)
        if "outcome" in result:
            await worker.rtvi.send_server_message({"type": "outcome", "data": result["outcome"]})
        await call.result_callback(result)

    async def end_call(call: FunctionCallParams) -> None:
        await call.result_callback(None)
        await llm.push_frame(EndWorkerFrame())

    for name in TOOLS:
        llm.register_function(name, call_tool)
    llm.register_function("end_call", end_call)

    @worker.rtvi.event_handler("on_client_ready")
    async def greet(*_: object) -> None:
        await worker.queue_frame(TTSSpeakFrame(GREETING))

    @transport.event_handler("on_client_disconnected")
    async def stop(*_: object) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()
