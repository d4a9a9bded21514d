"""Recognises requests to repeat, acknowledgements, menus and questions, in English, Spanish and French."""

import re

from linesim.language.tokens import without_combining_marks
from linesim.language.words import words

_ASKS_AGAIN = re.compile(
    r"\b(pardon|come again|1 more time|once more|(you|please) repeat|say (that |it |this )?again|what was that"
    r"|(did|could|can) not (quite )?(catch|get|hear|understand)|missed that|trouble (hearing|understanding)"
    r"|breaking up|(puede|podria|puedes|podrias) repetir\w*|no (le |lo |te )?(entendi|escuche|he entendido)"
    r"|vous repeter|pas (bien )?(compris|entendu))\b"
    r"|^(i am )?(sorry|excuse me)( (how|what|which|when|where|who|was that|did you say)\b|$)"
)
_INVITES_REPEAT = re.compile(
    r"\b(repeat|again|twice|slow(er|ly)|louder|did you (just )?say|you said|read (\w+ ){0,4}back|are you (still )?there"
    r"|hear me|rep[ie]t\w+|otra vez|de nuevo|dos veces|despacio|encore|redire|deux fois|lentement|wiederhol\w+"
    r"|noch ?(ein)?mal)\b|^(what|huh|eh|hello|como|perdon|que|hola|comment|quoi|allo)$"
)
_MENU = re.compile(r"\b(press|dial|marque|oprima|pulse|presione|appuyez|tapez|composez|faites le|drucken)\b")
_CLOSING = re.compile(
    r"\b((anything|something|what) else|any other|is that (all|everything|it)|will that be all|what next|what is next"
    r"|algo mas|que mas|otra cosa|es todo|autre chose|ce sera tout)\b"
)
_OPENING = re.compile(
    r"\b((can|may) (i|we) (help|assist|do for)|would you like( to do)?$|(puedo|podemos) ayudar\w*|vous aider)"
)
_ACKNOWLEDGEMENT = re.compile(
    r"\b(ok(ay)?|all right|alright|right|sure|got (it|that)|great|good|perfect|thanks?|understood|i see|of course"
    r"|certainly|absolutely|no problem|will do|noted|note|added|saved|updated|recorded|removed|done"
    r"|go (on|ahead)|continue|m+ ?h?m+|uh huh"
    r"|vale|claro|gracias|de acuerdo|muy bien|perfecto|entendido|anotado|listo|merci|d accord|tres bien"
    r"|parfait|entendu|bien sur)\b"
)
_YES_OR_NO = re.compile(
    r"(yes|yeah|yep|no|nope|si|oui|non|we do( not)?$|it is( not)?$|that is (right|correct))\b"
)
_LONGEST_ACKNOWLEDGEMENT, _LONGEST_YES_OR_NO, _SHORT_REPLY = 9, 5, 3
_OPEN_QUESTION = re.compile(
    r"((and|so|ok|okay|y|et) )?(what(?! about)|when|where|who|why|which|how(?! about)|que|cuando|donde|quien|cual"
    r"|cuanto|como|a que|quel(le)?s?|quand|ou|qui|pourquoi|combien|comment|a quelle)\b"
)


def asks_again(reply: str) -> bool:
    """Return whether the words ask the other party to repeat."""
    return _ASKS_AGAIN.search(plain_words(reply)) is not None


def invites_repeat(line: str) -> bool:
    """Return whether an agent may rightly answer this line of the caller's with what it has said before."""
    return asks_again(line) or _INVITES_REPEAT.search(plain_words(line)) is not None


def offers_menu(reply: str) -> bool:
    return _MENU.search(plain_words(reply)) is not None


def only_acknowledges(reply: str) -> bool:
    """Return whether each sentence is a short acknowledgement, a short yes or no, or a closing question."""
    return all(map(_acknowledges, _sentences(reply)))


def asks_for_detail(reply: str) -> bool:
    """Return whether the reply ends in a question that is narrower than "How can I help?" or "Anything else?"."""
    return any(
        last.endswith("?") and not any(each.search(plain_words(last)) for each in (_OPENING, _CLOSING))
        for last in _sentences(reply)[-1:]
    )


def is_open_question(line: str) -> bool:
    """Return whether the line asks for information, which neither an acknowledgement nor a yes can give."""
    return any(_OPEN_QUESTION.match(plain_words(each)) for each in _sentences(line) if each.endswith("?"))


def plain_words(text: str) -> str:
    """Return the words in lower case, with no accents or punctuation, and with numbers as figures."""
    return without_combining_marks(" ".join(word.text for word in words(text)))


def _acknowledges(sentence: str) -> bool:
    said = plain_words(sentence)
    count = len(said.split())
    if _CLOSING.search(said):
        return True
    if sentence.endswith("?"):
        return False
    if _YES_OR_NO.match(said) and count <= _LONGEST_YES_OR_NO:
        return True
    return count <= (_LONGEST_ACKNOWLEDGEMENT if _ACKNOWLEDGEMENT.search(said) else _SHORT_REPLY)


def _sentences(text: str) -> list[str]:
    return [each.strip() for each in re.findall(r"[^.?!]+[.?!]*", text) if each.strip()]
