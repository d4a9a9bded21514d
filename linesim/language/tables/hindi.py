"""The table of Hindi, in Devanagari or in Latin letters, and with English words among its own."""

import re
from functools import lru_cache

from linesim.language.devanagari import is_romanisation, one_spelling
from linesim.language.hindi_numbers import LETTER_NAMES, in_words
from linesim.language.hindi_words import COMMON_WORDS
from linesim.language.tables.table import CallerLines, LanguageTable, Wording
from linesim.language.tokens import Locale, word_list, word_set

MONTHS = word_list("जनवरी फ़रवरी मार्च अप्रैल मई जून जुलाई अगस्त सितंबर अक्टूबर नवंबर दिसंबर")

_OTHER_SPELLINGS = {"a": "aa?", "i": "i|ee", "u": "u|oo", "j": "j|z", "v": "v|w", "f": "f|ph"}


def _any_spelling(pattern: str) -> str:
    """Let a pattern for Devanagari as `romanised` writes it also match the ways in which people type Hindi."""
    return re.sub(r"(?<!\\)[aiujvf]", lambda letter: f"(?:{_OTHER_SPELLINGS[letter[0]]})", pattern)


_CLAUSE = r"(^|, |\b(ji|bas|kripa?ya|plij|please|hai|jarur|bilkul|ok|okay|oke|sir|sar) )"
_MOMENT = (
    r"(bas |sirf )?((ek|kuchh?|van|bas do) (minutes?|min|seconds?|moment)"
    r"|(ek|1|do|2|kuchh?|van) (mina?t|minit|sek(a|e|ai)nd|pal|kshan))"
    r"|(thod|thor)(i der|a (samay|vakt|vaqt|taim|time))"
)
_DO = r"(kare|karen|karein|kar(i|y|iy)e(ga)?|kijiy?e(ga)?|karo)"
_AM_DOING = r"(((kar|dekh) )?(rah(a|i|e)|let(a|i|e)) |(kar|dekh|bata)t(a|i|e) )(hun?|hain?)"
_CHECK = r"(chek|chaik|check|janch|jach|pata|verify|verifai|search|sarch|talash)"
_TRANSFER = (
    r"\b(kal|call|apko) ((?!paise|rup|rakam|amount)\w+ )*"
    r"((transa?far|transfer|kanekt|connect) (kar|ki ja|kiya ja)\w*|(se|ko) jo(d|r)(t(a|i|e)| rah(a|i|e)))"
)
_CAN = r"sakt(a|i|e) (hun?|hain?)"
_HELP = r"(madad|sahayata|sahayta|seva|help)"

