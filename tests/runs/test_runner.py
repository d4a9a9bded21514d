"""Every front end goes through one runner, and runs can share one runtime."""

import asyncio
import json
from pathlib import Path

import pytest

from linesim.config.spec import RunSpec
from linesim.record.control import is_running
from linesim.record.reader import open_calls, open_run, run_folders
from linesim.record.store import RunStore, StoreError
from linesim.runs.modes import create_mode
from linesim.runs.plan import load_project
from linesim.runs.runner import Runner
from linesim.runs.runtime import Runtime
from tests.contracts.surface import run_pytest
from tests.support.daemon import daemon_process, dialled, write_project

DIFFERS_BETWEEN_CALLS = {"id", "started", "duration_ms", "timing", "start_ms", "end_ms", "latency_ms"}


def without_times(data):
    if isinstance(data, dict):
        return {key: without_times(value) for key, value in data.items() if key not in DIFFERS_BETWEEN_CALLS}
    return list(map(without_times, data)) if isinstance(data, list) else data


def journal(folder):
    return [json.loads(line)["type"] for line in (folder / "events.jsonl").read_text().splitlines()]


def test_one_golden_leaves_equal_records_through_the_command_the_daemon_and_pytest(project):
    write_project(project)
    assert project.run("test", "--tag", "bad", "--seed", "7", "--black-box").status == 1
    run_pytest(project.folder, "--linesim-tag", "bad", "--linesim-seed", "7", "--linesim-black-box")
    with daemon_process(project.folder) as (_, api):
        api.over(api.submit(tags=["bad"], seed=7, black_box=True))

    def stored(folder):
        run = open_run(folder)
        calls = [without_times(call.model_dump(mode="json")) for call in open_calls(folder, run)]
        return run.verdict, run.results, run.setup.model_dump(), calls, journal(folder)

    first, *others = map(stored, run_folders(project.folder))
    assert others == [first, first]
    assert first[0] == "broken" and first[-1] == ["run_started", "planned", "judged", "run_ended"]


def test_explain_retries_a_pytest_run_with_the_fault_that_it_had(project):
    project.run("init", ".")
    run_pytest(project.folder, "--linesim-fault", "mute", "--linesim-goldens", "goldens/hours.yaml")
    assert project.run("runs", "explain").status == 0
    (blame,) = open_run(run_folders(project.folder)[0]).blames
    assert (blame.cause, {retry.verdict for retry in blame.retrials}) == ("logic", {"broken"})


def test_xdist_workers_write_one_run_which_the_last_of_them_ends(project):
    write_project(project)
    project.write("go", "")
    run_pytest(project.folder, "-n", "2", "--linesim-iterations", "2")
    (folder,) = run_folders(project.folder)
    run, types = open_run(folder), journal(folder)
    assert (run.verdict, len({call.id for call in run.calls}), run.placed) == ("broken", 6, 6)
    assert run.finished and not is_running(folder) and not list(folder.glob(".writer-*"))
    assert (types.count("run_started"), types.count("judged"), types[-1]) == (1, 6, "run_ended")


def waiting_runs(project, max_calls, scenario):
    """Starts two runs of a golden whose agent waits for the file `go`. Returns the runs, once `scenario` is over."""
    write_project(project)

    async def carry_out(runner, mode):
        async with runner:
            await runner.start()
            await runner.prepare(mode)
            return await runner.run(mode)

    async def both():
        spec = RunSpec(grep="waits")
        modes = [create_mode(spec, *load_project(spec)) for _ in range(2)]
        async with Runtime(max_calls) as runtime, asyncio.timeout(120):
            runners = [Runner(mode.plan, runtime) for mode in modes]
            tasks = [asyncio.create_task(carry_out(*pair)) for pair in zip(runners, modes, strict=True)]
            await scenario(runners, tasks)
            Path("go").touch()
            return await asyncio.gather(*tasks)

    return asyncio.run(both())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def test_two_runs_share_a_runtime_and_are_cancelled_independently(project):
    async def cancel_the_first(runners, tasks):
        await until(lambda: len(dialled(project)) == 2)
        runners[0].interrupted.set()
        await tasks[0]

    first, second = waiting_runs(project, 2, cancel_the_first)
    assert (first.interrupted, first.verdict) == (True, "not_judged")
    assert (second.interrupted, second.verdict) == (False, "held")


