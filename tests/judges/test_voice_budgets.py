"""The keys that switch the voice judges off, or give them a budget."""

import pytest

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.record.findings import Finding
from linesim.scenarios.defaults import with_budgets
from linesim.scenarios.expect import Expect
from linesim.scenarios.load import load_goldens
from tests.support.records import judged

FINDINGS = [
    Finding(kind=kind, at_ms=step * 10_000 + 3500, step=step, reason="a fault", usual_cause="a bug")
    for kind, step in (("gaps", 1), ("gaps", 2), ("faint", 2))
]


@pytest.mark.parametrize(
    ("whole", "second", "broken_steps"),
    [
        (None, None, [1, 2, 2]),
        (True, None, [1, 2, 2]),
        (False, None, []),
        (3, None, []),
        (2, None, [1, 2, 2]),
        ({"gaps": 2}, None, [2]),
        ({"gaps": 1, "faint": False}, None, [1, 2]),
        (None, False, [1]),
        (1, 2, []),
        (False, {"faint": True}, [2]),
    ],
)
def test_findings_break_only_over_their_budget(whole, second, broken_steps):
    steps = ["Hello.", {"say": "Goodbye.", "expect": {"audio": second}}]
    record = judged(steps, {"audio": whole}, replies=["Yes.", "No."], audio_findings=FINDINGS)
    assert [check.step for check in record.checks if check.verdict == "broken"] == broken_steps


def test_a_text_run_ignores_the_keys():
    record = judged(expect={"audio": 2, "delivery": False}, mode="written")
    assert (record.verdict, {check.judge for check in record.checks}) == ("held", {"completed"})


def test_a_golden_keeps_the_projects_budgets_for_the_kinds_that_it_leaves_out(tmp_path):
    (tmp_path / "linesim.toml").write_text("[budgets]\naudio = {gaps = 2, faint = false}\nlanguage = false\n")
    budgets = Project.open(tmp_path).config.budgets
    expect = with_budgets(Expect.model_validate({"audio": {"gaps": 5}}), budgets)
    assert (expect.audio, expect.language) == ({"gaps": 5, "faint": False}, False)
    assert with_budgets(Expect.model_validate({"language": True}), budgets).language is True


@pytest.mark.parametrize(
    ("setting", "line", "words"),
    [
        ("audio:\n    gap: 2", 4, 'Did you mean "gaps"'),
        ("audio:\n    gaps: 200ms", 4, "how many findings are allowed"),
        ("delivery: -1", 3, "repeated, loop, markup"),
        ("language: es", 3, "at the top of a golden"),
        ("not_tools:\n    - name: book\n      times: 2", 5, 'only with "tools"'),
    ],
)
def test_a_mistake_names_its_line_and_its_fix(tmp_path, setting, line, words):
    (path := tmp_path / "golden.yaml").write_text(f"input: Hello.\nexpect:\n  {setting}\n")
    with pytest.raises(LinesimError, match=f"golden.yaml:{line}:.*{words}"):
        load_goldens([path])
