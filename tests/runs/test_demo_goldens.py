"""The shipped goldens against the demo agent, with real speech and recognition, on injected time."""

from pathlib import Path

import pytest

from linesim.config.agent import AgentConfig
from linesim.config.project import Project
from linesim.demo.server import serve_demo_agent
from linesim.line.conditions import Line
from linesim.runs.agents import build_agent
from linesim.scenarios.load import load_goldens
from linesim.speech.engines import DEMO_VOICE
from linesim.transports.servers import DEMO_ADDRESSES
from tests.support import virtual
from tests.support.far_end import place, planner_of, runner_of, voice
from tests.support.recognition import RECOGNISER, caching_recognisers

ROOT = Path(__file__).parents[2]


def call_demo(folder, name, faults=(), line=None, transport="sip"):
    async def scenario():
        project = Project.open(ROOT)
        ports, logs = {DEMO_ADDRESSES[transport][0]: 0}, folder / "logs"
        async with serve_demo_agent(
            "127.0.0.1", ports, logs, faults, voice(DEMO_VOICE), RECOGNISER
        ) as served:
            agent = build_agent(
                project, "demo", AgentConfig(spoken=served.addresses[transport], log=served.log)
            )
            goldens = load_goldens([ROOT / "goldens" / f"{name}.yaml"])
            (case,) = planner_of(agent, project).cases(goldens, lines=[line or Line()])
            return await place(case, runner_of(folder, caching_recognisers()))

    return virtual.run(scenario())


def broken(record):
    return {check.judge for check in record.checks if check.verdict == "broken" and check.decides}


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "goldens").iterdir()))
def test_every_shipped_golden_holds_on_a_clean_line(tmp_path, name):
    record = call_demo(tmp_path, name)
    not_held = [
        (check.judge, check.verdict) for check in record.checks if check.verdict != "held" and check.decides
    ]
    skipped = ["talk_over_ms"] if name == "digits" else []  # Key presses have no words to talk over.
    assert not_held == [(judge, "skipped") for judge in skipped]


@pytest.mark.parametrize(
    ("fault", "name", "must_break", "may_break"),
    [
        ("deaf", "fifteen-rolls", {"heard"}, {"says", "outcome", "completed"}),
        ("mishears", "fifteen-rolls", {"heard", "outcome", "says", "not"}, set()),
        ("wrong-outcome", "fifteen-rolls", {"outcome"}, set()),
        ("mute", "hours", {"completed", "says"}, set()),
        ("slow", "hours", {"latency_ms"}, set()),
        ("drops", "hours", {"completed", "ended_by"}, {"says", "heard"}),
        ("hangs-up", "no-is-not-goodbye", {"completed", "not"}, set()),
        ("dead-air", "hours", {"dead_air_ms"}, set()),
        ("flaky=1", "hours", {"completed", "says"}, set()),
        ("jumpy", "crowded-room", {"false_stops"}, {"says"}),
        ("talks-over", "crowded-room", {"talk_over_ms"}, set()),
        ("eavesdrops", "crowded-room", {"aside_replies"}, set()),
        ("cut-off", "no-is-not-goodbye", {"clipped_ms"}, set()),
    ],
)
def test_each_fault_breaks_its_judge(tmp_path, fault, name, must_break, may_break):
    assert must_break <= broken(call_demo(tmp_path, name, [fault])) <= must_break | may_break


def test_a_hopeless_line_breaks_the_call(tmp_path):
    record = call_demo(tmp_path, "fifteen-rolls", line=Line(snr_db=0, packet_loss=0.3))
    assert record.verdict == "broken"


def test_the_agent_finishes_its_turns_with_the_television_on(tmp_path):
    record = call_demo(tmp_path, "order-with-correction", line=Line(snr_db=12, packet_loss=0.05))
    assert record.stopped is None and len(record.latencies_ms) == 4


@pytest.mark.parametrize("transport", ["webrtc", "twilio", "pcm"])
def test_a_golden_holds_on_the_other_transports(tmp_path, transport):
    assert call_demo(tmp_path, "hours", transport=transport).verdict == "held"
