"""The command `linesim runs promote`, which writes a draft of a golden from a call or a file."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from linesim.errors import LinesimError

if TYPE_CHECKING:
    from linesim.transcripts.speakers import UnknownCaller


def promote(
    source: Annotated[
        str,
        typer.Argument(
            metavar="CALL|FILE", help="A call's id, a stereo recording, a transcript or an export."
        ),
    ],
    turn: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Freeze it at the caller's Nth turn.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The golden to write (goldens/NAME.yaml).")
    ] = None,
    caller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The caller's label in a transcript, or left or right in a recording."
        ),
    ] = None,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="The call's language (en).")] = None,
) -> None:
    """Write a draft of a golden, for you to confirm."""
    from linesim.config.project import Project
    from linesim.results.promotion.draft import printable
    from linesim.results.promotion.sources import PromotionOptions, make_draft

    project = Project.find()
    options = PromotionOptions(turn, out, caller, language, _ask_caller if sys.stdin.isatty() else None)
    draft = make_draft(project, source, options)
    if draft.reading is not None:
        print(printable(draft.reading))
    for path in draft.write(project):
        print(f"wrote  {path}")
    print("It is a draft: check its steps, say what to expect, and take `draft` out.")
    for sentence in draft.to_check:
        print(f"check: {printable(project.secrets.redact(sentence))}", file=sys.stderr)
    if draft.is_private:
        print(
            f"warning: this may hold a customer's {'voice and words' if draft.clips else 'words'}, so git ignores it. "
            "Check that you may keep it before you commit it with `git add -f`.",
            file=sys.stderr,
        )


def _ask_caller(doubt: "UnknownCaller") -> str:
    """Show each speaker's first words, and ask until the answer is a speaker's name or number."""
    speakers = {str(number): name for number, name in enumerate(doubt.first_words, 1)}
    if any(name.isdigit() for name in doubt.first_words):  # A number in the list could be taken for a name.
        speakers = {name: name for name in doubt.first_words}
    print(doubt.problem)
    for key, name in speakers.items():
        print(f"  {name if key == name else f'{key}. {name}'}: {doubt.first_words[name]}")
    answers = speakers | {name.casefold(): name for name in doubt.first_words}
    while True:
        try:
            answer = typer.prompt("Which is the caller?").strip().casefold()
        except typer.Abort:  # Typer would exit with 1, which means that an agent broke.
            raise LinesimError("Nothing was written, since no caller was chosen.") from None
        if answer in answers:
            return answers[answer]
        print(f"Answer with one of {', '.join(speakers)}.")
