"""The `audio` judge, on faults that are made here and not by the demo agent's generator."""

import re
from datetime import UTC, datetime

import numpy as np
import pytest

from linesim.audio.detector import Span
from linesim.audio.files import StereoWriter, read_audio
from linesim.audio.levels import at_speech_level, envelope_dbov, gain
from linesim.audio.samples import Audio, silence, to_int16
from linesim.caller.turns import interleave
from linesim.judges.inspection import inspect_recording, read_segments
from linesim.line.codecs import PCMU
from linesim.record.call import EarlierVerdict, ReceivedMedia, Stall, Stop
from linesim.record.turn import Turn
from tests.support import sounds
from tests.support.far_end import agent_speech
from tests.support.outside import human_speech
from tests.support.records import check, judged
from tests.support.replies import REPLY_AT_S, judge, recorded_reply

RATE = 8000
TEXT = "Your table by the window is booked for Monday evening, and we will hold it for a quarter of an hour."
CODECS = ["pcmu", "g722", "opus"]


def speech():
    return agent_speech(TEXT).at(RATE).samples.copy()


def pause(seconds):
    return silence(round(seconds * RATE))


def tone(seconds, *frequencies):
    times = np.arange(round(seconds * RATE)) / RATE
    return sum(0.2 * np.sin(2 * np.pi * hz * times) for hz in frequencies).astype(np.float32)


def noise(length, dbov):
    return np.random.default_rng(0).standard_normal(length, np.float32) * gain(dbov)


def choppy():
    return np.concatenate([np.append(part, pause(0.13)) for part in np.array_split(speech(), 14)])


def with_clicks(every=3000):
    samples = speech()
    samples[every::every] += 0.7
    return samples


def with_burst():
    samples = speech()
    samples[RATE : RATE + 1200] += noise(1200, -15)
    return samples


def loudest_sample(samples):
    return int(envelope_dbov(samples, 160).argmax()) * 160 + 80


def gated():
    samples = speech()
    is_open = np.convolve(envelope_dbov(samples, 80) > -48, np.ones(3), "same") > 0
    return samples[: len(is_open) * 80] * np.repeat(is_open, 80)


@pytest.fixture
def recording(tmp_path):
    return tmp_path / "call.wav"


@pytest.fixture
def hear(recording):
    def record_and_judge(samples, *arguments, **facts):
        audio = Audio(np.asarray(samples, np.float32), RATE)
        return judge(recorded_reply(recording, audio, *arguments, **facts), recording)

    return record_and_judge


def kinds(record):
    return {finding.kind for finding in record.audio_findings}


FAULTS = [
    (choppy, "gaps", "more slowly than it plays"),
    (lambda: speech() * gain(-22), "faint", "a gain applied twice"),
    (lambda: speech() * gain(24), "clipping", "scaled twice"),
    (with_clicks, "noise", "clicks"),
    (lambda: with_clicks(640), "noise", "clicks"),
    (with_burst, "noise", "a burst of noise"),
    (lambda: speech()[: loudest_sample(speech())], "cut_off", "broke off in the middle of a word"),
]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(("make", "kind", "words"), FAULTS)
def test_a_fault_breaks_the_call_with_its_second_and_its_cause(hear, make, kind, words, codec):
    record = hear(make(), codec=codec)
    broken = check(record, "audio")
    assert (record.verdict, broken.step, kinds(record)) == ("broken", 1, {kind})
    assert words in broken.reason and "usual cause" in broken.reason
    assert REPLY_AT_S - 0.1 <= float(re.match(r"at ([\d.]+) s", broken.reason)[1]) < record.duration_ms / 1000


@pytest.mark.parametrize(("is_cut", "verdict"), [(True, "broken"), (False, "held")])
@pytest.mark.parametrize("text", ["Able for two on Monday.", "Table or two on Monday."])
def test_a_misheard_opening_was_cut_if_the_audio_starts_abruptly(hear, text, is_cut, verdict):
    samples = speech()[loudest_sample(speech()) if is_cut else 0 :]
    record = hear(samples, text, logged="Table for two on Monday.")
    assert check(record, "audio").verdict == verdict


