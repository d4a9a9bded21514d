"""The API as a user's program meets it."""

import dataclasses
import pkgutil
import re
import sys
from pathlib import Path

import soundfile

import linesim
import linesim.api
from tests.support.command import linesim as run

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()


def test_the_manual_names_all_that_is_public():
    assert linesim.__all__ == linesim.api.__all__
    assert not set(linesim.__all__) & {module.name for module in pkgutil.iter_modules(linesim.__path__)}
    kinds = (linesim.Line, linesim.Reply, linesim.Turn, linesim.Delivered)
    names = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    names += [*linesim.__all__, *(name for name in vars(linesim.Call) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`(call\.)?{name}[`(]", MANUAL)] == []


def test_importing_linesim_and_its_pytest_plugin_is_light(tmp_path):
    program = (
        "import sys, pytest; had = {*sys.modules}; import linesim.pytest_plugin; print(*{*sys.modules} - had)"
    )
    loaded = run("-c", program, cwd=tmp_path, command=[sys.executable]).stdout.split()
    assert set(loaded) == {"linesim", "linesim.pytest_plugin", "linesim.config", "linesim.config.options"}


def test_the_manuals_example_calls_the_demo_agent_in_real_time(tmp_path):
    example = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    done = run("-W", "error::ResourceWarning", "-c", example, cwd=tmp_path, command=[sys.executable])
    complaints = [line for line in done.stderr.splitlines() if "Warning" in line or "Error" in line]
    assert (done.returncode, complaints) == (0, [])  # a first run also says what it downloads and synthesises
    text, _, snr_db, recording = done.stdout.splitlines()
    assert text and abs(float(snr_db) - 12) < 1 and soundfile.info(recording).channels == 2
