"""Listens, until a signal says to stop.

The daemon's log: a line for each thing that happened, with no secrets and no escape codes.
"""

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

_MOST_CONNECTIONS = 256
_LAST_WORDS_S = 2
_log = logging.getLogger("linesim.daemon")

_LEVELS = {"linesim.daemon": logging.INFO, "uvicorn.error": logging.ERROR}


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ours come first: followers are to see the calls hung up."""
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
    home: ProjectLoader, terms: RequestLimits, access: AccessPolicy, listener: socket.socket
) -> AsyncIterator[Service]:
    server = None
    with publish_token(access.token, _token_file(listener)) if access.generated else contextlib.nullcontext():
        try:
            async with open_service(home, terms) as service:
                server = _Server(_config(service, access))
                answering = asyncio.create_task(server.serve([listener]))
                service.duties.append(answering)
                yield service
        finally:
            if server is not None:
                await service.relay.drain(_LAST_WORDS_S)
                server.should_exit = True
                await answering


def _token_file(listener: socket.socket) -> Path:
    return token_file(*listener.getsockname()[:2])


async def serve(
    home: ProjectLoader, terms: RequestLimits, access: AccessPolicy, listener: socket.socket
) -> None:
    stop = asyncio.Event()

    def on_signal(number: int) -> None:
        if stop.is_set():  # the media process hangs up by itself, and the next start closes the run
            os._exit(128 + number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    async with serving(home, terms, access, listener) as service:
        _log.info("Serving %s at %s.", home.folder, url_of(listener))
        _log.info("Its token is in %s.", _token_file(listener) if access.generated else TOKEN_VARIABLE)
        for schedule in service.scheduler.listed():
            _log.info(
                'The schedule "%s" runs next at %s (%s).', schedule.name, schedule.next, schedule.timezone
            )
        ends = [asyncio.create_task(stop.wait()), *service.duties]
        for ended in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
            ended.result()  # a daemon that has stopped keeping its schedules must not look alive
        _log.info("Stopping: any calls are hung up and kept.")


def _config(service: Service, access: AccessPolicy) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(service, access),
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=_LAST_WORDS_S,
        ws="websockets-sansio",
        ws_max_size=1024,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # a slow follower's answer waits behind what it has not read
    )


class _Plain(logging.Formatter):
    def __init__(self, home: ProjectLoader) -> None:
        super().__init__()
        self._home = home

    def format(self, record: logging.LogRecord) -> str:
        text, error = record.getMessage().strip(), record.exc_info[1] if record.exc_info else None
        if error is not None:
            debug = os.environ.get("LINESIM_DEBUG") and record.exc_info
            text += f": {self.formatException(debug) if debug else internal_error(error)}"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{time} {level}{one_line(self._home.project.secrets.redact(text))}"


@contextlib.contextmanager
def log_to_stderr(home: ProjectLoader) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain(home))
    logging.raiseExceptions = False  # the log may be on the disk that is full
    for name, level in _LEVELS.items():
        logging.getLogger(name).setLevel(level)
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in _LEVELS:
            logging.getLogger(name).removeHandler(handler)
