"""The HTTP API. Each docstring here goes into its OpenAPI spec."""

import json
from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, Query, WebSocket
from fastapi.responses import FileResponse, JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import HTTPConnection

from linesim.daemon import streams
from linesim.daemon.archive import in_reader_thread
from linesim.daemon.requests import RunRequest
from linesim.daemon.responses import Health, Refusal, RunInfo, ScheduleInfo
from linesim.daemon.service import Service
from linesim.record.reader import call_events, finished_calls

_JSON = "application/json"
_CALL = "/runs/{run}/calls/{call}"
_MAX_PAST_CALLS = 200

router = APIRouter(responses={"4XX": {"model": Refusal}, "5XX": {"model": Refusal}})


async def _service(connection: HTTPConnection) -> Service:
    return cast(Service, connection.app.state.service)


Daemon = Annotated[Service, Depends(_service)]


@router.get("/health", response_model=Health, responses={503: {"model": Health}})
async def health(daemon: Daemon) -> Response:
    """Answers 503 while the daemon cannot carry out runs. This is the only path that needs no token."""
    result = daemon.health()
    return JSONResponse(result.model_dump(), 503 if result.problem else 200)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(daemon: Daemon) -> Response:
    """Returns the metrics in Prometheus's text format."""
    return Response(daemon.metrics_text(), media_type=CONTENT_TYPE_LATEST)


@router.get("/schedules")
async def list_schedules(daemon: Daemon) -> list[ScheduleInfo]:
    """Lists the schedules, the soonest first."""
    return daemon.scheduler.list_schedules()


@router.post("/schedules/{name}/run", status_code=202)
async def run_schedule(daemon: Daemon, name: str) -> RunInfo:
    """Queues the schedule's run now, with its baseline and its webhook. Its next time stays as it is."""
    return daemon.run_schedule(name)


@router.post("/runs", status_code=202)
async def submit_run(daemon: Daemon, request: RunRequest) -> RunInfo:
    """Queues a run. Follow it with a WebSocket at /runs/{run}/events."""
    return await daemon.submit(request)


@router.get("/runs")
async def list_runs(daemon: Daemon, limit: Annotated[int, Query(ge=1, le=10_000)] = 100) -> list[RunInfo]:
    """Lists runs, the newest first, including those that were started at the command line."""
    return await in_reader_thread(daemon.archive.list_runs, limit)


@router.get("/runs/{run}")
async def get_run(daemon: Daemon, run: str) -> RunInfo:
    """Returns the run's `state`, `verdict` and `error`."""
    return await in_reader_thread(daemon.archive.info, run)


@router.get("/runs/{run}/run.json", response_model=dict[str, Any])
async def get_run_record(daemon: Daemon, run: str) -> Response:
    """Returns the run's run.json."""
    return streams.file_snapshot(daemon.archive.run_file(run), _JSON)


@router.post("/runs/{run}/cancel", status_code=204)
async def cancel_run(daemon: Daemon, run: str) -> None:
    """Hangs up the run's calls and stores them. A run that is over stays as it is."""
    daemon.cancel(run)


@router.get("/runs/{run}/calls", response_model=list[dict[str, Any]])
async def list_calls(daemon: Daemon, run: str) -> Response:
    """Lists the finished calls. Each has the facts of its `judged` event, and its id as `call`."""
    folder, begun = daemon.archive.folder_for(run), daemon.archive.has_run(run)
    text = await in_reader_thread(lambda: json.dumps(finished_calls(folder) if begun else []))
    return Response(text, media_type=_JSON)


@router.get(_CALL, response_model=dict[str, Any])
async def get_call(daemon: Daemon, run: str, call: str) -> Response:
    """Returns the call's call.json."""
    return streams.file_snapshot(daemon.archive.call_file(run, call), _JSON)


@router.get(f"{_CALL}/events", response_model=list[dict[str, Any]])
async def get_call_events(daemon: Daemon, run: str, call: str) -> Response:
    """Lists the call's events."""
    folder = daemon.archive.call_folder(run, call).parents[1]
    text = await in_reader_thread(
        lambda: json.dumps([event.as_line() for event in call_events(folder, call)])
    )
    return Response(text, media_type=_JSON)


@router.get(
    f"{_CALL}/recording", response_class=FileResponse, responses={200: {"content": {"audio/wav": {}}}}
)
async def get_recording(daemon: Daemon, run: str, call: str) -> Response:
    """Returns a WAV with the caller on the left and the agent on the right. A finished call supports Range."""
    path = daemon.archive.recording(run, call)
    if not path.with_name("call.json").exists():  # The recording is still growing.
        return streams.file_snapshot(path, "audio/wav")
    return FileResponse(
        path, media_type="audio/wav", filename=f"{call}.wav", content_disposition_type="inline"
    )


@router.post(f"{_CALL}/hang-up", status_code=204)
async def hang_up_call(daemon: Daemon, run: str, call: str) -> None:
    """Hangs up one call. It is not judged, and the run goes on."""
    daemon.hang_up(run, call)


@router.post(f"{_CALL}/rerun", status_code=202)
async def rerun_call(daemon: Daemon, run: str, call: str) -> RunInfo:
    """Queues a new run of that one call, with the same agent, line and seed."""
    return await daemon.rerun(run, call)


@router.websocket("/runs/{run}/events")
async def follow_events(daemon: Daemon, socket: WebSocket, run: str, past_calls: bool = False) -> None:
    """Sends one event in each message, from the run's start until it is over."""
    folder = daemon.archive.folder_for(run)
    few = past_calls and (await in_reader_thread(daemon.archive.info, run)).placed <= _MAX_PAST_CALLS
    await daemon.relay.serve(socket, streams.events(daemon.queue, folder, past_calls=few))


@router.websocket(f"{_CALL}/audio")
async def follow_audio(daemon: Daemon, socket: WebSocket, run: str, call: str) -> None:
    """Sends `{"rate": N}`, and then 16-bit stereo audio with the caller on the left."""
    await daemon.relay.serve(socket, streams.audio(daemon.archive.call_folder(run, call)))
