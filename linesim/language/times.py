"""Reads times of day. A time has one key if it is known to be before or after noon, and another if it is not."""

import re
from functools import cache

from linesim.language.readings import END, ParsedValue, Passage, any_of
from linesim.language.tokens import word_set

_MORNING = [
    "in the morning",
    "de la mañana",
    "de la madrugada",
    "du matin",
    "morgens",
    "di mattina",
    "da manhã",
    "por la mañana",
    "ay em",
]
_LATER = [
    "in the afternoon", "in the evening", "at night", "de la tarde", "de la noche", "du soir", "de l'après midi",
    "abends", "nachmittags", "di sera", "del pomeriggio", "da tarde", "da noite", "pee em", "noon", "midday",
    "por la tarde", "por la noche", "del mediodía",
]  # fmt: skip
_HALF = (
    rf"(?:,? ?(?P<half>[ap](?:\. ?| |-)?m(?![ -][a-hj-z]\b)|{any_of([*_MORNING, *_LATER, 'midnight'])}){END})"
)
_BEFORE_NOON = (*_MORNING, "midnight", "上午", "早上", "午前", "सुबह", "सवेरे")
_HOUR = r"(?P<hour>[01]?\d|2[0-4])"
_OCLOCK = r"(?: ?(?:oclock|o'? clock|uhr|uur|en punto|बजे))"
_NAMED_HOURS = {
    "noon": 12,
    "midday": 12,
    "mediodía": 12,
    "midi": 12,
    "midnight": 0,
    "medianoche": 0,
    "minuit": 0,
    "mitternacht": 0,
}
_HINDI_PARTS_OF_DAY = ("सुबह", "सवेरे", "दोपहर", "शाम", "रात")
_HINDI_HALF = rf"(?P<half>{'|'.join(_HINDI_PARTS_OF_DAY)})"
_FORMS = [
    rf"(?:{_HINDI_HALF} (?:(?:को|के|में|ko|ke) )?)?{_HOUR} (?:बजकर|बज कर|बजके|बज के) (?P<minute>[1-5]?\d)(?: मिनट)?",
    rf"{_HINDI_HALF},? (?:(?:को|के|में|ko|ke) )?{_HOUR}(?:[:.](?P<minute>[0-5]\d)(?: बजे)?| बजे)",
    rf"{_HOUR}(?:[:.](?P<minute>[0-5]\d))? बजे {_HINDI_HALF}",
    rf"{_HOUR}:(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?:{_OCLOCK}| ?h(?:rs|ours|oras)?)?{_HALF}?",
    rf"{_HOUR}(?:[. -]?(?P<minute>[0-5]\d|0[ -]\d))?{_OCLOCK}?{_HALF}",
    rf"{_HOUR}(?:\.(?P<minute>[0-5]\d))?{_OCLOCK}",
    r"(?P<hour>0 ?\d|1\d|2[0-3])(?P<minute>00|(?<=0\d)[0-5]\d) (?:hours|hrs)",
    rf"(?P<named>{any_of(_NAMED_HOURS)})",
]
_RELATIVE = (
    r"(?:a )?(?P<by>quarter|half|[12]?\d)(?P<minutes> minutes?)?[ -]"
    r"(?P<way>past|after|to|till|til|before|(?<=quarter )of)[ -]"
    rf"(?:(?P<hour>1[0-2]|[1-9])|(?P<named>noon|midday|midnight))(?P<oclock>{_OCLOCK})?{_HALF}?"
)
_FRACTIONS = {
    "media": 30,
    "4º": 15,
    "demie": 30,
    "demi": 30,
    "quart": 15,
    "le quart": 15,
    "mezza": 30,
    "meia": 30,
    "un quarto": 15,
    "半": 30,
}
_BY = rf"(?P<by>{any_of(_FRACTIONS)}|[1-5]?\d)"
_OWN_FORMS = {
    "en": [_RELATIVE, rf"(?P<by>half) (?P<hour>1[0-2]|[1-9]){_HALF}?"],
    "es": [
        rf"(?:(?<=las )|(?<=la )|(?=\d+ \w+ (?:media|4º))){_HOUR} (?P<way>y|menos|con) {_BY}(?: minutos)?{_HALF}?",
        rf"(?:1 )?(?P<by>4º|5|10|15|20|25) (?P<way>para) las? {_HOUR}{_HALF}?",
        rf"(?<=las ){_HOUR} (?:horas|h){_HALF}?",
    ],
    "it": [rf"(?<=le ){_HOUR} (?P<way>e|meno) {_BY}{_HALF}?"],
    "pt": [rf"{_HOUR} ?h(?P<minute>[0-5]\d)?{_HALF}?", rf"(?<=às ){_HOUR} (?P<way>e) {_BY}{_HALF}?"],
    "fr": [rf"{_HOUR} ?(?:heures?|h)(?: ?(?:(?P<way>et|moins) )?{_BY})?{_HALF}?"],
    "de": [
        rf"{_HOUR} uhr (?P<minute>[1-5]?\d){_HALF}?",
        rf"(?:(?P<by>viertel|5|10|20) (?P<way>nach|vor)|(?P<before>halb)) {_HOUR}{_OCLOCK}?{_HALF}?",
    ],
    "nl": [rf"(?:(?P<by>kwart|5|10) (?P<way>over|voor)|(?P<before>half)) {_HOUR}"],
    "zh": [rf"(?P<half>上午|早上|下午|晚上)?{_HOUR}[点點](?:{_BY}分?|钟)?"],
    "ja": [rf"(?P<half>午前|午後)?{_HOUR}時(?!間)(?:{_BY}分?)?"],
}
_FIRST_OF_RANGE = re.compile(rf"(?P<hour>1[0-2]|[1-9])(?:[. ](?P<minute>[0-5]\d))?{END}")
_LAST_OF_RANGE = re.compile(rf"(?P<hour>1[0-2]|[1-9])(?:[.: ][0-5]\d)?{_OCLOCK}?{_HALF}")
_MINUTES = _FRACTIONS | {"half": 30, "quarter": 15, "viertel": 15, "kwart": 15}
_BACKWARDS = {"to", "till", "til", "before", "of", "menos", "meno", "moins", "vor", "voor", "para"}
_STARTS = {
    "a",
    "quarter",
    "half",
    "halb",
    "viertel",
    "kwart",
    "上",
    "早",
    "下",
    "晚",
    "午",
    *_NAMED_HOURS,
    *_HINDI_PARTS_OF_DAY,
}
_PARTS_OF_DAY = {"morning": "am", "afternoon": "pm", "evening": "pm", "tonight": "pm", "night": "pm"}
_BEFORE_A_TIME = {"at", "until", "till", "by", "around", "before", "after", "las", "la", "um", "alle", "às"}
_AFTER_A_TIME = word_set("""
on in at to and or if so but with for sharp today tomorrow tonight this that next every each daily then please
instead monday tuesday wednesday thursday friday saturday sunday
""")


