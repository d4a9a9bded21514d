"""The page in headless Chromium, opened from a file that was moved away from its run."""

import gc
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import av.filter
import numpy as np
import pytest
from playwright.sync_api import Error

from benchmarks import report as benchmark
from linesim.audio.files import read_audio
from linesim.audio.levels import envelope_dbov
from linesim.config.secrets import Secrets
from linesim.record.blame import Blame, DamagedWord
from linesim.record.call import Check
from linesim.record.margin import Margin, MarginTrial, SearchResult
from linesim.record.turn import Turn, UnmatchedHearing
from linesim.reports.page import writer
from linesim.reports.page.writer import compress_recording, write_report
from tests.support.chromium import chromium, open_file, page_errors
from tests.support.http import serving_http

HOSTILE = "</script><script>window.hacked=1</script><!--<script><img src=//127.0.0.1:9/x onerror=hacked=1>"
AUDIO = "document.querySelector('audio')"


@pytest.fixture
def tab():
    with chromium() as page:
        yield page


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    return SimpleNamespace(folder=folder, record=benchmark.real_call(folder, turns=1))


@pytest.fixture
def copied(source, tmp_path):
    """Return four copies of a real call, of which call-1 is broken, and a function that writes their page."""
    folder = tmp_path / "run"
    run = benchmark.copies(source.record, source.folder, folder, 4).model_copy(deep=True)
    run.calls = [call.model_copy(deep=True) for call in run.calls]

    def page(budget_bytes=10**7):
        written = write_report(run, folder, tmp_path / "out", Secrets({}), budget_bytes)
        shutil.rmtree(folder)
        return written.page.rename(tmp_path / "moved.html")

    return SimpleNamespace(run=run, folder=folder, page=page, length_s=source.record.duration_ms / 1000)


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def wait_until(tab, expression):
    """Poll in the page. Playwright's `wait_for_function` uses `eval`, which the page's policy forbids."""
    return tab.evaluate(
        f"""async () => {{
            for (let tries = 0; tries < 6000; tries++) {{
                const value = {expression};
                if (value) return value;
                await new Promise((done) => setTimeout(done, 10));
            }}
            throw new Error("The condition never came true.");
        }}"""
    )


def chosen(tab):
    return texts(tab, ".detail .id")[0]


def test_a_click_on_the_waveform_plays_from_there_and_nothing_is_fetched(tab, copied):
    page, requests = copied.page(), []
    tab.on("request", lambda request: requests.append(request.url))
    open_file(tab, page)
    tab.evaluate(
        f"{AUDIO}.addEventListener('seeked', () => (window.sought ??= []).push({AUDIO}.currentTime))"
    )
    tab.evaluate(f"{AUDIO}.defaultPlaybackRate = 0.0625")  # A busy machine then reads the same position.
    for number, share in enumerate((0.6, 0.2)):
        tab.click(".tracks", position={"x": share * tab.locator(".tracks").bounding_box()["width"], "y": 40})
        sought = wait_until(tab, f"window.sought?.[{number}]")
        assert sought == pytest.approx(share * copied.length_s, abs=0.25)
    wait_until(tab, f"!{AUDIO}.paused && {AUDIO}.currentTime > {sought}")
    assert tab.evaluate(f"{AUDIO}.duration") == pytest.approx(copied.length_s, abs=0.15)
    press(tab, " ")
    assert tab.evaluate(f"{AUDIO}.paused")
    assert [url for url in requests if not url.startswith(("blob:", "data:"))] == [page.as_uri()]
    assert not page_errors(tab)


def test_each_side_sounds_in_its_own_channel_at_its_own_time(source, tmp_path):
    recording = source.folder / source.record.recording
    (small := tmp_path / "call.webm").write_bytes(compress_recording(recording))
    for channel in (0, 1):
        was, now = (
            envelope_dbov(read_audio(path, 8000, channel).samples, 160) for path in (recording, small)
        )
        loud_was, loud_now = (np.flatnonzero(each > -40) for each in (was, now))
        assert loud_now[[0, -1]] == pytest.approx(loud_was[[0, -1]], abs=2)
    assert compress_recording(Path(__file__)) is None


