"""`released/` is a spoken run as the first release stored it, less its recording. It must never be made anew."""

import json
import shutil
from pathlib import Path

from linesim.record.reader import open_calls, open_run

RELEASED = Path(__file__).with_name("released")


def holds_all(newer, older):
    if isinstance(older, dict):
        return all(holds_all(newer[key], value) for key, value in older.items())
    if isinstance(older, list):
        return len(newer) == len(older) and all(map(holds_all, newer, older))
    return newer == older


def test_it_opens_whole():
    run = open_run(RELEASED)
    for opened, file in (
        (run, RELEASED / "run.json"),
        (open_calls(RELEASED, run)[0], *RELEASED.glob("*/*/call.json")),
    ):
        assert holds_all(opened.model_dump(mode="json"), json.loads(file.read_text()))


def test_every_command_takes_it(project):
    shutil.copytree(RELEASED, project.folder / ".linesim/runs" / open_run(RELEASED).id)
    assert "hours-1-" in project.run("runs", "list", "--calls").out
    copy = shutil.copytree(RELEASED, project.folder / "copy") / "run.json"
    copy.write_text(copy.read_text().replace(open_run(RELEASED).id, "20261101-090000-0000"))
    for command in ("show", "diff copy", "explain", "report --out page", "judge", "prune --keep 1 --dry-run"):
        assert project.run("runs", *command.split()).status == 0, command