_WORDING = Wording(
    courtesy=_any_spelling(
        r"ji|kripa?ya|plij|(bahut )?(dhanya?vad|shukriya)|sar|maidam|maim|oke|(intjar|intajar|pratiksha) ke liy?e"
    ),
    assent=_any_spelling(r"th?ik hai|ach(ch)?h?a|bilkul|jarur|avashya?|samajh ga(ya|y?i)|koi bat nahin?"),
    holds=tuple(
        map(
            _any_spelling,
            (
                rf"{_CLAUSE}({_MOMENT})( (ka samay )?(dijiy?e(ga)?|den))?|\bmujhe ({_MOMENT}) (dijiy?e(ga)?|den)",
                r"\b(rukiy?e(ga)?|ruken|th(a|e)ha?riy?e|(line|lain) (par|pe) (hi )?(bane )?rah(e|en|ein|iy?e(ga)?))",
                rf"\b(pratiksha|inta?jar|inte(j|z)ar|hold|wait|vet) {_DO}",
                r"\bhold (par|pe) rakh(t(a|i|e)| rah(a|i|e)) (hun?|hain?)",
                rf"\b{_CHECK} (karke |kar ke )?{_AM_DOING}( ki [^,]*)?",
                r"\b(dekh(t(a|i|e)| rah(a|i|e)| let(a|i|e)| ?ka?r batat(a|i|e))|dhundh? rah(a|i)) hun?( ki [^,]*)?",
                rf"\bmujhe [^,]*({_CHECK} karne|dekhne) (dijiy?e|den)",
                rf"{_TRANSFER}( rah(a|i|e)| det(a|i|e))? (hun?|hain?)",
                r"\bapki (kal|call) hamare liy?e (bahut )?mahatva?purn hai",
            ),
        )
    ),
    meanwhile=_any_spelling(r"jab tak|tab tak|taki|main? (abhi|apk(a|i|e|o))"),
    transfer=_any_spelling(_TRANSFER),
    later=_any_spelling(r"bad me(i?n)?|vapas (kal|call|fon|phone)|(kal|call|fon|phone) kar(ung(a|i)|enge)"),
    pause=_any_spelling(
        rf"\b(pratiksha|inta?jar|hold|wait) kar (sakte hain?|sakti hain?|payenge|paenge)$|^({_MOMENT})$"
    ),
    notice=_any_spelling(r"rikard\w*|record (ki|kiya|ho)|gunvatta|gunavatta|prashikshan"),
    offer=_any_spelling(rf"(kya|kaise|kis (prakar|tarah))( \w+){{0,2}} {_HELP} kar"),
    invitation=_any_spelling(r"bata(i|y|iy)?en?|boliy?e|kahiy?e|daba(i|y|iy)?en?"),
    hellos=_any_spelling(r"namaste|namaskar|helo|hailo"),
    asks_for_person=_any_spelling(
        r"(kya )?koi hai|kya meri bat|se (bat )?ho rahi hai|(kya )?ap sun rahe hain?"
    ),
    salutation=_any_spelling(r"namaste|namaskar|helo|hailo|suprabhat|[^,]*svagat hai"),
    backchannels=_any_spelling(r"hmm|hamm|han|ha|ji|hanji|ach(ch)?h?a|th?ik( hai)?|oke"),
    wordless=r"hamm",
    asks_again=_any_spelling(
        r"\b((d(o|u)bara|fir ?se|ek bar (aur|fir))( \w+)? (bol|kah|keh|bata)\w*|doh?a?ra(i|y|e| sak| d)\w*"
        r"|(repeat|ripit) (kar|kij)\w*|(samajh|sun)( men?| mein)? nahin? (pa|a|sak)(ya|y?i|a)?|sunai nahin? d\w+"
        r"|nahin? samjh(a|i)|avaj (kat|(saf )?nahin? a) rahi)\b"
        r"|^((maf|kshama) (kijiy?e(ga)?|karen?)|kya kaha( apne)?)$"
    ),
    invites_repeat=_any_spelling(
        r"\b(d(o|u)bara|fir ?se|dhire|jor se|sun (pa )?rahe)\b|^(kya|ji|helo|hailo)$"
    ),
    menu=_any_spelling(r"daba(i|y|iy)?en?"),
    acknowledgement=_any_spelling(
        r"th?ik hai|ach(ch)?h?a|bilkul|jarur|dhanya?vad|shukriya|samajh ga(ya|y?i)|ho gaya"
    ),
    yes_or_no=_any_spelling(r"(ji )?(han|nahin?)"),
    open_question=_any_spelling(r"(\w+ )*(kab|kahan|kaun|kitn(a|i|e)|kaise|kyon?|kyun?|kya (hai|hain|hoga))"),
    request=_any_spelling(r"chahiy?e|chaht(a|i|e)|bataiy?e"),
    anything_else=_any_spelling(rf"\b(aur kuchh?|kuchh? aur|(aur koi|koi aur) {_HELP})\b"),
    how_to_help=_any_spelling(rf"{_HELP} kar {_CAN}"),
)

# A voice reads Latin letters as English, so these words of a romanised line are given to it in Devanagari.
_COMMON_WORDS = [*COMMON_WORDS, *map(in_words, range(100))]
_IRREGULAR_SPELLINGS = {"main": "मैं", "mai": "मैं", "mein": "में", "rupaye": "रुपये", "yeh": "यह", "woh": "वो"}
_ALSO_ENGLISH = word_set("""me main hum is us use hi ho the to do he pass bus mat teen bat bad band den din we they our
men key log mere lie ham logo par sat rat dam""")

_STARTS = r"(?<![\w.,:/-])"
_AMOUNT = r"(?P<whole>\d{1,3}(?:,\d{2,3}){1,4}|\d{1,11})(?:\.(?P<part>\d{1,6}))?(?![.,]?\d)"
_BEFORE_A_CODE = r"(?:नंबर|नम्बर|संख्या|कोड|पिन|ओटीपी|आईडी)(?: है)?:? "
_PARTS_OF_DAY = {4: "रात", 12: "सुबह", 16: "दोपहर", 20: "शाम", 24: "रात"}


@lru_cache(maxsize=4096)
def _common_word(latin: str) -> str | None:
    found = (word for word in _COMMON_WORDS if is_romanisation(latin, one_spelling(word)))
    return _IRREGULAR_SPELLINGS.get(latin) or next(found, None)


def _in_devanagari(text: str) -> str:
    """Rewrite the common words of a line in romanised Hindi. A line in English stays as it is."""
    latin = [word.lower() for word in re.findall(r"\b[A-Za-z][a-z]+\b", text)]
    hindi = [word for word in latin if word not in _ALSO_ENGLISH and _common_word(word)]
    if not hindi or 4 * len(hindi) < len(latin):
        return text
    return re.sub(
        r"(?<![\w@.'])[A-Za-z][a-z]+(?![\w@']|\.\w)", lambda m: _common_word(m[0].lower()) or m[0], text
    )


