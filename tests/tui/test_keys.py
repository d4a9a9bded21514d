"""The keys that reach outside the screen."""

import asyncio
import os

import numpy as np
import soundfile

from linesim.record.reader import open_run, run_folders
from tests.support.far_end import answering, case_of, run_cases, runner_of
from tests.tui.screens import SMALL, watching


def test_a_real_call_is_hung_up_and_then_its_run_is_stopped(tmp_path):
    folder = tmp_path / ".linesim" / "runs" / "live"
    runner = runner_of(folder)
    golden = {"greeting": False, "input": [{"silence": "100s"}]}

    async def scenario():
        async with answering(lambda far: asyncio.sleep(0)) as target:
            cases = [case_of(target, golden | {"name": name}) for name in ("one", "two", "three")]
            running = asyncio.create_task(run_cases(cases, runner))
            async with watching(tmp_path, folder, SMALL) as viewer:
                await viewer.sees("● step 1")
                await viewer.press("h", "Hang up one?")
                await viewer.press("y", "? 1 not judged", "● step 1")
                assert not running.done()
                await viewer.press("x", "Stop the run live?")
                await viewer.press("y", "? interrupted")
            await running

    asyncio.run(scenario())
    stops = [(call.name, call.verdict, call.stopped.cause) for call in open_run(folder).calls]
    assert stops == [("one", "not_judged", "interrupted"), ("two", "not_judged", "interrupted")]


def test_a_stored_call_is_played_whole_and_a_missing_player_is_named(stored, tmp_path, monkeypatch):
    both, _ = soundfile.read(stored / open_run(stored).calls[1].recording, dtype="int16")
    played, path = tmp_path / "played", os.environ["PATH"]

    async def scenario():
        async with watching(tmp_path, stored, SMALL) as viewer:
            await viewer.sees("l listen")
            monkeypatch.setenv("PATH", str(tmp_path))
            await viewer.press("l", "Listening needs one of")
            (tmp_path / "ffplay").write_text(f"#!/bin/sh\ncat > {played}\nexec sleep 100\n")
            (tmp_path / "ffplay").chmod(0o755)
            monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{path}")
            await viewer.press("l", "♪ listening", "l mute")
            await viewer.until(lambda: played.exists() and played.stat().st_size == 2 * len(both))
            await viewer.press("l", "l listen")

    asyncio.run(scenario())
    assert np.array_equal(np.fromfile(played, "<i2"), both.sum(axis=1))


def test_a_call_is_placed_again_only_when_the_user_agrees(project):
    project.write("goldens/hours.yaml", "input: [What time do you close?]\nexpect: {says: [never]}")
    project.write("goldens/other.yaml", "input: [What time do you close?]\nexpect: {says: [ten]}")
    assert project.run("soak", "--max-calls", 2, "--no-judge").status == 1
    (first,) = run_folders(project.folder)

    async def scenario():
        async with watching(project.folder, first) as viewer:
            await viewer.sees("2 of 2 calls")
            await viewer.press("b", "A text call has no sound", "What time do you close?")
            await viewer.press("r", "Rerun hours?", "1 new call", "cost money", "--no-model-judge")
            await viewer.pilot.press("enter", "n")
            assert run_folders(project.folder) == [first]
            await viewer.press("r", "Rerun hours?")
            await viewer.press("y", "1 of 1 calls", "✓ 0 held  ✗ 1 broken")
            await viewer.until(lambda: all(worker.group != "rerun" for worker in viewer.app.workers))

    asyncio.run(scenario())
    (again,) = set(run_folders(project.folder)) - {first}
    assert [(call.name, call.verdict) for call in open_run(again).calls] == [("hours", "broken")]
