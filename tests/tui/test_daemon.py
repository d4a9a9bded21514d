"""The same screen on a real daemon."""

import asyncio

from linesim.daemon import server
from linesim.daemon.access import AccessPolicy
from linesim.daemon.client import Client
from linesim.daemon.execution import RequestLimits
from linesim.daemon.loader import ProjectLoader
from linesim.tui.sources import DaemonSource
from tests.support.daemon import CONFIG, dialled, write_project
from tests.tui.screens import AS_TEXT, watching


def test_a_daemons_call_is_watched_hung_up_and_placed_again_and_its_past_runs_are_browsed(project, stored):
    write_project(project)
    project.write("linesim.toml", CONFIG + '[schedules.leap-day]\ncron = "0 2 29 2 *"\nvoice = false\n')

    async def scenario(listener):
        async with (
            server.serving(
                ProjectLoader(project.folder),
                RequestLimits(),
                AccessPolicy.of("127.0.0.1", (), None),
                listener,
            ),
            Client(server.url_of(listener)) as client,
            watching(project.folder, source=(source := DaemonSource(client))) as viewer,
        ):
            await viewer.sees("No run is in progress", "leap-day")
            await viewer.app.feed.ready.wait()
            await client.submit({"kind": "test", "grep": "waits"})
            await viewer.sees("● 1 live", "waits")
            await viewer.until(lambda: dialled(project))
            await viewer.press("h", "Hang up waits?")
            await viewer.press("y", "? 1 not judged", "r rerun")
            project.write("go", "")
            await viewer.press("r", "Rerun waits?")
            await viewer.press("y", "✓ 1 held", "You said wait")
            assert len(dialled(project)) == 2

            viewer.app.open(await source.find(stored.name[:15]))
            await viewer.sees("✓ 1 held  ✗ 1 broken", "✗ heard, step 1", AS_TEXT, "█")
            await viewer.press("p", "2 calls  first")

    with server.listen("127.0.0.1", 0) as listener:
        asyncio.run(scenario(listener))
