"""The generated pages of the reference say what the tables in the source say now."""

import runpy

from tests.support.manual import ROOT


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run: python docs/reference/generate.py"
