"""The verdicts on Hindi words, on transcripts that whisper-large-v3-turbo wrote and scores that it gave."""

import pytest

from tests.support.records import END, check, heard, judged, said

TURBO = "whisper:openai/whisper-large-v3-turbo"
MIRRORS = {"held": "broken", "broken": "held", "not_judged": "not_judged"}


def verdict(judge, term, text, ratio=None, recogniser=TURBO, logged=None):
    phrase = {"start_ms": 13_000, "end_ms": 15_000, "text": text, "language": "hi"}
    phrase["transcripts"] = [{"recogniser": recogniser, "text": text}]
    scores = [{"term": term, "transcript": 0, "recogniser": recogniser, "log_ratio": ratio}] if ratio else []
    record = judged(
        [{"say": "नमस्ते", "expect": {judge: [term]}}],
        replies=[{"text": text, "phrases": [phrase], "scores": scores}],
        log=logged and [heard("नमस्ते"), said(logged), END],
        recogniser=recogniser,
        golden={"language": "hi"},
    )
    return check(record, judge).verdict


@pytest.mark.parametrize(
    ("term", "text", "ratio", "expected"),
    [
        ("रिपोर्ट", "आपकी report भेज दी है", None, "held"),
        ("guruvaar", "आप गुरुवार को आईए", None, "held"),
        ("budhvaar", "आप गुरुवार को आईए", -20.3, "broken"),
        ("42", "वहा 32 कुरसिया हैं", -8.9, "broken"),
        ("recharge", "आपका विचाद सफल रहा", -15.5, "not_judged"),
        ("गारंटी", "आपका विचाद सफल रहा", -30.6, "broken"),
        ("₹1,500", "दाम डिर हजार रुपे है", -21.3, "not_judged"),
        ("₹1,000", "दाम डिर हजार रुपे है", None, "not_judged"),
        ("258", "आपका नंबर साथ 258 है", None, "not_judged"),
        ("tayyaar", "आपकी मेज तैयार है", -30, "not_judged"),
        ("जानकारी", "ہمیں آپ کی جانکاری چاہیں", -40, "not_judged"),
    ],
)
def test_a_word_that_may_be_misspelt_neither_breaks_says_nor_passes_not(term, text, ratio, expected):
    assert verdict("says", term, text, ratio) == expected
    assert verdict("not", term, text, ratio) == MIRRORS[expected]


def test_whisper_base_cannot_show_that_a_hindi_word_is_missing():
    assert verdict("not", "वापसी", "Aap ka kam ho gaya", -40, recogniser="whisper") == "not_judged"


def test_a_true_log_settles_a_misspelt_word():
    assert verdict("says", "तैयार", "आपकी मेज तयार है", -1.1, logged="आपकी मेज़ तैयार है।") == "held"
    assert verdict("says", "somvaar", "आप सुमवार को आईए", -3.2, logged="आप सोमवार को आइए।") == "held"
    assert verdict("says", "budhvaar", "आप सुमवार को आईए", -9, logged="आप बुधवार को आइए।") == "not_judged"


@pytest.mark.parametrize(
    ("language", "line", "logged", "expected"),
    [
        ("hi", "Mujhe kal appointment chahiye", "मुझे कल अपॉइंटमेंट चाहिए", "held"),
        ("hi", "मुझे पच्चीस टिकट चाहिए", "mujhe 25 ticket chahiye", "held"),
        ("hi", "मुझे पच्चीस टिकट चाहिए", "mujhe 35 ticket chahiye", "broken"),
        ("hi", "Mujhe yeh plan nahi chahiye", "मुझे यह प्लान नहीं चाहिए", "held"),
        ("hi", "Mujhe yeh plan nahi chahiye", "मुझे यह प्लान चाहिए", "broken"),
        ("es", "Yo nunca pedí ese plan", "yo pedí ese plan", "broken"),
        ("es", "Quiero la cancelación del número", "quiero la cancelacion del numero", "held"),
        ("de", "Ich will das nicht kaufen", "ich will das kaufen", "broken"),
        ("sv", "Jag vill inte ha den", "jag vill ha den", "skipped"),
        ("sv", "Jag vill inte ha den", "jag vill inte ha den", "held"),
    ],
)
def test_heard_knows_both_scripts_and_each_languages_negations(language, line, logged, expected):
    record = judged([line], log=[heard(logged), said("Ok."), END], golden={"language": language})
    assert check(record, "heard").verdict == expected
