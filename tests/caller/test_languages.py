"""Whole calls in other languages. The far end speaks English, and a stand-in recogniser writes the other language."""

import asyncio

import pytest

from linesim.audio.detector import Span
from linesim.caller.pickup import announcement_of
from linesim.caller.turns import interleave
from linesim.record.turn import Turn
from linesim.scenarios.golden import Golden
from tests.support import virtual
from tests.support.far_end import KnowingRecogniser, call

GREETING = "Hello, thanks for calling the Golden Dragon, how can I help you?"
MOMENT, AGAIN, ANSWER = "One moment.", "Could you say that again for me, please?", "We close at ten."
CALLER_WAITS = "caller"
SPANISH = {
    GREETING: "Buenos días, ¿en qué puedo ayudarle?",
    MOMENT: "No se retire, por favor.",
    AGAIN: "Perdón, ¿me lo repite?",
    ANSWER: "Cerramos a las diez de la noche.",
}
HINDI = {
    GREETING: "नमस्ते, मैं आपकी क्या मदद कर सकती हूँ?",
    MOMENT: "कृपया एक मिनट रुकिए।",
    AGAIN: "क्या आप दोबारा बोल सकते हैं?",
    ANSWER: "हमारा restaurant रात दस बजे बंद होता है।",
}
GERMAN = {
    GREETING: "Was kann ich tun?",
    MOMENT: "Einen Moment.",
    AGAIN: "Wie bitte?",
    ANSWER: "Bis zehn Uhr.",
}


class TranslatingRecogniser(KnowingRecogniser):
    def __init__(self, translations):
        super().__init__(*translations)
        self._translations = translations

    def transcribe(self, audio, **_):
        return self._translations[super().transcribe(audio)]


def talk(folder, language, translations, *acts, **step):
    async def behave(far):
        for act in (GREETING, CALLER_WAITS, *acts):
            if act is CALLER_WAITS:
                await far.pause_after_caller(0.8)
            else:
                await (far.say(act) if isinstance(act, str) else asyncio.sleep(act))

    golden = {"language": language, "input": [{"say": "Kab tak?", **step}]}
    return virtual.run(call(folder, behave, golden, listener=TranslatingRecogniser(translations)))


@pytest.mark.parametrize(
    ("language", "translations", "term", "verdict"),
    [
        ("es", SPANISH, "22:00", "held"),
        ("hi", HINDI, "raat das baje", "held"),
        (["en", "hi"], HINDI, "6 pm", "broken"),
    ],
)
def test_the_caller_says_its_line_again_and_waits_past_a_filler(
    tmp_path, language, translations, term, verdict
):
    acts = AGAIN, CALLER_WAITS, MOMENT, 9, ANSWER
    record = talk(tmp_path, language, translations, *acts, repeat=1, expect={"says": term})
    assert [turn.kind for turn in record.turns_of("caller")] == ["say", "repeat"]
    assert record.verdict == verdict and record.turns_of("agent")[-1].answer_ms > 9000


@pytest.mark.parametrize(
    ("acts", "step", "verdict"),
    [
        ([MOMENT, 5, ANSWER], {"expect": {"says": "10"}}, "held"),
        ([ANSWER], {"expect": {"says": "6"}}, "broken"),
        ([MOMENT, 12, ANSWER], {"expect": {"says": "10"}}, "not_judged"),
        ([MOMENT], {"expect": {"says": "10"}, "wait_for": "8s"}, "broken"),
        ([AGAIN], {"expect": {"says": "10"}, "repeat": 1}, "not_judged"),
    ],
)
def test_in_a_language_with_no_wording_the_caller_waits_longer_and_a_doubt_is_ours(
    tmp_path, acts, step, verdict
):
    record = talk(tmp_path, "de", GERMAN, *acts, **step)
    assert record.verdict == verdict
    assert verdict != "not_judged" or 'requests to repeat of "de"' in record.stopped.reason


@pytest.mark.parametrize(("language", "word"), [("es-MX", "mensaje"), ("hi", "संदेश"), ("ja", "message")])
def test_voicemail_is_in_the_goldens_language_and_divides_the_agents_speech_at_its_beep(language, word):
    text = announcement_of(Golden(name="test", pickup="voicemail", language=language)).text
    greeting = Turn(speaker="caller", kind="pickup", step=0, start_ms=0, end_ms=5000, text=text)
    assert word in text and [
        turn.end_ms for turn in interleave([greeting], [Span(4000, 7000)], "voicemail")
    ] == [
        5000,
        5000,
        7000,
    ]
