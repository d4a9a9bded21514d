"""linesim runs verify"""

import re
from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError

_MOST_SHOWN = 50


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `runs report --evidence` wrote.")],
    digest: Annotated[
        str | None, typer.Option(metavar="SHA256", help="The index's digest, as printed when it was written.")
    ] = None,
) -> None:
    """Check a folder of evidence against its index.

    Exits with 0 when it is whole, with 1 when it differs, and with 2 when there is no index to go by.
    """
    from linesim.record.status import BROKEN
    from linesim.reports.evidence import summary
    from linesim.reports.evidence.index import INDEX
    from linesim.reports.evidence.verifying import verify_folder
    from linesim.reports.text import counted, one_line

    if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
        raise LinesimError("--digest takes the 64 hexadecimal digits that were printed with the evidence.")
    found = verify_folder(folder)
    faults = found.faults
    if digest is not None and digest.lower() != found.digest:
        faults = [("another digest", INDEX), *faults]
    for fault, path in faults[:_MOST_SHOWN]:
        print(f"{fault}: {one_line(path[:300])}")
    if faults:
        print(f"Not whole: {counted(len(faults), 'fault')}. The index's sha256 is {found.digest}.")
        raise typer.Exit(BROKEN)
    print(*summary.lines(found.index, found.digest), sep="\n")
    trust = "whose digest is the one given" if digest else "whose own digest only --digest checks"
    print(f"Whole: all {len(found.index.files)} files match the index, {trust}.")
