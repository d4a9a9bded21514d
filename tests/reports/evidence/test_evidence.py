"""Evidence of real calls: what it holds, what fails it, and what `runs verify` catches."""

import asyncio
import hashlib
import json
import os
import shutil

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.line.conditions import Line
from linesim.record.control import hold_journal
from linesim.record.events import Event
from linesim.record.reader import open_calls, open_run
from linesim.reports.evidence import artifacts, video, writer
from linesim.reports.evidence.index import verify_folder
from linesim.reports.evidence.measurements import barge_in_result, stage_timings
from linesim.reports.evidence.video import LANES_TOP, FrameRenderer
from linesim.reports.evidence.writer import write_evidence
from linesim.reports.timeline import call_timeline
from tests.support import records, virtual
from tests.support.chromium import chromium, open_file
from tests.support.far_end import answering
from tests.support.stored_runs import store_run, stored_run

BARGE_IN = {"input": [{"interrupt": "No, wait.", "after": "0.6s"}]}
LOG = [{"type": "heard", "text": "No, weight."}, {"type": "timing", "stage": "llm", "ms": 310}]
LOG += [{"type": "tool", "name": "pay", "args": {"access_token": "its-own"}}, {"type": "end"}]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Return a project with one call, and that call's evidence."""
    folder = tmp_path_factory.mktemp("project")

    async def yields(far):
        (folder / far.call.call_id).write_text(json.dumps(LOG))
        speaking = asyncio.create_task(
            far.say("Hello, and welcome to our shop. We have many specials today.")
        )
        await far.caller_starts()
        await asyncio.sleep(0.3)
        far.hush()
        await speaking
        await far.pause_after_caller(0.8)
        await far.say("At ten.")
        return "hang up"

    run = stored_run(folder, yields, 'log = "{call_id}"', golden=BARGE_IN, line=Line(packet_loss=0.05))
    write_evidence(run, folder / "out", Project.open(folder))
    return folder


class StoredCall:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        (self.run,) = folder.glob(".linesim/runs/*")
        self.record = open_calls(self.run, open_run(self.run))[0]
        self.call, self.artifacts = (
            self.run / "calls" / self.record.id,
            self.out / "artifacts" / self.record.id,
        )

    def write(self, *calls):
        write_evidence(self.run, self.out, Project.open(self.folder), calls)
        verified = verify_folder(self.out)
        assert not verified.faults
        return {name: artifact.state for name, artifact in verified.index.calls[0].artifacts.items()}

    def read(self, name):
        return json.loads((self.artifacts / name).read_text())

    def stages(self):
        return {stage["stage"]: stage for stage in self.read("stages.json")["stages"]}


@pytest.fixture
def stored(original, project):
    shutil.copytree(original, project.folder, dirs_exist_ok=True)
    return StoredCall(project.folder)


@pytest.fixture
def no_video(monkeypatch):
    monkeypatch.setattr(artifacts, "write_video", lambda path, *_: path.write_text("a video"))


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


def test_it_holds_each_side_the_stages_the_barge_in_and_the_log(stored):
    both = soundfile.read(stored.call / "call.wav", dtype="int16")[0]
    for channel, name in enumerate(("caller.wav", "agent.wav")):
        assert np.array_equal(soundfile.read(stored.artifacts / name, dtype="int16")[0], both[:, channel])
    stages, (said,) = stored.stages(), stored.record.turns_of("caller")
    assert list(stages) == [
        "resolve",
        "connect",
        "answer",
        "first_media",
        "greeting",
        "step_1",
        "reply_1",
        "hang_up",
    ]
    assert {stage["state"] for stage in stages.values()} == {"reached"} and stages["resolve"]["at_ms"] is None
    assert stages["reply_1"]["took_ms"] == pytest.approx(800, abs=150)
    assert stored.read("stages.json")["agent_stages"] == [{"stage": "llm", "ms": 310}]
    barge_in = stored.read("barge-in.json")
    assert (barge_in["verdict"], barge_in["asked"][0]["within_ms"]) == ("held", 2000)
    assert barge_in["measured"][0]["yield_ms"] == said.yield_ms > 0
    assert (
        "its-own"
        not in (stored.artifacts / "agent-log.jsonl").read_text()
        + (stored.artifacts / "call.json").read_text()
    )
    types = {
        json.loads(line)["type"] for line in (stored.artifacts / "events.jsonl").read_text().splitlines()
    }
    assert {"dialling", "answered", "packets_lost", "ended"} <= types and "levels" not in types


