"""Reads a keypad menu from a transcript: which keys it offers for what, and whether it asks for data.

It knows English, and the usual wordings of Spanish and French. A recogniser's punctuation may be missing or in the
wrong place, so it only counts as evidence of which key a label belongs to.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import fuzz

from linesim.language.menu_wording import is_offered_on_hold, is_way_out
from linesim.language.tokens import without_combining_marks

MAX_MENU_LENGTH = 6000
"""Only this many characters at the start of a reply are read."""

_KEY_WORDS = {
    "0": "zero cero", "1": "one uno un", "2": "two dos deux", "3": "three tres trois", "4": "four cuatro quatre",
    "5": "five cinco cinq", "6": "six seis", "7": "seven siete sept", "8": "eight ocho huit", "9": "nine nueve neuf",
    "*": "star asterisk asterisco estrella etoile",
    "#": "pound hash hashtag square numeral gato almohadilla diese carre",
}  # fmt: skip
_KEYS = {word: key for key, words in _KEY_WORDS.items() for word in (key, *words.split())}
_ANY_KEY = "|".join(map(re.escape, _KEYS))
_HOMOPHONES = {
    "oh": "0", "o": "0", "won": "1", "to": "2", "too": "2", "tree": "3", "free": "3", "for": "4", "fore": "4",
    "sex": "6", "ate": "8", "start": "*", "stars": "*", "pounds": "#",
}  # fmt: skip
_PRESS = r"press(?:ing|ed)?|push|hit|oprima|oprime|presione|presiona|pulse|pulsa|appuyez|appuyer|tapez"
_ENTER = r"dial|enter|select|choose|touch|type|marque|marca|digite|faites|composez"
_BEFORE_KEY = (
    r"(?:(?:or say|o diga|the|number|option|key|digit|on|sur|el|la|le|l|tecla|touche|numero|signo|de) )*"
)
_AFTER_KEY = (
    r"(?:(?:, )?or (?:the )?(?:hash|pound) )?(?:(?:key|sign|button|now|please|ahora|maintenant|at any time"
    r"|on (?:your|the) (?:\w+ ){0,2}(?:keypad|phone|telephone)) )*"
)
_COMMAND = re.compile(
    rf"(?<!\S)(?:(?:please|just|by|say or|por favor) )*(?:(?P<press>{_PRESS})|{_ENTER}) (?:, )?{_BEFORE_KEY}"
    rf"(?P<key>\S+) {_AFTER_KEY}"
)
_LEAD_WORDS = "to|for|if|para|si|pour"
# In "Press 1 to save, or 2 to discard", only the first key has a verb.
_BARE_KEY = re.compile(
    rf"(?<!\S)(?P<joint>(?:[,.]|or|and|o|ou) (?:just )?)?(?:(?:the|el|le) )?(?P<key>{_ANY_KEY}) "
    rf"(?:key )?(?=(?P<mark>[,.] )?(?:{_LEAD_WORDS}) (?!\d|(?:{'|'.join(filter(str.isalpha, _KEYS))}) ))"
)
# In "For sales, Chris 2.", the recogniser has lost the verb.
_LOST_VERB = re.compile(rf"(?:^|(?<=\. ))(?:{_LEAD_WORDS}) [^.]* , \S+ (?P<key>{_ANY_KEY}) (?=\. )")
# An extension, and the first key of "4 or 6 to change the volume", are choices that are not read.
_OTHER_CHOICE = re.compile(
    rf"\bdial (?:extension )?(?!911 )\d{{2,4}} (?!\d)|\b\d or (?=\d (?:{_LEAD_WORDS}) )"
)
_LEAD = re.compile(
    rf"(?<!\S)(?<!thank you )(?<!thanks )(?<!welcome )(?<!welcome back )(?:{_LEAD_WORDS}|otherwise) "
    r"(?!calling |choosing |holding |waiting )"
)
_TAKES_LEAD = re.compile(
    r"\b(like|want|wish|need|speak|talk|return|back|listen|go|apply|pay|ask|sent?|transferred|connected|up|calling) $"
)
_ENDS_KEY = re.compile(rf"$|[,.] |(?:{_LEAD_WORDS}|or|and|otherwise|{_PRESS}) ")
_IS_QUANTITY = re.compile(r"(of|or more|digits?|times|letters?|hundred|thousand) ")
_NOT_A_CHOICE = re.compile(r"\b(not|don't|never|hang up and|you|you have|you've) $")
_ENDS_ENTRY = re.compile(
    r"\b((then|and|luego|despues|puis) |(when|once|after) [^.]*\b(done|finished|recording)\b[^.]*"
    r"|(al terminar|cuando termine)[^.]*)(, )?$"
)
_FOLLOWED_BY = re.compile(
    rf"\b(?:follow(?:ed|s)? (?:by|with)|seguid[oa] (?:de|del|por)|suivie? (?:du|de)) {_BEFORE_KEY}(?P<key>\S+) "
)
_REQUEST = re.compile(
    r"(?:(?<=you to )|(?<=need to )|(?<!\bto )(?<!\bor ))(?<!\S)(?:(?:say|speak) or )?"
    r"(?:(?P<keyed>(?:re)?enter|key in|key|type in|type|input|dial|punch in|ingrese|introduzca|marque|digite"
    r"|entrez|composez|saisissez)(?: or say)?|say|record|leave|deje|grabe|laissez) "
    r"(?P<subject>(?:your|the|an?|one or more|\w+ digits?|su|el|la|los|las|un|votre|le|les) "
    r"(?!key |pound |hash |star |following )[^,.]*)"
)
_SUBJECT_END = re.compile(rf" (follow(ed|s)?|and|then|using|now|or|seguid[oa]|suivie?|{_PRESS})\b.*")
_EDGE_WORDS = re.compile(r"^(?:(?:[,.]|or|and) )+|(?<!\S)(?:(?:[,.]|or|and|please|then|you (?:can|may)) )+$")
_TOKEN = re.compile(r"\d+(?:[.,:]\d\d+)*|[^\W\d_]+(?:'[^\W\d_]+)?|[*#]|[,;:]|[.?!\n]")

# These costs decide whether a key's label comes before it or after it. The cheapest reading of the whole menu wins.
_NO_LABEL, _NO_LEAD, _ACROSS_SENTENCES, _UNUSED_LABEL, _CHANGE_OF_ORDER = 6.0, 2.5, 1.5, 1.0, 0.7
_SAME_LABEL = 75


class MenuOption(NamedTuple):
    """A key, and the words that say what it is for, in lower case and without accents."""

    key: str
    label: str


class DataRequest(NamedTuple):
    """A request for something of the caller's own, such as "your account number"."""

    subject: str
    is_keyed: bool
    """It is False for what must be spoken, such as a message."""
    terminator: str = ""


