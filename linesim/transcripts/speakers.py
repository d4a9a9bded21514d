"""Decides from a transcript's labels which speaker is the caller, and refuses to guess."""

import re
from collections.abc import Sequence
from dataclasses import replace

from linesim.errors import LinesimError
from linesim.language.tokens import without_combining_marks
from linesim.transcripts.utterance import Side, Utterance

CALLER_WORDS = frozenset(
    """user caller customer cust client patient human guest member lead prospect contact passenger tenant borrower
    holder cardholder debtor candidate visitor buyer shopper subscriber policyholder consumer resident applicant
    usuario usuaria cliente clienta paciente llamante contacto pasajero pasajera huesped humano
    utilisateur utilisatrice appelant kunde kundin anrufer anruferin nutzer utente""".split()  # noqa: SIM905
) | {without_combining_marks(word) for word in ("ग्राहक", "कॉलर", "मरीज")}
AGENT_WORDS = frozenset(
    """agent assistant ai bot chatbot voicebot model gpt ivr operator receptionist reception rep representative csr
    support service care desk advisor adviser dispatcher supervisor concierge staff associate
    agente asistente ia operador operadora recepcionista recepcion asesor asesora representante ejecutivo ejecutiva
    soporte conseiller conseillere operateur assistente atendente operatore assistent mitarbeiter""".split()  # noqa: SIM905
) | {without_combining_marks(word) for word in ("एजेंट", "सहायक")}
_NOT_SPEECH = re.compile(
    r"(system|sistema|developer)( (prompt|message|note|event))?|(tool|function)s?( ?(call|result"
    r"|output|response|use)s?){0,2}"
    r"( \w+)?|(agent|assistant|ai) (tool|function|action|thought)( \w+)?|events?|debug|info|log"
    r"|narrator|node transition"
)
_SHOWN_CHARACTERS, _SHOWN_SPEAKERS = 70, 12


class UnknownCaller(LinesimError):
    """The labels do not show which speaker is the caller."""

    def __init__(
        self, first_words: dict[str, str], problem: str = "It is not clear who the caller is."
    ) -> None:
        self.problem = problem
        self.first_words = {
            _shown(speaker): _shown(words) for speaker, words in list(first_words.items())[:_SHOWN_SPEAKERS]
        }
        """Each speaker's first words, in a form that is safe to print."""
        listed = "".join(f"\n  {speaker}: {words}" for speaker, words in self.first_words.items())
        super().__init__(f"{problem} Give --caller NAME, with one of these names:{listed}")


def label_words(label: str) -> list[str]:
    """Return a label's words in lower case and without accents. A number is a word of its own."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", label.replace("A.I.", "AI"))
    return re.findall(r"[^\s_().,:/\[\]#*'\"-]+", without_combining_marks(spaced).casefold())


def side_of(label: str) -> Side | None:
    """Return the side that a label names. "Customer service" is the agent, and "Caller (AI)" is the caller."""
    for part in (label.partition("(")[0], label):
        words = set(label_words(part))
        if words & AGENT_WORDS:
            return "agent"
        if words & CALLER_WORDS:
            return "caller"
    return None


def is_speaker(label: str) -> bool:
    """It is False for the label of a system message, a tool call or the like, which nobody said."""
    return _NOT_SPEECH.fullmatch(" ".join(label_words(label.partition("(")[0]))) is None


def assign_sides(utterances: Sequence[Utterance], caller: str | None = None) -> list[Utterance]:
    """Replace each label with "caller" or "agent". `caller` is a label, or several with commas between them."""
    callers = caller_labels(utterances, caller)
    return [replace(each, speaker="caller" if each.speaker in callers else "agent") for each in utterances]


def caller_labels(utterances: Sequence[Utterance], caller: str | None = None) -> list[str]:
    """Return the labels under which the caller speaks, or raise `UnknownCaller`."""
    first_words: dict[str, str] = {}
    for each in utterances:
        first_words.setdefault(each.speaker, each.text)
    if caller is not None:
        return _named(caller, first_words) or [
            label for name in caller.split(",") for label in _named(name, first_words, required=True)
        ]
    callers, agents, others = (
        [label for label in first_words if side_of(label) == side] for side in ("caller", "agent", None)
    )
    # An unnamed third speaker may be the caller under another name, and "Caller" may be who rang a "Customer".
    if callers and _are_one_person(callers) and not (others and agents):
        return callers
    if (
        callers
        and agents
        and not others
        and {label.casefold() for label in callers} <= CALLER_WORDS - {"human"}
    ):
        return callers
    if not callers and agents and len({tuple(label_words(label)) for label in others}) == 1:
        return others
    if not callers and not others and len({tuple(label_words(label)) for label in agents}) <= 1:
        return []
    raise UnknownCaller(first_words)


def _are_one_person(labels: Sequence[str]) -> bool:
    """ "Customer" and "Customer (James)" are one person, but "User 1" and "User 2" are not."""
    words = [set(label_words(label)) for label in labels]
    return all(each <= max(words, key=len) for each in words) and not (
        len({frozenset(filter(str.isdigit, each)) for each in words}) > 1
    )


def _named(name: str, first_words: dict[str, str], *, required: bool = False) -> list[str]:
    """Return the labels that are this name, or else those of the one speaker whose label has it."""
    wanted = label_words(name)
    found = [label for label in first_words if label_words(label) == wanted]
    if not found and wanted:
        found = [label for label in first_words if set(wanted) <= set(label_words(label))]
        found = found if found and _are_one_person(found) else []
    if required and not found:
        raise UnknownCaller(first_words, f'"{_shown(name)}" is not the name of one speaker.')
    return found


def _shown(text: str) -> str:
    plain = "".join(filter(str.isprintable, " ".join(text.split())))
    return plain if len(plain) <= _SHOWN_CHARACTERS else f"{plain[: _SHOWN_CHARACTERS - 3]}..."