def test_the_timeline_has_the_overlap_and_every_lost_packet(stored):
    timeline, (said,) = call_timeline(stored.record, stored.run, 50), stored.record.turns_of("caller")
    assert timeline.overlaps[0][0] == said.start_ms and len(timeline.peaks.agent) == 50
    lost = sum(round((end - start) / 20) for start, end in timeline.lost)
    assert lost == stored.record.line.delivered.packets_lost > 0
    (stored.call / "call.wav").write_text("not audio")
    assert call_timeline(stored.record, stored.run).peaks is None


def test_the_videos_playhead_and_sound_keep_the_calls_time(stored):
    picture = FrameRenderer(stored.record, call_timeline(stored.record, stored.run))
    with av.open(stored.artifacts / "call.mp4") as file:
        frames = [(frame.time, frame.to_ndarray()[LANES_TOP + 128]) for frame in file.decode(video=0)]
    assert frames[-1][0] * 1000 == pytest.approx(stored.record.duration_ms, abs=150)
    assert all(abs(row.argmax() - picture.x(time * 1000)) <= 2 for time, row in frames)
    with av.open(stored.artifacts / "call.mp4") as file:
        right = np.concatenate([frame.to_ndarray()[1] for frame in file.decode(audio=0)])
    last_ms = np.flatnonzero(np.abs(right) > 0.004)[-1] / 32
    assert last_ms == pytest.approx(stored.record.turns[-1].end_ms, abs=100)


def test_any_words_fit_the_picture(stored):
    said, reply = stored.record.turns_of("caller")[0], stored.record.turns[-1]
    plain = np.asarray(
        FrameRenderer(stored.record, call_timeline(stored.record, stored.run)).image_at(reply.start_ms)
    )
    said.text, said.heard, reply.text = "語" * 5000, "\x1b[2J\x00 <b>", "long words " * 500
    odd = np.asarray(
        FrameRenderer(stored.record, call_timeline(stored.record, stored.run)).image_at(reply.start_ms)
    )
    rows, columns = np.nonzero((plain != odd).any(axis=2))
    assert 440 < rows.min() < rows.max() < 662 and columns.max() < 1248


def test_chromium_seeks_and_plays_the_video(stored, tmp_path):
    (page := tmp_path / "player.html").write_text(
        f'<video src="{(stored.artifacts / "call.mp4").as_uri()}" muted></video>'
    )
    with chromium() as tab:
        open_file(tab, page)
        tab.evaluate(
            "{ window.video = document.querySelector('video'); video.currentTime = 2; video.play() }"
        )
        tab.wait_for_function("video.currentTime > 2.2")
        decoded = (
            "[video.videoWidth, video.webkitVideoDecodedByteCount > 0, video.webkitAudioDecodedByteCount > 0]"
        )
        assert tab.evaluate(decoded) == [1280, True, True]


