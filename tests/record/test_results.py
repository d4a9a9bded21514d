"""How attempts, own pass rates and quarantine add up, and how long a quarantined golden has held."""

from datetime import timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.config.secrets import Secrets
from linesim.config.spec import RunSpec
from linesim.record import events
from linesim.record.attempts import is_flaky, is_own_fault
from linesim.record.call import Check, Stop
from linesim.record.quarantine import count_held_in_a_row
from linesim.record.run import Run
from linesim.record.store import RunStore
from linesim.record.summary import RunSummary
from linesim.record.writer import RunWriter
from linesim.reports.gate import gate_notes
from linesim.reports.junit import render_junit
from tests.support.far_end import STARTED
from tests.support.records import judged

CALL, IDS = judged().summary(), count()
KINDS = {
    "held": {"verdict": "held"},
    "broken": {"verdict": "broken", "checks": [Check(judge="says", verdict="broken", reason="no")]},
    "late": {
        "verdict": "not_judged",
        "checks": [Check(judge="latency_ms", verdict="not_judged", reason="late", cause="clock")],
    },
    "refused": {
        "verdict": "not_judged",
        "stopped": Stop(cause="unreachable", reason="486", dial_cause="remote"),
    },
    "partly": {"verdict": "held", "checks": [Check(judge="rubric", verdict="skipped", reason="no model")]},
}


def call(kind, **changes):
    return CALL.model_copy(update={"id": f"call-{next(IDS)}", **KINDS[kind], **changes})


def attempts(kinds, **changes):
    calls = []
    for number, kind in enumerate(kinds.split(), 1):
        each = call(kind, attempt=number, retry_of=calls[0].id if calls else None, **changes)
        each.flaky = is_flaky(each, calls)
        calls.append(each)
    return calls


def run_of(calls, minute=0, **setup):
    started = STARTED + timedelta(minutes=minute)
    run = Run(id=f"run-{minute}", started=started, seed=0, pass_rate=1, calls=calls, setup=RunSpec(**setup))
    run.work_out_verdict({})
    return run


@pytest.mark.parametrize(
    ("kinds", "status", "held", "exit_status", "with_fail_flaky"),
    [
        ("held", "held", 1, 0, 0),
        ("broken held", "flaky", 0, 0, 1),
        ("broken broken", "broken", 0, 1, 1),
        ("broken late", "broken", 0, 1, 1),
        ("late held", "held_on_retry", 1, 0, 0),
        ("late broken held", "flaky", 0, 0, 1),
        ("late broken", "broken", 0, 1, 1),
        ("late late", "not_judged", 0, 2, 2),
        ("refused held", "flaky", 0, 0, 2),
        ("refused broken", "broken", 0, 1, 1),
    ],
)
def test_what_a_calls_attempts_come_to(kinds, status, held, exit_status, with_fail_flaky):
    run = run_of(attempts(kinds))
    (result,) = run.results
    assert (result.status, result.calls, result.held, run.exit_status) == (status, 1, held, exit_status)
    assert run_of(attempts(kinds), settings={"fail_flaky": True}).exit_status == with_fail_flaky


def test_a_fault_of_our_own_is_not_laid_at_the_agents_door():
    run = run_of(attempts("late held"))
    (note,) = gate_notes(run)
    assert "linesim's own, and not of the agent" in note.text and "flaky" not in str(note).lower()
    assert "<flakyError" in render_junit(run) and "<flakyFailure" not in render_junit(run)
    no_log = Check(judge="tools", verdict="not_judged", reason="there is no log")
    assert not is_own_fault(call("late", checks=[*KINDS["late"]["checks"], no_log]))
    assert is_own_fault(
        call("refused", stopped=Stop(cause="unreachable", reason="no port", dial_cause="local"))
    )


FAILURES = st.lists(st.sampled_from(["broken", "late", "refused"]), max_size=2)
CHAINS = st.lists(
    st.builds(
        lambda failed, last: [*failed, last], FAILURES, st.sampled_from(["held", "held", "broken", "late"])
    ),
    min_size=1,
    max_size=5,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(CHAINS, st.sampled_from([None, 0.5, 0.8]), st.randoms())
def test_no_retry_raises_a_rate_and_the_order_of_calls_does_not_matter(chains, rate, random):
    calls = [each for chain in chains for each in attempts(" ".join(chain), pass_rate=rate)]
    held_at_once = sum(set(chain) - {"late"} == {"held"} for chain in chains)
    is_met = held_at_once >= (rate or 1) * len(chains)
    is_flaky = rate is None and not is_met and all(chain[-1] == "held" for chain in chains)
    run = run_of(random.sample(calls, len(calls)))
    (result,), summary = run.results, RunSummary.from_run(run)
    assert (result.calls, result.held, result.flaky) == (len(chains), held_at_once, is_flaky)
    assert (run.exit_status == 0) == (is_met or is_flaky)
    assert (summary.calls["held"], summary.due, summary.retries) == (
        held_at_once,
        len(chains),
        len(calls) - len(chains),
    )
    live = RunSummary()
    for each in calls:
        live.add_judged(events.judged(each).facts, each.id)
    assert (+live.calls, live.retries) == (summary.calls, summary.retries)


def quarantined(kinds, **changes):
    return [call(kind, **{"quarantine": "Why.", "golden_digest": "a", **changes}) for kind in kinds.split()]


def held_in_a_row(folder, *runs):
    """Store the runs, each of which is a list of calls or has its setup too, and count for the last."""
    for minute, each in enumerate(runs):
        calls, setup = each if isinstance(each, tuple) else (each, {})
        run = run_of([], minute, **setup)
        store = RunStore(folder / ".linesim/runs" / run.id, Secrets({}))
        store.create()
        writer = RunWriter(run, store, project=folder)
        for one in calls:
            writer.add(one)
        writer.close(interrupted=False)
    return run.results[0].quarantine.held_in_a_row


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (quarantined("held held"), 6),
        (quarantined("late refused"), 4),
        (quarantined("partly"), 4),
        (quarantined("broken held held"), 1),
        (quarantined("held", golden_digest="changed"), 1),
        (quarantined("broken", agent="another"), 4),
        (quarantined("held", agent="another"), 4),
        ((quarantined("broken"), {"faults": ["mute"]}), 4),
        ([call("held")], 1),
        (quarantined("broken held held held held", pass_rate=0.8), 8),
    ],
)
def test_which_earlier_calls_count_towards_leaving_quarantine(tmp_path, between, expected):
    assert held_in_a_row(tmp_path, quarantined("held held held"), between, quarantined("held")) == expected


def test_calls_that_two_runs_share_count_once_and_later_or_damaged_runs_do_not_count(tmp_path):
    shard = quarantined("held held held")
    assert held_in_a_row(tmp_path, shard, shard, [*shard, *quarantined("held")], quarantined("held")) == 5
    (tmp_path / ".linesim/runs/run-0/run.json").write_text("{")
    count_held_in_a_row(again := run_of(shard, minute=1), tmp_path)
    assert again.results[0].quarantine.held_in_a_row == 3