def test_what_anybody_wrote_stays_text_and_the_policy_stops_the_rest(tab, copied):
    call = copied.run.calls[1]
    copied.run.label = call.name = call.agent = call.line.label = call.checks[-1].reason = HOSTILE
    for turn in call.turns:
        turn.text = turn.heard = HOSTILE
    copied.run.work_out_verdict({})
    open_file(tab, copied.page())
    assert set(texts(tab, ".said")) == {HOSTILE} and HOSTILE in tab.evaluate("document.title")
    assert HOSTILE in texts(tab, ".matrix th") and HOSTILE in texts(tab, ".facts dd")
    assert tab.evaluate("[window.hacked, document.images.length]") == [None, 0] and not page_errors(tab)
    assert tab.evaluate("try { document.body.innerHTML = '<b>'; 'set' } catch { 'refused' }") == "refused"
    refusal = "new Promise((done) => { onsecuritypolicyviolation = (it) => it.blockedURI === 'data' && done(it.effectiveDirective); fetch('data:,').catch(() => {}) })"  # noqa: E501
    assert tab.evaluate(refusal) == "connect-src"


def test_a_call_shows_its_overlaps_losses_hearing_and_blame(tab, copied):
    call = copied.run.calls[1]
    said, reply = call.turn("caller", 1), call.turn("agent", 1)
    said.text = said.reference = "Fifteen rolls for pick up"
    said.heard = "50 rolls for pickup"
    call.turns.append(
        Turn(speaker="caller", step=2, kind="cough", start_ms=reply.start_ms, end_ms=reply.end_ms)
    )
    (copied.folder / "calls/call-1/call.json").unlink()
    word = DamagedWord(step=1, word="Fifteen", start_ms=said.start_ms, end_ms=said.end_ms, lost_ms=[1, 2])
    copied.run.blames = [
        Blame(call=call.id, name=call.name, cause="ears", reason="we heard it", words=[word])
    ]
    open_file(tab, copied.page())
    assert (texts(tab, "mark.missed"), texts(tab, "mark.wrong")) == (["Fifteen"], ["50"])
    assert texts(tab, ".blame h4") == ["Blame: the agent's speech recognition"] and texts(tab, ".hit") == [
        "Fifteen2 packets"
    ]
    assert len(texts(tab, ".track svg")) == 2 and texts(tab, ".lost") and texts(tab, ".band.overlap")
    assert texts(tab, ".urgent .check") == ["brokensays: no"]
    press(tab, "j")
    assert chosen(tab) == "call-0" and not texts(tab, ".band.overlap, .blame, mark.missed, .urgent")


def test_a_call_shows_each_texts_source_what_nobody_said_and_each_cause_once(tab, copied):
    call = copied.run.calls[1]
    call.turn("caller", 1).heard = call.turn("caller", 1).reference = None
    call.unmatched_hearings = [UnmatchedHearing(text=HOSTILE, at_ms=1100, turns_before=1)]
    call.checks = [Check(judge="says", verdict="broken", reason="no", step=step) for step in (1, 2, 3)]
    open_file(tab, copied.page())
    assert texts(tab, ".turns > li b")[:3] == ["agent", "not said", "caller"]
    assert texts(tab, ".unmatched .at") == ["0:01.1"] and HOSTILE in texts(tab, ".unmatched .heard")[0]
    assert texts(tab, ".turns .caller .heard") == ["agent heardnothingfrom the agent's log"]
    assert set(texts(tab, ".turns .agent .source")) == {"from linesim's recogniser"}
    assert texts(tab, ".urgent summary") == ["2 more checks with this cause: 2 of says"]
    assert len(texts(tab, ".check")) == 1 and not page_errors(tab)


