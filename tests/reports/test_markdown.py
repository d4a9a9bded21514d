import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from linesim.record.blame import Blame
from linesim.record.call import Check
from linesim.record.comparison import Comparison, VerdictChange
from linesim.record.margin import Margin, SearchResult
from linesim.record.run import Run
from linesim.reports.markdown import render_markdown
from tests.support.far_end import STARTED
from tests.support.records import judged

CALL = judged().summary()
PIECES = [*"`|\\\n\r*_#<>&@[]() x\u2028\x85", "``", "@team", "<img src=x>", "![a](b)", "<!--", "#1", ":tada:"]


def run_of(texts):
    run = Run(id="run", label=texts[0], started=STARTED, seed=0, pass_rate=1)
    for text in texts:
        check = Check(judge=text, verdict="broken", reason=text)
        for agent in (text, "other"):
            changes = {"name": text, "agent": agent, "verdict": "broken", "checks": [check]}
            run.calls.append(CALL.model_copy(update=changes))
        run.blames.append(Blame(call="id", name=text, cause="ears", reason=text))
        search = SearchResult(vary="packet-loss", reason=text)
        run.margins.append(
            Margin(name=text, agent="a", line="b", verdict="held", pass_rate=1, searches=[search])
        )
    flips = [VerdictChange(name=texts[0], before="held", after="broken")]
    run.baseline = Comparison(before=texts[0], after="run", verdict="broken", flips=flips)
    run.work_out_verdict({})
    return run


def outside_code(text):
    return re.sub("<code>[^<]*</code>", "CODE", MarkdownIt("commonmark").enable("table").render(text))


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
@example("x` @team <b> | y\n\n# z\\")
def test_no_text_changes_anything_outside_its_code_span(text):
    summary = render_markdown(run_of([text]))
    assert outside_code(summary) == outside_code(render_markdown(run_of(["plain"])))
    assert not re.search(r"(?<![A-Za-z0-9])@\w", summary)


def test_it_fits_a_comment_and_says_what_it_left_out():
    summary = render_markdown(run_of([f"{number}{'😀' * 400}" for number in range(100)]))
    assert len(summary.encode()) < 65_536 and summary.startswith("## ❌ linesim: broken")
    assert "did not fit" in summary and "did not fit" not in render_markdown(run_of(["short"]))
    assert "70 more are in index.html" in render_markdown(run_of(list(map(str, range(100)))))


def test_only_what_held_has_a_tick_and_an_intermittent_golden_is_named():
    run = Run(id="run", started=STARTED, seed=0, pass_rate=1)
    run.calls = [CALL.model_copy(update={"verdict": "not_judged"})]
    run.work_out_verdict({})
    assert "✅" not in render_markdown(run) and "| `test` | ⚠️ not judged |" in render_markdown(run)
    run.calls, run.pass_rate = [CALL, CALL.model_copy(update={"verdict": "broken"})], 0.5
    run.work_out_verdict({})
    assert "| `test` | ✅ held 1 of 2 (9-91%), **intermittent** |" in render_markdown(run)
    run.pass_rate = 1
    run.work_out_verdict({})
    assert "❌ broken, held 1 of 2" in render_markdown(run)


def test_calls_that_were_never_placed_get_no_interval():
    run = Run(id="run", started=STARTED, seed=0, pass_rate=1, calls=[CALL], interrupted=True)
    run.work_out_verdict({CALL.case_key: 3})
    assert "| `test` | ⚠️ not judged, held 1 of 3 (2 not judged) |" in render_markdown(run)
