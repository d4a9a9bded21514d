"""The `linesim init` command, which writes a starter project, or a blank one for the user's own agent."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

from linesim.errors import LinesimError
from linesim.userfiles.output import GITIGNORE, add_to_gitignore, private_opener

_CONFIG, _ENV = "linesim.toml", ".env"
_STARTER = (_CONFIG, "goldens", "personas", "fixtures")
_IGNORED = (_ENV, ".linesim/")


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it (here).")] = Path(),
    blank: Annotated[
        bool, typer.Option("--blank", help="Write one golden for your own agent, and no examples.")
    ] = False,
    agent: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="With --blank: the agent's address, spoken or written."),
    ] = None,
) -> None:
    """Write a starter project, and tell git to ignore .env. Files that exist are not replaced."""
    if blank != (agent is not None):
        raise LinesimError(
            "--blank and --agent go together, as in: linesim init --blank --agent sip:bot@host"
        )
    command = _write_starter(folder) if agent is None else _write_blank(folder, agent)
    there = "" if folder == Path() else f" in {folder}"
    print(f"\nNext{there}: {command}")


def _write_starter(folder: Path) -> str:
    """Write the example project, and return the command to try next."""
    package = Path(__file__).parents[1]
    # A wheel has the starter project inside the package, and a checkout has it at its root.
    source = package / "starter" if (package / "starter").is_dir() else package.parent
    files = [file for name in _STARTER for file in [source / name, *sorted((source / name).rglob("*"))]]
    for file in filter(Path.is_file, files):
        _write_new(folder / file.relative_to(source), file.read_bytes())
    _ignore_private_files(folder)
    return "linesim test --voice --background-noise 12 --packet-loss 0.05"


def _write_blank(folder: Path, address: str) -> str:
    """Write a project for the agent, and return the command to try next."""
    from linesim.cli.blank_project import GOLDEN, GOLDEN_FILE, blank_project
    from linesim.config.secrets import Secrets

    known = Secrets.from_environment(folder / _ENV)
    project = blank_project(address, known)
    if os.path.lexists(folder / _CONFIG):
        raise LinesimError(
            f"{folder / _CONFIG} exists, so nothing was written. Choose another folder, "
            "or add the agent to that file, under [agents.NAME]."
        )
    _write_new(folder / _CONFIG, project.config.encode())
    _write_new(folder / GOLDEN_FILE, GOLDEN.encode())
    _ignore_private_files(folder)
    needed = list(project.still_needed)
    if project.secrets and _may_be_committed(folder):
        names = " and ".join(project.secrets)
        needed.append(
            f"Set {names} in the environment. The value is not stored, since git may track {folder / _ENV}."
        )
    elif project.secrets:
        _add_to_env(folder / _ENV, project.secrets)
    if needed:
        print("\nFirst: " + " ".join(needed))
    return project.next_command


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LinesimError(f"Cannot write {path}: {error.strerror}.") from None


def _write_new(path: Path, content: bytes) -> None:
    if os.path.lexists(path):
        print(f"kept   {path}")
        return
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    print(f"wrote  {path}")


def _ignore_private_files(folder: Path) -> None:
    path = folder / GITIGNORE
    with _writing(path):
        verb = "added" if path.exists() else "wrote"
        is_changed = add_to_gitignore(folder, _IGNORED)
    print(f"{verb}  {path}: git ignores {' and '.join(_IGNORED)}" if is_changed else f"kept   {path}")


def _may_be_committed(folder: Path) -> bool:
    """.gitignore does not cover a .env that git already tracks, or the file to which a link of that name leads."""
    if (folder / _ENV).is_symlink():
        return True
    if shutil.which("git") is None:
        return False
    tracked = subprocess.run(["git", "ls-files", "--", _ENV], cwd=folder, capture_output=True, check=False)
    return bool(tracked.stdout)


def _add_to_env(path: Path, secrets: Mapping[str, str]) -> None:
    """A value in single quotes is read as it is, but for a backslash before a quote or another backslash."""
    escapes = str.maketrans({"\\": "\\\\", "'": "\\'"})
    lines = "".join(f"{name}='{value.translate(escapes)}'\n" for name, value in secrets.items())
    with _writing(path):
        existed = path.exists()
        with open(path, "a", encoding="utf-8", opener=private_opener) as file:
            file.write(f"\n{lines}" if existed else lines)
    print(f"{'added' if existed else 'wrote'}  {path}: it has {' and '.join(secrets)}, from the address")
