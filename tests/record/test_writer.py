"""Tests what the writer of a run puts in run.json, during the run and at its end."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from linesim.config.secrets import Secrets
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.record.writer import RunWriter
from tests.support import virtual
from tests.support.records import judged


@pytest.fixture
def writer(tmp_path):
    store = RunStore(tmp_path, Secrets({"SHOP_TOKEN": "hunter22"}))
    store.create()
    writer = RunWriter(Run(id="run", started=datetime.now(UTC), seed=0, pass_rate=1), store)
    writer.open(None)
    return writer


@pytest.mark.parametrize("warning", ["café\n", "hunter22", "half of a pair: \ud83d"])
def test_a_call_is_listed_as_its_stored_summary(writer, warning):
    writer.add(writer.save_call(judged().model_copy(update={"warnings": [warning]})).summary())
    writer.close(interrupted=False)
    first, second = json.loads(writer.store.run_file.read_bytes())["calls"]
    assert first == second
    assert first["warnings"] == [warning.replace("hunter22", "[redacted]").replace("\ud83d", "?")]


def test_calls_are_saved_meanwhile_and_a_late_thread_does_not_undo_the_end(writer, monkeypatch):
    late = []

    async def hold_back(work):
        late.append(work)

    async def scenario():
        saving = asyncio.create_task(writer.keep_saving(pytest.fail))
        await asyncio.sleep(1)
        writer.save_call(judged())
        await asyncio.sleep(1)
        assert len(writer.store.load_run().calls) == 1
        monkeypatch.setattr(asyncio, "to_thread", hold_back)
        writer.save_call(judged())
        await asyncio.sleep(5)
        saving.cancel()

    virtual.run(scenario())
    writer.close(interrupted=False)
    (save,) = late
    save()
    assert writer.store.load_run().finished is not None
