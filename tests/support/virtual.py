"""An event loop on injected time.

Time leaps to the next timer whenever nothing is ready. Loopback sockets deliver at once, so whole calls run
on it, over real sockets, as fast as they can be computed and the same way on a busy machine.
"""

import asyncio
import selectors

LIMIT_S = 4 * 3600


class _LeapingSelector(selectors.DefaultSelector):
    time = 1000.0

    def select(self, timeout=None):
        ready = super().select(0)
        if not ready and timeout is None:
            ready = super().select(5)
            assert ready, "the test waits for something that will never happen"
        elif not ready:
            self.time += timeout
            assert self.time < LIMIT_S, "the test ran for hours of virtual time"
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._leaping = _LeapingSelector()
        super().__init__(self._leaping)

    def time(self):
        return self._leaping.time

    def stall(self, seconds):
        """Lets time pass while nothing runs, as an overloaded machine does."""
        self._leaping.time += seconds

    def run_in_executor(self, executor, func, *args):
        """Work meant for a thread runs at once, and takes no time."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    async def shutdown_default_executor(self, timeout=None):
        pass


def run(coroutine):
    """Runs it on injected time. An error in any callback fails the test."""
    errors = []
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.get_loop().set_exception_handler(lambda _, context: errors.append(context))
        result = runner.run(coroutine)
    assert not errors, errors
    return result