def test_a_few_short_gaps_in_words_are_found(hear):
    samples = speech()
    in_words = np.flatnonzero(envelope_dbov(samples, 160) > -32) * 160 + 80
    parts = np.split(samples, in_words[len(in_words) // 4 :: len(in_words) // 4][:3])
    assert kinds(hear(np.concatenate([np.append(part, pause(0.06)) for part in parts]))) == {"gaps"}


@pytest.mark.parametrize(("replies", "found"), [(1, []), (2, [("gaps", 2)])])
def test_one_gap_in_each_of_two_short_replies_is_a_finding(recording, replies, found):
    words = agent_speech("Which day would you like?").at(RATE).samples
    reply = np.insert(words, loudest_sample(words), pause(0.08))
    record = recorded_reply(recording, Audio(np.concatenate([reply, pause(4)] * replies), RATE))
    starts_ms = [1000, REPLY_AT_S * 1000 + len(reply) * 1000 // RATE + 2000][:replies]
    lines = [
        Turn(speaker="caller", kind="say", step=step, start_ms=at_ms, end_ms=at_ms + 900)
        for step, at_ms in enumerate(starts_ms, 1)
    ]
    record.turns = interleave(lines, record.speech)
    assert [(each.kind, each.step) for each in inspect_recording(record, recording)] == found


def test_static_that_is_made_from_speech_is_not_called_bursts(hear):
    samples = PCMU.decoder().decode(to_int16(speech() * gain(4)).tobytes())
    (cause,) = {finding.usual_cause for finding in hear(samples, None).audio_findings}
    assert "mu-law" in cause


def test_clipping_is_found_after_the_speech_was_turned_down(hear):
    assert kinds(hear((speech() * gain(28)).clip(-1, 1) * gain(-15))) == {"clipping"}


HEALTHY = {
    "plain": speech,
    "quiet": lambda: speech() * gain(-9),
    "at full scale": lambda: speech() / np.abs(speech()).max(),
    "noise gate": gated,
    "comfort noise": lambda: speech() + noise(len(speech()), -45),
    "a consonant as loud as a vowel": lambda: np.insert(speech(), RATE, noise(480, -26)),
    "murmur": lambda: np.pad(speech(), RATE) + sounds.murmur(-40).samples[: len(speech()) + 2 * RATE],
    "human": lambda: at_speech_level(read_audio(human_speech("vm-intro"), RATE)).samples,
    "beep": lambda: np.concatenate([speech(), tone(0.4, 1000)]),
    "keys": lambda: np.concatenate([speech(), *[tone(0.1, 770, 1336), pause(0.08)] * 6]),
    "ringback": lambda: np.concatenate([speech(), pause(0.3), tone(2, 440, 480)]),
    "music": lambda: np.concatenate([speech(), sounds.hold_music(5).samples]),
    "typing": lambda: np.concatenate([speech(), sounds.typing(4).samples]),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_sound_holds(hear, name):
    record = hear(HEALTHY[name](), codec=CODECS[len(name) % 3])
    assert (record.audio_findings, check(record, "audio").verdict) == ([], "held")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: PCMU.decoder().decode(to_int16(speech()).tobytes()), "loud static"),
        (lambda: speech() * gain(-32), "too faintly"),
    ],
)
def test_what_came_in_place_of_a_reply_is_the_reason_why_the_call_stopped(hear, make, words):
    record = hear(make(), None, stopped=Stop(cause="silent", reason="no reply to step 1", step=1))
    completed = check(record, "completed")
    assert (completed.verdict, check(record, "audio").verdict) == ("broken", "broken")
    assert words in completed.reason and "no reply" not in completed.reason + record.stopped.reason


@pytest.mark.parametrize("make", [lambda: pause(4), lambda: sounds.hold_music(4, -48).samples])
def test_a_reply_that_never_came_keeps_its_reason(hear, make):
    record = hear(make(), None, stopped=Stop(cause="silent", reason="no reply to step 1", step=1))
    assert (record.audio_findings, record.stopped.reason) == ([], "no reply to step 1")


def without_packets(starts_ms, length_ms):
    samples = speech()
    for start_ms in starts_ms:
        samples[start_ms * 8 : (start_ms + length_ms) * 8] = 0
    spans = [Span(REPLY_AT_S * 1000 + at, REPLY_AT_S * 1000 + at + length_ms) for at in starts_ms]
    return samples, ReceivedMedia(
        packets=500, packets_lost=len(spans) * length_ms // 20, unplayed_ms=0, lost=spans
    )


@pytest.mark.parametrize("has_times", [True, False])
def test_gaps_that_are_lost_packets_are_called_so(hear, has_times):
    samples, received = without_packets(range(300, 4000, 300), 60)
    received.lost = received.lost if has_times else []
    assert "packets never came" in check(hear(samples, received=received), "audio").reason


def test_a_loss_that_a_phone_would_conceal_holds(hear):
    samples, received = without_packets([700, 2500], 20)
    assert hear(samples, received=received).verdict == "held"


def test_gaps_while_our_own_clock_was_late_are_not_the_agents(hear):
    stalls = [Stall(at_ms=at_ms, late_ms=120) for at_ms in range(3000, 12_000, 450)]
    assert hear(choppy(), stalls=stalls).audio_findings == []


@pytest.mark.parametrize("cause", ["interruption", "hang-up"])
def test_a_reply_that_we_cut_is_no_fault(recording, cause):
    record = recorded_reply(recording, Audio(speech()[: loudest_sample(speech())], RATE))
    end_ms = record.turns[-1].end_ms
    if cause == "hang-up":
        record.duration_ms = end_ms
    else:
        record.turns.append(
            Turn(speaker="caller", kind="say", step=2, start_ms=end_ms - 90, end_ms=end_ms + 900)
        )
    assert judge(record, recording).audio_findings == []


def test_budgets_apply_after_the_recording_is_pruned(hear, recording):
    record = hear(choppy())
    recording.unlink()
    assert judge(record, recording).verdict == "broken"
    expect = record.golden.expect.model_copy(update={"audio": {"gaps": 1}})
    record.golden = record.golden.model_copy(update={"expect": expect})
    assert judge(record, recording).verdict == "held"


@pytest.mark.parametrize(("expect", "verdict"), [({}, "skipped"), ({"audio": True}, "not_judged")])
def test_a_call_that_was_pruned_before_it_was_inspected_does_not_hold_unheard(expect, verdict):
    earlier = [EarlierVerdict(until=datetime.now(UTC), verdict="held")]
    assert check(judged(expect=expect, earlier=earlier), "audio").verdict == verdict


def test_a_call_that_sampling_left_out_is_not_inspected(hear):
    assert hear(choppy(), listened=False).audio_findings is None


def test_a_damaged_recording_is_no_pass(recording):
    record = recorded_reply(recording, Audio(speech(), RATE))
    recording.write_bytes(b"RIFF")
    assert judge(record, recording).verdict == "not_judged"


def test_a_golden_whose_own_checks_were_skipped_stays_skipped(hear):
    record = hear(speech(), expect={"rubric": "It is polite."})
    assert (check(record, "audio").verdict, record.verdict) == ("held", "skipped")


def test_a_long_call_is_read_once_in_segments_of_bounded_length(recording):
    writer = StereoWriter(recording, RATE)
    writer.write(pause(300), pause(300))
    writer.close()
    record = judged(replies=["Yes."], answered_ms=0)
    record.turns[-1].end_ms = 200_000
    record.speech = [Span(at_ms, at_ms + 6000) for at_ms in range(13_000, 190_000, 7000)]
    bounds = [(segment.start_ms, segment.end_ms) for segment in read_segments(record, recording)]
    assert [0, *(end_ms for _, end_ms in bounds)] == [*(start_ms for start_ms, _ in bounds), 300_000]
    assert max(end_ms - start_ms for start_ms, end_ms in bounds) <= 60_000
    assert not any(span.start_ms < at_ms < span.end_ms for span in record.speech for at_ms, _ in bounds)
