"""Drives the TUI with Textual's pilot, and reads what it has put on the screen."""

import asyncio
import contextlib
import time

from linesim.config.project import Project
from linesim.tui.app import WatchApp
from linesim.tui.sources import LocalSource

HOSTILE = "[bold]x[/] \x1b[31mred\x1b]0;title\x07"
AS_TEXT = "[bold]x[/] �[31mred�]0;title�"
FULL, SMALL = (160, 48), (80, 24)


class Viewer:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips())

    def line(self, word):
        return next(line for line in self.text.splitlines() if word in line)

    def underlined(self):
        return [part.text for strip in self.strips() for part in strip if part.style and part.style.underline]

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline and self.app.is_running, self.text
            await asyncio.sleep(0.02)

    async def sees(self, *words):
        await self.until(lambda: all(word in self.text for word in words))

    async def press(self, key, *words):
        await self.pilot.press(key)
        await self.sees(*words)


@contextlib.asynccontextmanager
async def watching(folder, run="", size=FULL, source=None):
    app = WatchApp(source or LocalSource(Project.open(folder)), str(run))
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Viewer(app, pilot)
