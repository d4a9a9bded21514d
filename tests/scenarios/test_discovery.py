"""No golden is left out of a run without a word."""

import pytest

from linesim.errors import LinesimError
from linesim.scenarios.load import load_goldens


def names(*paths):
    return sorted(found.golden.name for found in load_goldens(paths))


def test_a_linked_folder_is_read_once(project):
    project.write("goldens/a.yaml", "input: Hi.")
    project.write("shared/b.yaml", "input: Hi.")
    project.write("personas/p.yaml", "goal: Order.")
    for name, target in {"one": "../shared", "two": "../shared", "itself": ".", "up": ".."}.items():
        (project.folder / "goldens" / name).symlink_to(target)
    assert names(project.folder / "goldens") == ["a", "b"]


def test_a_link_that_leads_nowhere_is_refused(project):
    project.write("goldens/a.yaml", "input: Hi.")
    (project.folder / "goldens/shared").symlink_to("../moved")
    with pytest.raises(LinesimError, match="shared: is a link that leads nowhere"):
        names(project.folder / "goldens")


def test_a_named_folder_with_no_goldens_is_refused_beside_one_that_has_some(project):
    project.write("goldens/a.yaml", "input: Hi.")
    project.write("more/notes.txt", "")
    with pytest.raises(LinesimError, match=r"No goldens in \S*more\."):
        names(project.folder / "goldens", project.folder / "more")


def test_a_golden_that_another_only_mentions_is_still_run(project):
    project.write("goldens/a.yaml", "description: Like file://b.yaml\nhistory: file://past.yaml")
    project.write("goldens/b.yaml", "input: Hi.")
    project.write("goldens/past.yaml", "- caller: Hi.")
    assert names(project.folder / "goldens") == ["a", "b"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--tag", "smoke", "--tag", "nigthly"], 2, 'has the tag "nigthly". Did you mean "nightly"?'),
        (["--grep", "huors"], 2, 'Did you mean "hours"?'),
        (["--grep", "hours", "--tag", "nightly"], 2, "both --grep and --tag"),
        (["--grep", "(a{9999}){9999}"], 2, "repeats too much"),
        (["--tag", "Smoke", "--tag", "nightly"], 0, ""),
    ],
)
def test_every_filter_must_match_a_golden(project, flags, status, message):
    project.write("agent.py", "def reply(text):\n    return 'Hello.'")
    project.write("goldens/hours.yaml", "tags: smoke\ninput: Hi.")
    project.write("goldens/order.yaml", "tags: nightly\ninput: Hi.")
    done = project.run("test", "--agent", "python:agent:reply", *flags)
    assert done.status == status and message in done.err


def test_a_pattern_that_backtracks_without_end_is_stopped(project):
    project.write("goldens/a.yaml", f"name: {'a' * 80}!\ninput: Hi.")
    done = project.run("test", "--agent", "demo", "--grep", "^(a|aa)+$")
    assert done.status == 2 and "takes too long" in done.err
