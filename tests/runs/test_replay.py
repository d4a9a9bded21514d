"""A replay's command is given to the real command line, and what that would place is set beside the call."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from linesim.config.project import Project
from linesim.config.soak import SoakSettings
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.line.measurement import LineRecord
from linesim.record.call import CallRecord
from linesim.record.reader import open_calls, open_run
from linesim.runs.agents import Agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.modes.soak.mode import SoakMode
from linesim.runs.plan import load_project
from linesim.runs.replay import recorded_line, replay_arguments
from linesim.runs.settings import resolve_lines
from linesim.scenarios.golden import Golden
from linesim.scenarios.load import load_goldens
from tests.support import virtual
from tests.support.far_end import STARTED, VOICES, answering, place, runner_of, tone

NAME = "c++ (it's $5)"


@pytest.fixture
def parsed(project, monkeypatch):
    async def keep(mode, *_):
        asked.plan = mode.plan
        return 0

    def parse(arguments):
        done = project.run(*arguments)
        assert done.status == 0, done.err
        return asked

    asked = SimpleNamespace()
    monkeypatch.setattr("linesim.cli.session._carry_out", keep)
    project.write("linesim.toml", '[run]\niterations = 3\nseed = 9\nrecognise = "99%"')
    step = {"input": ["Hello."], "greeting": False, "seed": 4, "reply_timeout_ms": 500}
    project.write(
        "goldens/some.json", [{"name": NAME, "line": "cafe", **step}, {"name": f"{NAME} 2", **step}]
    )
    project.write("personas/plain.yaml", "goal: Ask when you close.")
    project.write("personas/driver.yaml", "{goal: Ask when you close., line: car}")
    Path("my noise").mkdir()
    soundfile.write("my noise/hum.wav", np.random.default_rng(0).normal(0, 0.1, 40_000), 8000)
    return parse


def test_a_failure_of_a_soak_is_replayed_with_the_same_damage(project, parsed):
    line = {"background_noise": "9", "noise": "my noise/hum.wav", "packet_loss": "20%"}
    spec = RunSpec(mode="soak", voice=True, agents=["demo"], faults=["slow", "flaky"], line=line, max_cases=1)
    mode = SoakMode(spec.changed(soak=SoakSettings(max_calls=2)), *load_project(spec))

    async def mute(far):
        await far.play(tone(0.1, 0, level=0))

    async def scenario():
        async with answering(mute) as target:
            runner = runner_of("soak", plan=mode.plan)
            runner.planner = SpokenPlanner(mode.plan, {"demo": Agent("demo", target)}, VOICES)
            await runner.prepare(mode)
            await runner.run(mode)

    async def replayed():
        async with answering(mute) as target:
            planner = SpokenPlanner(asked.plan, {"demo": Agent("demo", target)}, VOICES)
            (case,) = planner.cases(asked.plan.goldens)
            return await place(case, runner_of("again"))

    def step(folder, record):
        said, (samples, rate) = record.turn("caller", 1), soundfile.read(Path(folder, record.recording))
        lost_ms = [at_ms - said.start_ms for at_ms in said.lost_ms]
        return lost_ms, samples[said.start_ms * rate // 1000 : said.end_ms * rate // 1000, 0].tolist()

    virtual.run(scenario())
    run = open_run(Path("soak"))
    asked = parsed(shlex.split(run.soak.failures[1].replay)[1:])
    first, second = (step("soak", record) for record in open_calls(Path("soak"), run))
    assert step("again", virtual.run(replayed())) == second != first
    assert (asked.plan.spec.agents, asked.plan.spec.faults) == (["demo"], ["slow", "flaky=1"])
    assert asked.plan.project.config.run.recognise == 1


def record_on(line, persona=None):
    golden = load_goldens([Path("goldens")])[0].golden if persona is None else Golden(name="p", input=["Hi."])
    source = "goldens/some.json" if persona is None else f"personas/{persona}.yaml"
    own = persona and {"goal": "Ask."} | ({"line": "car"} if persona == "driver" else {})
    facts = {
        "id": "a",
        "name": golden.name,
        "agent": "sip:a@127.0.0.1",
        "seed": 77,
        "iteration": 1,
        "started": STARTED,
    }
    return CallRecord(golden=golden, line=LineRecord.of(line), source=source, persona=own, **facts)


@pytest.mark.parametrize("persona", [None, "plain", "driver"])
@pytest.mark.parametrize(
    ("names", "flags"),
    [
        ([], {}),
        (["bad-wifi"], {}),
        (["car"], {"packet_loss": "0.123456%", "background_noise": "-3.25"}),
        ([], {"packet_loss": "1"}),
        (["speakerphone"], {"noise": "my noise/hum.wav", "echo_delay": "300", "outage": "1s"}),
    ],
)
def test_every_line_comes_back_as_it_was(parsed, persona, names, flags):
    (line,) = resolve_lines(project := Project.find(), names, flags)
    asked = parsed(replay_arguments(project, record_on(line, persona), RunSpec(), [line]))
    (found,), plan = asked.plan.scenarios, asked.plan
    assert plan.line_for(found, *plan.lines).changed(name=None) == line.changed(name=None)
    assert (plan.spec.agents, plan.spec.voice, plan.project.config.run.seed) == (
        ["sip:a@127.0.0.1"],
        True,
        77,
    )
    assert found.golden.name == (persona or NAME)


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        (["my noise/call.pcap"], {}),
        (["car"], {"capture": "my noise/call.pcap", "capture_stream": "2", "capture_start": "5s"}),
    ],
)
def test_a_capture_comes_back_with_its_stream_and_its_start(project, parsed, names, flags):
    project.write("my noise/call.pcap", "")
    (line,) = resolve_lines(found := Project.find(), names, flags)
    known = [] if line.name.endswith(".pcap") else [line]
    (again,) = parsed(replay_arguments(found, record_on(line), RunSpec(), known)).plan.lines
    assert again.changed(name=None) == line.changed(name=None)


def test_a_noise_recording_is_found_in_the_project_or_said_to_be_missing(project, parsed):
    line = Line(snr_db=9, noise=str(Path("my noise/hum.wav").absolute()))
    with pytest.raises(LinesimError, match=r"hum\.wav"):
        recorded_line(Project.find(), record_on(line))
    project.write("linesim.toml", '[lines.hum]\nbackground_noise = 20\nnoise = "my noise/hum.wav"')
    assert recorded_line(Project.find(), record_on(line)) == line
