"""Judges the last run again, through the command."""

import json


def judged_again(project, *arguments):
    """The verdicts of the run's first call, by judge."""
    done = project.run("runs", "judge", "last", *arguments)
    assert done.out, done.err
    (path,) = project.folder.glob(".linesim/runs/*/run.json")
    checks = {}
    for check in json.loads(path.read_text())["calls"][0]["checks"]:
        checks.setdefault(check["judge"], []).append(check["verdict"])
    return checks
