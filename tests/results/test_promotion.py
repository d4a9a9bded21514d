"""`runs promote` and `runs judge`."""

import json

import numpy as np
import pytest
import soundfile

from linesim.config.secrets import Secrets
from linesim.line.conditions import Line
from linesim.record.store import RunStore
from linesim.runs.agents import Agent
from linesim.scenarios.load import load_goldens
from tests.media.test_wire import timed
from tests.support import virtual
from tests.support.far_end import agent_speech, answering, call, place, planner_of, runner_of, voice


def confirmed(project, name="new.yaml"):
    path = project.folder / name
    path.write_text(path.read_text().replace("draft: true\n", ""))
    return load_goldens([path])[0]


def test_a_promoted_call_is_a_draft_and_then_meets_the_same_noise_and_losses(project):
    line = Line(snr_db=12, packet_loss=0.2, loss_burst=2)
    first = virtual.run(
        call(project.folder / "a", timed(1), {"input": ["What time do you close?"]}, line=line, seed=5)
    )
    assert (
        project.run("runs", "promote", project.folder / "a/calls" / first.id, "--out", "new.yaml").status == 0
    )
    assert project.judged("test", "new.yaml").verdict == "skipped"

    async def again():
        async with answering(timed(1)) as target:
            (case,) = planner_of(Agent("far", target)).cases([confirmed(project)])
            return await place(case, runner_of(project.folder / "b"))

    second = virtual.run(again())
    before, after = (
        [ms - turn.start_ms for ms in turn.lost_ms] for turn in (first.turns[1], second.turns[1])
    )
    assert before == after != [] and (second.name, second.line.asked, second.turns[1].snr_db) == (
        "new",
        first.line.asked,
        first.turns[1].snr_db,
    )


def test_a_call_frozen_at_a_turn(project):
    project.run("init")
    run = project.judged("test", "--grep", "correction")
    assert run.calls[0]["id"] in project.run("runs", "show").out and run.id in project.run("runs", "list").out
    project.run("runs", "promote", "order-with", "--turn", 2, "--out", "new.yaml")
    golden = confirmed(project).golden
    assert [message.role for message in golden.history] == [
        "user",
        "assistant",
    ] and "kung pao" in golden.input[0].say
    assert "exists already" in project.run("runs", "promote", "order-with", "--out", "new.yaml").err
    project.run("runs", "promote", "order-with", "--out", "deep/er/whole.yaml")
    confirmed(project, "deep/er/whole.yaml")
    assert project.judged("test", "deep").status == 0


def test_a_transcript_keeps_its_words_as_text(project):
    (project.folder / "t.txt").write_text(
        "[00:01] Agent: Hello\n# expect: x\nCustomer: No\nCaller: 0198: {a}\n", "utf-16"
    )
    done = project.run("runs", "promote", "t.txt", "--out", "new.yaml")
    assert "a customer's words" in done.err and [step.say for step in confirmed(project).golden.input] == [
        "No",
        "0198: {a}",
    ]


def test_a_stereo_recording_becomes_clips_with_a_warning(project):
    asked, answered = (
        voice().say("What time do you close?").samples * 0.2,
        agent_speech("We close at ten.").samples,
    )
    both = np.zeros((16_000 * 7, 2), np.float32)
    both[8000 : 8000 + len(asked), 1], both[64_000 : 64_000 + len(answered), 0] = asked, answered
    soundfile.write(project.folder / "prod.flac", both, 16_000)
    done = project.run("runs", "promote", "prod.flac", "--caller", "right")
    found = confirmed(project, "goldens/prod.yaml")
    (step,) = found.golden.input
    assert (
        "a customer's voice" in done.err
        and step.transcript == "What time do you close?"
        and not found.golden.greeting
    )
    assert soundfile.info(found.path_of(step.play)).duration == pytest.approx(
        len(asked) / 16_000 + 0.4, abs=0.3
    )
    soundfile.write(project.folder / "mono.wav", asked, 16_000)
    assert "one channel" in project.run("runs", "promote", "mono.wav").err


def test_a_stored_run_is_judged_by_a_golden_as_it_is_now(project):
    project.write("a.yaml", "input: What time do you close?\nexpect: {says: nine}")
    run = project.judged("test", "a.yaml")
    project.write("a.yaml", "input: What time do you close?\nexpect: {says: ten}")
    assert project.run("runs", "judge", run.id, "--goldens", "a.yaml").status == 0
    stored = RunStore(project.folder / ".linesim/runs" / run.id, Secrets({}))
    assert (stored.load_run().verdict, stored.load_run().earlier[0].verdict) == ("held", "broken")
    project.write("a.yaml", "input: When do you open?")
    assert "have changed since the run" in project.run("runs", "judge", "--goldens", "a.yaml").err
    stored.run_file.write_text(json.dumps({"format": 99}))
    assert "a later linesim" in project.run("runs", "show", run.id).err
