"""pytest and `linesim.call` store a run as the command does."""

import asyncio
import json

import linesim
from tests.contracts.scenes import greeting_agent
from tests.contracts.surface import run_pytest
from tests.support.daemon import write_project


def test_a_run_made_through_pytest_keeps_its_set_up_and_a_journal(project):
    write_project(project)
    run_pytest(project.folder, "--linesim-tag", "ok", "--linesim-no-model-judge")
    (folder,) = project.folder.glob(".linesim/runs/*")
    assert json.loads((folder / "run.json").read_text())["setup"]["settings"].get("model_judge") is False
    assert (folder / "events.jsonl").is_file()


def test_a_call_from_python_leaves_its_record_and_a_journal(project):
    async def place(address):
        async with linesim.call(address, greeting=False) as call:
            await call.silence(200)
        return call.id

    with greeting_agent() as address:
        call_id = asyncio.run(place(address))
    (folder,) = project.folder.glob(".linesim/runs/*")
    assert (folder / "calls" / call_id / "call.json").is_file()
    assert (folder / "events.jsonl").is_file()