def test_with_no_encoder_there_is_no_evidence(stored, monkeypatch):
    shutil.rmtree(stored.out)
    monkeypatch.setattr(video, "_ENCODERS", {"absent": {}})
    with pytest.raises(LinesimError, match="none of the encoders"):
        stored.write()
    assert not stored.out.exists() and not list(stored.folder.glob(".linesim-*"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda call: (call / "call.wav").unlink(), "the agent's audio, the video: .*has gone. Restore"),
        (lambda call: os.truncate(call / "call.wav", 9000), "the video: .*holds .{1,4} ms of a call"),
        (lambda call: (call / "call.wav").write_text("x"), "cannot be read as audio"),
        (lambda call: edit(call / "call.json", lambda data: data.update(recording=None)), "--keep-audio"),
        (lambda call: os.truncate(call / "events.jsonl", 500), "the transport's events: .*cut short"),
        (lambda call: (call / "call.json").unlink(), "the record"),
        (
            lambda call: edit(call / "call.json", lambda data: data.update(log={"problem": "HTTP 500"})),
            "log: HTTP 500",
        ),
        (lambda call: edit(call / "call.json", lambda data: data.update(log={})), "log: it was empty"),
    ],
)
def test_a_missing_artifact_fails_it_and_leaves_the_earlier_evidence(stored, project, damage, message):
    before = (stored.out / "index.json").read_bytes()
    damage(stored.call)
    with pytest.raises(LinesimError, match=message) as failure:
        stored.write()
    assert f"{stored.record.id} lacks" in str(failure.value)
    assert (
        project.run("runs", "verify", stored.out, "--digest", hashlib.sha256(before).hexdigest()).status == 0
    )


def test_a_call_from_python_has_no_record_to_show(stored, project):
    (stored.call / "call.json").unlink()
    edit(stored.run / "run.json", lambda run: run["calls"][0].update(checks=[]))
    done = project.run("runs", "report", "--evidence", "--out", "new")
    assert done.status == 2 and "Write it as a golden" in done.err


def test_a_log_that_never_ended_is_partial(stored, no_video, capfd):
    edit(stored.call / "call.json", lambda data: data["log"]["events"].pop())
    assert stored.write()["agent_log"] == "partial" and 'no "end" event' in capfd.readouterr().out


def test_a_call_that_was_never_answered(tmp_path):
    async def running():
        async with answering(None, transport="pcm") as target:
            pass
        return await store_run(tmp_path, f'[agents.shop]\nspoken = "{target.address}"', BARGE_IN)

    virtual.run(running())
    states = (stored := StoredCall(tmp_path)).write()
    assert [name for name, state in states.items() if state == "present"] == ["record", "events", "stages"]
    stages = stored.stages()
    assert [name for name, stage in stages.items() if stage["state"] != "not_reached"] == ["resolve"]
    assert {stage[time] for stage in stages.values() for time in ("at_ms", "took_ms", "by_ms")} == {None}
    assert stored.read("barge-in.json")["verdict"] == "not_judged"


def test_an_agent_that_sent_nothing_has_no_audio(tmp_path, no_video):
    stored_run(tmp_path, lambda far: asyncio.sleep(0), "[run]\nreply_timeout_ms = 500", idle=None)
    states = (stored := StoredCall(tmp_path)).write()
    assert [states[name] for name in ("caller_audio", "agent_audio", "agent_log", "barge_in")] == [
        "present",
        "never_came",
        "not_applicable",
        "not_applicable",
    ]
    assert [stored.stages()[name]["state"] for name in ("answer", "first_media")] == [
        "reached",
        "not_reached",
    ]


def test_a_text_call_says_that_it_has_no_sound(project, monkeypatch):
    project.write("goldens/hours.yaml", "input: [What time do you close?]\nexpect: {says: [ten]}")
    project.run("test", "--iterations", 2)
    stored = StoredCall(project.folder)
    assert stored.write()["video"] == "not_applicable" and stored.stages()["reply_1"]["state"] == "reached"
    assert "part of a text run" in project.run("runs", "verify", "out").out
    monkeypatch.setattr(writer, "MAX_CALLS", 1)
    for calls, message in (((), "1 calls at most"), (["hours"], "fits several"), (["x"], "has no call")):
        with pytest.raises(LinesimError, match=message):
            stored.write(*calls)
    stored.write("hours-2")
    assert len(list(stored.out.glob("artifacts/*"))) == 1
    assert "1 call of its 2" in project.run("runs", "verify", "out").out


def test_what_a_cut_record_cannot_tell_is_unknown():
    record = records.judged(
        stopped={"cause": "interrupted", "reason": "stopped"}, answered_ms=5, ended_by=None
    )
    record.turns = []
    assert {stage.state for stage in stage_timings(record, []).stages[3:]} == {"unknown"}


