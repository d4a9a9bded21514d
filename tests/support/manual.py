"""The commands that the README and the docs show."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]
PROGRAMS = ("linesim", "pytest", "curl", "dask", "cd", "python")

_BLOCK = re.compile(r"^```(?:sh|console|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_FILE = re.compile(r"^```yaml\n# (\S+\.yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def files(page):
    """Return the text of each YAML block that names its file in its first line, by that name."""
    return dict(_FILE.findall((ROOT / page).read_text()))


def commands(page):
    """Return each command as its words, in order. Other lines of a block are output, or install something."""
    blocks = _BLOCK.findall((ROOT / page).read_text())
    lines = [line.removeprefix("$ ") for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True) for line in lines if line.partition(" ")[0] in PROGRAMS]


def needs_processes(page):
    return any(
        words[0] not in ("linesim", "cd", "python") or {"--daemon", "pjsua2"} & {*words}
        for words in commands(page)
    )
