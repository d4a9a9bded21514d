"""Soaks on injected time, of stand-in calls that go as the test says."""

import asyncio
import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from types import SimpleNamespace

import pytest

from linesim.clock import now
from linesim.config.soak import SoakSettings
from linesim.config.spec import RunSpec
from linesim.judges.evaluator import Evaluator
from linesim.judges.model import ModelJudge
from linesim.line.seeding import SeededRandom
from linesim.record.call import Stop
from linesim.record.reader import finished_calls, open_calls, open_run
from linesim.record.store import StoreError
from linesim.record.turn import Turn
from linesim.reports.soak import soak_warnings
from linesim.runs.agents import TextTarget
from linesim.runs.cases import Case, TextSetup
from linesim.runs.modes.soak.mode import SoakMode
from linesim.runs.modes.soak.verdict import recount
from linesim.runs.runner import Runner, Workload
from linesim.runs.runtime import Runtime
from linesim.scenarios.golden import Golden
from linesim.transports.sip.failures import no_socket
from tests.support import virtual
from tests.support.far_end import project_of

STOPS = {
    "refuse": Stop(cause="unreachable", reason="486 Busy Here"),
    "no port": Stop.from_failed_dial(no_socket(OSError(24, "Too many open files"))),
    "mute": Stop(cause="silent", reason="no reply", step=1),
}


@dataclass
class Far:
    behave: object = lambda dial: "well"
    call_s: float = 10
    judging_s: float = 0
    dials: list = field(default_factory=list)
    live: int = 0
    started: float = 0
    judging: asyncio.Lock = field(default_factory=asyncio.Lock)


class StandIn:
    """A session that goes as `far` says."""

    def __init__(self, far, call):
        self._far, self.call = far, call
        call.record.mode, call.record.line.label = "written", "written"

    async def talk(self, persona):
        far, record = self._far, self.call.record
        far.live += 1
        dial = SimpleNamespace(n=len(far.dials) + 1, at=now() - far.started, live=far.live, record=record)
        far.dials.append(dial)
        try:
            if (stop := STOPS.get(far.behave(dial))) is None or stop.blames_agent:
                await self.call.unless_interrupted(asyncio.sleep(far.call_s))
                self.call.recording.write_bytes(bytes(1000))
                record.turns = [
                    Turn(speaker="agent", step=1, start_ms=0, end_ms=1, latency_ms=100 * dial.live)
                ]
            record.stopped = stop
        finally:
            far.live -= 1

    async def collect_evidence(self):
        if self._far.judging_s and self.call.record.turns:
            async with self._far.judging:
                await asyncio.sleep(self._far.judging_s)


def text_setup(agent):
    return TextSetup(TextTarget(agent, "", SimpleNamespace(takes_audio=False)))


def soaked(folder, far, names="a", agents="x", seed=1, on_call=lambda runner: None, **settings):
    async def scenario():
        spec = RunSpec(mode="soak", agents=["demo"], settings={"seed": seed}, soak=SoakSettings(**settings))
        mode = SoakMode(spec, project_of(), [])
        cases = [
            Case(
                Golden(name=name, input=["Hello."], draft=name == "draft"),
                text_setup(agent),
                SeededRandom(),
                source="a.yaml",
            )
            for name in names
            for agent in agents
        ]
        runner = Runner(
            mode.plan, Runtime(), events.append, lambda _: on_call(runner), run_id="run", folder=folder
        )
        runner.evaluator, runner.workload = Evaluator(ModelJudge(None)), Workload(cases, 1)
        runner._open_session, far.started = lambda call: StandIn(far, call), now()
        await runner.run(mode)

    events = []
    virtual.run(scenario())
    far.told = [event.facts for event in events if event.type == "soak"]
    return open_run(folder)


def every(nth, how):
    return lambda dial: how if dial.n % nth == 0 else "well"


def test_the_mix_is_even_and_each_call_has_a_new_seed_that_comes_from_the_runs(tmp_path):
    runs = [
        soaked(tmp_path / str(n), Far(), "abc", seed=seed, max_calls=9) for n, seed in enumerate((1, 1, 2))
    ]
    first, same, other = ([(call.name, call.seed) for call in run.calls] for run in runs)
    assert first == same and len({seed for _, seed in first + other}) == 18
    assert Counter(name for name, _ in first) == dict.fromkeys("abc", 3)
    assert (runs[0].verdict, runs[0].soak.ended) == ("held", "max_calls")


