"""Tests real calls from a Dask scheduler's two workers to a far end that counts them."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
import soundfile
from dask import config
from distributed import Client

from linesim.cluster import tasks
from linesim.record.control import request_hang_up
from tests.support.command import LINESIM
from tests.support.dask_cluster import DaskCluster, until
from tests.support.far_end import agent_speech, answering

PASSWORD, UNSENT_KEY = "pw-for-the-workers", "key-that-stays-home"
REPLY = "We close at ten."


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    cluster = DaskCluster(tmp_path_factory.mktemp("dask"))
    yield cluster
    cluster.stop()


@pytest.fixture
def far():
    """Answers once `reply` is set, so that a test decides how long calls stay up."""
    seen = SimpleNamespace(invites=Counter(), up=set(), hung_up=set(), reply=threading.Event())
    address, finished = Future(), threading.Event()
    agent_speech(REPLY)

    async def talk(end):
        await end.pause_after_caller(0.3)
        while not seen.reply.is_set():
            await asyncio.sleep(0.02)
        await end.say(REPLY)

    async def behave(end):
        seen.invites[end.call.call_id] += 1
        seen.up.add(end.call.call_id)
        talking = asyncio.create_task(talk(end))
        await end.inbound.ended.wait()
        talking.cancel()
        seen.hung_up |= {end.call.call_id} if end.inbound.hung_up else set()
        seen.up.remove(end.call.call_id)

    async def serve():
        async with answering(behave) as target:
            address.set_result(target.address)
            await asyncio.to_thread(finished.wait)

    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(asyncio.run, serve())
        seen.address = address.result(60)
        yield seen
        finished.set()
        serving.result()


@pytest.fixture
def shop(project, dask, far):
    project.write(
        "linesim.toml",
        f"""
        [agents.shop]
        spoken = "{far.address}"
        username = "tester"
        password = "{PASSWORD}"
        api_key = "{UNSENT_KEY}"

        [run]
        reply_gap_ms = 600
        reply_timeout_ms = 100000
        """,
    )
    golden = {"greeting": False, "input": ["Hello there."]}
    project.write("goldens/hours.json", golden | {"expect": {"says": "ten"}})
    project.write("other/wrong.json", golden | {"expect": {"says": "noon"}})
    project.calls = lambda *flags: ["test", "--voice", "--cluster", dask.address, "--out", "run", *flags]
    project.events = lambda kind: [
        event | {"call": path.parent.name}
        for path in project.folder.glob("run/calls/*/events.jsonl")
        for event in map(json.loads, path.read_text().rpartition("\n")[0].splitlines())
        if event["type"] == kind
    ]
    settings = {name[5:].lower().replace("__", "."): value for name, value in dask.variables.items()}
    with config.set(settings | {"linesim.patience": "60s"}):
        yield project


@contextlib.contextmanager
def in_thread(action):
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(action)
        yield done
        done.result()


def stops(calls):
    return {call["id"]: (call["verdict"], call["stopped"] and call["stopped"]["cause"]) for call in calls}


def test_killing_a_worker_interrupts_its_calls_and_none_is_dialled_twice(dask, shop, far):
    dask.make_whole()

    def kill_one():
        try:
            until(lambda: len(shop.events("caller_speaks")) == 4 and len(shop.events("levels")) >= 8)
            worker = shop.events("claimed")[0]["worker"]
            dask.workers[worker].kill()
            lost = {event["call"] for event in shop.events("claimed") if event["worker"] == worker}
            until(lambda: lost <= far.hung_up)
            return lost
        finally:
            far.reply.set()

    flags = ["--iterations", 2, "--concurrency", 4, "--background-noise", 30, "--noise", "white"]
    with in_thread(kill_one) as killing:
        run = shop.judged(*shop.calls("goldens", "other", *flags))
    lost = killing.result()
    assert 0 < len(lost) < 4 and run.status in (1, 2)
    assert far.invites == {call["id"]: 1 for call in run.calls} and len(run.calls) == 4
    for call in run.calls:
        audio = soundfile.info(shop.folder / "run" / call["recording"])
        if call["id"] in lost:
            assert stops([call]) == {call["id"]: ("not_judged", "interrupted")}
            assert "was lost" in call["stopped"]["reason"] and audio.duration > 0.5
        else:
            assert call["verdict"] == {"hours": "held", "wrong": "broken"}[call["name"]]
            assert call["line"]["delivered"]["snr_db"] == pytest.approx(30, abs=2)
            assert "close" in call["turns"][-1]["text"]
            stored = json.loads((shop.folder / "run/calls" / call["id"] / "call.json").read_bytes())
            assert stored["recogniser_revision"].startswith("openai/whisper-base@")
            assert call["name"] == "hours" or "moonshine-base" in stored["other_recognisers"]["moonshine"]
            assert audio.duration == pytest.approx(call["duration_ms"] / 1000, abs=0.05)
    logs = dask.logs()
    assert "Message from" in logs and PASSWORD not in logs and UNSENT_KEY not in logs


def test_a_hang_up_and_ctrl_c_reach_the_worker_and_a_second_claim_gets_nothing(dask, shop, far):
    dask.make_whole(1)

    def interfere():
        until(lambda: len(far.up) == 2)
        try:
            first = min(far.up)
            with Client(dask.address, set_as_default=False) as other:
                again = other.submit(tasks.claim_call, first, key="as-if-run-again")
                claimed = partial(other.get_events, tasks.CLAIMS_TOPIC)
                until(lambda: [claim["call"] for _, claim in claimed()].count(first) == 2)
                request_hang_up(shop.folder / "run", first)
                until(lambda: far.hung_up == {first})
                again.release()
            until(lambda: shop.events("judged"))  # Ctrl-C during its judging would replace its reason.
            return first
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    with in_thread(interfere) as interfering:
        run = shop.judged(*shop.calls("--iterations", 2, "--concurrency", 2))
    assert run.status == 130 and set(stops(run.calls).values()) == {("not_judged", "interrupted")}
    assert [call["id"] for call in run.calls if "hand" in call["stopped"]["reason"]] == [interfering.result()]
    until(lambda: len(far.hung_up) == 2)
    assert sorted(far.invites.values()) == [1, 1]


def test_a_run_that_is_killed_leaves_no_call_up(dask, shop, far):
    dask.make_whole(1)
    variables = os.environ | dask.variables | {"DASK_LINESIM__PATIENCE": "5s"}
    with subprocess.Popen([*LINESIM, *shop.calls()], env=variables, stdout=subprocess.DEVNULL) as run:
        try:
            until(lambda: far.up or run.poll() is not None)
        finally:
            run.kill()
    assert far.invites and until(lambda: far.hung_up) == set(far.invites)
    until(lambda: not any(path.stem in far.invites for path in dask.folder.rglob("*.wav")))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--agent", "answer:127.0.0.1:5999"], "calls us"),
        (["--stt", "whisper:./no/such/folder"], "cannot open the recogniser"),
    ],
)
def test_what_the_workers_cannot_do_is_refused_before_dialling(dask, shop, far, flags, message):
    dask.make_whole(1)
    done = shop.run(*shop.calls(*flags))
    assert (done.status, far.invites) == (2, {}) and message in done.err


def test_a_worker_with_other_code_is_refused(dask, shop, far, monkeypatch):
    dask.make_whole(1)
    monkeypatch.setattr("linesim.cluster.hosts.build_id", lambda: "0.0.1+other")
    done = shop.run(*shop.calls())
    assert (done.status, far.invites) == (2, {}) and "and this is 0.0.1+other" in done.err


def test_a_lost_scheduler_ends_the_run_with_an_error(dask, shop, far):
    dask.make_whole(1)
    shop.write("personas/curt.json", {"about": "In a hurry.", "goal": "When do you close?"})

    def kill():
        until(lambda: shop.events("answered"))
        dask.scheduler.kill()
        dask.scheduler.wait()

    with in_thread(kill):
        done = shop.run("simulate", "--persona", "curt", *shop.calls("--iterations", 3)[1:])
    assert done.status == 2 and "No more calls can be placed: the scheduler" in done.err
    assert "Traceback" not in done.err
    calls = json.loads((shop.folder / "run/run.json").read_text())["calls"]
    assert set(stops(calls).values()) == {("not_judged", "interrupted")}
    assert sum(far.invites.values()) == 1 and until(lambda: far.hung_up)


def test_no_workers_is_an_error(dask, shop):
    dask.stop()
    dask.make_whole(0)
    with config.set({"linesim.patience": "3s"}):
        done = shop.run(*shop.calls())
    assert done.status == 2 and "has no workers. Start some" in done.err
