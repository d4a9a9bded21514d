"""linesim serve"""

from typing import Annotated

import typer

from linesim.cli import options


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs LINESIM_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 for any.")] = 8750,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A host name that clients know it by. May be repeated."),
    ] = None,
    max_calls: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most calls that one request may ask for.")
    ] = 10_000,
    max_concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most that one request may have up at once.")
    ] = 200,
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
    from linesim.daemon.server import log_to_stderr

    home = ProjectLoader(Project.find().folder)
    access = AccessPolicy.of(host, allow_host or [], home.project.secrets.variables.get(TOKEN_VARIABLE))
    with server.listen(host, port) as listener, log_to_stderr(home):
        asyncio.run(server.serve(home, RequestLimits(max_calls, max_concurrency, cluster), access, listener))
