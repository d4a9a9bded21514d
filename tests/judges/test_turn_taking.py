"""Turn-taking where the agent's log settles what the audio cannot."""

from linesim.audio.detector import Span
from linesim.judges.evaluator import apply_rules
from linesim.record.call import ReceivedMedia
from linesim.record.turn import Phrase, Turn
from tests.support.far_end import verdicts
from tests.support.records import END, check, heard, judged, said

WHOLE = "We have three specials today. The first is roast duck."
LOG = [said("Welcome."), heard("Specials?"), said(WHOLE), END]


def test_logged_words_that_never_came_are_dead_air():
    def verdict(reply):
        return check(judged(["Specials?"], {"dead_air_ms": 1500}, replies=[reply], log=LOG), "dead_air_ms")

    assert verdict("We have 3 specials today, the first is roast dock").verdict == "held"
    cut = verdict("We have three specials today.")
    assert cut.verdict == "broken" and "The first is roast duck" in cut.reason


def test_an_answer_that_is_broken_off_for_another_is_no_endless_silence():
    phrases = [
        Phrase(start_ms=13_000, end_ms=13_600, text="We have three"),
        Phrase(start_ms=14_516, end_ms=15_000, text="Sorry?"),
    ]
    reply = {"phrases": phrases, "text": "We have three Sorry?"}
    speech = [Span(each.start_ms, each.end_ms) for each in phrases]
    record = judged(["Specials?"], {"dead_air_ms": 1700}, replies=[reply], log=LOG, speech=speech)
    assert check(record, "dead_air_ms").reason == (
        "the agent broke off its answer at 0:13 and began another. "
        'It never said "specials today. The first is roast duck."'
    )


def test_a_later_reply_to_a_step_that_was_never_heard_is_not_dead_air():
    log = [*LOG[:-1], said("Are you still there?"), END]
    replies = [WHOLE, "Are you still there?"]
    record = judged(["Specials?", {"silence": 15_000}], {"dead_air_ms": 1500}, replies=replies, log=log)
    assert check(record, "dead_air_ms").verdict == "held"


def overlapped(step, reply, **fields):
    record = judged(["Specials?", step], replies=[reply, None], log=LOG, speech=[Span(13_000, 15_000)])
    record.turns[-1] = Turn(
        speaker="caller", step=2, start_ms=14_500, end_ms=14_900, over_agent=True, **fields
    )
    apply_rules(record)
    return record


def test_an_agent_that_had_finished_anyway_did_not_yield():
    step = {"interrupt": "Wait."}
    assert verdicts(overlapped(step, WHOLE, kind="interrupt", yield_ms=500), "yield_ms") == ["not_judged"]
    assert verdicts(overlapped(step, "We have three", kind="interrupt", yield_ms=500), "yield_ms") == ["held"]


def test_a_gentle_stop_is_false_when_the_log_had_more():
    assert verdicts(overlapped("cough", "We have three", kind="cough"), "false_stops") == ["broken"]
    assert verdicts(overlapped("cough", WHOLE, kind="cough"), "false_stops") == ["not_judged"]


def test_speech_still_queued_at_the_hang_up_is_a_clipped_ending():
    received = ReceivedMedia(packets=9, packets_lost=0, unplayed_ms=900, clipped_ms=800)
    record = judged(expect={"ended_by": "agent"}, ended_by="agent", received=received)
    assert check(record, "clipped_ms").verdict == "broken"


def test_heard_is_judged_on_the_last_telling_of_a_step():
    record = judged(["Fifteen rolls."], log=[heard("fifty rolls"), END])
    assert verdicts(record, "heard") == ["broken"]
    again = {"kind": "repeat", "attempt": 1, "heard": "15 rolls"}
    record.turns.append(record.turn("caller", 1).model_copy(update=again))
    apply_rules(record)
    assert verdicts(record, "heard") == ["held"]


def test_the_silence_after_a_question_is_the_callers_and_no_dead_air():
    def verdict(first):
        speech = [Span(13_000, 13_200), Span(14_800, 15_000)]
        phrases = [Phrase(start_ms=13_000, end_ms=13_200, text=first), Phrase(start_ms=14_800, end_ms=15_000)]
        return verdicts(
            judged(expect={"dead_air_ms": 1000}, replies=[{"phrases": phrases}], speech=speech), "dead_air_ms"
        )

    assert (verdict("Is that right?"), verdict("Let me see.")) == (["held"], ["broken"])


def test_a_slow_yield_names_livekits_warm_up_only_where_it_is_the_cause():
    def reason(transport, greeting_ms):
        record = overlapped({"interrupt": "Wait."}, "We have three", kind="interrupt", yield_ms=2500)
        record.transport, record.turn("agent", 0).start_ms = transport, greeting_ms
        apply_rules(record)
        assert check(record, "yield_ms").verdict == "broken"
        return check(record, "yield_ms").reason

    assert "aec_warmup_duration" in reason("livekit", 12_000)
    assert "aec_warmup_duration" not in reason("livekit", 11_000) + reason("webrtc", 12_000)
