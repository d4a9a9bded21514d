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
_MOST_PAST_CALLS = 200

router = APIRouter(responses={"4XX": {"model": Refusal}, "5XX": {"model": Refusal}})


async def _service(connection: HTTPConnection) -> Service:
    return cast(Service, connection.app.state.service)


Daemon = Annotated[Service, Depends(_service)]


@router.get("/health", response_model=Health, responses={503: {"model": Health}})
async def health(daemon: Daemon) -> Response:
    """503 while it cannot carry runs out. The only path that needs no token."""
    found = daemon.health()
    return JSONResponse(found.model_dump(), 503 if found.problem else 200)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(daemon: Daemon) -> Response:
    """For Prometheus."""
    return Response(daemon.metrics_text(), media_type=CONTENT_TYPE_LATEST)


@router.get("/schedules")
async def list_schedules(daemon: Daemon) -> list[ScheduleInfo]:
    """The soonest first."""
    return daemon.scheduler.listed()


@router.post("/schedules/{name}/run", status_code=202)
async def run_schedule(daemon: Daemon, name: str) -> RunInfo:
    """Queues its run now, with its baseline and its webhook. Its next time stays as it is."""
    return daemon.begin(name)


@router.post("/runs", status_code=202)
async def submit_run(daemon: Daemon, order: RunRequest) -> RunInfo:
    """Queues a run. Follow it with a WebSocket at /runs/{run}/events."""
    return await daemon.submit(order)


@router.get("/runs")
async def list_runs(daemon: Daemon, limit: Annotated[int, Query(ge=1, le=10_000)] = 100) -> list[RunInfo]:
    """The newest first, with those that were begun at the command line."""
    return await in_reader_thread(daemon.archive.listed, limit)


@router.get("/runs/{run}")
async def get_run(daemon: Daemon, run: str) -> RunInfo:
    return await in_reader_thread(daemon.archive.info, run)


@router.get("/runs/{run}/run.json", response_model=dict[str, Any])
async def get_run_record(daemon: Daemon, run: str) -> Response:
    return streams.file_snapshot(daemon.archive.run_file(run), _JSON)


@router.post("/runs/{run}/cancel", status_code=204)
async def cancel_run(daemon: Daemon, run: str) -> None:
    """Its calls are hung up and kept. A run that is over stays as it is."""
    daemon.cancel(run)


@router.get("/runs/{run}/calls", response_model=list[dict[str, Any]])
async def list_calls(daemon: Daemon, run: str) -> Response:
    """Those that are over, each with the facts of its `judged` event, and its id as `call`."""
    folder, begun = daemon.archive.folder_for(run), daemon.archive.holds(run)
    text = await in_reader_thread(lambda: json.dumps(finished_calls(folder) if begun else []))
    return Response(text, media_type=_JSON)


@router.get(_CALL, response_model=dict[str, Any])
async def get_call(daemon: Daemon, run: str, call: str) -> Response:
    """Its call.json."""
    return streams.file_snapshot(daemon.archive.call_file(run, call), _JSON)


@router.get(f"{_CALL}/events", response_model=list[dict[str, Any]])
async def get_call_events(daemon: Daemon, run: str, call: str) -> Response:
    folder = daemon.archive.call_folder(run, call).parents[1]
    text = await in_reader_thread(
        lambda: json.dumps([event.as_line() for event in call_events(folder, call)])
    )
    return Response(text, media_type=_JSON)


@router.get(
    f"{_CALL}/recording", response_class=FileResponse, responses={200: {"content": {"audio/wav": {}}}}
)
async def get_recording(daemon: Daemon, run: str, call: str) -> Response:
    """The caller on the left and the agent on the right. It takes a Range."""
    path = daemon.archive.recording(run, call)
    if not path.with_name("call.json").exists():  # it grows yet
        return streams.file_snapshot(path, "audio/wav")
    return FileResponse(
        path, media_type="audio/wav", filename=f"{call}.wav", content_disposition_type="inline"
    )


@router.post(f"{_CALL}/hang-up", status_code=204)
async def hang_up_call(daemon: Daemon, run: str, call: str) -> None:
    """The call is not judged, and the run goes on."""
    daemon.hang_up(run, call)


@router.post(f"{_CALL}/rerun", status_code=202)
async def rerun_call(daemon: Daemon, run: str, call: str) -> RunInfo:
    """Queues a new run of that one call, with the same agent, line and seed."""
    return await daemon.rerun(run, call)


@router.websocket("/runs/{run}/events")
async def follow_events(daemon: Daemon, socket: WebSocket, run: str, past_calls: bool = False) -> None:
    folder = daemon.archive.folder_for(run)
    few = past_calls and (await in_reader_thread(daemon.archive.info, run)).placed <= _MOST_PAST_CALLS
    await daemon.relay.carry(socket, streams.events(daemon.queue, folder, past_calls=few))


@router.websocket(f"{_CALL}/audio")
async def follow_audio(daemon: Daemon, socket: WebSocket, run: str, call: str) -> None:
    await daemon.relay.carry(socket, streams.audio(daemon.archive.call_folder(run, call)))
