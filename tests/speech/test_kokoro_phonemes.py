"""The expected phonemes follow the conventions of misaki, with which Kokoro's makers prepared its training data."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linesim.errors import LinesimError
from linesim.speech.kokoro_phonemes import phonemiser_for, split_phonemes
from tests.support.outside import from_extra

SHARED_ENGLISH = "AIWYbdfhijklmnpstuvwzðŋɑɔəɛɜɡɪɹʃʊʌʒʤʧˈˌθᵊ ,.?"
SAMPLE = (
    "The little boy near Loch Ness heard a button fall. How are their other chairs? "
    "I judge the pure, usual price of roses at four pounds, or ninety euros an hour."
)


@pytest.mark.parametrize(
    ("language", "text", "phonemes"),
    [
        ("en-US", "Go, little bird. How?", ["ɡˈO, lˈɪTᵊl bˈɜɹd.", "hˈW?"]),
        ("en-GB", "Go, little bird. Where?", ["ɡˈQ, lˈɪtᵊl bˈɜːd.", "wˈɛː?"]),
        ("es", "Muchas, seis.", ["mˈuʧas, sˈAs."]),
        ("it", "Grazie, adesso.", ["ɡɾˈaʦje, adˈɛSo."]),
        ("hi", "कल appointment", ["kˈʌl ɐpˈYntmənt"]),
    ],
)
def test_diphthongs_and_affricates_are_one_symbol_each(language, text, phonemes):
    assert phonemiser_for(language)(text) == phonemes


@pytest.mark.parametrize(("language", "own"), [("en-US", "OæTᵻ"), ("en-GB", "Qaɒː")])
def test_english_has_only_the_phonemes_of_its_accent(language, own):
    assert set("".join(phonemiser_for(language)(SAMPLE))) <= set(SHARED_ENGLISH + own)


def test_a_language_or_a_script_that_would_be_nonsense_is_refused():
    with pytest.raises(LinesimError, match='cannot speak the language "de"'):
        phonemiser_for("de")
    with pytest.raises(LinesimError, match='"東京" cannot be read'):
        phonemiser_for("en-US")("To 東京, please.")


@pytest.mark.parametrize(
    ("language", "extra", "module"), [("ja", "japanese", "pyopenjtalk"), ("zh", "chinese", "cn2an")]
)
def test_a_missing_extra_is_named(language, extra, module, monkeypatch):
    monkeypatch.delitem(sys.modules, f"linesim.speech.kokoro_{extra}", raising=False)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(LinesimError, match=rf"pip install '\.\[{extra}\]'"):
        phonemiser_for(language)


@pytest.mark.parametrize(
    ("text", "phonemes"),
    [
        ("私は東京へ。はい？", ["βataɕi βa toːkʲoː e.", "hai?"]),
        ("ちょっと、新聞", ["ʨoʔto, ɕimbɯɴ"]),
        ("パーティー", ["paːtʲiː"]),
        ("4人", ["jo ɲiɴ"]),
        ("9:05", ["kɯ ʥi ɡo ɸɯɴ"]),
    ],
)
def test_japanese_is_read_by_its_words(text, phonemes):
    from_extra("pyopenjtalk", "japanese")
    assert phonemiser_for("ja")(text) == phonemes


@pytest.mark.parametrize(
    ("text", "phonemes"),
    [
        ("银行。你是谁？", ["i↗nxa↗ŋ.", "ni↓ ʂɨ↘ ʂwei↗?"]),
        ("中，次，去", ["\uab67ʊ→ŋ, ʦʰɨ↘, ʨʰy↘"]),
        ("OK吗", ["ˌOkˈA ma"]),
    ],
)
def test_mandarin_has_an_arrow_for_each_tone(text, phonemes):
    from_extra("pypinyin", "chinese")
    assert phonemiser_for("zh")(text) == phonemes


@pytest.mark.parametrize(
    ("figures", "characters"),
    [
        ("2个人", "两个人"),
        ("第2个", "第二个"),
        ("12个", "十二个"),
        ("2:00", "两点"),
        ("7:05", "七点零五分"),
        ("3,500元", "三千五百元"),
        ("2026年03月", "二零二六年三月"),
        ("0571", "零五七一"),
    ],
)
def test_mandarin_reads_figures_as_a_person_would(figures, characters):
    from_extra("cn2an", "chinese")
    from linesim.speech.kokoro_chinese import figures_in_characters

    assert figures_in_characters(figures) == characters


@pytest.mark.parametrize(
    ("language", "module", "extra"), [("ja", "pyopenjtalk", "japanese"), ("zh", "cn2an", "chinese")]
)
def test_any_text_is_read_or_refused_and_an_unknown_word_is_never_skipped(language, module, extra):
    from_extra(module, extra)
    phonemise = phonemiser_for(language)
    with pytest.raises(LinesimError, match="Write it"):
        phonemise("三\u9fea")

    @given(st.text("二人にっンャー行嗯〇0123456789:.,-%/年 。？aZ\0😀", max_size=20))
    def read(text):
        try:
            sentences = phonemise(text)
        except LinesimError as error:
            assert "read" in str(error)
        else:
            assert not any(map(str.isdecimal, "".join(sentences)))

    read()


def test_a_long_sentence_is_split_between_clauses_before_words():
    assert split_phonemes("wʌn, tu θɹi fɔɹ", 12) == ["wʌn,", "tu θɹi fɔɹ"]


@given(st.text("ab ,;", max_size=200), st.integers(1, 40))
def test_splitting_keeps_every_phoneme_and_the_limit(phonemes, limit):
    parts = split_phonemes(phonemes, limit)
    assert max(map(len, parts)) <= limit
    assert "".join(parts).replace(" ", "") == phonemes.replace(" ", "")
