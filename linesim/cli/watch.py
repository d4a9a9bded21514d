"""The `linesim watch` command."""

from typing import Annotated

import typer


def watch(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="An id, a folder, or last. The default is all runs in progress."
        ),
    ] = None,
    daemon: Annotated[
        str | None, typer.Option(metavar="URL", help="Watch the daemon at this address.")
    ] = None,
) -> None:
    """Watch calls as they go, and browse past runs, in the terminal.

    It only reads: closing it leaves every run going. Press ? in it for the keys.

    Exits with 0 when it is closed, whatever the runs' verdicts, and with 2 when it cannot show them.
    """
    import asyncio

    asyncio.run(_watch(run, daemon))


async def _watch(run: str | None, url: str | None) -> None:
    from linesim.config.project import Project
    from linesim.record.reader import find_run
    from linesim.tui.terminal import require_terminal

    require_terminal("linesim watch", "`linesim runs show` prints a run as plain text.")

    from linesim.tui.app import WatchApp, run_app

    if url is None:
        from linesim.tui.sources import LocalSource

        project = Project.find()
        await run_app(WatchApp(LocalSource(project), str(find_run(project.folder, run)) if run else ""))
        return

    from linesim.daemon.client import Client
    from linesim.tui.sources import DaemonSource

    async with Client(url) as client:
        source = DaemonSource(client)
        await source.runs()  # This reports a wrong address or token before the TUI takes the screen.
        await run_app(WatchApp(source, await source.find(run) if run else ""))
