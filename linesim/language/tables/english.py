"""The table of English. Its numbers, dates and amounts are read aloud by `linesim.language.spoken`."""

from linesim.language.tables.table import CallerLines, LanguageTable, Wording
from linesim.language.tokens import word_set

_CLAUSE = r"(^|, |\b(so|and|but|ok|okay|sure|right|now|course|please|thanks|thank you) )"
_MOMENT = (
    r"(just |only )?(one|1|a|another|two|2|a few|a couple( of)?)( (more|quick|brief|short|little))? "
    r"(moment|second|sec|secs|minute|mo|tick|bit|while)s?( more| longer)?"
)
# What is looked up may hold a clause of its own only after "if" or the like. Any other clause is the answer.
_OBJECT = (
    r"((?! (is|are|was|were|has|have|yes|no|we|it's|that's|there's|you're|looks|seems)\b) [^, ]+)*?"
    r"( (if|whether|what|when|where|which|who|how|why)\b[^,]*"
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
    r"|(hand|handing|pass|passing) you (over|on|to)|being (transferred|connected))\b"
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
    rf"({_I_WILL} |\b(i'm|i am|you are|you're|your call is) |{_CLAUSE})"
    rf"{_ADVERBS}{_TRANSFER}[^,]*",
)
_WORDLESS = r"m+ ?h+m+|m{2,}|hm+|uh ?huh|u+[mh]+|aha"

