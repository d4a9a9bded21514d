"""The wording of each language's table. Every table applies to every call, so each case also tests the others."""

import pytest

from linesim.language.dialogue_acts import asks_again, invites_repeat
from linesim.language.fillers import (
    announces_transfer,
    is_backchannel,
    is_filler,
    is_notice,
    is_wordless,
    offers_help,
    wait_after,
)
from linesim.language.spoken import spell_out
from linesim.language.tables import TABLES, without_wording
from linesim.language.words import words

HOLDS = """
कृपया एक मिनट रुकिए।|एक मिनट|जी, एक सेकंड।|कृपया प्रतीक्षा करें|थोड़ा इंतज़ार कीजिए।|लाइन पर बने रहिए।|मैं अभी चेक करती हूँ।
मैं आपका अकाउंट check कर रहा हूं.|मैं देखती हूँ कि टेबल खाली है या नहीं।|मुझे एक मिनट दीजिए।|मैं आपकी कॉल ट्रांसफर कर रही हूँ।
कृपया होल्ड करें, धन्यवाद।|एक मिनट रुकिए जब तक मैं देखती हूँ।|हम दस बजे बंद करते हैं। मैं पार्किंग का पता करती हूँ।
Ek minute, please.|Kripya line par bane rahein.|Main abhi check karti hoon.|Thoda intezaar kijiye.|Ji, ek second rukiye.
Ahorita lo checo.|No se retire, por favor.|Lo pongo en espera.|Sí, un momento.
"""
ANSWERS = """
हम दस बजे बंद करते हैं।|एक मिनट। हम दस बजे बंद करते हैं।|इसमें एक मिनट लगेगा।|आपको दो दिन इंतज़ार करना होगा।
आप वेबसाइट पर चेक कर सकते हैं।|मैं चेक करके आपको वापस कॉल करूँगी।|प्रतीक्षा करने के लिए धन्यवाद।|मैं पैसे ट्रांसफर कर रही हूँ।
Aapka order ek minute mein taiyaar hoga.|Hum das baje band karte hain.|It takes up to 2 minutes.|Go to the main hall.
"""
ASKS_AGAIN = """
माफ़ कीजिए, क्या आप दोबारा बोल सकते हैं?|मैं समझ नहीं पाई।|कृपया फिर से बताइए।|आपकी आवाज़ कट रही है।|क्या आप दोहरा सकते हैं?
Kya aap dobara bol sakte hain?|Mujhe sunai nahi diya.|Please repeat kijiye.|¿Perdón?|No le oigo bien.|¿Me lo repite?
"""
DOES_NOT_ASK_AGAIN = """
माफ़ कीजिए, आज दुकान बंद है।|कृपया कल दोबारा कॉल करें।|मैं समझ गई।|Phir milenge.|Perdón, hoy cerramos.|Disculpe la espera.
"""


def cases(table):
    return [case for line in table.split("\n") if line for case in line.split("|")]


def test_a_filler_has_the_caller_hold_and_an_answer_does_not():
    assert [text for text in cases(HOLDS) if wait_after(text) != "hold"] == []
    assert [text for text in cases(ANSWERS) if wait_after(text) is not None] == []
    assert wait_after("क्या आप होल्ड कर सकते हैं?") == "pause"
    assert is_filler("जी बिल्कुल। एक मिनट रुकिए।") and not is_filler("दुकान बंद है। एक मिनट रुकिए।")


def test_a_request_to_repeat_is_told_from_an_apology():
    assert [text for text in cases(ASKS_AGAIN) if not asks_again(text)] == []
    assert [text for text in cases(DOES_NOT_ASK_AGAIN) if asks_again(text)] == []
    assert invites_repeat("ज़रा धीरे बोलिए।") and not invites_repeat("मुझे एक मेज़ चाहिए।")


def test_notices_offers_and_transfers_in_hindi():
    notice, offer = "यह कॉल रिकॉर्ड की जा सकती है।", "मैं आपकी क्या मदद कर सकती हूँ"
    assert (
        is_notice(notice)
        and is_notice("Yeh call record ki ja sakti hai.")
        and not is_notice(f"{notice} {offer}")
    )
    assert offers_help(offer) and not offers_help(notice)
    assert announces_transfer("मैं आपको मैनेजर से जोड़ती हूँ।") and not announces_transfer("पैसे ट्रांसफर कर दिए हैं।")


def test_a_backchannel_is_wordless_only_if_it_cannot_be_an_answer():
    assert all(map(is_wordless, ["Mm-hm.", "uh-huh", "Ajá.", "हम्म"]))
    assert all(is_backchannel(text) and not is_wordless(text) for text in ["Yeah, okay.", "Sí.", "हाँ जी"])
    assert not any(map(is_backchannel, ["", "No.", "Yes, for two.", "हाँ, कल"]))


@pytest.mark.parametrize("code", TABLES)
def test_a_table_is_whole_and_its_own_lines_are_understood(code):
    table = TABLES[code]
    assert len(table.signs.split(",")) == 6 and is_backchannel(table.backchannel)
    assert all(word.is_negation for each in table.negations for word in words(each, code))
    assert any(word.is_negation for word in words(table.voicemail, code))


def test_a_language_without_fillers_has_no_wording():
    assert without_wording(["en-GB", "hi", "de-AT", "es", "fr", "ja"]) == ["de", "ja"]


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("es", "1 persona a las 19:30", "una persona a las siete y media de la tarde"),
        ("es", "21 euros, 200 personas", "veintiún euros, doscientas personas"),
        ("es", "1.250,50 €", "mil doscientos cincuenta euros con cincuenta"),
        ("es-MX", "$1,500", "mil quinientos pesos"),
        ("es", "el 03/04/2026", "el tres de abril de dos mil veintiséis"),
        ("es-US", "el 03/04/2026", "el cuatro de marzo de dos mil veintiséis"),
    ],
)
def test_the_caller_reads_spanish(language, written, said):
    assert spell_out(written, language) == said