def test_filters_keys_and_links_choose_calls(tab, copied):
    copied.run.calls[3].turns[0].text, copied.run.calls[2].line.label = "A zebra.", "cafe"
    page = copied.page()
    open_file(tab, page, "#call=call-2")
    assert chosen(tab) == "call-2"
    press(tab, "k", "k", "k")
    assert (chosen(tab), tab.evaluate("location.hash")) == ("call-1", "#call=call-1")
    press(tab, "/", *"zebra")
    assert (chosen(tab), texts(tab, "[role=status]")) == ("call-3", ["1 of 4 calls"])
    tab.click(".cell.broken")
    wait_until(tab, "document.querySelector('.id').textContent === 'call-1'")
    for fragment, rows in (("verdict=held", 3), ("golden=golden-3", 1), ("line=cafe", 1), ("line=none", 0)):
        tab.evaluate(
            f"new Promise((done) => {{ onhashchange = () => done(); location.hash = '{fragment}' }})"
        )
        assert len(texts(tab, ".row")) == rows
    open_file(tab, page, "#call=gone")
    assert texts(tab, ".detail") == ["The call gone is not in this report."] and not page_errors(tab)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_not_judged_never_looks_like_a_pass(tab, copied, scheme, width):
    call = copied.run.calls[1]
    call.verdict, call.checks[-1] = "not_judged", Check(judge="tools", verdict="not_judged", reason="no log")
    copied.run.work_out_verdict({})
    tab.emulate_media(color_scheme=scheme)
    tab.set_viewport_size({"width": width, "height": 900})
    open_file(tab, copied.page())
    assert texts(tab, "h1") == ["Not judged"] and texts(tab, ".tile b")[1] == "75.0%"
    assert texts(tab, ".tile p")[1] == "3 of 4; 1 not judged, or never placed"

    def look(selector):
        mark = f"document.querySelector({json.dumps(selector)})"
        return tab.evaluate(
            f"[getComputedStyle({mark}).backgroundColor, getComputedStyle({mark}, '::before').content]"
        )

    for place in (".hero", ".cell.not_judged", ".row", ".detail h3", ".urgent"):
        assert all(map(str.__ne__, look(f"{place} .mark"), look(".cell.held .mark")))
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_past_its_budgets_the_page_keeps_broken_calls_and_says_where_the_rest_are(tab, copied, monkeypatch):
    monkeypatch.setattr(writer, "MAX_CALLS", 3)
    (copied.folder / "calls/call-2/call.wav").unlink()
    open_file(tab, copied.page(budget_bytes=round(copied.length_s * 6000)))
    (about,) = texts(tab, "#calls > header p")
    assert "The other 1 count in every figure" in about and "The audio of 1 call is not in the page" in about
    found = []
    for _ in range(3):
        found.append(
            (
                chosen(tab),
                tab.evaluate("document.querySelector('.play').disabled"),
                *texts(tab, ".player .notice"),
            )
        )
        press(tab, "j")
    assert [each[:2] for each in found] == [("call-1", False), ("call-0", True), ("call-2", True)]
    assert "calls/call-0/call.wav" in found[1][2] and "missing or damaged" in found[2][2]


def test_a_margin_is_drawn_with_its_trials_which_lead_to_their_calls(tab, copied):
    trials = [
        MarginTrial(level=0.1, verdict="held", call="call-3"),
        MarginTrial(level=0.3, verdict="broken", call="call-1"),
    ]
    loss = SearchResult(
        vary="packet-loss", verdict="held", found=True, level=0.15, at_least=0.1, at_most=0.3, trials=trials
    )
    none = SearchResult(vary="background-noise", verdict="broken", reason="it never held")
    copied.run.kind = "margin"
    copied.run.margins = [
        Margin(name="a", agent="far", line="clean", verdict="broken", pass_rate=1, searches=[loss, none])
    ]
    open_file(tab, copied.page())
    widths = "[...document.querySelectorAll('.zone:not(.unsure)')].map((it) => parseFloat(it.getAttribute('width')))"
    assert tab.evaluate(widths) == [25, 25, 0, 0] and not texts(tab, "#matrix")
    tab.click(".trial.held")
    wait_until(tab, "document.querySelector('.id').textContent === 'call-3'")