_WORDING = Wording(
    courtesy=(
        r"u+[mh]+|hm+|m+|e+r+|a+h+|oh|ok(ay)?|all ?right(y)?|so|and|now|well|please|sir|ma'am|madam|sorry|^you|music"
        r"|real quick|(many )?thanks?( you)?( so much| very much)?"
        r"( for (your patience|holding|waiting|bearing with me))?"
        r"|(we|i) appreciate your patience|(sorry|i apologi[sz]e|apologies) (for|about) the (wait|delay)"
        r"|(this|it) (won't|shouldn't|will not|should not) (take|be) (too )?long"
    ),
    assent=(
        r"right|sure( thing)?|got it|great|perfect|of course|certainly|absolutely|no problem|understood|i see"
        r"|(good|great) question|i (can|will|'d be happy to|would be happy to) (\w+ly )?(help|do)( you)?( with)? that"
    ),
    holds=_HOLDS,
    meanwhile=r"(please,? )?(while|whilst|as (i|we)|so (that )?(i|we) can|and (i|we|someone))",
    transfer=_TRANSFER,
    later=(
        r"get back to|(call|ring|text|email|message|contact|update) you|let you know|follow up|later|tomorrow|tonight"
        r"|next time|when you|once you|if you('d| would)? (like|want|need|prefer)"
    ),
    days=r"tomorrow|tonight",
    at_once=r"let me|i'm \w+ing|moment|second|hold",
    pause=(
        r"\b(let me (?!know\b)|let's (check|look|see)\b|(stay|remain) on the line"
        r"|(can|could|would|will) you (please )?(hold|hang on|wait|bear with)\b|mind (holding|waiting))"
        rf"[^,]*(, please)?$|\b(give me|hold on|hang on|wait) {_MOMENT}(,? please)?$|^{_MOMENT}(,? please)?$"
    ),
    notice=r"record(ed|ing)|(we|to|may|will) record|monitor(ed|ing)|transcribed|quality|training|privacy|consent",
    offer=r"(how|what) (can|may) (i|we) (help|assist|do|direct|get)",
    invitation=r"tell (me|us)|go ahead|let me know|please (say|state|enter|describe)|press \w+",
    hellos=r"hello|hi|hey|good (morning|afternoon|evening|day)",
    asks_for_person=(
        r"(are you|is (any|some)(one|body)|any(one|body)) (still )?(there|home)|can you hear me|who is this"
        r"|is (this|that)|have i reached|(who )?am i (speaking|talking) (with|to)|is \w+( \w+)? (there|available|home)"
        r"|(may|can|could) i (please )?(speak|talk) (with|to)"
    ),
    introduction=r"this is|it is|my name is",
    beyond_name=r"is|are|was|were|ha(s|ve)|to|that|about|regarding|because|reminder|attempt|notice|overdue|due|ready",
    salutation=(
        r"hello|hi|hey|welcome|good (morning|afternoon|evening|day)|thank(s| you) for calling|you've reached|this is"
        r"|(how|what) (can|may) i (help|assist|do)"
    ),
    backchannels=rf"{_WORDLESS}|oh|ah|ok(ay)?|yeah|yes|yep|all? ?right|right|sure|i see|got it",
    wordless=_WORDLESS,
    asks_again=(
        r"\b(pardon|come again|(one|1) more time|once more|(you|please) repeat|say (that |it |this )?again"
        r"|what was that"
        r"|(did|could|can) not (quite )?(catch|get|hear|understand)|missed that|trouble (hearing|understanding)"
        r"|breaking up)\b"
        r"|^(i am )?(sorry|excuse me)( (how|what|which|when|where|who|was that|did you say)\b|$)"
    ),
    invites_repeat=(
        r"\b(repeat|again|twice|slow(er|ly)|louder|did you (just )?say|you said|read (\w+ ){0,4}back"
        r"|are you (still )?there|hear me)\b|^(what|huh|eh|hello)$"
    ),
    menu=r"press|dial",
    acknowledgement=(
        r"ok(ay)?|all right|alright|right|sure|got (it|that)|great|good|perfect|thanks?|understood|i see|of course"
        r"|certainly|absolutely|no problem|will do|noted|note|added|saved|updated|recorded|removed|done"
        r"|go (on|ahead)|continue|m+ ?h?m+|uh huh"
    ),
    receipt=(
        r"(thank(s| you)( very much| so much)? for( \w+ing( me| us)?)?"
        r"|(?<!may )(?<!can )(?<!could )(?<!do )(?<!did )(i|we)( now| already| just)?( have| have got| have now)?"
        r" (have|got|received|found|verified|confirmed|noted|saved|updated|recorded)|(?<!you )(?<!not )got)"
        r" (your|the|that)( (?!and |but |what |please |now |so )\w+){0,2}"
    ),
    yes_or_no=r"yes|yeah|yep|no|nope|we do( not)?$|it is( not)?$|that is (right|correct)",
    open_question=r"((and|so|ok|okay) )?(what(?! about)|when|where|who|why|which|how(?! about))",
    request=r"(i|we) (would like|want|need) (to|you)|tell me|let me|(can|could|would) you|(can|could|may) (i|we)",
    anything_else=(
        r"(?<!\bor )(?<!\bfor )\b(anything|something) (else|more|further)\b"
        r"|\b(will|would|is) that (be )?(all|everything|it)( for \w+| today)?$"
        r"|\b(what|how) else\b|\bany (other|more|further) (questions?|requests?)\b|\bwhat (is )?next\b"
    ),
    how_to_help=(
        r"^(can|may) (i|we) (help|assist)( you)?( today)?$"
        r"|how (can|may|could|might) (i|we) (help|assist|be of|direct)|what (can|may) (i|we) (do|help|assist)"
        r"|what (do you need|would you like)( help| to do|$)|how i can help|what you need"
        r"|^go ahead(,| please| whenever|$)|, go ahead$"
    ),
)

ENGLISH = LanguageTable(
    hello="Hello?",
    voicemail="The person you are calling is not available. Please leave a message after the tone.",
    voicemail_without_beep="The person you are calling is not available. Please leave a message.",
    mailbox_full="The mailbox is full, and cannot accept any messages at this time. Goodbye.",
    screener="The person you are calling is screening their calls. Please say your name, and why you are calling.",
    negations=word_set("no not never nope"),
    hesitations=word_set("um umm uh uhh er erm hmm hm mm ah oh"),
    signs="at,dot,dash,underscore,slash,plus",
    wording=_WORDING,
    caller_lines=CallerLines(
        say_again="Sorry, could you say that again, please?",
        correction="Sorry, I made a mistake.",
        agreement=r"yes|yeah|yep|correct|sure|go ahead|please do|i confirm"
        r"|(that is|that sounds|sounds) (right|correct|good|fine)",
        closing=r"no|nope|ok|okay|great|perfect|thanks|thank you|very much|good ?bye|bye"
        r"|nothing else|that (is|will be) (all|it|everything)",
    ),
)