@dataclass(frozen=True)
class Menu:
    """What a reply offers and asks for. A reply that is no menu has no options."""

    options: tuple[MenuOption, ...]
    request: DataRequest | None
    introduction: str
    """The words before the first option."""
    unread: int
    """How many further choices it seems to offer, whose keys cannot be made out."""
    has_repeated: bool
    """Whether it has been played to its end more than once."""

    @property
    def may_be_queue(self) -> bool:
        """Whether it offers nothing, or only what is offered to a caller on hold."""
        return all(is_offered_on_hold(label) for _, label in self.options)

    def label_of(self, key: str) -> str | None:
        return dict(self.options).get(key)

    def is_same(self, other: "Menu", *, exactly: bool = False) -> bool:
        """Return whether both are one menu. Unless `exactly`, one choice of three or more may be lost or garbled.

        The ways out, such as "to repeat", are the same in every menu of a system, so they show nothing.
        """
        ones, others = (
            {key: label for key, label in menu.options if not is_way_out(label)} or dict(menu.options)
            for menu in (self, other)
        )
        size = max(len(ones), len(others))
        alike = sum(is_same_label(label, others.get(key)) for key, label in ones.items())
        return size > 0 and alike >= (size if exactly or size < 3 else size - 1)


class _Command(NamedTuple):
    """The words that name a key, such as "press the star key". Its key is None if it cannot be made out."""

    key: str | None
    start: int
    end: int


class _Label(NamedTuple):
    text: str
    cost: float


def is_same_label(one: str, other: str | None) -> bool:
    """The words that both begin or end with, such as "to hear your", are no sign that they are the same."""
    if other is None:
        return False
    ones, others = sorted((one.split(), other.split()), key=len)
    if len(ones) > 1 and others[-len(ones) :] == ones:  # The sentence before has run into one of them.
        return True
    for end in (0, -1):
        while len(ones) > 1 and ones[end] == others[end]:
            del ones[end], others[end]
    return fuzz.ratio("".join(ones), "".join(others)) >= _SAME_LABEL


