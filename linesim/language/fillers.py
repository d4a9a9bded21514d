"""Recognises the words with which an agent has the caller wait, in English, Spanish and French.

A false match has the caller wait for an answer that was already given, and then blames the agent. So a filler must
end the reply, and wording that may also be a whole answer is only taken as a reason to wait a little.
"""

import re
from typing import Literal

from linesim.language.sentences import has_question_mark, sentences
from linesim.language.tokens import without_combining_marks

Wait = Literal["hold", "pause"]
"""After "hold" the agent owes more. After "pause" it may go on, or it may be waiting for the caller."""

_MAX_SENTENCE = 240

# The patterns apply to lower-case sentences with no accents, hyphens or punctuation other than commas and apostrophes.
_COURTESY = (
    r"u+[mh]+|hm+|m+|e+r+|a+h+|oh|ok(ay)?|all ?right(y)?|so|and|now|well|please|sir|ma'am|madam|sorry|^you|music"
    r"|real quick|(many )?thanks?( you)?( so much| very much)?( for (your patience|holding|waiting|bearing with me))?"
    r"|(we|i) appreciate your patience|(sorry|i apologi[sz]e|apologies) (for|about) the (wait|delay)"
    r"|(this|it) (won't|shouldn't|will not|should not) (take|be) (too )?long"
    r"|por favor|(muchas )?gracias( por (su paciencia|esperar|su espera))?|senora?|bueno|vale"
    r"|s'il (vous|te) plait|merci( beaucoup| de votre patience| d'avoir patiente)?|monsieur|madame|euh|alors"
)
_ASSENT = (
    r"right|sure( thing)?|got it|great|perfect|of course|certainly|absolutely|no problem|understood|i see"
    r"|(good|great) question|i (can|will|'d be happy to|would be happy to) (\w+ly )?(help|do)( you)?( with)? that"
    r"|claro( que si)?|por supuesto|de acuerdo|muy bien|perfecto|entendido|con gusto"
    r"|bien sur|d'accord|tres bien|parfait|entendu"
)
_ONLY_COURTESY = re.compile(rf"(?:(?:{_COURTESY})\b[, ]*)*+")
_ONLY_ASSENT = re.compile(rf"(?:(?:{_ASSENT}|{_COURTESY})\b[, ]*)*+")

