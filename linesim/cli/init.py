"""The `linesim init` command, which writes a starter project."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError
from linesim.userfiles.output import GITIGNORE, add_to_gitignore

_STARTER = ("linesim.toml", "goldens", "personas", "fixtures")
_IGNORED = (".env", ".linesim/")


def init(folder: Annotated[Path, typer.Argument(help="Where to write it (here).")] = Path()) -> None:
    """Write a starter project, and tell git to ignore .env. Files that exist are not replaced."""
    package = Path(__file__).parents[1]
    # A wheel has the starter project inside the package, and a checkout has it at its root.
    source = package / "starter" if (package / "starter").is_dir() else package.parent
    files = [file for name in _STARTER for file in [source / name, *sorted((source / name).rglob("*"))]]
    try:
        for file in filter(Path.is_file, files):
            target = folder / file.relative_to(source)
            if target.exists() or target.is_symlink():
                print(f"kept   {target}")
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            print(f"wrote  {target}")
        target = folder / GITIGNORE
        verb = "added" if target.exists() else "wrote"
        if add_to_gitignore(folder, _IGNORED):
            print(f"{verb}  {target}: git ignores {' and '.join(_IGNORED)}")
        else:
            print(f"kept   {target}")
    except OSError as error:
        raise LinesimError(f"Cannot write {target}: {error.strerror}.") from None
    there = "" if folder == Path() else f" in {folder}"
    print(f"\nNext{there}: linesim test --voice --background-noise 12 --packet-loss 0.05")
