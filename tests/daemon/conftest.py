"""A daemon in a thread of the test's own process, in a project whose agent can be made to wait."""

import asyncio
import concurrent.futures
import contextlib
import threading
from dataclasses import replace

import pytest

from linesim.daemon import alerts, server
from linesim.daemon.access import AccessPolicy
from linesim.daemon.execution import RequestLimits
from linesim.daemon.loader import ProjectLoader
from tests.support.daemon import api_at, write_project


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.delenv("LINESIM_TOKEN", raising=False)
    monkeypatch.setattr(alerts, "RETRY", replace(alerts.RETRY, waits_s=(0, 0, 0)))
    write_project(project)
    return project


@pytest.fixture
def serve(shop):
    @contextlib.contextmanager
    def serve(token=None, names=(), max_runs=1, **limits):
        ready = concurrent.futures.Future()

        async def main(listener):
            stop = asyncio.Event()
            access = AccessPolicy.of("127.0.0.1", names, token)
            async with server.serving(
                ProjectLoader(shop.folder), RequestLimits(**limits), access, listener, max_runs
            ) as service:
                ready.set_result((service, asyncio.get_running_loop(), stop))
                await stop.wait()

        def run(listener):
            try:
                asyncio.run(main(listener))
            except Exception as error:
                ready.set_exception(error)

        with server.listen("127.0.0.1", 0) as listener:
            url, thread = server.url_of(listener), threading.Thread(target=run, args=[listener])
            thread.start()
            service, loop, stop = ready.result(60)

            async def call(function, *arguments):
                return function(*arguments)

            try:
                with api_at(url) as api:
                    api.service = service
                    api.inside = lambda *what: asyncio.run_coroutine_threadsafe(call(*what), loop).result(60)
                    yield api
            finally:
                loop.call_soon_threadsafe(stop.set)
                thread.join()

    return serve


@pytest.fixture
def daemon(serve):
    with serve() as api:
        yield api