_CLAUSE = r"(^|, |\b(so|and|but|ok|okay|sure|right|now|course|please|thanks|thank you|claro|bueno|alors) )"
_MOMENT = (
    r"(just |only )?(one|1|a|another|two|2|a few|a couple( of)?)( (more|quick|brief|short|little))? "
    r"(moment|second|sec|secs|minute|mo|tick|bit|while)s?( more| longer)?"
)
_MOMENTO = (
    r"(solo |tan solo )?(un|unos) (momento|momentito|segundo|segundito|instante|minuto|minutito)s?( mas)?"
)
_INSTANT = r"(juste )?(un|une|deux|quelques) (petite? )?(instant|moment|seconde|minute)s?"
_MEANWHILE = (
    r"(,? (please|por favor|s'il vous plait))?"
    r"(,? (while|whilst|as (i|we)|so (that )?(i|we) can|and (i|we|someone)"
    r"|mientras|en lo que|que (lo|le|voy)|y (pronto|en breve|su llamada)"
    r"|pendant que|le temps (que|de)|afin de|je) ?[^,]*)?"
)
# What is looked up may hold a clause of its own only after "if" or the like. Any other clause is the answer.
_OBJECT = (
    r"((?! (is|are|was|were|has|have|yes|no|we|it's|that's|there's|you're|looks|seems|es|son|tiene|est|c'est)\b)"
    r" [^, ]+)*?"
    r"( (if|whether|what|when|where|which|who|how|why|si|que|cual|cuando|quel|quelle|quand)\b[^,]*"
    r"| (we|you) have\b( (available|open|on file|for [^,]*))?)?"
)
_ADVERBS = r"((just|quickly|now|first|still|currently|go ahead and|go and|go|try to|try and) )*"
_LOOK_UP = (
    r"(double )?check(?! (you|back|in)\b)|look(?! (forward|out|after))|(take|have) a (quick |closer )?(look|peek)"
    r"|see(?! (you|to)\b)|find|search|pull|bring (\w+ ){0,3}up|fetch|retrieve|locate|think"
    r"|get (that|this|those|the|your) (info\w*|details|for you)"
)
_LOOKING_UP = (
    r"(double )?checking(?! (account|you|in)\b)|looking(?! (forward|good|great))|searching|pulling|fetching"
    r"|retrieving|bringing (\w+ ){0,3}up|working on (it|that)|(taking|having) a (quick )?look"
    r"|getting (it|that|this) (sorted|set up)|sorting (it|that|this) out"
)
_TRANSFER = (
    r"\b(transfer(ring)? (you|your call|the call)|connect(ing)? (you|your call)"
    r"|(put|putting|patch|patching) you through"
    r"|(hand|handing|pass|passing) you (over|on|to)|being (transferred|connected)"
    r"|transfiero|transferir(l[eoa]|te)|l[eoa] (comunico|paso) con|(comunicar|pasar)l[eoa] con"
    r"|(l[eoa]|te) voy a (transferir|comunicar)|vous (transfere|transferer|passe|mets en (relation|communication)))\b"
)
_BEAR = r"(bear|bare|fair|there)"  # Recognisers write it in all these ways.
_I_WILL = r"\b(let me|lemme|allow me to|i'll|i will|i'm (going to|gonna)|i am going to|i (just )?need to)"
_HOLDS = (
    rf"{_CLAUSE}{_MOMENT}( to (check|look|pull|find)[^,]*)?",
    rf"\b((give|allow) (me|us)|i('ll)? (just )?need|(this|that)('ll| will| may| might| should) (just |only )?(take|be)"
    rf"|(i|it)('ll| will) (just|only) be) {_MOMENT}( to [^,]*)?",
    rf"{_CLAUSE}(just |kindly )?(hold( on| tight| the line)?|hang on|(hang|hand|sit) tight|wait|stand by"
    rf"|{_BEAR} with (me|us)|(stay|remain|wait) on the line|continue to hold|don't hang up|do not hang up)"
    rf"( (for )?{_MOMENT})?( for the next available \w+)?",
    rf"\b(put|putting|place|placing) you on (a )?(brief |quick |short )?hold( for {_MOMENT})?",
    r"\b(be (right back|right with you)( with [^,]*)?|be (back )?with you (shortly|momentarily|soon|as soon as [^,]*"
    rf"|in {_MOMENT})|your call is (very )?important( to us)?|your call will be answered[^,]*|almost (there|done))",
    r"\b(all (of )?our \w+ are (\w+ )?(busy|assisting|helping)[^,]*|you are [^,]* in (the )?(queue|line))",
    rf"{_I_WILL} {_ADVERBS}({_LOOK_UP})\b{_OBJECT}",
    rf"\bwhile i {_ADVERBS}({_LOOK_UP})\b{_OBJECT}",
    r"\blet's (see|(take|have) a look)( here| what (i|we) [^,]*| if (i|we) [^,]*)?",
    rf"({_CLAUSE}|\b(i'm|i am) ){_ADVERBS}({_LOOKING_UP})\b{_OBJECT}",
    rf"({_I_WILL} |\b(i'm|i am|you are|you're|your call is|je|je vais|voy a|le|lo|la|te) |{_CLAUSE})"
    rf"{_ADVERBS}{_TRANSFER}[^,]*",
    rf"({_CLAUSE}|\b(espere|espera|espereme|esperame|deme|dame|permitame|permiteme|aguarde) ){_MOMENTO}",
    rf"{_CLAUSE}(por favor )?(espere|aguarde|no cuelgue|(espere|permanezca|mantengase) en (la )?linea|a ver|veamos)",
    r"\b((dejeme|dejame|permitame|permiteme|voy a) (que )?(l[oa] )?(ver|vea|mir|revis|verifi|comprob|comprueb|consult"
    rf"|busc|busqu|chec|chequ)\w*|estoy (revis|verific|comprob|consult|busc|mir)ando\w*)\b{_OBJECT}",
    r"\b((ahora( mismo)?|ya|enseguida) (l[oa] )?(reviso|verifico|compruebo|consulto|busco|miro)[^,]*"
    r"|su llamada es (muy )?importante[^,]*|(le|lo|la) atenderemos [^,]*)",
    rf"({_CLAUSE}|\b(attendez|patientez|patienter|(donnez|laissez|accordez) moi) ){_INSTANT}",
    r"\b((veuillez|merci de( bien vouloir)?) (patienter|rester en ligne)|patientez"
    r"|continuez a patienter|ne quittez pas|restez en ligne"
    r"|^voyons( voir)?|votre appel est important[^,]*|va (vous repondre|prendre votre appel)[^,]*)",
    r"\b((laissez moi|laisse moi|permettez moi de|je vais|je suis en train de) (verifier|regarder|voir|chercher"
    rf"|rechercher|consulter)|je (verifie|regarde|cherche|recherche|consulte))\b{_OBJECT}",
)
_HOLD = re.compile(rf"({'|'.join(_HOLDS)}){_MEANWHILE}(?:,? (?:{_COURTESY})\b)*+$")
_LATER = re.compile(
    r"\b(get back to|(call|ring|text|email|message|contact|update) you|let you know|follow up|later|tomorrow|tonight"
    r"|next time|when you|once you|if you('d| would)? (like|want|need|prefer)|mas tarde|manana|le (llamo|llamare|aviso)"
    r"|plus tard|demain|vous (rappelle|rappeler|recontacte))\b"
)
_DAYS = re.compile(r"\b(tomorrow|tonight|manana|demain)\b")
_AT_ONCE = re.compile(
    r"\b(let me|i'm \w+ing|moment|second|hold|deje?a?me|permitame|momento|laissez moi|instant)\b"
)
_PAUSE = re.compile(
    r"\b(let me (?!know\b)|let's (check|look|see)\b|(stay|remain) on the line"
    r"|(can|could|would|will) you (please )?(hold|hang on|wait|bear with)\b|mind (holding|waiting)"
    r"|puede esperar|pouvez vous patienter)[^,]*(, please)?$"
    rf"|\b(give me|hold on|hang on|wait) {_MOMENT}(,? please)?$|^{_MOMENT}(,? please)?$"
)
_NOTICE = re.compile(
    r"\b(record(ed|ing)|(we|to|may|will) record|monitor(ed|ing)|transcribed|quality|training|privacy|consent"
    r"|grab(ada|ado|ar|amos|ando|acion)\w*|monitor(e|iz)ada|calidad|enregistr\w+|qualite)\b"
)
_OFFER = (
    r"\b((how|what) (can|may) (i|we) (help|assist|do|direct|get)|(en que|como) (le |te )?puedo|digame"
    r"|comment (puis je|je peux)|que puis je|je vous ecoute)\b"
)
_INVITATION = re.compile(
    rf"{_OFFER}|\b(tell (me|us)|go ahead|let me know|please (say|state|enter|describe)|press \w+)\b"
)
_SALUTATION = re.compile(
    r"(hello|hi|hey|welcome|good (morning|afternoon|evening|day)|thank(s| you) for calling|you've reached|this is"
    r"|(how|what) (can|may) i (help|assist|do)|hola|buen[oa]s|bienvenid[oa]|gracias por llamar"
    r"|bonjour|bonsoir|bienvenue)\b"
)
_NAME = re.compile(r", (?!Yes|No\b)((Mrs?|Ms|Miss|Dr|Sra?) )?[A-Z][a-z]+(?<!day)$")


