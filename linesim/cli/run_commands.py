"""`linesim test`, `simulate`, `soak`, `load`, `margin` and `doctor`. Each turns its options into a `RunSpec`."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from linesim.cli.options import OUTPUT_OPTIONS, given, option, with_options
from linesim.config.options import GOLDEN_OPTIONS, LINE_OPTIONS, PERSONA_OPTIONS, SETTINGS, SPEC_OPTIONS, flag
from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.cli.display import Output
    from linesim.config.soak import SoakSettings
    from linesim.config.spec import RunSpec

Paths = Annotated[list[Path] | None, typer.Argument(help="Golden files or folders (goldens/).")]

_RUN_OPTIONS = (*SPEC_OPTIONS, *LINE_OPTIONS, *SETTINGS, *OUTPUT_OPTIONS)
_NOT_FOR_A_SOAK = {
    "iterations": "Give --max-calls or --duration.",
    "pass_rate": "Give --max-failures.",
    "listen": "Add --tui, and listen to the call that you choose.",
    "explain": "Afterwards, run `linesim runs explain`.",
}
_NOT_FOR_A_MARGIN = {
    "iterations": "Give --max-calls.",
    "recognise": "Each of its calls must be judged whole.",
    "daemon": "Run it here, or with --cluster.",
    "explain": "Afterwards, give `linesim runs explain` the id of a call.",
    "baseline": "Give --require.",
}
_NOT_FOR_A_LIST = {"daemon": "List the goldens in the daemon's project."}
_NOT_FOR_A_SHARD = {
    "daemon": "A daemon carries out the whole suite.",
    "baseline": "Merge the shards, and then run `linesim runs diff`.",
}
_NOT_FOR_FAILURES = {
    "daemon": "Run it in the daemon's project.",
    "baseline": "Failures alone cannot be compared with a whole run.",
    "pass_rate": "Every repeated call must hold.",
    "max_cases": "Choose among them with a path, --grep or --tag.",
}


class CommandWithFailed(TyperCommand):
    """Reads `--failed=RUN` as `--failed RUN`, since Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            is_joined = word.startswith("--failed=") and "--" not in words
            words += word.split("=", 1) if is_joined else [word]
        if ("--failed", "") in pairwise(words):  # An unset variable must not come to mean the latest run.
            raise LinesimError(
                "The run after --failed is empty. Name one, or give --failed alone for the latest."
            )
        return super().parse_args(ctx, words)


@with_options(GOLDEN_OPTIONS, _RUN_OPTIONS)
def test(
    paths: Paths = None,
    *,
    only_list: Annotated[
        bool, option("Only list the goldens and count their calls.", None, "--list")
    ] = False,
    shard: Annotated[
        str | None,
        option("Place only this part of the suite, as in 2/4. See `linesim runs merge`.", "N/TOTAL"),
    ] = None,
    failed: Annotated[
        bool,
        option(
            "Repeat the failures of the latest run, or of the run whose id, label or folder follows.",
            None,
            "--failed",
        ),
    ] = False,
    options: dict[str, Any],
) -> None:
    """Run each golden against the agent and judge it: in text, or with --voice as a real call.

    Repeating --agent or --line, or a list such as --background-noise 20,12,6 or --pace 1,1.3, runs the matrix.

    Exits with 0 when all held, 1 when something broke, and 2 when something could not be run or judged.
    """
    from linesim.config.spec import Shard

    for is_given, advice, name in (
        (only_list, _NOT_FOR_A_LIST, "--list"),
        (shard is not None, _NOT_FOR_A_SHARD, "--shard"),
        (failed, _NOT_FOR_FAILURES, "--failed"),
    ):
        _refuse(options, advice if is_given else {}, name)
    if failed and shard is not None:
        raise LinesimError("--shard does not apply to --failed. Give --failed the run of one shard instead.")
    fields = {"mode": "test", "shard": None if shard is None else Shard.parse(shard)}
    if not (only_list or failed):
        return _run(options, paths, **fields)
    from linesim.cli.selection import list_suite, repeat_failures

    spec, output = _spec_and_output(options, paths, **fields)
    raise typer.Exit(
        repeat_failures(spec, output, options, only_list=only_list) if failed else list_suite(spec, output)
    )


