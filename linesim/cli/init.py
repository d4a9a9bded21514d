"""linesim init"""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError

_STARTER = ("linesim.toml", "goldens", "personas", "fixtures")


def starter_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "starter" if (package / "starter").is_dir() else package.parent  # a wheel, or a checkout


def init(folder: Annotated[Path, typer.Argument(help="Where to write it (here).")] = Path()) -> None:
    """Write a starter project. Files that exist are left alone."""
    source = starter_folder()
    files = [file for name in _STARTER for file in [source / name, *sorted((source / name).rglob("*"))]]
    for file in filter(Path.is_file, files):
        target = folder / file.relative_to(source)
        if target.exists():
            print(f"kept   {target}")
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
        except OSError as error:
            raise LinesimError(f"Cannot write {target}: {error.strerror}.") from None
        print(f"wrote  {target}")
    there = "" if folder == Path() else f" in {folder}"
    print(f"\nNext{there}: linesim test --voice --background-noise 12 --packet-loss 0.05")
