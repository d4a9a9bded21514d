"""Voices and paces as axes, in calls to far ends that measure the caller's speech themselves."""

import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from linesim.audio.samples import Audio
from linesim.clock import now
from linesim.config.callers import parse_pace_list, parse_voice_list, split_paces
from linesim.config.spec import RunSpec
from linesim.daemon.execution import RequestLimits, plan_job
from linesim.daemon.requests import RunRequest
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.reader import open_calls, open_run
from linesim.reports.analyses import margin_headline, search_detail
from linesim.runs.agents import Agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.modes import create_mode
from linesim.runs.modes.blame.mode import FailedCall, explain
from linesim.runs.modes.margin.scales import requirements
from linesim.runs.modes.margin.search import MarginSearch
from linesim.runs.plan import load_project
from linesim.runs.replay import replay_arguments
from linesim.runs.settings import SINGLE_CALL_SETTINGS, with_settings
from linesim.runs.speech_check import SpeechChecker
from linesim.speech.recognisers import Recognisers
from linesim.speech.voice_sets import voice_sets
from linesim.transports.connection import Target
from tests.support import virtual
from tests.support.far_end import answering, runner_of

SECONDS = {"usual": 1.0, "ann": 1.0, "bob": 0.6}
GOLDEN = "{name: hours, greeting: false, reply_timeout_ms: 600, reply_gap_ms: 300, input: [Some words.]}"


class Voices:
    """Each voice is a tone of its own length. It logs when its model would be loaded and freed."""

    def __init__(self, name="usual", log=None):
        self.name, self.log = name, [] if log is None else log

    def named(self, name):
        return Voices(name, self.log)

    def caller(self, language):
        return self

    bystander = caller

    def say(self, text):
        self.log.append(self.name)
        times = np.arange(round(16_000 * SECONDS.get(self.name, 1))) / 16_000
        return Audio((0.3 * np.sin(2 * np.pi * 500 * times)).astype(np.float32), 16_000)

    def unload(self):
        self.log.append(f"free {self.name}")


class Listener:
    """Understands the caller unless the speech, without its margins, is shorter than `least_s`."""

    name = "listener"

    def __init__(self, least_s=0.0):
        self._least_s = least_s

    def transcribe(self, audio, **_):
        loud = np.flatnonzero(np.abs(audio.samples) > 0.02)
        return "some words" if len(loud) and loud[-1] - loud[0] >= self._least_s * audio.rate else "mumble"


def answers_speech_over(least_s):
    async def behave(far):
        await far.caller_starts()
        started = now()
        await far.pause_after_caller(0.2)
        if now() - started - 0.12 >= least_s:
            await far.say("We close at ten.")

    return behave


@pytest.fixture
def mode_of(project, monkeypatch):
    monkeypatch.setenv("LINESIM_CACHE", str(project.folder / "speech"))
    project.write("goldens/hours.yaml", GOLDEN)

    def mode_of(config="", fields=None, **settings):
        project.write("linesim.toml", f'[agents.far]\nspoken = "sip:far@127.0.0.1:9"\n{config}')
        spec = RunSpec(voice=True, agents=["far"], settings=settings, **fields or {})
        return create_mode(spec, *load_project(spec))

    return mode_of


def planner_of(plan, target=None, listener=None, voices=None):
    def no_other_voice(language):
        raise AssertionError("A voice that was asked for is never replaced.")

    checker = SpeechChecker(lambda: Recognisers(listener or Listener()), no_other_voice)
    agents = {"far": Agent("far", target or Target("sip:far@127.0.0.1:9", ""))}
    return SpokenPlanner(plan, agents, voices or Voices(), checker)


def carry_out(mode, behave, listener=None, then=None):
    async def scenario():
        async with answering(behave) as target:
            runner = runner_of("run", listener or Listener(), plan=mode.plan)
            runner.planner = planner_of(mode.plan, target, listener)
            await runner.prepare(mode)
            await runner.run(mode)
            if then:
                await then(runner)

    virtual.run(scenario())
    return open_run(Path("run"))


def rates(run):
    return {each.voice or each.pace: (each.held, each.judged, each.is_worse) for each in run.callers}


def test_an_agent_that_fails_fast_speech_is_found_and_replayed(mode_of):
    mode = mode_of(pace="1,1.6", iterations=4)
    run = carry_out(mode, answers_speech_over(0.8))
    assert rates(run) == {1: (4, 4, False), 1.6: (0, 4, True)}
    words = replay_arguments(mode.plan.project, open_calls(Path("run"), run)[1], mode.plan.spec)
    assert shlex.join(words).endswith("--pace 1.6")


