"""Builds the ASGI application, and turns every error into a status and a readable message."""

import logging
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from linesim import __version__
from linesim.daemon.access import AccessMiddleware, AccessPolicy
from linesim.daemon.archive import NotFound
from linesim.daemon.queue import DaemonBusy
from linesim.daemon.requests import RunRequest
from linesim.daemon.routes import router
from linesim.daemon.service import Conflict, Service
from linesim.daemon.store import StateRemoved
from linesim.errors import LinesimError, internal_error, suggest_name
from linesim.record.store import StoreError
from linesim.userfiles.validation import validation_message

_STATUSES = {NotFound: 404, Conflict: 409, DaemonBusy: 429, StateRemoved: 503, StoreError: 507}
_DESCRIPTION = """Submits, follows and cancels linesim's runs. OpenAPI cannot describe its two WebSockets:

- `/runs/{run}/events` sends one JSON event in each message, and closes when the run is over.
- `/runs/{run}/calls/{call}/audio` sends `{"rate": N}`, and then 16-bit stereo in binary messages."""
_log = logging.getLogger("linesim.daemon")


def create_app(service: Service, access: AccessPolicy) -> ASGIApp:
    # FastAPI's docs pages are turned off, because they would load their scripts from a CDN.
    app = FastAPI(
        title="linesim", version=__version__, description=_DESCRIPTION, docs_url=None, redoc_url=None
    )
    app.state.service, app.router.redirect_slashes = service, False
    app.include_router(router)
    _require_token(app.openapi())

    async def refuse(_: HTTPConnection, error: Exception) -> Response:
        status, detail = _status_and_detail(error)
        detail = service.loader.project.secrets.redact(detail)[:2000].encode(errors="replace").decode()
        if status >= 500:
            _log.error("%s", detail)
        return JSONResponse({"detail": detail}, status)

    for kind in (LinesimError, RequestValidationError, OSError, Exception):
        app.add_exception_handler(kind, refuse)
    return AccessMiddleware(app, access)


def _require_token(spec: dict[str, Any]) -> None:
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"], spec["paths"]["/health"]["get"]["security"] = [{"token": []}], []


def _status_and_detail(error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestValidationError):
        return 422, _describe_invalid_body(error.errors()[0])
    if isinstance(error, LinesimError):
        return _STATUSES.get(type(error), 422), str(error)
    return 500, str(internal_error(error))


def _describe_invalid_body(error: Any) -> str:
    name = ".".join(str(part)[:60] for part in error["loc"][1:])
    if error["type"] == "extra_forbidden":
        return f'A request cannot set "{name}". {suggest_name(name, RunRequest.model_fields)}'
    if error["type"] == "json_invalid" or (not name and error["type"] != "value_error"):
        return "The body should be a JSON object, sent with Content-Type: application/json."
    cause = error["msg"] if error["type"] == "key" else validation_message(error)
    return f'"{name}": {cause}' if name else cause