def read_time(passage: Passage, at: int) -> ParsedValue | None:
    if not passage[at].is_number and passage[at].text not in _STARTS:
        return None
    for pattern in _patterns(passage.locale.language):
        found = passage.match(pattern, at)
        if found and _is_time(passage, at, found):
            return _time(passage, at, found)
    found = passage.match(_FIRST_OF_RANGE, at)
    return _time(passage, at, found) if found and _half_from_range(passage, at, found) else None


def _half_from_range(passage: Passage, at: int, found: re.Match[str]) -> str:
    """Return the half of the day of the first time in "2-4 pm" or "between 11 and 1 pm", from the second."""
    stop, hour = passage.stop(found), found.groupdict().get("hour")
    link = passage.follows(stop)
    is_linked = link in ("to", "till", "until", "or") or (link == "and" and passage[at - 1].text == "between")
    last = passage.match(_LAST_OF_RANGE, stop + 1 if is_linked else stop)
    if not (hour and last and (is_linked or passage[stop].gap in ("-", " - "))):
        return ""
    half = _half(last["half"], int(last["hour"]))
    return half if int(hour) % 12 <= int(last["hour"]) % 12 else {"am": "pm", "pm": "am"}[half]


@cache
def _patterns(language: str) -> list[re.Pattern[str]]:
    end = "" if language in ("zh", "ja") else rf"(?:{END}|(?=z\b))"
    return [re.compile(f"(?:{form}){end}") for form in (*_OWN_FORMS.get(language, ()), *_FORMS)]


def offer_as_time(passage: Passage, value: ParsedValue, hour: int, minute: int) -> None:
    """Let a number such as "seven thirty", "7.30" or the "six" of "at six" stand for a time as well."""
    if hour < 24 and minute < 60:
        value.offers(*_keys(passage, value, hour, minute, "pm" if hour > 12 else ""))


def wanted_as_time(hour: int, minute: int) -> list[str]:
    return (
        [f"time:{hour}:{minute}" if hour > 12 else f"clock:{hour % 12}:{minute}"]
        if hour < 24 and minute < 60
        else []
    )


def is_where_a_time_stands(passage: Passage, first: int, stop: int) -> bool:
    """Return whether a number counts nothing, and follows a word such as "at" or precedes one such as "tonight"."""
    before, following = passage[first - 1].text, passage.follows(stop)
    if passage[stop].gap in ("-", "") or (
        following and following not in _AFTER_A_TIME and passage.locale.is_english
    ):
        return False
    names_part_of_day = any(passage.follows(at) in _PARTS_OF_DAY for at in range(stop, stop + 3))
    is_told = following == "sharp" or (names_part_of_day and before not in ("for", "of"))
    return before in _BEFORE_A_TIME or is_told or (before, following) == ("from", "to")


