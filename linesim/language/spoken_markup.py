"""Finds text that was never meant for speech, such as Markdown, tags or JSON, in a transcript of speech."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import fuzz

_MARKDOWN = "Markdown from the language model reaches the voice"
_TAGS = "SSML or HTML reaches a voice that does not interpret it"
_DATA = "JSON or a tool's result reaches the voice"
_TEMPLATE = "a template's variable was not filled in"
_ESCAPES = "the text was escaped twice"


class SpokenMarkup(NamedTuple):
    """The words of a transcript that are markup, and what usually makes a voice say them."""

    words: str
    usual_cause: str


# These patterns apply to lower-case words with no punctuation. They allow for the ways in which recognisers misspell.
_ASTERISK = r"(?:\w{0,2}a[sz]t[aeé]?r[eio]{1,2}(?:sk|sc|x|ck|cs|sque|sco)s?(?: s\b)?(?: to risk)?)"
_MISHEARD_ASTERISK = r"(?:a[sz][td][aeiouy]?r\w*(?: s\b)?)"
_HASH = r"(?:h[ae]sh(?: ?tag)?|pound(?: sign)?|number sign|almohadilla|numeral|dièse)"
_BACKSLASH = r"(?:b[ae](?:ck? ?s|x ?s?)l[aeu](?:sh|t)|barra invertida|antislash)"
_TAG_NAME = (
    r"(?:speak|break|prosody|emphasis|say as|phoneme|strong|div|span|b ?r|html|think(?:ing)?|function)"
)
_FIELD = r"(?:customer|caller|client|user|patient|guest|first|last|full|agent|company|business|restaurant|clinic|store)"
_UNSET = r"(?:undefined|null(?! (?:and|or)\b))"
_HEARD = (
    (rf"{_ASTERISK}(?: \w+){{0,6}}? {_ASTERISK}(?: {_ASTERISK})*|{_ASTERISK}(?<= to risk)", _MARKDOWN),
    (
        rf"{_HASH}(?: {_HASH})+(?! brown| for pound)|^[tcp]as[hs] hash(?! brown)|double (?:asterisk|hash)",
        _MARKDOWN,
    ),
    (rf"{_MISHEARD_ASTERISK}(?: \w+){{0,2}} (?<!\ban )(?<!\bthe )asterisk", _MARKDOWN),
    (rf"(?<!\ban )(?<!\bthe )asterisk(?: \w+){{0,2}} {_MISHEARD_ASTERISK}", _MARKDOWN),
    (r"star star(?: \w+){1,8}? star star|back ?ticks?|underscore underscore|dash dash dash", _MARKDOWN),
    (rf"{_BACKSLASH} ?(?:n|en|in|and|ion|ene)", _ESCAPES),
    (r"ampersand (?:amp|quot|n ?b ?s ?p)", _ESCAPES),
    (rf"less th[ae]n (?:slash \w+|{_TAG_NAME}(?: \w+){{0,6}}?|[a-z]) (?:slash )?greater th[ae]n", _TAGS),
    (
        r"slash (?:speak|prosody|emphasis|say as)|break (?:time|strength) equals?|prosody (?:rate|pitch|volume)",
        _TAGS,
    ),
    (r"say as interpret as|emphasis level equals?|(?:open|left) angle bracket", _TAGS),
    (
        r"(?:open|left) (?:curly )?(?:brace|bracket)(?: (?:open|left) (?:curly )?(?:brace|bracket))+",
        _TEMPLATE,
    ),
    (
        r"(?:open|left|close|right) curly(?: brace| bracket)|curly (?:brace|bracket)s?|colon quote|quote colon",
        _DATA,
    ),
    (
        r"(?:open|left) (?:square )?(?:brace|bracket)(?: \w+){1,30}? closed? (?:square )?(?:brace|bracket)",
        _DATA,
    ),
    (r"object object|colon (?:true|false|null)", _DATA),
    (rf"{_FIELD} underscore (?:name|id|number)(?! (?:at|dot)\b)", _TEMPLATE),
    (rf"(?:hello|hi|dear|calling|welcome to|this is) {_FIELD} name(?! please)", _TEMPLATE),
    (
        rf"(?:hello|hi|dear|thanks|thank you|for|at|on|dollars?) {_UNSET}|insert (?:\w+ )?(?:name|date|time) here",
        _TEMPLATE,
    ),
)
_HEARD_PATTERNS = tuple((re.compile(rf"\b(?:{pattern})\b"), cause) for pattern, cause in _HEARD)
_KEY_BEFORE = re.compile(
    r"\b(?:press|dial|enter|key in|hit|followed by|marque|oprima|pulse|presione|tecla|touche|appuyez|composez|tapez)"
    r"(?: \w+){0,2} $"
)
_KEY_AFTER = re.compile(r" (?:key|button)s?\b")
_KEY_CONTEXT = 40

# A recogniser may also write the symbols that it heard.
_SYMBOLS = (
    (re.compile(r"(?<![\w*])\*\*\w[^*]{0,80}\*\*|(?<!\S)#{2,6} ?\w+|```"), _MARKDOWN),
    (re.compile(r"\\n"), _ESCAPES),
    (re.compile(r"</\w{1,20}>"), _TAGS),
    (re.compile(r"\{\{[^{}]{1,60}\}\}"), _TEMPLATE),
    (re.compile(r'\{ ?"[^"]{1,60}" ?:'), _DATA),
)

# Each is a symbol in the agent's log, and the words for it that would alone prove nothing.
_LOGGED_SYMBOLS = (
    (re.compile(r"\*\*|\*[^\W\d][^*\n]{0,80}\*|^ ?\* \w", re.MULTILINE), rf"{_ASTERISK}|star", _MARKDOWN),
    (re.compile(r"##|^# [^\W\d]", re.MULTILINE), _HASH, _MARKDOWN),
    (re.compile(r"(?<![\w@.])__?[^\W_][^_\n]{0,80}_(?![^\W_])"), "underscore", _MARKDOWN),
    (re.compile(r"\\[nrt]"), rf"{_BACKSLASH}\w*", _ESCAPES),
)
# Each captures a name that is part of the markup, and so should never be heard.
_LOGGED_NAMES = (
    (re.compile(r"</?([A-Za-z][\w:-]{2,30})(?:\s[^<>]{0,200})?/?>"), _TAGS),
    (re.compile(r"\{\{? ?([A-Za-z][\w. ]{2,40})\}\}?"), _TEMPLATE),
    (re.compile(r"\[([A-Za-z][\w ']{2,40})\](?!\()"), _TEMPLATE),
    (re.compile(r"""[{,]\s{0,20}["']([A-Za-z]\w{2,40})["'] ?:"""), _DATA),
)
_SAME_TEXT = 60
_MAX_SUSPECTS = 40


def find_spoken_markup(heard: str) -> Iterator[SpokenMarkup]:
    """Yield the markup that the words alone prove. The name of a telephone key is none."""
    for pattern, cause in _SYMBOLS:
        if found := pattern.search(heard):
            yield SpokenMarkup(found[0], cause)
    said = _spaced_words(heard)
    for pattern, cause in _HEARD_PATTERNS:
        if found := next((each for each in pattern.finditer(said) if not _names_a_key(each)), None):
            yield SpokenMarkup(found[0], cause)


def find_logged_markup(heard: str, logged: list[str]) -> Iterator[SpokenMarkup]:
    """Yield words that were heard, and that the texts which the agent logged have only as markup."""
    text, said = "\n".join(logged), _spaced_words(heard)
    plain = text
    for pattern, _ in _LOGGED_NAMES:
        plain = pattern.sub(" ", plain)
    plain = _spaced_words(plain)
    if fuzz.token_set_ratio(said, _spaced_words(text)) < _SAME_TEXT:
        return
    suspects = [(names, cause) for symbol, names, cause in _LOGGED_SYMBOLS if symbol.search(text)]
    for pattern, cause in _LOGGED_NAMES:
        names = (_spaced_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)) for name in pattern.findall(text))
        suspects += [(name.replace(" ", "(?: underscore | |)"), cause) for name in dict.fromkeys(names)]
    for suspect, cause in suspects[:_MAX_SUSPECTS]:
        pattern = re.compile(rf"\b(?:{suspect})\b")
        if (found := pattern.search(said)) and not pattern.search(plain) and not _names_a_key(found):
            yield SpokenMarkup(found[0], cause)


def _names_a_key(found: re.Match[str]) -> bool:
    before = found.string[max(found.start() - _KEY_CONTEXT, 0) : found.start()]
    return bool(_KEY_BEFORE.search(before) or _KEY_AFTER.search(found.string, found.start(), found.end() + 9))


def _spaced_words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))
