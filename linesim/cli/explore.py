"""`linesim explore`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from linesim.cli.options import option, with_options
from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.config.project import Project
    from linesim.runs.modes.explore.mode import ExploreMode

_MAX_DEPTH, _MAX_CALLS = 10, 500


@with_options(
    [
        "voice",
        "agent",
        "prompt",
        "label",
        "reply_timeout_ms",
        "reply_gap_ms",
        "max_minutes",
        "sip_stack",
        "trace",
    ],
    ["out", "json", "listen"],
)
def explore(
    *,
    depth: Annotated[
        int, typer.Option(min=1, max=_MAX_DEPTH, metavar="N", help="The most keys in one call.")
    ] = 3,
    max_calls: Annotated[int, typer.Option(min=1, max=_MAX_CALLS, metavar="N", help="The most calls.")] = 20,
    press: Annotated[
        list[str] | None,
        option("Press this choice although it may commit to something: 2-1. Repeat.", "KEYS"),
    ] = None,
    avoid: Annotated[
        list[str] | None, option("Press no choice that has these words. Repeat.", "WORDS")
    ] = None,
    drafts: Annotated[Path | None, option("Where the drafts go (goldens/drafts).", "DIR")] = None,
    no_drafts: Annotated[bool, option("Only draw the tree.", None, "--no-drafts")] = False,
    options: dict[str, Any],
) -> None:
    """Walk a keypad menu, in text or with --voice by real calls. Draw its tree, and draft a golden for each path.

    It presses only keys that a menu offers, and none whose words may commit to something, such as a payment. It enters
    no data, and hangs up at a transfer.

    Exits with 0 when the menu has no dead end, 1 when it has one, and 2 when a choice was not explored or not judged.
    """
    from linesim.cli.display import Output
    from linesim.cli.session import run_mode
    from linesim.config.project import Project
    from linesim.config.spec import ExploreSettings, RunSpec
    from linesim.generation.files import check_folder
    from linesim.runs.modes.explore.mode import ExploreMode

    if no_drafts and drafts is not None:
        raise LinesimError("--drafts and --no-drafts contradict each other. Leave one out.")
    if not all(any(map(str.isalnum, words)) for words in avoid or []):
        raise LinesimError('--avoid takes words of a choice, as in --avoid "lost card".')
    settings = ExploreSettings(
        depth=depth, max_calls=max_calls, press=list(map(_keys, press or [])), avoid=avoid or []
    )
    output = Output.from_options(options)
    spec = RunSpec.from_options(
        options | ({"voice": True} if output.listen else {}), mode="explore", explore=settings
    )
    project = Project.find([], spec.agents)
    mode, folder = ExploreMode(spec, project), drafts or project.folder / "goldens" / "drafts"
    if not no_drafts:
        check_folder(folder)
    status = run_mode(mode, output)
    if not no_drafts and mode.root.choices:
        _write_drafts(mode, project, folder, to_stderr=output.json)
    raise typer.Exit(status)


def _keys(written: str) -> str:
    keys = re.sub(
        r"[\s,-]", "", written.lower().replace("star", "*").replace("pound", "#").replace("hash", "#")
    )
    if not re.fullmatch(r"[0-9*#]+", keys):
        raise LinesimError(
            f"--press {written[:40]}: give the keys from the greeting on, as in 2-1 or 3-star."
        )
    return keys


def _write_drafts(mode: "ExploreMode", project: "Project", folder: Path, *, to_stderr: bool) -> None:
    from linesim.formatting import pluralise
    from linesim.generation.menu_drafts import write_menu_drafts
    from linesim.record.menu import MenuNode

    root = MenuNode.model_validate(mode.plan.project.secrets.redact_all(mode.root.model_dump()))
    written = write_menu_drafts(root, folder, project, is_spoken=mode.plan.spec.voice)
    if count := len(list(written)):
        advice = "Check each one, and remove its `draft` key."
        typer.echo(f"Wrote {pluralise(count, 'draft')} in {folder}. {advice}", err=to_stderr)