def _time(found: re.Match[str]) -> str:
    """A time that is known to be before or after noon gets its part of the day, unless the line has one."""
    hour, minute, half = int(found["hour"]), int(found["minute"] or 0), (found["half"] or "").lower()
    if not (found["minute"] or half):
        return found[0]
    hour = hour % 12 + (12 if half == "p" else 0) if half else hour
    part = found["part"] or ""
    if not part and (half or hour > 12 or hour == 0):
        part = next(name for until, name in _PARTS_OF_DAY.items() if hour < until) + " "
    now, following = in_words(hour % 12 or 12), in_words(hour % 12 + 1)
    half_past = {1: "डेढ़", 2: "ढाई"}.get(hour % 12, f"साढ़े {now}")
    said = {0: now, 15: f"सवा {now}", 30: half_past, 45: f"पौने {following}"}.get(minute)
    return f"{part}{said} बजे" if said else f"{part}{now} बजकर {in_words(minute)} मिनट"


def _date(day: str, month: str, year: str, written: str) -> str:
    is_date = 1 <= int(day) <= 31 and 1 <= int(month) <= 12
    return f"{int(day)} {MONTHS[int(month) - 1]} {year}" if is_date else written


def _whole(found: re.Match[str]) -> str:
    return in_words(int(found["whole"].replace(",", "")))


def _rupees(found: re.Match[str]) -> str:
    paise = int((found["part"] or "0")[:2].ljust(2, "0"))
    return f"{_whole(found)} रुपये" + (f" {in_words(paise)} पैसे" if paise else "")


def _with_separators(found: re.Match[str]) -> str:
    if found["part"]:
        return f"{_whole(found)} दशमलव {' '.join(found['part'])}"
    return _whole(found) if "," in found["whole"] else found[0]


def _read_notation(text: str, locale: Locale) -> str:
    text = _in_devanagari(re.sub(r"\d", lambda digit: str(int(digit[0])), text))
    text = re.sub(rf"{_STARTS}(\d{{4}})-(\d\d)-(\d\d)\b", lambda m: _date(m[3], m[2], m[1], m[0]), text)
    text = re.sub(rf"{_STARTS}(\d\d?)/(\d\d?)/(\d{{4}})\b", lambda m: _date(m[1], m[2], m[3], m[0]), text)
    text = re.sub(
        rf"(?P<part>(?:सुबह|दोपहर|शाम|रात) (?:को |के )?)?{_STARTS}(?P<hour>[01]?\d|2[0-3])(?::(?P<minute>[0-5]\d))?"
        r"(?: ?(?P<half>[AaPp])\.?[Mm])?\b(?: बजे)?",
        _time,
        text,
    )
    text = re.sub(rf"(?:₹|\bRs\.?|\bINR) ?{_AMOUNT}(?: रुप(?:ये|ए))?", _rupees, text)
    text = re.sub(rf"{_STARTS}{_AMOUNT} रुप(?:ये|ए)", _rupees, text)
    text = re.sub(r"(?<=\d) ?%", " प्रतिशत", text)
    text = re.sub(rf"({_BEFORE_A_CODE})(\d{{4}})(?![\d.,-]\d|\d)", lambda m: m[1] + " ".join(m[2]), text)
    return re.sub(rf"{_STARTS}{_AMOUNT}", _with_separators, text)


HINDI = LanguageTable(
    hello="हैलो?",
    voicemail="आप जिस व्यक्ति को कॉल कर रहे हैं, वे अभी उपलब्ध नहीं हैं। कृपया बीप के बाद अपना संदेश छोड़ें।",
    voicemail_without_beep="आप जिस व्यक्ति को कॉल कर रहे हैं, वे अभी उपलब्ध नहीं हैं। कृपया अपना संदेश छोड़ें।",
    mailbox_full="यह मेलबॉक्स भरा हुआ है, और इसमें कोई नया संदेश नहीं छोड़ा जा सकता। धन्यवाद।",
    screener="आप जिस व्यक्ति को कॉल कर रहे हैं, वे कॉल की जाँच कर रहे हैं। कृपया अपना नाम और कॉल करने का कारण बताएँ।",
    backchannel="हाँ जी",
    pitch_sample="अच्छा, ठीक है।",
    negations=word_set("नहीं नही नहिं न मत mat"),
    hesitations=word_set("अं उम हम्म"),
    signs="ऐट,डॉट,डैश,अंडरस्कोर,स्लैश,प्लस",
    letter_names=LETTER_NAMES,
    cardinal=in_words,
    read_notation=_read_notation,
    wording=_WORDING,
    caller_lines=CallerLines(
        say_again="माफ़ कीजिए, क्या आप दोबारा बोल सकते हैं?",
        correction="माफ़ कीजिए, मुझसे गलती हो गई।",
        agreement=_any_spelling(r"(ji )?han|(sahi|thik) hai|bilkul|yes"),
        closing=_any_spelling(r"ji|nahin?|bas|itna hi|bahut|dhanyavad|shukriya|alvida|thank you|bye"),
    ),
)
