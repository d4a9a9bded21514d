"""The page in headless Chromium, opened from a file that was moved away from its run."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import report as benchmark
from linesim.audio.files import read_audio
from linesim.audio.levels import envelope_dbov
from linesim.config.secrets import Secrets
from linesim.record.blame import Blame, DamagedWord
from linesim.record.call import Check, Turn
from linesim.record.margin import Margin, MarginTrial, SearchResult
from linesim.reports.page import writer as listing
from linesim.reports.page.writer import compress_recording, write_report
from tests.support.chromium import chromium

HOSTILE = "</script><script>window.hacked=1</script><!--<script><img src=//127.0.0.1:9/x onerror=hacked=1>"
AUDIO = "document.querySelector('audio')"


@pytest.fixture(scope="module")
def tab():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    return SimpleNamespace(folder=folder, record=benchmark.real_call(folder, turns=1))


@pytest.fixture
def made(source, tmp_path):
    """Four copies of a real call, of which call-1 is broken, and a way to write their page."""
    folder = tmp_path / "run"
    run = benchmark.copies(source.record, source.folder, folder, 4).model_copy(deep=True)
    run.calls = [call.model_copy(deep=True) for call in run.calls]

    def page(budget_bytes=10**7):
        written = write_report(run, folder, tmp_path / "out", Secrets({}), budget_bytes)
        shutil.rmtree(folder)
        return written.page.rename(tmp_path / "moved.html")

    return SimpleNamespace(run=run, folder=folder, page=page, length_s=source.record.duration_ms / 1000)


def chosen(tab):
    return tab.texts(".detail .id")[0]


def test_a_click_on_the_waveform_plays_from_there_and_nothing_is_fetched(tab, made):
    page = made.page()
    tab.open(page)
    tab.ask(f"{AUDIO}.addEventListener('seeked', () => (window.sought ??= []).push({AUDIO}.currentTime))")
    tab.ask(f"{AUDIO}.defaultPlaybackRate = 0.0625")  # so that a busy machine reads the same place
    for number, share in enumerate((0.6, 0.2)):
        tab.click(".tracks", share)
        sought = tab.until(f"window.sought?.[{number}]")
        assert sought == pytest.approx(share * made.length_s, abs=0.25)
    tab.until(f"!{AUDIO}.paused && {AUDIO}.currentTime > {sought}")
    assert tab.ask(f"{AUDIO}.duration") == pytest.approx(made.length_s, abs=0.15)
    tab.press(" ")
    assert tab.ask(f"{AUDIO}.paused")
    assert [url for url in tab.requests if not url.startswith(("blob:", "data:"))] == [page.as_uri()]
    assert not tab.complaints


def test_each_side_sounds_in_its_own_ear_at_its_own_time(source, tmp_path):
    recording = source.folder / source.record.recording
    (small := tmp_path / "call.webm").write_bytes(compress_recording(recording))
    for channel in (0, 1):
        was, now = (
            envelope_dbov(read_audio(path, 8000, channel).samples, 160) for path in (recording, small)
        )
        loud_was, loud_now = (np.flatnonzero(each > -40) for each in (was, now))
        assert loud_now[[0, -1]] == pytest.approx(loud_was[[0, -1]], abs=2)
    assert compress_recording(Path(__file__)) is None


def test_what_anybody_wrote_stays_text_and_the_policy_stops_the_rest(tab, made):
    call = made.run.calls[1]
    made.run.label = call.name = call.agent = call.line.label = call.checks[-1].reason = HOSTILE
    for turn in call.turns:
        turn.text = turn.heard = HOSTILE
    made.run.settle({})
    tab.open(made.page())
    assert set(tab.texts(".said")) == {HOSTILE} and HOSTILE in tab.ask("document.title")
    assert HOSTILE in tab.texts(".matrix th") and HOSTILE in tab.texts(".facts dd")
    assert tab.ask("[window.hacked, document.images.length]") == [None, 0] and not tab.complaints
    assert tab.ask("try { document.body.innerHTML = '<b>'; 'set' } catch { 'refused' }") == "refused"
    refusal = "new Promise((done) => { onsecuritypolicyviolation = (it) => it.blockedURI === 'data' && done(it.effectiveDirective); fetch('data:,').catch(() => {}) })"  # noqa: E501
    assert tab.ask(refusal) == "connect-src"


def test_a_call_shows_its_overlaps_losses_hearing_and_blame(tab, made):
    call = made.run.calls[1]
    said, reply = call.turn("caller", 1), call.turn("agent", 1)
    said.text = said.reference = "Fifteen rolls for pick up"
    said.heard = "50 rolls for pickup"
    call.turns.append(
        Turn(speaker="caller", step=2, kind="cough", start_ms=reply.start_ms, end_ms=reply.end_ms)
    )
    (made.folder / "calls/call-1/call.json").unlink()
    word = DamagedWord(step=1, word="Fifteen", start_ms=said.start_ms, end_ms=said.end_ms, lost_ms=[1, 2])
    made.run.blames = [Blame(call=call.id, name=call.name, cause="ears", reason="we heard it", words=[word])]
    tab.open(made.page())
    assert (tab.texts("mark.missed"), tab.texts("mark.wrong")) == (["Fifteen"], ["50"])
    assert tab.texts(".blame h4") == ["Blame: the agent's ears"] and tab.texts(".hit") == ["Fifteen2 packets"]
    assert len(tab.texts(".track svg")) == 2 and tab.texts(".lost") and tab.texts(".band.overlap")
    assert tab.texts(".urgent .check") == ["brokensays: no"]
    tab.press("j")
    assert chosen(tab) == "call-0" and not tab.texts(".band.overlap, .blame, mark.missed, .urgent")


def test_filters_keys_and_links_choose_calls(tab, made):
    made.run.calls[3].turns[0].text, made.run.calls[2].line.label = "A zebra.", "cafe"
    page = made.page()
    tab.open(page, "#call=call-2")
    assert chosen(tab) == "call-2"
    tab.press("k", "k", "k")
    assert (chosen(tab), tab.ask("location.hash")) == ("call-1", "#call=call-1")
    tab.press("/", *"zebra")
    assert (chosen(tab), tab.texts("[role=status]")) == ("call-3", ["1 of 4 calls"])
    tab.click(".cell.broken")
    tab.until("document.querySelector('.id').textContent === 'call-1'")
    for fragment, rows in (("verdict=held", 3), ("golden=golden-3", 1), ("line=cafe", 1), ("line=none", 0)):
        tab.ask(f"new Promise((done) => {{ onhashchange = () => done(); location.hash = '{fragment}' }})")
        assert len(tab.texts(".row")) == rows
    tab.open(page, "#call=gone")
    assert tab.texts(".detail") == ["The call gone is not in this report."] and not tab.complaints


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_not_judged_never_looks_like_a_pass(tab, made, scheme, width):
    call = made.run.calls[1]
    call.verdict, call.checks[-1] = "not_judged", Check(judge="tools", verdict="not_judged", reason="no log")
    made.run.settle({})
    tab.open(made.page(), scheme=scheme, width=width)
    assert tab.texts("h1") == ["Not judged"] and tab.texts(".tile b")[1] == "75.0%"
    assert tab.texts(".tile p")[1] == "3 of 4; 1 not judged, or never placed"

    def look(selector):
        mark = f"document.querySelector({json.dumps(selector)})"
        return tab.ask(
            f"[getComputedStyle({mark}).backgroundColor, getComputedStyle({mark}, '::before').content]"
        )

    for place in (".hero", ".cell.not_judged", ".row", ".detail h3", ".urgent"):
        assert all(map(str.__ne__, look(f"{place} .mark"), look(".cell.held .mark")))
    assert tab.ask("document.documentElement.scrollWidth") <= width


def test_past_its_budgets_the_page_keeps_broken_calls_and_says_where_the_rest_are(tab, made, monkeypatch):
    monkeypatch.setattr(listing, "MAX_CALLS", 3)
    (made.folder / "calls/call-2/call.wav").unlink()
    tab.open(made.page(budget_bytes=round(made.length_s * 6000)))
    (about,) = tab.texts("#calls > header p")
    assert "The other 1 count in every figure" in about and "The audio of 1 call is not in the page" in about
    found = []
    for _ in range(3):
        found.append(
            (chosen(tab), tab.ask("document.querySelector('.play').disabled"), *tab.texts(".player .notice"))
        )
        tab.press("j")
    assert [each[:2] for each in found] == [("call-1", False), ("call-0", True), ("call-2", True)]
    assert "calls/call-0/call.wav" in found[1][2] and "missing or damaged" in found[2][2]


def test_a_margin_is_drawn_with_its_trials_which_lead_to_their_calls(tab, made):
    trials = [
        MarginTrial(level=0.1, verdict="held", call="call-3"),
        MarginTrial(level=0.3, verdict="broken", call="call-1"),
    ]
    loss = SearchResult(
        vary="packet-loss", verdict="held", found=True, level=0.15, at_least=0.1, at_most=0.3, trials=trials
    )
    none = SearchResult(vary="background-noise", verdict="broken", reason="it never held")
    made.run.kind = "margin"
    made.run.margins = [
        Margin(name="a", agent="far", line="clean", verdict="broken", pass_rate=1, searches=[loss, none])
    ]
    tab.open(made.page())
    widths = "[...document.querySelectorAll('.zone:not(.unsure)')].map((it) => parseFloat(it.getAttribute('width')))"
    assert tab.ask(widths) == [25, 25, 0, 0] and not tab.texts("#matrix")
    tab.click(".trial.held")
    tab.until("document.querySelector('.id').textContent === 'call-3'")


def test_a_written_soak_and_a_baseline_are_drawn(tab, project):
    project.write(
        "flaky.py", "calls = []\ndef reply(text):\n calls.append(1)\n return 'ten' * (len(calls) % 4 > 0)"
    )
    project.write("steady.py", "def reply(text):\n return 'ten'")
    project.write("goldens/hours.yaml", "{input: [When do you close], expect: {says: ten}}")
    project.run("soak", "--agent", "python:flaky:reply", "--max-calls", 8)
    project.run("runs", "report", "--out", "soak")
    tab.open("soak/index.html")
    assert tab.texts(".tile b")[:2] == ["8", "25.0%"] and "25.0% (7.1% to 59.1%)" in tab.texts("#soak .rated")
    assert tab.texts(".column.broken") and not tab.texts(".player") and not tab.complaints
    project.run("test", "--agent", "python:steady:reply", "--iterations", 4, "--label", "before")
    project.run("test", "--agent", "python:flaky:reply", "--iterations", 4, "--baseline", "before")
    project.run("runs", "report", "--out", "after")
    tab.open("after/index.html")
    assert "newly broken" in tab.texts("#baseline dt") and not tab.complaints
    assert (tab.texts(".flaky"), tab.texts(".rate")) == (["flaky"], ["3 of 4 (30-95%)"])


def test_the_benchmark_opens_a_page(tab, made):
    assert benchmark.opening_s(tab, made.page(), 4) > 0