@with_options(PERSONA_OPTIONS, _RUN_OPTIONS)
def simulate(
    *,
    persona: Annotated[str, typer.Option(metavar="NAME", help="One from personas/, or its file.")],
    options: dict[str, Any],
) -> None:
    """Have a persona improvise a call, in text or spoken, and judge it."""
    _run(options, None, mode="simulate", personas=[persona])


def _soak_command(name: str, description: str) -> Callable[..., None]:
    """Return `soak` or `load`. They have the same flags, and `load` always places real calls in a load test."""

    def command(
        paths: Paths = None,
        *,
        duration: Annotated[str | None, option("How long to dial: 90s, 45m, 8h.", "TIME")] = None,
        max_calls: Annotated[
            int | None,
            option("The cap (100; with --duration 1,000, or what the rate or the profile needs).", "N"),
        ] = None,
        rate: Annotated[str | None, option("Dial at this rate: 2/s, 30/min.", "N/TIME")] = None,
        ramp: Annotated[
            str | None,
            option(
                "Rise between two loads, 10..300 or 1/s..20/s, or to the rate or the concurrency in a time.",
                "FROM..TO|TIME",
            ),
        ] = None,
        steps: Annotated[
            str | None, option("Hold each load for an equal time: 50,100,200 or 1/s,5/s.", "LOADS")
        ] = None,
        spike: Annotated[
            str | None, option("Hold a load, with a higher one in the middle third: 20..300.", "BASE..PEAK")
        ] = None,
        over: Annotated[str | None, option("How long the ramp, the steps or the spike take.", "TIME")] = None,
        max_failures: Annotated[
            str | None, option("How many calls may fail: 2% or 3 (0; 1% in a large load test).", "SHARE|N")
        ] = None,
        max_slowdown: Annotated[
            str | None, option("How much longer than at low load a load test may wait (25%).", "SHARE")
        ] = None,
        keep_audio: Annotated[
            str | None, option("Keep the audio of failures, and of this share of the rest (5%).", "SHARE")
        ] = None,
        disk_budget: Annotated[str | None, option("The most audio to keep (1GB).", "SIZE")] = None,
        persona: Annotated[
            list[str] | None,
            option("A persona, in place of the goldens unless PATHS are given. Repeat.", "NAME"),
        ] = None,
        options: dict[str, Any],
    ) -> None:
        _refuse(options, _NOT_FOR_A_SOAK, "a load test" if name == "load" else "a soak")
        for key in () if persona else options.keys() & PERSONA_OPTIONS:
            raise LinesimError(f"{flag(key)} is for personas. Add --persona.")
        asked = given(duration=duration, max_calls=max_calls, concurrency=options.pop("concurrency", None))
        asked |= given(rate=rate, ramp=ramp, steps=steps, spike=spike, over=over)
        asked |= given(max_failures=max_failures, max_slowdown=max_slowdown)
        asked |= given(keep_audio=keep_audio, disk_budget=disk_budget)
        if name == "load":
            asked, options = asked | {"load_test": True}, options | {"voice": True}
        _run(options, paths, mode="soak", soak=_soak_settings(asked), personas=persona or [])

    command.__name__, command.__doc__ = name, description
    return with_options(GOLDEN_OPTIONS, PERSONA_OPTIONS, _RUN_OPTIONS)(command)


soak = _soak_command(
    "soak",
    """Call again and again, with a new seed each time, and report how often it fails.

    The calls go round the goldens, the personas, the lines and the agents. The soak's seed is drawn and printed,
    unless --seed gives one. A call that the agent refuses or leaves unanswered is broken. With --over it is a
    load test, as `linesim load` is.

    Exits with 0 when the failures stay within --max-failures, 1 when they do not or the agent keeps refusing,
    and 2 when a golden had no call, the load was not reached, or too few calls were judged to show the share.
    """,
)
load = _soak_command(
    "load",
    """Place many real calls at once, and find the load at which the agent fails or slows down.

    Give the load as --ramp 10..300, --steps 50,100,200 or --spike 20..300, each with --over TIME, or as a constant
    --concurrency or --rate. Every call is judged by its sound and its timing, and a sample by its words.

    Exits with 0 within --max-failures and --max-slowdown, 1 over either, and 2 when the load was not reached,
    linesim did not keep up, or too few calls were judged.
    """,
)