def test_first_media_is_timed_by_its_event_or_else_only_bounded(stored):
    told, untold = (
        stage_timings(stored.record, events).stages[3] for events in ([Event("", "first_media", 40)], [])
    )
    assert (told.at_ms, untold.at_ms, untold.by_ms) == (40, None, stored.record.speech[0].start_ms)


def test_a_barge_in_that_broke_or_was_never_checked_says_so(stored):
    check = next(check for check in stored.record.checks if check.judge == "yield_ms")
    check.verdict = "broken"
    assert barge_in_result(stored.record).verdict == "broken"
    stored.record.checks.remove(check)
    assert barge_in_result(stored.record).verdict == "not_judged"


def test_it_refuses_a_running_run_a_link_and_a_folder_with_other_things(stored):
    with hold_journal(stored.run), pytest.raises(LinesimError, match="still going on"):
        stored.write()
    (stored.out / "link").symlink_to(stored.call)
    with pytest.raises(LinesimError, match="is a link"):
        stored.write()
    for out in (stored.folder, stored.run):
        stored.out = out
        with pytest.raises(LinesimError, match="a folder of its own"):
            stored.write()
    assert (stored.call / "call.wav").exists()


def test_whole_evidence_verifies_wherever_it_is_and_gives_its_digest(stored, project):
    digest = hashlib.sha256((stored.out / "index.json").read_bytes()).hexdigest()
    stored.out.rename("moved")
    done = project.run("runs", "verify", "moved", "--digest", digest)
    assert done.status == 0 and digest in done.out
    assert [project.run("runs", "verify", "moved", "--digest", each).status for each in ("0" * 64, "x")] == [
        1,
        2,
    ]


def replace_with_link(stored):
    (stored.artifacts / "agent.wav").rename(stored.folder / "agent.wav")
    (stored.artifacts / "agent.wav").symlink_to(stored.folder / "agent.wav")


def edit_index(change):
    return lambda stored: edit(stored.out / "index.json", change)


@pytest.mark.parametrize(
    ("damage", "status", "shown"),
    [
        (
            lambda stored: (stored.artifacts / "agent.wav").write_bytes(
                (stored.artifacts / "caller.wav").read_bytes()
            ),
            1,
            "changed",
        ),
        (lambda stored: (stored.artifacts / "call.mp4").unlink(), 1, "missing"),
        (lambda stored: (stored.artifacts / ".hidden\x1b[2J").touch(), 1, "extra"),
        (replace_with_link, 1, "not a plain file"),
        (edit_index(lambda index: index["files"][0].update(path="../linesim.toml")), 1, "outside the folder"),
        (edit_index(lambda index: index["files"].append(index["files"][0])), 1, "listed twice"),
        (edit_index(lambda index: index["calls"][0]["artifacts"]["video"].update(path="x")), 1, "missing: x"),
        (edit_index(lambda index: index["calls"][0]["artifacts"].pop("video")), 2, "is damaged"),
        (edit_index(lambda index: index.update(files=[])), 2, "is damaged"),
        (edit_index(lambda index: index.update(evidence_format=2)), 2, "a later linesim"),
        (lambda stored: os.truncate(stored.out / "index.json", 200), 2, "is damaged"),
        (lambda stored: shutil.rmtree(stored.out), 2, "is not a folder"),
    ],
)
def test_verify_catches(stored, project, damage, status, shown):
    damage(stored)
    done = project.run("runs", "verify", "out")
    assert done.status == status and shown in done.out + done.err
    assert "Whole" not in done.out and "\x1b" not in done.out


@settings(max_examples=40)
@given(st.integers(0, 5000), st.binary(min_size=1, max_size=8))
def test_damage_to_an_index_is_a_clear_error_or_a_fault(original, tmp_path_factory, at, junk):
    data, folder = (original / "out" / "index.json").read_bytes(), tmp_path_factory.mktemp("index")
    (folder / "index.json").write_bytes(data[:at] + junk + data[at:])
    try:
        assert verify_folder(folder).faults
    except LinesimError as error:
        assert "index.json" in str(error)
