"""A run as other processes see it: while it goes on, after it died, and when the disk is full."""

import asyncio
import errno
import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import storage
from linesim.config.secrets import Secrets
from linesim.errors import LinesimError
from linesim.record.call import CallSummary, Check
from linesim.record.control import is_running, request_cancel, request_hang_up
from linesim.record.reader import (
    EventFollower,
    call_events,
    finished_calls,
    open_calls,
    open_run,
    open_run_header,
)
from linesim.record.run import Run
from linesim.record.store import RunStore, StoreError
from linesim.results.recovery import recover_run
from tests.support import virtual
from tests.support.far_end import STARTED, answering, case_of, run_cases, runner_of

GOLDEN = {"input": ["What time do you close?"], "expect": {"latency_ms": 2000}}


async def behave(far):
    await far.say("Hello.")
    await far.pause_after_caller(0.5)
    await far.say("At ten.")


def run_watched(folder, watch, calls=2):
    """`watch(events so far)` is called ten times a second. Returns the events, and the run as it was stored."""

    async def running():
        async with answering(behave) as target:
            runner, follower, seen = runner_of(folder), EventFollower(folder), []
            suite = asyncio.create_task(run_cases([case_of(target, GOLDEN)] * calls, runner))
            while not (follower.finished or (suite.done() and suite.exception())):
                await asyncio.sleep(0.1)
                seen += follower.poll()
                watch(seen)
            await suite
            return seen

    return virtual.run(running()), open_run(folder)


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def test_a_follower_gets_every_event_once_and_a_latecomer_the_journal(tmp_path):
    events, run = run_watched(tmp_path, lambda seen: None)
    assert (events[0].type, events[0].facts["calls"], events[-1].facts["verdict"]) == (
        "run_started",
        2,
        "held",
    )
    for call in run.calls:
        assert [event for event in events if event.call_id == call.id] == call_events(tmp_path, call.id)
    assert of_type(events, "caller_speaks")[0].facts["text"] == GOLDEN["input"][0]
    late = [event.type for event in EventFollower(tmp_path).poll()]
    assert sorted(late) == ["judged", "judged", "planned", "planned", "run_ended", "run_started"]
    assert [(each["call"], each["verdict"]) for each in finished_calls(tmp_path)] == [
        (c.id, "held") for c in run.calls
    ]
    assert open_run_header(tmp_path) == run.model_copy(update={"calls": []}) and run.placed == 2
    assert not is_running(tmp_path)


def test_one_call_can_be_hung_up_and_the_rest_go_on(tmp_path):
    def watch(seen):
        if spoken := of_type(seen, "caller_speaks"):
            request_hang_up(tmp_path, spoken[0].call_id)

    _, run = run_watched(tmp_path, watch)
    assert [call.verdict for call in run.calls] == ["not_judged", "held"]
    assert (run.calls[0].stopped.reason, run.exit_status) == ("the call was hung up by hand", 2)
    with pytest.raises(LinesimError, match="no call"):
        request_hang_up(tmp_path, "../calls")


def test_a_run_can_be_cancelled(tmp_path):
    _, run = run_watched(tmp_path, lambda seen: of_type(seen, "answered") and request_cancel(tmp_path))
    assert (run.exit_status, [call.stopped.cause for call in run.calls]) == (130, ["interrupted"])


def test_a_run_that_died_keeps_its_finished_call_and_marks_the_cut_one(tmp_path):
    live, dead = tmp_path / "live", tmp_path / "dead"

    def watch(seen):
        if len(of_type(seen, "caller_speaks")) == 2 and not dead.exists():
            assert recover_run(RunStore(live, Secrets({}))).finished is None
            shutil.copytree(live, dead)
            with (dead / "events.jsonl").open("a") as journal:
                journal.write('{"type": "jud')

    _, whole = run_watched(live, watch)
    assert recover_run(RunStore(dead, Secrets({}))).exit_status == 130
    finished, cut = open_calls(dead, open_run(dead))
    assert finished == open_calls(live, whole)[0]
    assert (cut.verdict, cut.stopped.cause, (dead / cut.recording).exists()) == (
        "not_judged",
        "interrupted",
        True,
    )
    assert [each["verdict"] for each in finished_calls(dead)] == ["held", "not_judged"]
    assert EventFollower(dead).poll()[-1].type == "run_ended"


def test_a_full_disk_hangs_up_with_a_clear_error_and_spoils_nothing(tmp_path, monkeypatch):
    opened, full = os.open, []

    def open_unless_full(path, flags, *arguments, **options):
        if full and flags & os.O_WRONLY:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(path, flags, *arguments, **options)

    def watch(seen):
        full.extend(of_type(seen, "caller_speaks")[1:])

    monkeypatch.setattr(os, "open", open_unless_full)
    with pytest.raises(StoreError, match=r"No space left on device\. Free some space"):
        run_watched(tmp_path, watch, calls=5)
    monkeypatch.undo()
    recover_run(RunStore(tmp_path, Secrets({})))
    assert [call.verdict for call in open_run(tmp_path).calls] == ["held", "not_judged"]


@given(
    st.lists(st.binary(max_size=20) | st.sampled_from([b"[]", b"{}", b"7", b'{"type": "judged", "call": 5}']))
)
def test_damage_in_a_journal_costs_only_its_own_lines(tmp_path_factory, junk):
    folder = tmp_path_factory.mktemp("run")
    good = json.dumps({"type": "run_ended", "call": None}).encode()
    (folder / "events.jsonl").write_bytes(b"\n".join([*junk, good, b""]))
    assert [event.type for event in EventFollower(folder, past_calls=True).poll()] == ["run_ended"]


def test_memory_does_not_follow_a_calls_length_and_stored_calls_are_listed(tmp_path):
    record, _ = storage.long_call(tmp_path / "warm", 0.2)
    short, long = (storage.long_call(tmp_path / str(minutes), minutes)[1] for minutes in (0.2, 0.7))
    assert long - short < 30 * 8000 * 4  # less than one side of the added audio
    storage.store_copies(tmp_path, record, 2, 5)
    assert storage.listing(tmp_path)[0] == 12


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_run_is_the_same_read_call_by_call_as_read_whole_and_no_damage_is_passed_over(tmp_path, count):
    store, reason = RunStore(tmp_path / "run", Secrets({})), 'a\n    },\n  "calls": [\n  ]\n}\n'
    checks = [Check(judge="says", verdict="broken", reason=reason)]
    calls = [
        CallSummary(id=f"call-{n}", name="a", agent="b", seed=n, iteration=1, started=STARTED, checks=checks)
        for n in range(count)
    ]
    store.create()
    store.save_run(run := Run(id="run", started=STARTED, seed=0, pass_rate=1, calls=calls))
    text = store.run_file.read_bytes()
    assert open_run(store.folder).calls == run.calls == store.load_run().calls
    store.run_file.write_text(json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n")
    assert open_run(store.folder).calls == run.calls
    for damaged in (
        text[:-20],
        text.replace(b'"calls": [', b'"calls": [x'),
        text.replace(b"\n  ]\n}", b"x\n  ]\n}"),
    ):
        store.run_file.write_bytes(damaged)
        with pytest.raises(LinesimError, match="is damaged"):
            open_run(store.folder)
