"""The forms of one word that count as the same: US and UK spellings, abbreviations, possessives and compounds.

The rules name the stems that they apply to, so that "four" never becomes "for". No rule goes by sound.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from linesim.language.dates import ENGLISH_MONTHS
from linesim.language.readings import Passage, Reading, two_way_reading
from linesim.language.tokens import ORDINAL, Locale, Token, word_set


def _pairs(table: str) -> dict[str, str]:
    return dict(pair.split(":") for pair in table.split())


_OUR = "arm|behavi|cand|clam|col|demean|endeav|fav|flav|harb|hon|hum|lab|neighb|od|parl|rig|rum|sav|savi|tum|vap|vig"
_DOUBLE_L = (
    "cancel|travel|label|model|fuel|dial|signal|level|total|counsel|jewel|channel|equal|tunnel|panel|initial"
)
_TO_AMERICAN = [
    (rf"({_OUR})our", r"\1or"),
    (r"(calib|cent|fib|lit|lust|meag|met|sab|somb|spect|theat)re(s?)$", r"\1er\2"),
    (r"centred$", "centered"),
    (r"(?<=\w{3})(?<![aeouvw])(?<!ec|nc|rc)(?<!den)is(e[ds]?|ers?|ing|ations?|ational|able)$", r"iz\1"),
    (r"(anal|paral|catal)ys(e[dr]?|ing)$", r"\1yz\2"),
    (rf"({_DOUBLE_L})l(ed|ing|ers?|ors?|ations?)$", r"\1\2"),
    (r"(licen|defen|offen|preten)c(e[ds]?|ing)$", r"\1s\2"),
    (r"practis(e[ds]?|ing)$", r"practic\1"),
    (r"(catal|dial|anal)ogue(s?)$", r"\1og\2"),
    (r"^(enrol|fulfil|instal|instil|distil|appal)(s?|ments?)$", r"\1l\2"),
    (r"(p|gyn|an|h|leuk|c|^)ae(?=di|col|mi|sth|mo|ma|ol|sar)", r"\1e"),
    (r"^oe(?=strog|soph|dem)|(?<=diarrh)oe|(?<=^f)oe(?=t)|(?<=^c)oe(?=liac)|(?<=apn)oe", "e"),
    (r"gramme(s?)$", r"gram\1"),
    (r"sulph", "sulf"),
    (r"^enquir", "inquir"),
    (r"cheque(?=s?$|book)", "check"),
]
_STEMS = _pairs("""
grey:gray tyre:tire kerb:curb mould:mold pyjama:pajama sceptic:skeptic plough:plow draught:draft
aeroplane:airplane manoeuvre:maneuver moustache:mustache yoghurt:yogurt doughnut:donut omelette:omelet
storey:story judgement:judgment acknowledgement:acknowledgment adviser:advisor ok:okay jewellery:jewelry
aluminium:aluminum cosy:cozy ageing:aging skilful:skillful wilful:willful whisky:whiskey chilli:chili
chequing:checking speciality:specialty specialities:specialties learnt:learned spelt:spelled burnt:burned
towards:toward afterwards:afterward woollen:woolen focussed:focused artefact:artifact mum:mom axe:ax disc:disk
sizeable:sizable marvellous:marvelous despatch:dispatch despatched:dispatched liquorice:licorice
barbeque:barbecue manoeuvring:maneuvering
""")
_SHORT_FORMS = _pairs("""
mr:mister mrs:missus ms:miz prof:professor jr:junior sr:senior capt:captain sgt:sergeant lt:lieutenant
rev:reverend ave:avenue av:avenue rd:road blvd:boulevard ln:lane ct:court pl:place hwy:highway pkwy:parkway
sq:square ter:terrace cir:circle cres:crescent trl:trail expy:expressway fwy:freeway rte:route apt:apartment
ste:suite bldg:building fl:floor rm:room dept:department mt:mount ft:fort ext:extension appt:appointment
acct:account approx:approximately vs:versus etc:etcetera inc:incorporated ltd:limited corp:corporation
intl:international ctr:center tel:telephone ne:northeast nw:northwest se:southeast sw:southwest mon:monday
tue:tuesday tues:tuesday wed:wednesday thu:thursday thur:thursday thurs:thursday fri:friday sat:saturday
sun:sunday thru:through ok:okay #:number +:plus =:equals %:percent °:degrees
""") | {short: names[0] for names in ENGLISH_MONTHS for short in names[1:] if short != names[0]}
WEEKDAYS = word_set("monday tuesday wednesday thursday friday saturday sunday")
_CALENDAR_WORDS = WEEKDAYS | {names[0] for names in ENGLISH_MONTHS}
_AFTER_A_SECOND = word_set("please while to and or so here there now i for more longer later ago")
_ALSO_WORDS = {"sat", "sun", "wed", "mar", "rev", "jan"}
_TITLE_OR_STREET = {"st": ("saint", "street"), "dr": ("doctor", "drive")}
_COMPASS = _pairs("n:north s:south e:east w:west")
STATES = _pairs("""
al:alabama ak:alaska az:arizona ar:arkansas ca:california co:colorado ct:connecticut de:delaware fl:florida
ga:georgia hi:hawaii id:idaho il:illinois in:indiana ia:iowa ks:kansas ky:kentucky la:louisiana me:maine
md:maryland ma:massachusetts mi:michigan mn:minnesota ms:mississippi mo:missouri mt:montana ne:nebraska
nv:nevada nh:newhampshire nj:newjersey nm:newmexico ny:newyork nc:northcarolina nd:northdakota oh:ohio
ok:oklahoma or:oregon pa:pennsylvania ri:rhodeisland sc:southcarolina sd:southdakota tn:tennessee tx:texas
ut:utah vt:vermont va:virginia wa:washington wv:westvirginia wi:wisconsin wy:wyoming
""")
_PRONOUNS = word_set("it that what there here he she who where how when why everything nothing something")
_AFTER_IS = word_set("a an the not on in at been ready now still all due already about with out here there")
_AUXILIARIES = word_set("""
am is are was were do does did have has had can could will would shall should must may might need 's
""")

_NEVER_JOINED = word_set("""
a an the i me we us he her his him it its you my our is are am was be do not no now so to as at or and of for
if can may will has had than then that this per with there here any all but just in on
""")
_PREFIXES = word_set("e x t co re pre mc de la le di up")
_PARTICLES = word_set("up out off back over down away")
_ENDINGS = word_set("able age ant ate ion ice king ring sing ton son sent sure ally end")
_COMPOUNDS = word_set("""
online onsite onboard onboarding ongoing ontime oncall inbox inbound inpatient instore inflight inhouse
innetwork inperson inroom checkin login logon signin signon walkin dinein drivein plugin optin tradein builtin
movein addon carryon addons noshow todo today tomorrow tonight allright anytime anywhere anybody anything
thankyou payasyougo wifi payday laptop hotdog airbag teabag bedbug sunday paypal fedex ebay iphone ipad
youtube mychart
""")
_BOUND_PREFIXES = word_set("e x co ex re pre post semi sub")
_ROUTE_WORDS = word_set("flight flights route leg segment train service line trip ticket fare area")
_OTHER_WORDS = {"resign", "recover", "resent", "recreation", "reform", "relay", "release", "resort"}
_WITHOUT_ACCENTS = str.maketrans("áéíóúü", "aeiouu")
_NO_OTHER_WORD = word_set("aquí allí allá café menú sofá josé rené perú bogotá panamá canadá")
_ROMANISED_HINDI = _pairs("aa:a ee:i oo:u w:v iye:ie")
_SHORTEST_FREE_SPELLING = 6  # In a shorter word the length of a vowel counts, as in "kam" and "kaam".
_MOST_JOINED, _LONGEST_WORD = 4, 40


@lru_cache(maxsize=8192)
def american(word: str) -> str:
    """Return the word in one spelling for both sides of the Atlantic, which is usually the American one."""
    if len(word) > _LONGEST_WORD:
        return word
    for pattern, replacement in _TO_AMERICAN:
        word = re.sub(pattern, replacement, word)
    for ending in ("", "s", "ed", "side", "al", "y"):
        if word.endswith(ending) and (stem := _STEMS.get(word.removesuffix(ending))):
            return stem + ending
    return word


def plainest(token: Token, locale: Locale) -> str:
    """Return a word in one spelling for all those that count as the same in its language."""
    word = token.text
    if locale.is_english:
        return american(word)
    if locale.language == "es":
        # An accent on the last letter tells "pagó" from "pago", and "sí" from "si".
        is_other_word = len(word) < 4 or (word[-1] in "áéíóú" and word not in _NO_OTHER_WORD)
        return word if is_other_word else word.translate(_WITHOUT_ACCENTS)
    if locale.language == "hi" and word.isascii() and len(word) >= _SHORTEST_FREE_SPELLING:
        for spelling, plain in _ROMANISED_HINDI.items():
            word = word.replace(spelling, plain)
    return word


def meanings(passage: Passage, at: int) -> list[str]:
    """Return the words that a token may stand for, the likeliest first."""
    token, word = passage[at], passage[at].text
    if not passage.locale.is_english:
        return [word, plainest(token, passage.locale)]
    if token.gap == "'" and word in ("'s", "would"):
        return _contracted(passage, at)
    found = [*_written_out(passage, at), word, american(word)]
    is_state = token.written.isupper() and passage[at - 1].is_capitalised and token.gap in (", ", " ")
    return [*found, STATES[word]] if word in STATES and is_state else found


def _contracted(passage: Passage, at: int) -> list[str]:
    """Return what "'d" or "'s" stands for. After a noun, "'s" is most likely a possessive."""
    before, following = passage[at - 1].text, passage[at + 1]
    if passage[at].text == "would":
        return ["would", "had"]
    if before == "let":
        return ["us"]
    verb = "has" if following.text in ("been", "got") else "is"
    if before in _PRONOUNS:
        return [verb, "has"] if following.text.endswith("ed") else [verb]
    if before in ("name", "number"):
        return [verb, "'s"]
    may_be_verb = following.text in _AFTER_IS or following.is_number or following.text.endswith(("ing", "ed"))
    return ["'s", verb] if may_be_verb else ["'s"]


def _written_out(passage: Passage, at: int) -> list[str]:
    """Return what an abbreviation or a symbol stands for."""
    token, before, following = passage[at], passage[at - 1], passage[at + 1]
    word = token.text
    if word in _TITLE_OR_STREET:
        return _title_or_street(passage, at)
    if word in _ALSO_WORDS:
        return [word, _SHORT_FORMS[word]] if token.is_capitalised else []
    if word in _COMPASS and token.is_capitalised:
        is_in_address = following.is_capitalised or following.is_number or before.is_capitalised
        return [word, _COMPASS[word]] if is_in_address else []
    if word == "@" and len(passage) > 1:
        return ["at"]
    if word == "no" and following.is_number and following.gap in (".", ". ") and token.gap in ("", " "):
        return [word, "number"]
    if word == "second" and before.text == "a" and passage.follows(at + 1) not in ("", *_AFTER_A_SECOND):
        return [word, "ordinal:2"]
    return [_SHORT_FORMS[word]] if word in _SHORT_FORMS else []


def _title_or_street(passage: Passage, at: int) -> list[str]:
    """Read "St" or "Dr" as a title before a name, and as a street after one."""
    token, before, following = passage[at], passage[at - 1], passage[at + 1]
    title, street = _TITLE_OR_STREET[token.text]
    has_name = following.is_word and following.gap in (" ", ". ", ".")
    if not has_name or (token.is_capitalised and not following.is_capitalised):
        return [street] if at else [title, street]
    opens_sentence = at == 1 or "." in before.gap
    if token.gap == " " and (before.text.endswith(ORDINAL) or (before.is_capitalised and not opens_sentence)):
        return [street, title]
    return [title] if token.is_capitalised else [title, street]


def word_readings(passage: Passage, at: int) -> Iterator[Reading]:
    """Yield the readings of a word alone, and with its possessive ending."""
    keys = meanings(passage, at)
    yield two_way_reading(at, at + 1, keys)
    if passage[at + 1].text == "'s" and passage[at].text not in _PRONOUNS and passage[at].text != "let":
        yield two_way_reading(at, at + 2, [*keys, f"{passage[at].text}s"])
    if passage[at].text == "alright":
        yield two_way_reading(at, at + 1, ["allright"])


def compound_keys(passage: Passage, at: int) -> Iterator[tuple[int, str]]:
    """Yield the word that this one and the next few make when joined, and the position after them."""
    joined, is_safe = passage[at].text, True
    for stop in range(at + 1, at + _MOST_JOINED):
        before, token = passage[stop - 1], passage[stop]
        is_elided = token.gap == "'" and not passage.locale.is_english
        if not (before.is_word and token.is_word) or not (token.gap in (" ", "-") or is_elided):
            return
        joined += token.text
        is_safe = is_safe and (not passage.locale.is_english or _may_join(before, token))
        names_place = before.text in ("on", "in") and token.gap == " " and passage.follows(stop + 1).isdigit()
        if is_safe or (joined in _COMPOUNDS and not names_place):  # "On line two" is not "online".
            yield stop + 1, joined
            if passage.locale.is_english:
                yield stop + 1, american(joined)
            if passage[stop + 1].text == "'s":
                yield stop + 2, f"{joined}s"


def _may_join(one: Token, other: Token) -> bool:
    """Return whether two words may be read as one. Short or common ones may not: "no table" is not "notable"."""
    if one.text == "re" and one.text + other.text in _OTHER_WORDS:
        return False
    if other.gap == "-":
        return True
    if one.text in _NEVER_JOINED or other.text in _NEVER_JOINED or other.text in _ENDINGS:
        return False
    is_name = one.is_capitalised and other.is_capitalised
    is_long = min(len(one.text), len(other.text)) > 2 and len(one.text + other.text) > 6
    return is_name or is_long or one.text in _PREFIXES or other.text in _PARTICLES


def is_inside_word(passage: Passage, at: int) -> bool:
    """Return whether a hyphen makes one word of this token and the one before, as in "co-pay" and "Smith-Jones"."""
    before, token = passage[at - 1], passage[at]
    if not (token.gap == "-" and before.is_word and token.is_word and passage.locale.is_english):
        return False
    if before.text in _BOUND_PREFIXES and len(token.text) > 1:
        return True
    are_names = all(
        each.written.istitle() and len(each.text) > 2 and not _CALENDAR_WORDS & {*meanings(passage, place)}
        for place, each in ((at - 1, before), (at, token))
    )
    return are_names and passage.follows(at + 1) not in _ROUTE_WORDS


def is_negated(passage: Passage, first: int, stop: int) -> bool:
    """Return whether a match is only a part of its own opposite, as in "can't", "do not" and "no-smoking"."""
    following = passage[stop]
    if not passage.locale.is_english:
        return False
    if passage[first].gap == "-" and passage[first - 1].text in ("no", "not"):
        return True
    if following.text == "free":
        return following.gap == "-"
    is_verb = passage[stop - 1].text in _AUXILIARIES and passage.follows(stop + 1) != "only"
    return following.text == "not" and (following.gap == "'" or (following.gap == " " and is_verb))
