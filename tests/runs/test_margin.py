import asyncio
from types import SimpleNamespace
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import margins
from linesim.errors import LinesimError
from linesim.record.call import Check, Stop
from linesim.reports.analyses import margin_headline
from linesim.reports.junit import render_junit
from linesim.runs.modes.margin.scales import LOSS, NOISE, requirements
from linesim.runs.modes.margin.search import MarginSearch, SearchSpec


def searched(verdict_at, required=None, stopped=None):
    """Over the loss scale, whose steps are percents."""

    async def place(step):
        verdict = verdict_at(step)
        checks = [Check(judge="completed", verdict=verdict, reason="why")]
        return SimpleNamespace(id="call", verdict=verdict, checks=checks, stopped=stopped)

    return asyncio.run(MarginSearch(SearchSpec(LOSS, 0.8, 16, required)).search(place))


def up_to(limit, past="broken"):
    return lambda step: "held" if step <= limit else past


def test_both_limits_of_a_real_far_end_are_bracketed_in_under_half_a_sweep(tmp_path):
    run = margins.search(
        tmp_path, 11.5, 0.1, [SearchSpec(NOISE, 0.8, 16, 20), SearchSpec(LOSS, 0.8, 16, 0.2)]
    )
    (margin,) = run.margins
    noise, loss = margin.searches
    assert margins.brackets(noise, 11.5) and margins.brackets(loss, 0.1)
    assert (
        len(run.calls) < margins.SWEEP / 2 and len({(call.seed, call.line.label) for call in run.calls}) > 20
    )
    assert (noise.verdict, loss.verdict, run.exit_status) == ("held", "broken", 1)
    assert (
        margin_headline(margin)
        == f"holds down to {margin.snr_db:g} dB and up to {margin.packet_loss:.0%} loss"
    )
    assert "falls short of the required 20% loss" in fromstring(render_junit(run)).find(".//failure").text


@pytest.mark.parametrize("limit", [0, 3, 17, 36])
def test_a_sharp_limit_is_found_and_never_overstated(limit):
    search = searched(up_to(limit))
    assert limit - 1 <= round(search.level * 100) <= limit < round(search.at_most * 100)
    assert search.verdict == "held" and len(search.trials) <= 16


def test_nine_intervals_in_ten_hold_the_limit_of_an_agent_that_fails_by_chance():
    chance, hits = np.random.default_rng(0), 0
    for limit in chance.uniform(5, 30, 100):

        def verdict_at(step, limit=limit):
            return "held" if chance.random() < 0.97 / (1 + np.exp((step - limit) / 2 - 1.55)) else "broken"

        search = searched(verdict_at)
        hits += search.found and (search.at_least or 0) <= limit / 100 <= (search.at_most or 1)
    assert hits >= 85


@pytest.mark.parametrize(("limit", "verdict"), [(14, "held"), (9, "broken"), (-1, "broken"), (99, "held")])
def test_a_requirement_is_a_gate(limit, verdict):
    assert searched(up_to(limit), 0.1).verdict == verdict


def test_an_agent_that_holds_on_no_line_has_no_margin():
    search = searched(up_to(-1))
    assert (search.verdict, search.found, search.level) == ("broken", False, None)


def test_calls_that_were_not_judged_neither_pass_a_gate_nor_blame_the_agent():
    assert searched(up_to(5, "not_judged"), 0.1).verdict == "not_judged"
    dead = searched(lambda step: "not_judged", stopped=Stop(cause="unreachable", reason="why"))
    assert (dead.verdict, dead.found, len(dead.trials)) == ("not_judged", False, 3)


def test_calls_that_our_recogniser_doubts_on_bad_lines_do_not_end_the_search():
    assert searched(up_to(2, "not_judged")).found


@pytest.mark.parametrize(
    "texts", [["12dB,5%"], ["12 DB", "5% loss"], ["background-noise=12,packet_loss=0.05"]]
)
def test_requirements_as_people_write_them(texts):
    assert requirements(texts) == {"background-noise": 12, "packet-loss": 0.05}


@given(st.text("0123456789.,=%- dBnoiselossf", max_size=20))
def test_any_requirement_is_on_its_scale_or_refused(text):
    try:
        found = requirements([text])
    except LinesimError:
        return
    assert -6 <= found.get("background-noise", 0) <= 30 and 0 <= found.get("packet-loss", 0) <= 0.4


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 0, "32 calls at most: for each golden, 16 for background-noise and 16 for packet-loss"),
        ("--require 5% --noise street --vary packet-loss,background-noise", 0, "48 calls at most"),
        (
            "--background-noise 20,12 --max-calls 10",
            0,
            "20 calls at most: for each golden, 10 for packet-loss",
        ),
        ("--vary echo", 2, "Choose from: background-noise, delay, jitter, pace"),
        ("--vary packet-loss --packet-loss 5%", 2, "fixes what the margin is to vary"),
        ("--vary packet-loss --require 9dB", 2, "which --vary leaves out"),
        ("--require 12", 2, "12dB,5%"),
        ("--require 60%", 2, "off the scale"),
        ("--pass-rate 100%", 2, "Use 50% to 95%"),
        ("--iterations 3", 2, "Give --max-calls"),
    ],
)
def test_it_says_first_what_it_may_cost_or_what_is_wrong(project, flags, status, words):
    project.write("goldens/hours.yaml", "input: [When do you close?]")
    done = project.run("margin", "--dry-run", *flags.split())
    assert done.status == status and words in done.out + done.err