def test_an_agent_that_fails_one_voice_is_found_replayed_and_explained(mode_of):
    mode, blames = mode_of('[run]\ncaller_voice = ["ann", "bob"]', iterations=4), []

    async def retry(runner):
        failure = FailedCall.load(mode.plan, Path("run"), open_run(Path("run")).calls[1])
        plan = replace(mode.plan, project=with_settings(mode.plan.project, SINGLE_CALL_SETTINGS))
        await explain(runner.for_retries(plan, Path("retries")), [failure], blames.append)

    run = carry_out(mode, answers_speech_over(0.8), then=retry)
    assert rates(run) == {"ann": (4, 4, False), "bob": (0, 4, True)}
    words = replay_arguments(mode.plan.project, open_calls(Path("run"), run)[1], mode.plan.spec)
    assert shlex.join(words).endswith("--caller-voice bob --pace 1")
    assert [call.voice for call in open_run(Path("retries")).calls] == ["bob", "bob", "bob", "usual"]
    assert blames[0].cause == "ears" and "holds in the usual voice" in blames[0].reason


def test_speech_that_we_do_not_understand_is_said_as_asked_and_is_not_the_agents_fault(mode_of):
    run = carry_out(mode_of(caller_voice="ann,bob"), answers_speech_over(0.8), Listener(0.7))
    ann, bob = run.calls
    assert (ann.verdict, bob.verdict, rates(run)["bob"]) == ("held", "not_judged", (0, 0, False))
    assert bob.checks[0].cause == "voice" and '"mumble"' in bob.checks[0].reason
    said = bob.turn("caller", 1)
    assert (bob.voice, said.voice, said.pace) == ("bob", None, None) and said.end_ms - said.start_ms < 650


def test_an_agent_that_understands_what_we_do_not_still_holds(mode_of):
    assert carry_out(mode_of(pace="1.6"), answers_speech_over(0), Listener(0.8)).verdict == "held"


def test_every_caller_gets_the_same_noise_and_each_model_is_freed_before_the_next(mode_of):
    plan, voices = mode_of(caller_voice="ann,bob", pace="1,1.3", iterations=2).plan, Voices()
    cases = planner_of(plan, voices=voices).cases(plan.goldens)
    assert [case.key for case in cases] == plan.keys_of(plan.goldens[0]) * 2
    assert len({case.random for case in cases[:4]}) == 1 and cases[0].random != cases[4].random
    assert list(dict.fromkeys(voices.log)) == ["ann", "free ann", "bob", "free bob"]
    assert voices.log.index("bob") > len(voices.log) - voices.log[::-1].index("ann") - 1


def test_one_voice_is_no_axis(mode_of):
    plan = mode_of(caller_voice="ann").plan
    assert plan.keys_of(plan.goldens[0]) == mode_of().plan.keys_of(plan.goldens[0])
    assert (plan.callers.only_voice, list(plan.caller_notices())) == ("ann", [])


def test_a_set_leaves_out_the_agents_voice_and_warns_of_the_wait(mode_of):
    own, *others = voice_sets()["native"]
    plan = mode_of(f'voice = "{own}"', caller_voice="Native", pace=[0.8, 1, 1.3]).plan
    assert list(dict.fromkeys(key.voice for key in plan.keys_of(plan.goldens[0]))) == others
    _, left_out, wait = (notice.text for notice in plan.caller_notices())
    assert own in left_out and f"{3 * len(others)} lines are synthesised" in wait


def test_a_recording_is_played_at_each_pace_but_in_no_other_voice(mode_of, project):
    soundfile.write("goldens/a.wav", Voices().say("").samples, 16_000)
    project.write("goldens/hours.yaml", "{name: hours, input: [{play: a.wav}]}")
    plan = mode_of(caller_voice="ann,bob", pace="1,2").plan
    usual, fast = cases = planner_of(plan).cases(plan.goldens)
    assert [case.key.voice for case in cases] == ["", ""]
    lengths = [each.end - each.start for case in (usual, fast) for each in case.setup.script.speech]
    assert lengths[0] / lengths[1] == pytest.approx(2, rel=0.1)
    assert any("not repeated in each voice: hours" in notice.text for notice in plan.caller_notices())


def test_a_pace_multiplies_a_personas_own(mode_of, project):
    project.write("personas/quick.yaml", "{goal: Ask when you close., behaviour: {pace: 1.2}}")
    fields = {"mode": "simulate", "personas": ["quick"]}
    mode = mode_of(fields=fields, caller_voice="ann,bob", pace="1.5")
    cases = mode.prepare(planner_of(mode.plan)).cases
    assert [(case.key.voice, round(case.setup.synthesiser.pace, 2)) for case in cases] == [
        ("ann", 1.8),
        ("bob", 1.8),
    ]
    with pytest.raises(LinesimError, match=r"gives 2\.4"):
        mode_of(fields=fields, pace="2")


