"""Quarantined and flaky goldens on the page."""

from tests.support.chromium import chromium, open_file, page_errors
from tests.support.gate import AGENT, CONFIG, golden


def test_the_page_shows_neither_as_simply_held_and_lists_the_failed_attempt_first(project):
    project.write("gate_agent.py", AGENT)
    project.write("linesim.toml", CONFIG)
    project.write("goldens/card.yaml", golden("card", "no ok"))
    project.write("goldens/pin.yaml", golden("pin", "no", "quarantine: It is <b>being</b> rewritten."))
    project.run("test", "--retries", 1)
    project.run("runs", "report", "--out", "report")
    with chromium() as tab:
        open_file(tab, "report/index.html")

        def texts(selector):
            return tab.locator(selector).all_text_contents()

        assert texts("h1") == ["Held, but flaky"] and texts(".state") == ["flaky", "brokenquarantined"]
        assert "Reason: It is <b>being</b> rewritten." in texts("#gate li")[1]
        assert texts(".row b") == ["card, attempt 1", "pin", "card, attempt 2"] and not page_errors(tab)