def _soak_settings(asked: dict[str, Any]) -> "SoakSettings":
    from pydantic import ValidationError

    from linesim.config.soak import SoakSettings
    from linesim.userfiles.validation import validation_message

    try:
        return SoakSettings.model_validate(asked)
    except ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0] if error["loc"] else error["ctx"]["key"])
        if name == "load_test":
            raise LinesimError(
                "Give the load, as in --ramp 10..300 --over 10m, or --concurrency 50."
            ) from None
        message = (
            error["msg"].replace('"over"', "--over") if error["type"] == "key" else validation_message(error)
        )
        raise LinesimError(f"{flag(name)} {str(asked[name])[:40]}: {message}") from None


@with_options(GOLDEN_OPTIONS, _RUN_OPTIONS)
def margin(
    paths: Paths = None,
    *,
    vary: Annotated[
        list[str] | None,
        option(
            "background-noise, packet-loss, pace, jitter or delay (the first two, unless a flag fixes one).",
            "WHAT",
        ),
    ] = None,
    require: Annotated[
        list[str] | None,
        option("Fail unless each golden holds so far: 12dB,5%,1.3x,jitter=30ms,delay=400ms.", "LEVEL"),
    ] = None,
    max_calls: Annotated[
        int,
        typer.Option(min=4, max=500, metavar="N", help="For each search, and as many again for --require."),
    ] = 16,
    dry_run: Annotated[bool, option("Only say how many calls it may place.", None, "--dry-run")] = False,
    options: dict[str, Any],
) -> None:
    """Find the worst line, or the fastest caller, with which each golden still holds, with real calls.

    "Holds" means 80% of calls, or --pass-rate. The line's flags give the rest of the line.

    Exits with 0 when each margin was found and meets --require, 1 when one falls short or a golden holds on no
    line, and 2 when that could not be told.
    """
    _refuse(options, _NOT_FOR_A_MARGIN, "a margin")
    settings = {"vary": vary or [], "require": require or [], "max_calls": max_calls}
    _run(options | {"voice": True, "dry_run": dry_run}, paths, mode="margin", margin=settings)


@with_options(["agent_log", "sip_stack", "trace"])
def doctor(
    agent: Annotated[
        str | None, option("An address, a name from linesim.toml, demo, or demo:TRANSPORT.", "AGENT")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Check the models, codecs and keys. With --agent, place one call and say how far it gets."""
    from linesim.cli.checkup import run_checks
    from linesim.config.spec import RunSpec

    for name in () if agent else options.keys() & {"agent_log", "trace"}:
        raise LinesimError(f"{flag(name)} applies only to a call. Add --agent to place one.")
    raise typer.Exit(run_checks(RunSpec.from_options(options, voice=True, agents=[agent] if agent else [])))


def _refuse(options: dict[str, Any], advice: dict[str, str], where: str) -> None:
    for name in advice.keys() & options:
        raise LinesimError(f"{flag(name)} does not apply to {where}. {advice[name]}")


def _spec_and_output(
    options: dict[str, Any], paths: list[Path] | None, **fields: Any
) -> "tuple[RunSpec, Output]":
    from linesim.cli.display import Output
    from linesim.config.spec import RunSpec

    output = Output.from_options(options)
    if output.listen:
        options = options | {"voice": True, "concurrency": 1}
    return RunSpec.from_options(options, paths=list(map(str, paths or [])), **fields), output


def _run(options: dict[str, Any], paths: list[Path] | None, **fields: Any) -> None:
    spec, output = _spec_and_output(options, paths, **fields)
    if output.daemon is not None:
        from linesim.cli.remote import run_on_daemon

        raise typer.Exit(run_on_daemon(spec, output, options))
    from linesim.cli.session import run_here

    raise typer.Exit(run_here(spec, output))