def _is_time(passage: Passage, at: int, found: re.Match[str]) -> bool:
    """Tell "ten to five" from "five to ten days" and "from 5 to 9 pm", and "10 am" from "table 10, am I right"."""
    groups, stop = found.groupdict(), passage.stop(found)
    if found[0].endswith(", am") and passage.follows(stop) == "i":
        return False
    if passage[stop - 1].text == "m" and passage[stop - 1].gap == " " and passage.follows(stop).isdigit():
        return False  # "Nine A M four" is a code.
    if groups.get("way") not in ("to", "till", "til") or not groups["by"].isdigit() or groups["minutes"]:
        return True
    by, before = int(groups["by"]), passage[at - 1].text
    if by not in (5, 10, 20, 25) or before in ("from", "open", "between", "are"):
        return False
    is_told = bool(groups["half"] or groups["named"])
    counts_nothing = not passage.follows(stop) or passage[stop].text in _AFTER_A_TIME
    if before in ("at", "until", "by", "'s") or by > 12:
        return is_told or counts_nothing
    return not is_told and by > int(groups["hour"]) and counts_nothing


def _time(passage: Passage, at: int, found: re.Match[str]) -> ParsedValue:
    groups = {name: text for name, text in found.groupdict().items() if text}
    written = groups.get("hour", "").replace(" ", "")
    hour = int(written) if written else _NAMED_HOURS[groups["named"]]
    minute = int(re.sub(r"\D", "", groups.get("minute", "0")))
    half = _half(groups.get("half", ""), hour)
    if hour > 12 or hour == 0 or "named" in groups:
        half = "pm" if 12 <= hour < 24 else "am"
    elif not half and (written[0] == "0" or found[0].endswith(("hours", "hrs"))):
        half = "pm" if hour == 12 else "am"
    by = groups.get("by", "0")
    half = half or _half_from_range(passage, at, found)
    if hour == 12 and groups.get("way") in _BACKWARDS and " " in groups.get("half", ""):
        half = "pm" if half == "am" and "morning" in groups["half"] else half  # It is before noon.
    shift = -30 if "before" in groups else _MINUTES.get(by) or int(by)
    total = (
        (hour % 12 + (12 if half == "pm" else 0)) * 60
        + minute
        + (-shift if groups.get("way") in _BACKWARDS else shift)
    )
    hour, minute = divmod(total % (24 * 60), 60)
    half = half and ("pm" if hour >= 12 else "am")
    on_the_clock = hour % 12 or 12
    value = ParsedValue("time", f"{on_the_clock}:{minute:02} {half}".strip(), at, passage.stop(found))
    value.offers(*_keys(passage, value, hour, minute, half))
    if half:
        value.wants(f"time:{hour}:{minute}", f"either half:{hour % 12}:{minute}")
        if written[:1] == "0" and hour and "half" not in groups:
            value.wants(f"bare clock:{hour % 12}:{minute}")
    else:
        value.wants(f"clock:{hour % 12}:{minute}", f"time:{on_the_clock}:{minute}")
        if not passage.locale.is_english or (on_the_clock, minute) == (12, 0):
            value.offers(f"time:{on_the_clock}:{minute}")
    if "hour" in groups and not minute and "by" not in groups:
        stop = passage.part(found, "half")[0] if "half" in groups else value.stop
        value.offers(f"number:{int(written)}", part=(at, max(stop, at + 1)))
    if found[0].endswith(("heure", "heures", "h")) and not minute:
        value.means(f"seconds:{int(written) * 3600}")
    if "half" in groups:
        value.offers(half, part=passage.part(found, "half"))
    return value


def _half(said: str, hour: int) -> str:
    if not said:
        return ""
    is_night = said in ("at night", "de la noche", "por la noche", "da noite", "रात") and (
        hour == 12 or hour < 5
    )
    is_morning = said.replace("-", " ") in _BEFORE_NOON or re.fullmatch(r"a\W*m", said)
    return "am" if is_night or is_morning else "pm"


def _keys(passage: Passage, value: ParsedValue, hour: int, minute: int, half: str) -> list[str]:
    """Return the keys of the terms that this time satisfies when it is in a reply."""
    clock = f"{hour % 12}:{minute}"
    if half := half or _half_from_context(passage, value, hour):
        exact = f"time:{hour % 12 + (12 if half == 'pm' else 0)}:{minute}"
        return [exact] if exact == "time:0:0" else [exact, f"clock:{clock}"]  # A bare 12:00 is noon.
    value.implies(f"either half:{clock}")
    return [f"clock:{clock}", f"bare clock:{clock}"]


def _half_from_context(passage: Passage, value: ParsedValue, hour: int) -> str:
    """Return the half of the day that a word close by tells, such as "tonight" or "morning"."""
    for at in (*range(value.stop, value.stop + 3), *range(value.first - 1, value.first - 4, -1)):
        word = passage[at].text
        if (
            word in _PARTS_OF_DAY
            and passage[at - 1].text != "good"
            and not _crosses_sentence(passage, value, at)
        ):
            is_unclear = (hour % 12 == 0 and word != "afternoon") or (hour < 5 and word.endswith("night"))
            return "" if is_unclear else _PARTS_OF_DAY[word]
    return ""


def _crosses_sentence(passage: Passage, value: ParsedValue, at: int) -> bool:
    between = range(value.stop, at + 1) if at >= value.stop else range(at + 1, value.first + 1)
    return any(passage[each].gap != " " or passage[each].text in ("or", "and", "not") for each in between)
