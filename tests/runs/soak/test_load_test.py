"""Load tests on injected time, of stand-in calls. The agent counts its own calls, and linesim is not told."""

import asyncio
import json
from io import StringIO
from pathlib import Path

import pytest
from rich.console import Console

from linesim.audio.detector import Span
from linesim.clock import now
from linesim.config.soak import SoakSettings
from linesim.record.turn import Turn
from linesim.reports.soak import render_soak, soak_warnings
from linesim.runs.modes.soak.machine import CpuTimes, MachineMonitor
from linesim.runs.modes.soak.schedule import DialSchedule
from linesim.runs.modes.soak.verdict import reasons_it_cannot_hold, recount
from tests.runs.soak import test_dialling
from tests.runs.soak.test_dialling import STOPS, Far, soaked
from tests.support import virtual


class Talking(test_dialling.StandIn):
    """A call with one reply, whose latency `far.behave` gives from the calls that are up at that moment."""

    async def talk(self, persona):
        far, record, started = self._far, self.call.record, now()
        far.dials.append((started - far.started, far.live + 1))
        if (how := far.behave(far.live + 1)) in ("refuse", "no port"):
            record.stopped = STOPS[how]
            return
        far.live += 1
        await asyncio.sleep(asks_s := far.call_s * (0.3 + len(far.dials) % 7 / 10))
        at_ms, how = round(asks_s * 1000), far.behave(far.live)
        record.turns = [Turn(speaker="caller", kind="say", step=1, start_ms=at_ms, end_ms=at_ms)]
        if how == "mute":
            record.stopped = STOPS[how]
        else:
            reply = {"start_ms": at_ms + how, "end_ms": at_ms + how, "latency_ms": how, "text": "Yes."}
            record.turns.append(Turn(speaker="agent", step=1, **reply))
        await asyncio.sleep(far.call_s / 10)
        record.duration_ms = round((now() - started) * 1000)
        far.live -= 1


@pytest.fixture(autouse=True)
def idle_machine(monkeypatch):
    monkeypatch.setattr(test_dialling, "StandIn", Talking)
    monkeypatch.setattr(CpuTimes, "read", lambda: CpuTimes(now(), now(), 0))


def healthy(load):
    return 500


def shown(run):
    console = Console(file=StringIO(), width=400)
    for part in render_soak(run, run.soak, Path()):
        console.print(part)
    return console.file.getvalue()


def test_a_healthy_agent_holds_at_each_load_of_a_ramp(tmp_path):
    run = soaked(tmp_path, far := Far(healthy), ramp="2..9", over=80)
    assert [round(next(at for at, live in far.dials if live == n)) for n in (2, 3, 6, 9)] == [0, 10, 40, 70]
    assert max(live for _, live in far.dials) == 9 and far.dials[-1][0] < 80
    assert (run.verdict, run.soak.load_test.onsets) == ("held", [])
    assert run.soak.reason.startswith("up to 9 calls at once") and "linesim kept up" in shown(run)


def test_a_slowdown_is_found_with_no_budget_and_is_the_same_when_counted_again(tmp_path):
    run = soaked(tmp_path, Far(lambda load: 900 if load > 8 else 500), spike="4..12", over=90)
    (onset,) = run.soak.load_test.onsets
    assert (run.exit_status, onset.measure, onset.follows) == (1, "latency", "calls_at_once")
    assert onset.low <= 8 <= onset.high and (onset.before, onset.after) == (500, 900)
    before = json.loads(run.model_dump_json(exclude={"calls": True}))
    recount(run, tmp_path)
    assert json.loads(run.model_dump_json(exclude={"calls": True})) == before


def test_a_full_agent_is_still_called_at_a_gentle_pace_and_its_limit_is_found(tmp_path):
    far = Far(lambda load: "refuse" if load > 6 else 500)
    run = soaked(tmp_path, far, ramp="2..12", over=88)
    assert (run.verdict, run.soak.ended, run.soak.load.waited_for_agent_s) == ("broken", "duration", 0)
    assert "calls began to fail past 6 calls at once" in run.soak.reason and len(far.dials) < 120