def test_a_duration_stops_the_dialling_and_lets_calls_finish(tmp_path):
    run = soaked(tmp_path, far := Far(), duration=25, concurrency=2)
    assert [round(dial.at) for dial in far.dials] == [0, 0, 10, 10, 20, 20]
    assert (run.verdict, run.soak.ended, run.soak.total.held) == ("held", "duration", 6)
    assert far.told[-1].items() >= {"placed": 6, "live": 0, "held": 6, "rate": 0, "cap": 1000}.items()


@pytest.mark.parametrize(("cap", "verdict"), [({}, "not_judged"), ({"max_calls": 3}, "held")])
def test_a_cap_that_nobody_asked_for_does_not_pass_for_the_duration(tmp_path, monkeypatch, cap, verdict):
    monkeypatch.setattr("linesim.config.soak._DEFAULT_CALLS_WITH_DURATION", 3)
    run = soaked(tmp_path, Far(), duration="1h", **cap)
    assert (len(run.calls), run.verdict) == (3, verdict)


def test_a_rate_is_reached_by_its_ramp_and_then_kept(tmp_path):
    run = soaked(tmp_path, far := Far(), rate="1/s", ramp=16, duration=26)
    gaps = [later.at - earlier.at for earlier, later in pairwise(far.dials)]
    assert gaps[:9] == sorted(gaps[:9], reverse=True) and gaps[0] > 5
    assert gaps[8:] == pytest.approx([1] * 9, abs=0.001)
    assert (run.verdict, list(soak_warnings(run.soak))) == ("held", [])


def test_a_ramp_shows_at_what_concurrency_the_agent_fails(tmp_path):
    far = Far(lambda dial: "mute" if dial.at >= 120 else "well")
    summary = soaked(tmp_path, far, concurrency=4, ramp=120, duration=140).soak
    assert [round(next(dial.at for dial in far.dials if dial.live == n)) for n in (2, 3, 4)] == [40, 80, 120]
    rates = {group.name: group.rate for group in summary.by_concurrency}
    assert (rates["1"], rates["2"], rates["4"]) == (0, 0, 1)
    assert summary.over_time[0].timing.latency_p95_ms == 100 < summary.over_time[-1].timing.latency_p95_ms
    assert (
        sum(period.calls for period in summary.over_time) == len(far.dials) and len(summary.over_time) <= 12
    )


def test_a_rate_that_the_lines_cannot_carry_is_said_and_not_made_up_in_a_burst(tmp_path):
    run = soaked(tmp_path, far := Far(), rate="1/s", concurrency=2, duration=30)
    assert (len(far.dials), run.soak.load.missed) == (6, 24)
    assert "could not keep up 1/s" in (said := next(soak_warnings(run.soak))) and "2 lines were busy" in said


def test_judging_holds_no_line_until_its_backlog_is_full_and_then_it_is_said(tmp_path):
    run = soaked(tmp_path, far := Far(judging_s=100), max_calls=5)
    assert [round(dial.at) for dial in far.dials] == [0, 10, 20, 110, 210]
    assert "judging was behind" in next(soak_warnings(run.soak))


@pytest.mark.parametrize(("concurrency", "most"), [(1, 8), (10, 35)])
def test_an_agent_that_keeps_refusing_is_given_up_whatever_is_allowed(tmp_path, concurrency, most):
    run = soaked(tmp_path, far := Far(lambda dial: "refuse"), concurrency=concurrency, max_failures="100%")
    assert len(far.dials) <= most and {call.verdict for call in run.calls} == {"broken"}
    assert (run.exit_status, run.soak.ended, run.soak.given_up) == (1, "refused", ["x"])
    assert [kind.name for kind in run.soak.by_kind] == ["refused or unanswered"]
    assert {call["verdict"] for call in finished_calls(tmp_path)} == {"broken"}


def test_a_short_outage_ends_nothing_and_does_not_burn_the_cap(tmp_path):
    far = Far(lambda dial: "refuse" if 15 < dial.at < 25 else "well")
    run = soaked(tmp_path, far, max_calls=20, max_failures=7)
    assert (run.verdict, len(run.calls)) == ("held", 20) and run.soak.total.broken >= 3


