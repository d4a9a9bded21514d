"""Runs the daemon's HTTP server until a signal stops it, and sets up the daemon's log."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import uvicorn

from linesim.daemon.access import AccessPolicy
from linesim.daemon.app import create_app
from linesim.daemon.execution import RequestLimits
from linesim.daemon.loader import ProjectLoader
from linesim.daemon.responses import TOKEN_VARIABLE
from linesim.daemon.service import Service, open_service
from linesim.daemon.tokens import publish_token, token_file
from linesim.errors import LinesimError, internal_error
from linesim.reports.text import one_line

_MAX_CONNECTIONS = 256
_SHUTDOWN_GRACE_S = 2
_LOG_LEVELS = {"linesim.daemon": logging.INFO, "uvicorn.error": logging.ERROR}
_log = logging.getLogger("linesim.daemon")


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to `serve`, so that followers see the calls hung up before the server stops."""
        yield


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise LinesimError(
            f"Cannot listen on {host}:{port} ({cause}). Choose another --host or --port."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def serving(
    loader: ProjectLoader,
    limits: RequestLimits,
    access: AccessPolicy,
    listener: socket.socket,
    max_runs: int = 1,
) -> AsyncIterator[Service]:
    server = None
    with publish_token(access.token, _token_file(listener)) if access.generated else contextlib.nullcontext():
        try:
            async with open_service(loader, limits, max_runs) as service:
                server = _Server(_config(service, access))
                http = asyncio.create_task(server.serve([listener]))
                service.tasks.append(http)
                yield service
        finally:
            if server is not None:
                await service.relay.drain(_SHUTDOWN_GRACE_S)
                server.should_exit = True
                await http


def _token_file(listener: socket.socket) -> Path:
    return token_file(*listener.getsockname()[:2])


async def serve(
    loader: ProjectLoader, limits: RequestLimits, access: AccessPolicy, listener: socket.socket, max_runs: int
) -> None:
    stop = asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():  # The media process hangs up by itself, and the next start closes the runs.
            os._exit(128 + number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    async with serving(loader, limits, access, listener, max_runs) as service:
        _log.info("Serving %s at %s.", loader.folder, url_of(listener))
        _log.info("Its token is in %s.", _token_file(listener) if access.generated else TOKEN_VARIABLE)
        for each in service.scheduler.list_schedules():
            _log.info('The schedule "%s" runs next at %s (%s).', each.name, each.next, each.timezone)
        ends = [asyncio.create_task(stop.wait()), *service.tasks]
        for ended in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
            ended.result()  # A daemon whose scheduler or queue has crashed must not look alive.
        _log.info("Stopping: any calls are hung up and kept.")


def _config(service: Service, access: AccessPolicy) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(service, access),
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
        ws="websockets-sansio",
        ws_max_size=1024,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # A slow follower's pong waits behind the messages that it has not read.
    )


class _LogFormatter(logging.Formatter):
    """Writes each record as one line, with no secrets and no escape codes."""

    def __init__(self, loader: ProjectLoader) -> None:
        super().__init__()
        self._loader = loader

    def format(self, record: logging.LogRecord) -> str:
        text, error = record.getMessage().strip(), record.exc_info[1] if record.exc_info else None
        if error is not None:
            debug = os.environ.get("LINESIM_DEBUG") and record.exc_info
            text += f": {self.formatException(debug) if debug else internal_error(error)}"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{time} {level}{one_line(self._loader.project.secrets.redact(text))}"


@contextlib.contextmanager
def log_to_stderr(loader: ProjectLoader) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter(loader))
    logging.raiseExceptions = False  # The log may be on a full disk.
    for name, level in _LOG_LEVELS.items():
        logging.getLogger(name).setLevel(level)
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in _LOG_LEVELS:
            logging.getLogger(name).removeHandler(handler)
