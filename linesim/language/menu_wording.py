"""Recognises what a menu's labels and replies mean: a choice that commits to something, a way back, a refused key.

Labels are as `read_menu` gives them.
"""

import re

from linesim.language.fillers import announces_transfer
from linesim.language.sentences import plain_words, sentences

_COMMITTING_VERB = re.compile(
    r"\b(pay|make an? (\w+ ){0,3}payment|place|buy|purchase|order|charge|donate|transfer|send|submit|withdraw"
    r"|close|cancel|delete|erase|remove|discard|stop|end your|terminate|disconnect your|block|freeze|lock"
    r"|deposit|redeem|unlock|suspend|activate|replace|dispute|set up|use (the|this|that|your) (\w+ )?(card|account)"
    r"|deactivate|enable|disable|turn (on|off)|reset|change|update|switch|upgrade|add|save|keep"
    r"|book|reserve|schedule|reschedule|renew|refill|request|receive|report|enrol+|register|sign|join|subscribe|opt"
    r"|(re ?)?record|leave a|forward|call this|reject|decline|kick|eject"
    r"|pagar|comprar|cancelar|cerrar|borrar|eliminar|enviar|transferir|bloquear|cambiar|guardar|grabar|surtir"
    r"|payer|acheter|annuler|fermer|effacer|supprimer|envoyer|bloquer|changer|modifier|sauvegarder|enregistrer)"
    r"(d|ed|led|ped)?\b"
)
_ALWAYS_COMMITS = re.compile(
    r"\b(confirm\w*|accept\w*|acept\w*|agree|consent|approve|authori[sz]e|proceed|continue(?! in )|yes|correct"
    r"|(that|this) is right|unsubscribe|do not call|call ?back|call you back|go ahead|ok(ay)?|if so"
    r"|auto ?pay|go paperless|(mailed|e ?mailed|texted|sent) to you"
    r"|emergenc\w+|urgen\w+|911|smell (of )?gas|gas (leak|odou?r|smell)|carbon monoxide|downed|life threatening"
    r"|danger\w*|overdose|poison\w*|suicid\w+|crisis|ambulance|chest pains?)\b"
    r"|^para si$|\boui\b"
)
_INTENDS = re.compile(
    r"\b(about to|will( now)?( be)?|(would you like|do you (want|wish)|sure (that )?you (want|wish)) to) (?!record)"
)
_NOUN_AFTER = re.compile(r"\b(an?|the|your|my|existing|recent|new|of|on|about|for|last) $")
_ONLY_INFORMS = re.compile(r"(for|to (hear|listen|check|learn|find out|ask|track|speak|talk))\b")
_NAVIGATES = re.compile(
    r"\b(repeat\w*|again|replay|(main|previous|last|prior) menu|go back|start over|return to"
    r"|(these|the) (options|choices)|slow down|speed up|more slowly|volume"
    r"|for help$|repetir|de nuevo|nuevamente|menu (principal|anterior|precedent)|regresar|volver|repeter|reecouter)"
)
_LANGUAGE = re.compile(r"\b(english|spanish|french|espanol|ingles|francais|anglais)\b")
_LEAVES = re.compile(r"\b(exit|quit|hang up|end (the|this|your) call|finished|done|salir|terminar|quitter)\b")
_PERSON = re.compile(
    r"\b(operator|representative|agent|person|human|someone|somebody|receptionist|reception|front desk|advis[eo]r"
    r"|associate|banker|staff|customer (service|care)|operadora?|representante|telephoniste)\b"
)
_ANYTHING_ELSE = re.compile(
    r"\b((any|every|some)thing else|(all|any|for) other|otherwise|general (in|en)quir)"
)
_AFFIRMS = re.compile(r"(?<!not )\b(yes|correct|right|confirm|continue(?! in )|proceed|accept)\b")
_DENIES = re.compile(r"\b(no|not|incorrect|wrong|re ?enter)\b")
_CHOICE = r"(option|choice|selection|entry|key|extension|response|input)"
_REFUSES_KEY = re.compile(
    rf"\b((invalid|not an? (valid|available|recogni[sz]ed)|unrecogni[sz]ed|incorrect) {_CHOICE}"
    r"|(that|this|it|\d) (is|was) not (an option|one of (the|our|your) (options|choices))"
    r"|^(sorry )?invalid(?= please|$)"
    r"|(?<!if an )(application|system|internal) error|(?<!if )an error (has )?occurred"
    rf"|{_CHOICE} (you \w+ )?(is|was) (invalid|not valid|not recogni[sz]ed|(currently )?(not |un)available)"
    r"|not recogni[sz]e (that|your)|(number|extension)( you (have )?\w+)? is not in service"
    r"|can not be completed as dial+ed"
    r"|opcion (invalida|no (es )?valida)|(choix|option) (invalide|non valide))\b"
)
# "We have not received any reports" and "if you did not get your pass" are about something other than the key.
_MISSED_KEY = re.compile(
    r"(?<!you )\b((did|have|could) not (quite )?(get|catch|hear|received?|understand)|do not understand)\b"
    rf"(?! (an?|any|your|the) (?!(valid )?({_CHOICE}|answer|reply|request|pin|number)))"
)
_WHILE_WAITING = re.compile(r"\b(instead|leave a|call ?back|call you back|hold(ing)?|wait(ing)?)\b")
_HANDS_OVER = re.compile(
    r"\b(try that extension|transferring|(next|first) available|call will be (answered|transferred)"
    r"|will be (right )?with you|(hold|wait) for (an?|the) \w+|(lo|la|le) (transfiero|comunico)"
    r"|(let me|while i|i will) (get|find) (you )?(someone|somebody)"
    r"|all (of )?our \w+( \w+)? are (currently )?(busy|helping|assisting|serving))\b"
)
_CONDITION = re.compile(r"^to\b|\b(so|if|before|in order|can|could|unable|not|would|choose|select|press)\b")
# A recogniser may run this into the next sentence, as in "Transferring you now to go back, press star".
_OPENS_WITH_TRANSFER = re.compile(
    r"((ok(ay)?|one moment|please|hold|wait|thank you),? )*(transferring|connecting|while (i|we))\b"
)
_OPENING_WORDS = 16