def wait_after(text: str) -> Wait | None:
    """Return the kind of wait that the end of a reply announces, if it announces one."""
    for sentence, is_question in reversed(_plain_sentences(text)):
        if _ONLY_COURTESY.fullmatch(sentence):
            continue
        if not is_question and _is_hold(sentence):
            return "hold"
        return "pause" if _PAUSE.search(sentence) else None
    return None


def announces_wait(text: str) -> bool:
    """Return whether a reply ends in a filler such as "one moment", so that its answer is still to come."""
    return wait_after(text) == "hold"


def is_filler(text: str) -> bool:
    """Return whether the words are only fillers and acknowledgements, and so hold no answer."""
    return all(
        _ONLY_ASSENT.fullmatch(sentence) or _is_hold(sentence) for sentence, _ in _plain_sentences(text)
    )


def announces_transfer(text: str) -> bool:
    return any(re.search(_TRANSFER, sentence) for sentence, _ in _plain_sentences(text))


def invites_caller(text: str) -> bool:
    """Return whether the last sentence asks the caller something, or tells the caller to speak."""
    return any(
        is_question or _INVITATION.search(sentence) for sentence, is_question in _plain_sentences(text)[-1:]
    )


def offers_help(text: str) -> bool:
    """Return whether the last sentence is an open offer, such as "How can I help?"."""
    return any(re.search(_OFFER, sentence) for sentence, _ in _plain_sentences(text)[-1:])


def is_notice(text: str) -> bool:
    """Return whether the first words of a call are a notice, such as that it is recorded, with no greeting yet."""
    plain = _plain_sentences(text)
    is_greeting = any(is_question or _INVITATION.search(sentence) for sentence, is_question in plain[-2:])
    return not is_greeting and any(_NOTICE.search(sentence) for sentence, _ in plain)


def opens_as_greeting(text: str) -> bool:
    return any(_SALUTATION.match(sentence) for sentence, _ in _plain_sentences(text)[:1])


def _is_hold(sentence: str) -> bool:
    """A promise to look into something later is an answer. "Let me check tomorrow's times" is no such promise."""
    timeless = _DAYS.sub("", sentence) if _AT_ONCE.search(sentence) else sentence
    return _HOLD.search(sentence) is not None and _LATER.search(timeless) is None


def _plain_sentences(text: str) -> list[tuple[str, bool]]:
    """Return each sentence in the form that the patterns expect, and whether it is a question."""
    found = []
    for each in sentences(without_combining_marks(text).replace("’", "'")):
        words = re.sub(r"\b(Mrs?|Ms|Dr|Sra?)\.", r"\1", each[-_MAX_SENTENCE:].rstrip(".!?"))
        clauses = re.sub(r"[;–—]|:\s|\s-\s", ", ", _NAME.sub("", words)).lower()
        if plain := " ".join(re.sub(r"[^\w',]", " ", clauses).split()).replace(" ,", ",").strip(", "):
            found.append((plain, has_question_mark(each)))
    return found
