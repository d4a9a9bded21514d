"""The command line. Each command's module imports what is heavy only when it runs."""

import contextlib
import gc
import os
import sys
import traceback
from typing import Annotated

import typer

from linesim import __version__
from linesim.cli.bench import bench
from linesim.cli.degrade import degrade
from linesim.cli.demo_agent import demo_agent
from linesim.cli.explore import explore
from linesim.cli.generate import generate
from linesim.cli.init import init
from linesim.cli.line import line
from linesim.cli.process import surviving_closed_pipes
from linesim.cli.run_commands import CommandWithFailed, doctor, load, margin, simulate, soak, test
from linesim.cli.runs import runs
from linesim.cli.schema import schema
from linesim.cli.serve import serve
from linesim.cli.watch import watch
from linesim.errors import LinesimError, internal_error

# At Python's 700, the collector takes a tenth of the CPU, both of the imports and of each call.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command(cls=CommandWithFailed)(test)
for command in (
    simulate,
    margin,
    soak,
    load,
    explore,
    serve,
    watch,
    degrade,
    line,
    init,
    generate,
    doctor,
    schema,
    demo_agent,
):
    app.command()(command)
app.add_typer(runs, name="runs")
app.add_typer(bench, name="bench")


def _version(asked: bool) -> None:
    if asked:
        print(f"linesim {__version__}")
        raise typer.Exit


@app.callback()
def _linesim(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Tests voice agents with real calls over a degraded line."""


def main() -> None:
    """Status 1 means that an agent broke, so no failure of our own may end with it."""
    # OpenBLAS's idle threads spin, and take a core from the calls.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with surviving_closed_pipes():
            app(prog_name="linesim")
    except SystemExit:
        raise
    except BaseException as error:
        from linesim.record.status import INTERRUPTED, NOT_JUDGED

        if isinstance(error, KeyboardInterrupt):
            sys.exit(INTERRUPTED)
        with contextlib.suppress(LinesimError), surviving_closed_pipes():
            _report(error)
        sys.exit(NOT_JUDGED)


def _report(error: BaseException) -> None:
    from linesim.config.secrets import Secrets
    from linesim.reports.text import printable

    known = isinstance(error, LinesimError)
    message = str(error) if known else f"{internal_error(error)}. LINESIM_DEBUG=1 shows the traceback."
    if os.environ.get("LINESIM_DEBUG"):
        message = "".join(traceback.format_exception(error))
    print(f"error: {printable(Secrets(os.environ).redact(message))}", file=sys.stderr)