def test_refusals_among_calls_that_are_still_up_are_not_in_a_row(tmp_path):
    run = soaked(tmp_path, Far(every(2, "refuse")), max_calls=20, concurrency=10, max_failures=10)
    assert (run.verdict, run.soak.load.waited_for_agent_s) == ("held", 0)


@pytest.mark.parametrize(
    ("settings", "judging_s", "verdict"),
    [
        ({"rate": "1/s", "concurrency": 2, "duration": 60}, 0, "not_judged"),
        ({"rate": "1/s", "concurrency": 20, "duration": 60}, 0, "held"),
        ({"concurrency": 4, "max_calls": 40}, 20, "not_judged"),
        ({"concurrency": 4, "max_calls": 40}, 1, "held"),
        ({"max_calls": 10}, 20, "held"),
        ({"concurrency": 4, "ramp": 600, "max_calls": 8}, 0, "not_judged"),
        ({"concurrency": 4, "ramp": 20, "max_calls": 20}, 0, "held"),
    ],
)
def test_a_soak_holds_only_at_the_load_that_was_asked_for(tmp_path, settings, judging_s, verdict):
    assert soaked(tmp_path, Far(judging_s=judging_s), **settings).verdict == verdict


def test_the_other_agents_are_still_called(tmp_path):
    far = Far(lambda dial: "refuse" if dial.record.agent == "x" else "well")
    summary = soaked(tmp_path, far, agents="xy", max_calls=30).soak
    assert {group.name: group.calls for group in summary.by_agent} == {"x": 7, "y": 23}
    assert summary.given_up == ["x"]


def test_our_own_want_of_ports_is_not_the_agents_failure(tmp_path):
    run = soaked(tmp_path, Far(lambda dial: "no port"))
    assert (run.exit_status, run.soak.total.broken, run.soak.total.rate) == (2, 0, None)


def test_a_skipped_golden_leaves_the_mix_and_uses_none_of_the_cap(tmp_path):
    summary = soaked(tmp_path / "some", Far(), ["a", "draft"], max_calls=4).soak
    assert (summary.total.held, summary.skipped) == (4, 1)
    assert soaked(tmp_path / "all", Far(), ["draft"]).exit_status == 2


def test_an_interrupted_soak_does_not_pass(tmp_path):
    run = soaked(tmp_path, Far(), on_call=lambda runner: runner.interrupted.set(), max_failures="100%")
    assert (run.verdict, run.exit_status, run.soak.ended) == ("not_judged", 130, "interrupted")


def test_a_store_that_fails_ends_the_soak(tmp_path):
    def full(runner):
        raise StoreError("No space left")

    with pytest.raises(StoreError):
        soaked(tmp_path, far := Far(), on_call=full)
    assert len(far.dials) <= 2 and open_run(tmp_path).verdict == "not_judged"


@pytest.mark.parametrize(("budget", "failures", "others"), [("1MB", 6, 5), ("5kB", 4, 1), (0, 0, 0)])
def test_audio_stays_in_its_budget_and_no_record_points_at_what_is_gone(tmp_path, budget, failures, others):
    far = Far(every(4, "mute"))
    run = soaked(tmp_path, far, max_calls=24, keep_audio="25%", disk_budget=budget)
    on_disk = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("calls/*/*.wav")}
    for calls in (run.calls, open_calls(tmp_path, run), run.soak.failures):
        assert {call.recording for call in calls} - {None} <= on_disk
    assert {call["recording"] for call in finished_calls(tmp_path)} - {None} == on_disk
    kept = Counter(call.verdict for call in run.calls if call.recording)
    assert (kept["broken"], kept["held"], len(on_disk)) == (failures, others, failures + others)
    assert (run.soak.audio.size_bytes, run.soak.audio.failures_dropped) == (1000 * len(on_disk), 6 - failures)


def test_the_summary_is_bounded_and_the_same_when_counted_again(tmp_path):
    run = soaked(tmp_path, Far(every(2, "mute")), "ab", max_calls=40, concurrency=3)
    listed = (tmp_path / "failures.txt").read_text()
    assert (len(run.soak.failures), listed.count("\nlinesim test ")) == (5, 20)
    before = json.loads(run.model_dump_json(exclude={"calls": True, "soak": {"failures"}}))
    assert sorted(recount(run, tmp_path).splitlines()) == sorted(listed.splitlines())
    assert json.loads(run.model_dump_json(exclude={"calls": True, "soak": {"failures"}})) == before
