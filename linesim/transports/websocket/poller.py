"""Watches many sockets as one, on Linux. The event loop's own work for each read costs more than the read does."""

import asyncio
import select
import sys
from collections.abc import Callable

OnReady = Callable[[bool], None]
"""It is told whether the socket simply has data, and neither an error nor a hang-up."""

_pollers: dict[asyncio.AbstractEventLoop, "_Poller"] = {}


def watch_socket(descriptor: int, on_ready: OnReady) -> None:
    loop = asyncio.get_running_loop()
    if loop not in _pollers:
        _pollers[loop] = _Poller(loop)
    _pollers[loop].add(descriptor, on_ready)


def unwatch_socket(descriptor: int) -> None:
    _pollers[asyncio.get_running_loop()].remove(descriptor)


class _Poller:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        assert sys.platform == "linux"
        self._loop, self._epoll = loop, select.epoll()
        self._callbacks: dict[int, OnReady] = {}
        loop.add_reader(self._epoll.fileno(), self._poll)

    def add(self, descriptor: int, on_ready: OnReady) -> None:
        self._epoll.register(descriptor, select.EPOLLIN)
        self._callbacks[descriptor] = on_ready

    def remove(self, descriptor: int) -> None:
        self._epoll.unregister(descriptor)
        del self._callbacks[descriptor]
        if not self._callbacks:
            del _pollers[self._loop]
            self._loop.remove_reader(self._epoll.fileno())
            self._epoll.close()

    def _poll(self) -> None:
        callbacks, readable = self._callbacks, select.EPOLLIN
        for descriptor, events in self._epoll.poll(0):
            callbacks[descriptor](events == readable)
