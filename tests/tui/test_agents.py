import asyncio

import pytest

from tests.runs.selection.conftest import suite  # noqa: F401
from tests.tui.screens import SMALL, watching


@pytest.mark.parametrize("agents", [["shop"], ["shop", "other"]])
def test_a_small_screen_names_agents_if_there_are_several_and_shows_each_status(suite, agents):  # noqa: F811
    suite.golden("pin", "quarantine: Being rewritten.")
    suite.wrong("pin", "once order")
    run = suite.judged(
        "test", "--grep", "pin|order", "--retries", "1", *(f"--agent={name}" for name in agents)
    )

    async def watch():
        async with watching(suite.folder, suite.folder / ".linesim/runs" / run.id, SMALL) as screen:
            await screen.sees("held, 1 flaky", "! quarantined", "~ flaky")
            assert "order retry 1" in screen.line("~ flaky")
            assert ("shop" in screen.line("✗ broken ")) == ("other" in screen.text) == (len(agents) > 1)

    asyncio.run(watch())