@lru_cache(maxsize=256)
def read_menu(reply: str) -> Menu:
    text = _normalised(reply)
    commands, terminator = _commands(text)
    bounds = [0, *(at for each in commands for at in (each.start, each.end)), len(text)]
    between = [text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
    labels = _labels(between) if commands else []
    options: dict[str, str] = {}
    unread: list[str] = []
    for command, label in zip(commands, labels, strict=True):
        if command.key is None or options.setdefault(command.key, label) != label:
            unread.append(label)
    lost = {
        each for each in unread if not any(fuzz.partial_ratio(each, own) >= 90 for own in options.values())
    }
    if options:
        without_verb = _LOST_VERB.finditer(" . ".join(between))
        lost |= {found[0] for found in without_verb if _KEYS[found["key"]] not in options}
        lost |= {found[0] for found in _OTHER_CHOICE.finditer(text) if found[0][0] not in options}
    keys = [each.key for each in commands if each.key]
    has_repeated = len(keys) >= 2 * len(options) > 0 and keys[-1] == list(options)[-1]
    introduction = _trimmed(between[0]).removesuffix(labels[0] if labels else "").strip()
    offered = tuple(MenuOption(*each) for each in options.items())
    return Menu(offered, _request(text, terminator), introduction, len(lost), has_repeated)


def _normalised(reply: str) -> str:
    """Return the words, the commas and the ends of sentences, with a space after each."""
    text = without_combining_marks(reply[:MAX_MENU_LENGTH]).lower().replace("’", "'")
    text = re.sub(r"\b([ap])\.m\.", r"\1m", re.sub(r"\bl'", "l ", re.sub(r"#(?=\d)|\*\*", "", text)))
    text = re.sub(r"\bre-", "re", text)
    marks = {";": ",", ":": ",", "?": ".", "!": ".", "\n": "."}
    text = "".join(f"{marks.get(token, token)} " for token in _TOKEN.findall(text))
    text = re.sub(r"(?:[,.] )+", lambda found: ". " if "." in found[0] else ", ", text)
    # A recogniser may write "press two for sales" as "press 24 sales", and "press one to pay" as "press 1 2 pay".
    return re.sub(
        rf"\b(press \d) ?([24]) (?![,.\d]|(?:{_LEAD_WORDS}|or|and|now|press) |$)",
        lambda found: f"{found[1]} {'to' if found[2] == '2' else 'for'} ",
        text,
    )


def _commands(text: str) -> tuple[list[_Command], str]:
    """Return the commands that offer a choice, and the key that ends an entry if one is named."""
    followed = _FOLLOWED_BY.search(text)
    terminator = _KEYS.get(followed["key"], "") if followed else ""
    commands: list[_Command] = []
    for found in _COMMAND.finditer(text):
        before, after = text[commands[-1].end if commands else 0 : found.start()], text[found.end() :]
        word, is_whole = found["key"], _ENDS_KEY.match(after) is not None
        key = _KEYS.get(word) or (_HOMOPHONES.get(word) if found["press"] and is_whole else None)
        if _NOT_A_CHOICE.search(before) or _IS_QUANTITY.match(after) or not (found["press"] or is_whole):
            continue
        if key in ("#", "*") and _ENDS_ENTRY.search(before) and not _LEAD.match(after):
            terminator = key or ""
        elif key and (is_whole or after.split()[0] not in _KEYS):
            commands.append(_Command(key, *found.span()))
        elif found["press"] and (word in _HOMOPHONES or word in _KEYS or word.isdecimal()):
            commands.append(_Command(None, found.start(), found.start("key")))
    return sorted(commands + _bare_commands(text, commands), key=lambda each: each.start), terminator


def _bare_commands(text: str, commands: list[_Command]) -> list[_Command]:
    """A key with no verb counts after a command that its label follows: after a comma or "or", or as the next digit."""
    found: list[_Command] = []
    for command, following in zip(commands, [*commands[1:], None], strict=False):
        if not _LEAD.match(text, command.end):
            continue
        last = command.key or ""
        for bare in _BARE_KEY.finditer(text, command.end, following.start if following else len(text)):
            key = _KEYS[bare["key"]]
            is_joined = (bare["joint"] or key in "*#") and not bare["mark"]
            if is_joined or (last.isdecimal() and key == str(int(last) + 1)):
                found.append(
                    _Command(last := key, bare.end("joint") if bare["joint"] else bare.start(), bare.end())
                )
    return found


def _labels(between: list[str]) -> list[str]:
    """Return a label for each command, given the words before, between and after the commands."""
    # For each place of the latest command's label, this has the least cost so far and the labels that go with it.
    best: dict[bool, tuple[float, list[str]]] = {False: (0, [])}
    for index, words in enumerate(between):
        is_edge = index in (0, len(between) - 1)
        readings: dict[bool, list[tuple[float, list[str]]]] = {}
        for next_is_after in (True,) if index == len(between) - 1 else (False, True):
            for was_after, (cost, labels) in best.items():
                taken = _share(words, for_previous=was_after, for_next=not next_is_after)
                cost += sum(each.cost for each in taken)
                cost += _UNUSED_LABEL if not taken and _LEAD.search(words) else 0
                cost += _CHANGE_OF_ORDER if was_after != next_is_after and not is_edge else 0
                readings.setdefault(next_is_after, []).append((cost, labels + [each.text for each in taken]))
        best = {is_after: min(each) for is_after, each in readings.items()}
    return best[True][1]


def _share(words: str, *, for_previous: bool, for_next: bool) -> list[_Label]:
    """Return the labels that the words between two commands give to the one before them and the one after."""
    if not (for_previous and for_next):
        return [_label_after(words)] if for_previous else [_label_before(words)] if for_next else []
    cuts = [(found.end(), 0.0) for found in re.finditer(r"[.,] ", words)]
    cuts += [(at, 1.0) for at in _leads(words)]
    splits = [
        [first._replace(cost=first.cost + cost), _label_before(words[at:])]
        for at, cost in [*cuts[-8:], (0, 0), (len(words), 0)]
        for first in [_label_after(words[:at])]
    ]
    return min(splits, key=lambda labels: sum(each.cost for each in labels))


def _leads(words: str) -> list[int]:
    """Return where a label may begin. The "to" of "speak to" and of "would like to" begins none."""
    found = (each.start() for each in _LEAD.finditer(words))
    return [at for at in found if not _TAKES_LEAD.search(words[max(0, at - 15) : at])]


def _label_after(words: str) -> _Label:
    rest = re.sub(r"^[,.] (or say (\S+ ){1,3}?(?=(to|for) ))?|^or say (\S+ ){1,3}?(?=(to|for) )", "", words)
    if not (label := _trimmed(rest.partition(". ")[0])):
        return _Label("", _NO_LABEL)
    cost = _ACROSS_SENTENCES if words.startswith(". ") else 0.3 if words.startswith(", ") else 0
    return _Label(label, cost if _LEAD.match(rest) else 2 * cost + _NO_LEAD + 1)


def _label_before(words: str) -> _Label:
    sentence = words.removesuffix(". ").rpartition(". ")[2]
    if spoken := re.search(r"(?<!\S)say ((\S+ ){1,3})or $", sentence):
        sentence = sentence[: spoken.start()] or f"for {spoken[1]}"
    leads = _leads(sentence)
    # With no punctuation, a greeting runs into the first label, so a late lead is likelier than an early one.
    starts = [at for at in leads if at == 0 or sentence[:at].endswith(", ")][:1] or leads[-1:]
    if not (label := _trimmed(sentence[starts[0] if starts else 0 :])):
        return _Label("", _NO_LABEL)
    cost = _ACROSS_SENTENCES if words.endswith(". ") else 0
    return _Label(label, cost if starts else cost + _NO_LEAD)


def _trimmed(words: str) -> str:
    return " ".join(word for word in _EDGE_WORDS.sub("", f"{words.strip()} ").split() if word not in ",.")


def _request(text: str, terminator: str) -> DataRequest | None:
    requests = list(_REQUEST.finditer(text))
    if found := next((each for each in requests if each["keyed"]), next(iter(requests), None)):
        return DataRequest(_SUBJECT_END.sub("", found["subject"]).strip(), bool(found["keyed"]), terminator)
    if terminator and (followed := _FOLLOWED_BY.search(text)):  # The recogniser has lost the verb.
        return DataRequest(_trimmed(text[: followed.start()].rpartition(". ")[2]), True, terminator)
    return None
