"""What the screen shows, of real calls."""

import asyncio
import contextlib
import json
import re
from functools import partial

import pytest

from linesim.config.project import Project
from linesim.config.secrets import Secrets
from linesim.record.control import hold_journal
from linesim.record.events import Event, judged
from linesim.record.reader import open_calls, open_run
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.tui.app import WatchApp, run_app
from linesim.tui.sources import LocalSource
from tests.contracts.surface import run_pytest
from tests.support.daemon import write_project
from tests.support.far_end import STARTED
from tests.tui.screens import AS_TEXT, HOSTILE, SMALL, watching


@contextlib.contextmanager
def run_in_progress(project, name="later"):
    """Yield a function that adds events to the run."""
    store = RunStore(project / ".linesim" / "runs" / name, Secrets({}))

    def emit(*events):
        for event in events:
            if event.type == "planned":
                store.begin_call(event.call_id)
            store.append(event)

    store.create()
    with hold_journal(store.folder):
        store.save_run(Run(id=name, started=STARTED, seed=0, pass_rate=1))
        yield emit


def of_call(placed, name):
    return [event for event in placed.events if event.call_id.startswith(name)]


def test_a_stored_call_shows_its_line_its_levels_its_words_and_its_verdicts(stored, tmp_path):
    wrong = open_run(stored).calls[1]
    lost, packets = wrong.line.delivered.packets_lost, wrong.line.delivered.packets

    async def scenario():
        async with watching(tmp_path, stored) as viewer:
            await viewer.sees("✗ heard, step 1", "✓ 1 held  ✗ 1 broken", f"{lost} of {packets} packets lost")
            latency = f"{wrong.timing.latency_worst_ms} ms"
            assert re.search(
                rf"✗ broken +wrong +far +lossy +0:\d\d +{lost / packets:.1%} +{latency}", viewer.line("▌")
            )
            assert "█" in viewer.line("│ caller ") and "█" in viewer.line("│ agent ")
            assert re.search("[╵╹▀]", viewer.line("│ lost ")) and latency in viewer.line("│ reply ")
            assert viewer.underlined()[:2] == ["Fifteen", "Fifty"] and "spring" not in viewer.underlined()
            assert AS_TEXT in viewer.line(" heard Fifty") and AS_TEXT in viewer.line("We close at ten.")
            assert "\x1b" not in viewer.text

            await viewer.press("down", "15 springrolls please")
            assert not viewer.underlined() and not re.search("[╵╹▀]", viewer.line("│ lost "))
            await viewer.press("b", "Broken calls", "1 of 1")
            assert "right" not in viewer.text
            await viewer.press("escape", "right")

    asyncio.run(scenario())


def test_a_run_that_begins_later_is_followed_as_it_goes_on_a_small_screen(placed, stored, tmp_path):
    events = of_call(placed, "wrong")
    ended = next(at for at, event in enumerate(events) if event.type == "ended")
    latency_ms = events[-1].facts["latency_ms"]

    async def scenario():
        async with watching(tmp_path, size=SMALL) as viewer:
            await viewer.sees("No run is in progress")
            await viewer.app.feed.ready.wait()
            with run_in_progress(tmp_path) as emit:
                emit(*events[:ended])
                await viewer.sees("● 1 live", "● step 1", "Fifteen spring rolls", "spoke for", "h hang up")
                assert re.search(rf"wrong +lossy +0:\d\d +\d+\.\d% +{latency_ms} ms", viewer.line("▌"))
                assert re.search("[╵╹▀]", viewer.line(" lost  ")) and "overloaded" not in viewer.text
                emit(Event(events[0].call_id, "overloaded", 9000, {"late_ms": 140}))
                await viewer.sees("linesim is overloaded: its own clock ran 140 ms late")
                emit(*events[ended:], *of_call(placed, "right")[:3])
                await viewer.sees("✗ 1 broken", "heard Fifty", "✗ heard, step 1")
            await viewer.sees("● 0 live", "? 1 not judged", "stopped short")
            assert "✓ 0 held" in viewer.text

    asyncio.run(scenario())