def committing_words(label: str) -> str | None:
    """Return the words that show that a choice may do something, and not only lead to words or another menu."""
    if found := _ALWAYS_COMMITS.search(label):
        return found[0]
    for found in _COMMITTING_VERB.finditer(label):
        before = label[: found.start()]
        is_second_verb = before.endswith((" and ", " or ", " to ")) and not before.endswith("how to ")
        if is_second_verb or not (_ONLY_INFORMS.match(label) or _NOUN_AFTER.search(before)):
            return found[0]
    return None


def announced_action(introduction: str) -> str | None:
    """Return the verb of what a menu says will happen, as in "You are about to cancel" or "Do you want to buy it?"."""
    verbs = (_COMMITTING_VERB.match(introduction, found.end()) for found in _INTENDS.finditer(introduction))
    return next((verb[0] for verb in verbs if verb), None)


def navigates(label: str) -> bool:
    """Return whether the choice plays a menu again, perhaps louder or slower, or goes back to an earlier one."""
    return _NAVIGATES.search(label) is not None


def language_named(label: str) -> str | None:
    return found[0] if (found := _LANGUAGE.search(label)) else None


def ends_call(label: str) -> bool:
    return _LEAVES.search(label) is not None


def names_person(words: str) -> bool:
    return _PERSON.search(words) is not None


def is_way_out(label: str) -> bool:
    return navigates(label) or ends_call(label) or names_person(label)


def is_offered_on_hold(label: str) -> bool:
    """Return whether the choice is one that a queue offers to a caller who is waiting for a person."""
    return navigates(label) or ends_call(label) or _WHILE_WAITING.search(label) is not None


def is_anything_else(label: str) -> bool:
    return _ANYTHING_ELSE.search(label) is not None


def affirms(label: str) -> bool:
    return _AFFIRMS.search(label) is not None and not denies(label)


def denies(label: str) -> bool:
    return _DENIES.search(label) is not None


def refusal_of_key(reply: str) -> str | None:
    """Return the words, such as "invalid option", with which a reply begins by refusing the key."""
    return found[0] if (found := _REFUSES_KEY.search(_opening(reply))) else None


def missed_key(reply: str) -> bool:
    return _MISSED_KEY.search(_opening(reply)) is not None


def hands_over(reply: str) -> bool:
    """Return whether a transfer is announced. "So that we can connect you, choose a department" announces none."""
    return any(
        (announces_transfer(each) or _HANDS_OVER.search(plain))
        and (_OPENS_WITH_TRANSFER.match(plain) or not _CONDITION.search(plain))
        for each in sentences(reply)
        for plain in [plain_words(each)]
    )


def _opening(reply: str) -> str:
    return " ".join(plain_words(reply[:500]).replace(",", "").split()[:_OPENING_WORDS])