def test_a_run_waits_for_room_and_leaves_nothing_if_it_is_cancelled_meanwhile(project):
    async def cancel_the_second(runners, tasks):
        await until(lambda: dialled(project) and hasattr(runners[1], "workload"))
        await asyncio.sleep(0.1)
        runners[1].interrupted.set()
        await tasks[1]

    first, second = waiting_runs(project, 1, cancel_the_second)
    assert (first.verdict, second, len(dialled(project))) == ("held", None, 1)
    assert len(list(project.folder.glob(".linesim/runs/*"))) == 1


def run_once(spec, on_event):
    async def carry_out():
        mode = create_mode(spec, *load_project(spec))
        async with Runtime() as runtime, Runner(mode.plan, runtime, on_event) as runner:
            await runner.start()
            await runner.prepare(mode)
            return await runner.run(mode)

    return asyncio.run(carry_out())


def test_a_secret_in_a_label_or_the_judge_model_reaches_no_event_and_no_file(project):
    write_project(project)
    project.setenv("SHOP_TOKEN", "hunter2-label")
    settings, events = {"judge_model": "http://hunter2-model@127.0.0.1:9/v1#m"}, []
    run_once(RunSpec(tags=["ok"], label="with hunter2-label", settings=settings), events.append)
    stored = [path.read_text() for path in project.folder.glob(".linesim/runs/**/*.json*")]
    assert "hunter2" not in repr(events) + "".join(stored)


def test_the_setup_names_a_noise_recording_without_its_folder(project):
    project.run("init", ".")
    noises = f"car,{project.folder}/fixtures/pickup.wav"
    spec = RunSpec(voice=True, line={"background_noise": "12", "noise": noises})
    setup = create_mode(spec, *load_project(spec)).plan.new_run("id").setup
    assert setup.line == {"background_noise": "12", "noise": "car,pickup.wav"}


@pytest.mark.parametrize("failing", ["store", "display"])
def test_a_run_that_fails_as_it_starts_is_not_left_running(project, monkeypatch, failing):
    def fail(*arguments):
        if failing == "store" or arguments[0].type == "run_started":
            raise StoreError("The disk is full.")

    write_project(project)
    if failing == "store":
        monkeypatch.setattr(RunStore, "save_run", fail)
    with pytest.raises(StoreError) as raised:  # Its traceback keeps the runner, and any lock, alive.
        run_once(RunSpec(tags=["ok"]), fail if failing == "display" else lambda event: None)
    (folder,) = project.folder.glob(".linesim/runs/*")
    assert raised.value and not is_running(folder)


def test_a_second_writer_can_join_a_shared_run_as_soon_as_its_journal_begins(project, monkeypatch):
    write_project(project)
    plan, append, has_run_file = create_mode(RunSpec(), *load_project(RunSpec())).plan, RunStore.append, []

    def watched(store, event):
        has_run_file.append(store.run_file.exists())
        append(store, event)

    async def write():
        async with Runner(plan, Runtime()).writing(shared=True):
            pass

    monkeypatch.setattr(RunStore, "append", watched)
    asyncio.run(write())
    assert has_run_file == [True, True]


@pytest.mark.parametrize("voice", [False, True])
def test_only_real_calls_make_another_runs_calls_crowded(voice):
    async def crowded():
        runtime = Runtime(200)
        async with runtime.reserve_calls(1, voice=True):
            async with runtime.reserve_calls(50, voice=voice):
                during = runtime.is_crowded
            return during, runtime.is_crowded

    assert asyncio.run(crowded()) == (voice, False)