def test_a_text_soak_and_a_baseline_are_drawn(project):
    project.write(
        "flaky.py", "calls = []\ndef reply(text):\n calls.append(1)\n return 'ten' if len(calls) % 4 else ''"
    )
    project.write("steady.py", "def reply(text):\n return 'ten'")
    project.write("goldens/hours.yaml", "{input: [When do you close], expect: {says: ten}}")
    project.run("soak", "--agent", "python:flaky:reply", "--max-calls", 8)
    project.run("runs", "report", "--out", "soak")
    project.run("test", "--agent", "python:steady:reply", "--iterations", 4, "--label", "before")
    project.run("test", "--agent", "python:flaky:reply", "--iterations", 4, "--baseline", "before")
    project.run("runs", "report", "--out", "after")
    with chromium() as tab:
        open_file(tab, "soak/index.html")
        assert texts(tab, ".tile b")[:2] == ["8", "25.0%"] and "25.0% (7.1% to 59.1%)" in texts(
            tab, "#soak .rated"
        )
        assert texts(tab, ".column.broken") and not texts(tab, ".player") and not page_errors(tab)
        open_file(tab, "after/index.html")
        assert "newly broken" in texts(tab, "#baseline dt") and not page_errors(tab)
        assert (texts(tab, ".intermittent"), texts(tab, ".rate")) == (["intermittent"], ["3 of 4 (30-95%)"])


def test_a_load_test_is_drawn(project):
    project.write("steady.py", "def reply(text):\n return 'ten'")
    project.write("goldens/hours.yaml", "{input: [When do you close], expect: {says: ten}}")
    project.run("soak", "--agent", "python:steady:reply", "--steps", "1,2", "--over", "1m", "--max-calls", 4)
    project.run("runs", "report", "--out", "load")
    with chromium() as tab:
        open_file(tab, "load/index.html")
        assert "calls at once" in texts(tab, "#load .chart text") and texts(tab, "#load .series.p95")
        assert "linesim" in texts(tab, "#load .finding")[-1] and not page_errors(tab)


def test_the_browser_resolves_no_name_and_reports_a_scripts_errors(tab, tmp_path):
    (page := tmp_path / "bad.html").write_text("<script>console.error('logged'); missing()</script>")
    open_file(tab, page)
    assert len(page_errors(tab)) == 2
    with serving_http(lambda request: (200, "{}")) as url:
        assert tab.goto(url).ok
        with pytest.raises(Error, match="ERR_NAME_NOT_RESOLVED"):
            tab.goto(url.replace("127.0.0.1", "localhost"))


def test_the_benchmark_opens_a_page(tab, copied):
    assert benchmark.opening_s(tab, copied.page(), 4) > 0


def test_every_call_of_a_long_list_is_reached_by_scrolling_a_link_or_a_search(tab, copied):
    copied.run.calls = [copied.run.calls[0].model_copy(update={"id": f"copy-{n}"}) for n in range(450)]
    open_file(tab, page := copied.page())
    assert tab.locator(".row").count() < 450
    tab.wait_for_function(
        "() => (document.querySelector('.list').scrollTop = 1e6) && document.querySelectorAll('.row').length === 450"
    )
    open_file(tab, page, "#call=copy-448")
    press(tab, "j")
    assert tab.locator(".row[aria-current]").get_attribute("href").endswith("copy-449")
    tab.fill("input[name=text]", "copy-333")
    assert tab.locator(".row").count() == 1


def test_compressing_audio_leaves_no_resampler_for_the_collector(copied):
    gc.collect()
    gc.disable()
    try:
        copied.page()
        assert not [each for each in gc.get_objects() if type(each) is av.filter.Graph]
    finally:
        gc.enable()
