"""Listens, until a signal says to stop."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import uvicorn

from linesim.daemon.app import application
from linesim.daemon.guard import Access
from linesim.daemon.home import Home
from linesim.daemon.service import Service, open_service
from linesim.daemon.shapes import TOKEN_VARIABLE
from linesim.daemon.tokens import published, token_file
from linesim.daemon.work import Terms
from linesim.errors import LinesimError

_MOST_CONNECTIONS = 256
_LAST_WORDS_S = 2
_log = logging.getLogger("linesim.daemon")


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
    home: Home, terms: Terms, access: Access, listener: socket.socket
) -> AsyncIterator[Service]:
    server = None
    with published(access.token, _token_file(listener)) if access.generated else contextlib.nullcontext():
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


async def serve(home: Home, terms: Terms, access: Access, listener: socket.socket) -> None:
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
        for schedule in service.timetable.listed():
            _log.info(
                'The schedule "%s" runs next at %s (%s).', schedule.name, schedule.next, schedule.timezone
            )
        ends = [asyncio.create_task(stop.wait()), *service.duties]
        for ended in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
            ended.result()  # a daemon that has stopped keeping its schedules must not look alive
        _log.info("Stopping: any calls are hung up and kept.")


def _config(service: Service, access: Access) -> uvicorn.Config:
    return uvicorn.Config(
        application(service, access),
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
