"""The check before dialling, with voices and recognisers that do exactly what a test tells them."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from linesim.audio.samples import Audio
from linesim.caller.conversation import SpeechAdjustment
from linesim.config.secrets import Secrets
from linesim.config.spec import RunSpec
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.runs.agents import Agent
from linesim.runs.cases import SpokenPlanner
from linesim.runs.plan import RunPlan
from linesim.runs.speech_check import SpeechChecker
from linesim.scenarios.load import load_goldens
from linesim.speech import engines
from linesim.speech.recognisers import Recognisers
from linesim.transports.connection import Target
from tests.support import virtual
from tests.support.far_end import answering, place, project_of, runner_of

PIN = "  - My PIN is 4417."
RIGHT, WRONG = "My pin is 4417.", "My pin is 4470."


def tone_voice(name, hertz):
    samples = 0.3 * np.sin(2 * np.pi * hertz * np.arange(16_000) / 16_000)
    return SimpleNamespace(name=name, say=lambda text: Audio(samples.astype(np.float32), 16_000))


USUAL, OTHER = tone_voice("usual", 500), tone_voice("other", 1000)


class Scripted:
    """Gives its transcripts in turn, and then the last one again."""

    def __init__(self, *transcripts, name="scripted"):
        self.name, self.transcripts, self.requests = name, transcripts, 0

    def transcribe(self, audio, **_):
        self.requests += 1
        transcript = self.transcripts[min(self.requests, len(self.transcripts)) - 1]
        if isinstance(transcript, Exception):
            raise transcript
        return transcript


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setenv("LINESIM_CACHE", str(tmp_path / "cache"))

    def plan(steps, first, second=None, other=lambda language: OTHER, target=None, lines=None):
        (path := tmp_path / "golden.yaml").write_text(f"input:\n{steps}\n")
        checker = SpeechChecker(lambda: Recognisers(first, second=lambda language: second), other)
        voices = SimpleNamespace(caller=lambda language: USUAL, bystander=lambda language: OTHER)
        agents = {"far": Agent("far", target or Target("sip:far@127.0.0.1", ""), None)}
        planner = SpokenPlanner(RunPlan(project_of(), RunSpec(voice=True)), agents, voices, checker)
        cases = planner.cases(load_goldens([path]), lines=lines or [Line()])
        script = cases[0].setup.script
        notes = [notice.text for notice in planner.notices]
        return SimpleNamespace(
            case=cases[0], script=script, delivery=script.step_deliveries.get(0), notes=notes
        )

    return plan


def no_other_voice(language):
    raise AssertionError("No other voice is needed, so none may be downloaded.")


def test_a_line_that_is_understood_is_left_alone(plan):
    second = Scripted(WRONG, name="second")
    planned = plan(PIN, Scripted(RIGHT), second, other=no_other_voice)
    assert (planned.delivery, planned.notes, second.requests) == (SpeechAdjustment(), [], 0)


def test_one_recognisers_error_is_no_fault_of_the_voice(plan):
    assert (
        plan(PIN, Scripted(WRONG), Scripted(RIGHT, name="second"), no_other_voice).delivery
        == SpeechAdjustment()
    )


@pytest.mark.parametrize(
    ("failures", "delivery", "hertz", "seconds"),
    [
        (1, SpeechAdjustment(pace=0.85), 500, 1.18),
        (2, SpeechAdjustment(voice="other"), 1000, 1),
        (3, SpeechAdjustment(voice="other", pace=0.85), 1000, 1.18),
    ],
)
def test_a_line_is_tried_more_slowly_and_then_in_another_voice(plan, failures, delivery, hertz, seconds):
    planned = plan(PIN, Scripted(*[WRONG] * failures, RIGHT))
    speech = planned.script.speech[0]
    assert (planned.delivery, planned.notes) == (delivery, [])
    assert (speech.end - speech.start) / 8000 == pytest.approx(seconds, abs=0.05)
    peak = np.abs(np.fft.rfft(speech.samples)).argmax()
    assert peak * 8000 / len(speech.samples) == pytest.approx(hertz, abs=10)


def test_a_slower_pace_keeps_the_length_of_a_pause(plan):
    speech = plan("  - My PIN is [pause 4s] 4417.", Scripted(WRONG, RIGHT)).script.speech[0]
    assert (speech.end - speech.start) / 8000 == pytest.approx(4 + 2 / 0.85, abs=0.2)


@pytest.mark.parametrize(
    ("step", "heard", "advice"),
    [
        ("My PIN is 4417.", WRONG, "[digits"),
        ("I do not want it.", "I do want it.", "Reword"),
        ("What time do you close?", "", "most of its words"),
        ("{say: Make it Friday., key: [Friday]}", "Make it fried.", "`key`"),
        ("{say: My name is Reyes., key: [Reyes]}", "My name is Miller.", "[spell"),
        ("Write to dana.reyes@gmail.com.", "Write to dana.miller@gmail.com.", "[spell"),
        ("It is [spell Reyes].", "It is R-E-Y-E-F.", "[spell"),
    ],
)
def test_a_line_that_is_never_understood_is_reported_once(plan, step, heard, advice):
    planned = plan(f"  - {step}\n  - {step}", Scripted(heard), lines=[Line(), Line(handset="speakerphone")])
    (note,) = planned.notes
    assert "golden.yaml:2: " in note and heard in note and advice in note and "`play`" in note
    assert planned.delivery == SpeechAdjustment(clean_reference=heard)


@pytest.mark.parametrize(
    ("step", "heard"),
    [
        ("{say: My name is Reyes., key: [Reyes]}", "My name is Rayes."),
        ("{say: Ask for Kathryn please., key: [Kathryn]}", "Ask for Catherine please."),
        ("{say: Make it kung pao., key: [kung pao]}", "Make it kung pow."),
        ("Write to jon.smyth@gmail.com.", "Write to john.smith@gmail.com."),
    ],
)
def test_a_name_that_is_only_spelled_otherwise_is_recorded_and_no_more(plan, step, heard):
    planned = plan(f"  - {step}", Scripted(heard), other=no_other_voice)
    assert (planned.delivery, planned.notes) == (SpeechAdjustment(clean_reference=heard), [])


@pytest.mark.parametrize(
    "expect", ["outcome: {patient: {name: Nina Cole}}", "tools: [{name: book, args: {names: [Nina Cole]}}]"]
)
def test_a_name_that_the_agent_must_pass_on_is_said_in_the_voice_that_is_heard_exactly(plan, expect):
    steps, unclear = f"  - This is Nina Cole.\nexpect:\n  {expect}", "This is Lena Cole."
    planned = plan(steps, Scripted(unclear, unclear, "This is Nina Cole."))
    assert (planned.delivery, planned.notes) == (SpeechAdjustment(voice="other"), [])


def test_such_a_name_keeps_the_usual_voice_if_no_voice_is_heard_exactly(plan):
    planned = plan(
        "  - This is Nina Cole.\nexpect: {outcome: {name: Nina Cole}}", Scripted("This is Nina Coal.")
    )
    assert (planned.delivery, planned.notes) == (SpeechAdjustment(), [])


def test_values_are_not_checked_where_the_golden_does_not_ask_for_them(plan):
    assert plan("  - {say: My PIN is 4417., numbers: false}", Scripted(WRONG)).delivery == SpeechAdjustment()


def test_the_caller_never_takes_the_voice_of_an_aside(plan):
    planned = plan(f"{PIN}\n  - aside: Is the dog fed?", Scripted(WRONG, WRONG, RIGHT))
    assert planned.script.step_deliveries == {0: SpeechAdjustment(clean_reference=WRONG)}


def test_a_later_run_makes_the_same_choice_from_the_cache_which_hides_the_words(plan, tmp_path):
    first, later = plan(PIN, Scripted(WRONG, WRONG, RIGHT)), Scripted(AssertionError())
    assert plan(PIN, later).delivery == first.delivery == SpeechAdjustment(voice="other")
    stored = [path.read_bytes() for path in (tmp_path / "cache").rglob("transcripts/[0-9a-f]*")]
    assert len(stored) == 3 and not any(b"pin is" in data for data in stored)
    assert plan(PIN, Scripted(RIGHT, name="another")).delivery == SpeechAdjustment()


def test_a_model_that_is_missing_does_not_stop_the_run(plan):
    def offline(language):
        raise LinesimError("The hub cannot be reached.")

    unchecked = plan(f"{PIN}\n  - Thanks.", Scripted(LinesimError("It does not know the language.")))
    assert unchecked.delivery is None and ["not checked" in note for note in unchecked.notes] == [True]
    assert "The hub cannot be reached." in plan(PIN, Scripted(WRONG), other=offline).notes[0]


@pytest.mark.parametrize(
    ("asked", "agents", "alternative"),
    [
        (None, [], engines.DEMO_VOICE),
        (None, [engines.DEMO_VOICE], "en_US-kristin-medium"),
        (engines.DEFAULT_VOICE, [], None),
    ],
)
def test_the_other_voice_is_not_the_agents_and_never_replaces_a_named_one(
    monkeypatch, asked, agents, alternative
):
    monkeypatch.setattr(engines, "open_voice", lambda tts, name, *_: SimpleNamespace(name=name))
    voice = engines.VoicePicker("piper", asked, agents, Secrets({})).alternative("en")
    assert (voice and voice.name) == alternative


def test_the_record_has_what_the_check_chose_and_heard(plan, tmp_path):
    async def agent(far):
        await far.say("Hello, how can I help?")
        await far.pause_after_caller(0.5)
        await far.say("We close at ten.")

    async def scenario():
        async with answering(agent) as target:
            step = "  - {say: 'Reyes here, room [digits 12].', key: [Reyes]}"
            listener = Scripted("Reyes here, room 20.", "Rayes here, room 12.")
            return await place(plan(step, listener, target=target).case, runner_of(Path(tmp_path, "run")))

    (turn,) = virtual.run(scenario()).turns_of("caller")
    assert (turn.text, turn.voice, turn.pace) == ("Reyes here, room 12.", None, 0.85)
    assert turn.clean_reference == "Rayes here, room 12."