def test_a_soak_shows_its_totals_beside_the_schedules_and_names_stay_text(placed, tmp_path):
    (tmp_path / "linesim.toml").write_text('[schedules.nightly]\ncron = "0 2 * * *"\nmax_calls = 5\n')
    totals = {"cap": 300, "elapsed_s": 75, "duration_s": 3600, "rate": 0.02, "low": 0.005, "high": 0.07}
    named = {"name": HOSTILE, "agent": HOSTILE, "line": HOSTILE}

    async def scenario():
        with run_in_progress(tmp_path) as emit:
            emit(Event("", "run_started", None, {"id": "later", "kind": "soak", "label": HOSTILE}))
            emit(
                *of_call(placed, "right"),
                Event("odd", "planned", None, named),
                Event("", "soak", None, totals),
            )
            async with watching(tmp_path) as viewer:
                await viewer.sees(
                    "1 of 300 calls · 1:15 of 1:00:00", "2.0% failed", "95% interval 0.5%–7.0%", "nightly"
                )
                await viewer.sees(f"soak {AS_TEXT}", f"╭─ {AS_TEXT}")
                assert f"p50 {of_call(placed, 'right')[-1].facts['latency_ms']}" in viewer.text
                await viewer.press("h", f"Hang up {AS_TEXT}?")
                await viewer.pilot.press("n")
                await viewer.pilot.resize_terminal(*SMALL)
                await viewer.sees("2.0% failed (0.5%–7.0%)", "next     nightly")
                await viewer.pilot.press("enter")
                await viewer.until(lambda: "nightly" not in viewer.text)
                await viewer.pilot.resize_terminal(20, 6)
                await viewer.sees("live")

    asyncio.run(scenario())


def test_past_runs_are_browsed_even_those_from_before_the_journal(stored, tmp_path):
    for events in stored.rglob("events.jsonl"):
        events.unlink()
    record = json.loads((stored / "run.json").read_text())
    (stored / "run.json").write_text(
        json.dumps({key: record[key] for key in record.keys() - {"placed", "kind"}})
    )
    (stored.parent / "0-damaged").mkdir()
    (stored.parent / "0-damaged" / "run.json").write_text("{")

    async def scenario():
        async with watching(tmp_path) as viewer:
            await viewer.press("p", "2 calls  first", "cannot be read")
            await viewer.press("enter", "✓ 1 held  ✗ 1 broken", "heard Fifty", "✗ heard, step 1")
            assert "█" in viewer.line("│ agent ") and re.search("[╵╹▀]", viewer.line("│ lost "))
            await viewer.press("p", "cannot be read")
            await viewer.pilot.press("down")
            await viewer.press("enter", "is damaged")

    asyncio.run(scenario())


def test_a_call_that_was_judged_again_counts_once_as_it_stands_now(stored, tmp_path):
    store, record = RunStore(stored, Secrets({})), open_calls(stored, open_run(stored))[0]
    record.verdict, record.checks[0].verdict, record.checks[0].reason = (
        "broken",
        "broken",
        "on second thoughts",
    )
    store.append(judged(store.save_call(record)))

    async def scenario():
        async with watching(tmp_path, stored) as viewer:
            await viewer.sees("✓ 0 held  ✗ 2 broken", "on second thoughts", "1 of 2")

    asyncio.run(scenario())


def test_a_run_of_pytest_is_followed_as_it_goes(project):
    write_project(project)

    async def scenario():
        async with watching(project.folder) as viewer:
            await viewer.app.feed.ready.wait()
            arguments = "--linesim-goldens", "goldens", "-k", "waits"
            testing = asyncio.create_task(asyncio.to_thread(run_pytest, project.folder, *arguments))
            try:
                await viewer.sees("● 1 live", "waits")
            finally:
                project.write("go", "")
            await viewer.sees("✓ 1 held", "You said wait")
            assert "1 passed" in await testing

    asyncio.run(scenario())


def test_a_fault_of_its_own_closes_it_with_the_error_and_shows_no_variables(tmp_path, capfd, monkeypatch):
    async def runs():
        token = "".join(["hunter", "two"])
        raise ZeroDivisionError(len(token))

    async def press(pilot):
        await pilot.press("p")

    source = LocalSource(Project.open(tmp_path))
    source.runs, app = runs, WatchApp(source)
    monkeypatch.setattr(app, "run_async", partial(app.run_async, headless=True, auto_pilot=press))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(run_app(app))
    assert "huntertwo" not in "".join(capfd.readouterr())
