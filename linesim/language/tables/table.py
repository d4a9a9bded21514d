"""What linesim must know of a language to hold a call in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from linesim.language.tokens import Locale


@dataclass(frozen=True, kw_only=True)
class Wording:
    """Regular expressions for what is said in a call. Each is a list of alternatives, and an empty one matches nothing.

    They see lower-case words with no accents and no punctuation but commas, and Devanagari in Latin letters. The
    patterns of all languages apply to every call, since an agent may change its language in any sentence. So a pattern
    must not match another language's words with another meaning.
    """

    # These see one sentence at a time, with its apostrophes.
    courtesy: str = ""
    """Words that add nothing to a sentence, such as "please"."""
    assent: str = ""
    """Words that accept a request and do not answer it, such as "of course"."""
    holds: tuple[str, ...] = ()
    """Fillers after which the agent owes an answer. One counts only where it ends the reply."""
    meanwhile: str = ""
    """Words that begin a clause after a filler, such as "while"."""
    transfer: str = ""
    later: str = ""
    """Words that make a filler a promise for after the call, such as "call you back"."""
    days: str = ""
    """The words among `later` that may also name what is being looked up, such as "tomorrow"."""
    at_once: str = ""
    """Words that show that the agent is looking now."""
    pause: str = ""
    """Endings that may be a filler or a whole reply, such as "can you hold"."""
    notice: str = ""
    """Words of a notice that the call is recorded."""
    offer: str = ""
    """An open offer of help that ends a greeting."""
    invitation: str = ""
    """Words that tell the caller to speak."""
    salutation: str = ""
    hellos: str = ""
    """Words that greet, and say nothing else."""
    asks_for_person: str = ""
    """Words that ask whether somebody has picked up, or who has, without the name that may follow."""
    introduction: str = ""
    """Words that go before the speaker's own name."""
    beyond_name: str = ""
    """Words that show that an introduction goes on to say why the speaker is calling."""
    backchannels: str = ""
    """Words with which a listener shows that it is listening."""
    wordless: str = ""
    """The backchannels that can never be an answer, such as "mm-hm"."""

    # These see a whole reply or line, with English contractions written out and a space for any other apostrophe.
    asks_again: str = ""
    invites_repeat: str = ""
    """Further words of the caller's that an agent may answer with what it has said before."""
    menu: str = ""
    acknowledgement: str = ""
    receipt: str = ""
    """The words before the name of something that the agent says it has got, such as "thanks for your"."""
    yes_or_no: str = ""
    open_question: str = ""
    """The beginning of a question that asks for information."""
    request: str = ""
    anything_else: str = ""
    how_to_help: str = ""


@dataclass(frozen=True, kw_only=True)
class CallerLines:
    """What the forms of a golden add to its script, and the patterns that find its yes and its goodbye."""

    say_again: str
    correction: str
    """It goes before a line that replaces the one before."""
    agreement: str
    """The beginning of a line that confirms."""
    closing: str
    """A line that has only these words asks for nothing."""


@dataclass(frozen=True, kw_only=True)
class LanguageTable:
    """One language: what the caller says in it, how it reads values aloud, and how an agent's wording is recognised."""

    hello: str
    voicemail: str
    voicemail_without_beep: str
    mailbox_full: str
    screener: str
    backchannel: str = "mm-hm"
    pitch_sample: str = "Well, all right."
    """The voice says this, unheard, so that a hum can have its pitch."""
    negations: frozenset[str]
    """`heard` breaks if one of these is lost or added."""
    hesitations: frozenset[str] = frozenset()
    """`heard` does not count these."""
    signs: str
    """The names of @ . - _ / and +, with commas between them."""
    letter_names: Mapping[str, str] = field(default_factory=dict)
    """What a voice must be given for a capital that it would not spell rightly."""
    cardinal: Callable[[int], str] | None = None
    """Writes a whole number in words, if num2words cannot."""
    read_notation: Callable[[str, Locale], str] = lambda text, locale: text
    """Rewrites times, dates and amounts as they are said. It may leave whole numbers in figures."""
    wording: Wording = Wording()
    caller_lines: CallerLines | None = None
