"""The `linesim serve` command."""

from typing import Annotated

import typer

from linesim.cli import options


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs LINESIM_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free port.")] = 8750,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that clients know it by. May be repeated."),
    ] = None,
    max_calls: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most calls that one request may ask for.")
    ] = 10_000,
    max_concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most calls at once, over all runs together.")
    ] = 200,
    max_runs: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs in progress at once.")] = 1,
    cluster: options.Cluster = None,
) -> None:
    """Run the caller daemon for this project: an HTTP API for runs, and the schedules in linesim.toml.

    Send it work with --daemon URL on test, simulate or soak. SIGTERM or Ctrl-C hangs up and keeps every call.

    Requests need a token: LINESIM_TOKEN, or else one that it generates and your own commands find by themselves.
    """
    import asyncio

    from linesim.config.project import Project
    from linesim.daemon import server
    from linesim.daemon.access import AccessPolicy
    from linesim.daemon.execution import RequestLimits
    from linesim.daemon.loader import ProjectLoader
    from linesim.daemon.responses import TOKEN_VARIABLE

    loader = ProjectLoader(Project.find().folder)
    access = AccessPolicy.of(host, allow_host or [], loader.project.secrets.variables.get(TOKEN_VARIABLE))
    limits = RequestLimits(max_calls, max_concurrency, cluster)
    with server.listen(host, port) as listener, server.log_to_stderr(loader):
        asyncio.run(server.serve(loader, limits, access, listener, max_runs))