def test_an_agent_that_refuses_every_call_is_given_up(tmp_path):
    run = soaked(tmp_path, far := Far(lambda load: "refuse"), ramp="4..40", over=600)
    assert (run.verdict, run.soak.ended) == ("broken", "refused") and len(far.dials) < 20


def test_our_own_want_of_ports_neither_blames_the_agent_nor_passes(tmp_path):
    run = soaked(tmp_path, Far(lambda load: "no port" if load > 4 else 500), ramp="2..8", over=70)
    assert (run.verdict, run.soak.load_test.total.failed) == ("not_judged", 0)
    assert "the load was not reached" in run.soak.reason


def test_steps_of_a_rate_are_dialled_evenly_with_a_pause_between(tmp_path):
    run = soaked(tmp_path, far := Far(healthy, call_s=1), steps="10,0,100/s", over="1.5s")
    times = [at for at, _ in far.dials]
    assert times == pytest.approx([n / 10 for n in range(5)] + [1 + n / 100 for n in range(50)], abs=0.002)
    assert (run.soak.cap, run.soak.ended, run.soak.load.missed) == (55, "duration", 0)


def test_a_cap_that_cuts_a_profile_short_is_said_and_does_not_pass(tmp_path):
    run = soaked(tmp_path, Far(healthy), steps="4,1", over=600, max_calls=20)
    assert run.verdict == "not_judged" and "came before the profile was over" in run.soak.reason
    assert "cut the profile short" in next(soak_warnings(run.soak))


def test_what_happens_while_the_machine_is_full_is_not_blamed_on_the_agent(tmp_path, monkeypatch):
    far = Far(lambda load: "mute" if load > 7 else 2000 if load > 5 else 500)
    monkeypatch.setattr(CpuTimes, "was_full_since", lambda *_: far.live >= 5)
    run = soaked(tmp_path, far, ramp="2..9", over=80)
    test = run.soak.load_test
    assert (run.verdict, run.soak.total.broken, test.onsets) == ("not_judged", 0, [])
    assert test.overloaded_from <= 5 and "its machine had no free core" in shown(run)


@pytest.mark.parametrize(("idle", "own", "is_full"), [(0, 0, True), (0.5, 0, False), (0, 0.5, False)])
def test_a_machine_is_full_only_if_our_own_low_priority_work_leaves_no_room(idle, own, is_full):
    assert CpuTimes(2, idle, own).was_full_since(CpuTimes(0, 0, 0)) == is_full


def test_the_full_seconds_of_a_call_are_joined_and_counted_from_its_start(monkeypatch):
    async def scenario():
        monitor, start = MachineMonitor(), now()
        monkeypatch.setattr(CpuTimes, "was_full_since", lambda *_: round(now() - start) in (1, 4, 5, 7))
        watching = asyncio.create_task(monitor.run())
        await asyncio.sleep(7.5)
        watching.cancel()
        return monitor.full_spans(start + 2, with_lag=False)

    assert virtual.run(scenario()) == [Span(1000, 3000), Span(4000, 5500)]


@pytest.mark.parametrize(("rate", "missed"), [("30/s", 0), ("60/s", 270)])
def test_what_a_transport_cannot_dial_is_counted_as_missed(rate, missed):
    schedule = DialSchedule(SoakSettings(rate=rate), max_rate=30)
    while schedule.due_s < 10:
        schedule.take(schedule.due_s)
    schedule.end(10)
    assert schedule.missed == pytest.approx(missed, abs=1)


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"ramp": "10..300", "max_calls": 1000}, "only if the calls average 93.3 s"),
        ({"ramp": "0..2/s", "max_calls": 500}, "its profile takes 600 calls"),
        ({"ramp": "10..300"}, ""),
        ({"ramp": "0..2/s"}, ""),
    ],
)
def test_a_cap_that_may_end_a_profile_early_is_noted_before_dialling(settings, note):
    notes = " ".join(reasons_it_cannot_hold(SoakSettings(**settings, over="10m"), []))
    assert note in notes and bool(notes) == bool(note)