def test_the_daemon_counts_each_voice_and_pace_against_its_limit(mode_of):
    order = RunRequest(voice=True, agents=["far"], caller_voice=["ann", "bob"], pace=[1, 1.3])
    project, job = mode_of().plan.project, SimpleNamespace(order=order, repeats=None, schedule=None)
    assert len(plan_job(project, job, RequestLimits(max_calls=4)).plan.callers.profiles()) == 4
    with pytest.raises(LinesimError, match="4 calls in a run"):
        plan_job(project, job, RequestLimits(max_calls=3))


def search_of(mode_of, agent_s, listener_s, require):
    fields = {"mode": "margin", "margin": {"vary": ["pace"], "require": [require], "max_calls": 7}}
    (margin,) = carry_out(mode_of(fields=fields), answers_speech_over(agent_s), Listener(listener_s)).margins
    return margin, search_detail(margin.searches[0])


def test_a_margin_of_pace_is_the_agents_own_limit(mode_of):
    margin, detail = search_of(mode_of, 0.7, 0, "1.8x")
    assert 1.3 <= margin.pace <= 1.5 and margin.verdict == "broken" and "listener" not in detail
    assert margin_headline(margin) == f"holds up to {margin.pace:g} times the usual pace"


def test_a_margin_of_pace_that_ends_at_our_own_listener_says_so(mode_of):
    margin, detail = search_of(mode_of, 0.7, 0.75, "1.8x")
    assert margin.verdict == "not_judged" and margin_headline(margin).startswith("holds up to at least 1.")
    assert "own listener stops understanding" in detail and "mostly breaks" not in detail


@pytest.mark.parametrize(
    ("vary", "limit", "headline"),
    [("jitter", 40, "holds up to 40 ms of jitter"), ("delay", 0, "holds only with no delay")],
)
def test_a_margin_of_jitter_or_delay_changes_only_that_of_the_line(mode_of, vary, limit, headline):
    mode = mode_of(fields={"mode": "margin", "margin": {"vary": [vary]}, "line": {"packet_loss": "2%"}})
    ((_, _, base, _),), (spec,) = mode._subjects, mode.searches

    async def place(step):
        line = spec.scale.line_at(base, step)
        assert line.changed(**{f"{vary}_ms": 0}) == Line(packet_loss=0.02)
        verdict = "held" if getattr(line, f"{vary}_ms") <= limit else "broken"
        return SimpleNamespace(id="call", verdict=verdict, checks=[], stopped=None)

    search = virtual.run(MarginSearch(spec).search(place))
    assert margin_headline(SimpleNamespace(searches=[search])) == headline


@pytest.mark.parametrize(
    ("text", "varied", "required"),
    [
        ("1.3x,jitter=30ms,delay=0.4s", [], {"pace": 1.3, "jitter": 30, "delay": 400}),
        ("30ms,1.3x", ["jitter", "pace"], {"jitter": 30, "pace": 1.3}),
        ("1.3", ["pace"], {"pace": 1.3}),
    ],
)
def test_a_requirement_is_read_by_its_name_its_unit_or_what_is_varied(text, varied, required):
    assert requirements([text], varied) == required


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("test --pace 1.3", "Add --voice"),
        ("test --voice --pace 0,8", "decimal point"),
        ("test --voice --pace quick", "like 1.3"),
        ("test --voice --caller-voice ,", "names no voices"),
        ("test --voice --caller-voice a/x.onnx,b/x.onnx", 'two voices called "x"'),
        ("margin --vary pace --pace 1.2", "fixes what the margin is to vary"),
        ("margin --vary jitter,delay --require 30ms", "jitter=30ms"),
        ("margin --require 0.8x", "off the scale"),
    ],
)
def test_a_mistake_is_refused_before_any_call(project, arguments, cause):
    project.write("goldens/hours.yaml", GOLDEN)
    done = project.run(*arguments.split())
    assert done.status == 2 and cause in done.err


@given(st.one_of(st.text("0123456789.,x%e- ", max_size=12), st.lists(st.floats() | st.text(max_size=4))))
def test_any_list_is_read_or_refused_and_reads_the_same_again(value):
    for parse in (parse_pace_list, parse_voice_list):
        try:
            text = parse(value)
        except ValueError:
            continue
        assert parse(text) == text


def test_a_pace_is_read_as_people_write_it():
    assert split_paces(" 0.8, 1.0,1 ,1.3x,130%,") == split_paces([0.8, 1, "1.3"]) == [0.8, 1, 1.3]
