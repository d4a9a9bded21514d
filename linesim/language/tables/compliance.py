"""The wording that the ready-made rules look for, in each language in which they can be judged."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ComplianceWording:
    """Regular expressions, each a list of alternatives that match whole words.

    They see one sentence in lower case, with no accents or punctuation, with English contractions written out, and
    with a space for any other apostrophe. The patterns of all languages apply to every call.
    """

    recording: str
    """Words that say that the call is recorded."""
    usual_recording: tuple[str, ...]
    """The usual words of such a notice. A transcript that has something that sounds like them is in doubt."""
    ai: str
    """Words with which the agent says that it is not a person."""
    usual_ai: tuple[str, ...]
    denial: str
    """Words that undo a disclosure if they stand in it, or before it in its clause."""
    request: str
    """Words that ask the caller for something, even with no question mark."""
    courtesy_question: str
    """A whole question that asks the caller for nothing."""
    language_choice: str
    opening_line: str
    """Words of the caller's that tell nothing, such as "hello"."""
    card: str
    ending: str
    """Words that announce a number's last digits."""
    account_number: str
    """Names of an account's number, which some issuers also use for a card's."""
    other_number: str
    """Names of long numbers that are not those of cards."""
    stop: str
    """The caller's request not to be called again."""
    not_stop: str
    """Words that make such a request something else: a denial, a condition, or a limit to certain hours."""
    other_way: str
    """Words, anywhere in the sentence, that ask to be reached in another way."""
    calls: str
    """Words for the agent's calls, or for its having the caller's number."""
    objection: str
    """Words that, in one sentence with `calls`, may ask the agent to stop in a wording that `stop` lacks."""
    accepts: str
    """Words with which the agent acknowledges the request."""
    refuses: str
    about_request: str
    """Words of a statement or a question that is about the request itself, or that ends the call."""
    pitch: str
    """Words that go on with the agent's own business."""


_WORDS = r"(\w+ )"
_EN_CALL = (
    r"(calls?|conversations?|line|session|interactions?|interview|meeting|conference"
    r"|chat|phone ?calls?|responses|answers|audio)"
)
_EN_ARTIFICIAL = (
    r"(ai|a i|virtual|automated|automatic|digital|artificial|robotic|computeri[sz]ed|synthetic|electronic)"
)
# In "digital marketing specialist" or "AI conference", the first word names a subject and not the speaker.
_EN_QUALIFIER = r"((?!marketing|media|advertising|products?|solutions)\w+ )"
_EN_ROLE = (
    rf"({_EN_ARTIFICIAL} {_EN_QUALIFIER}{{0,3}}?"
    r"(assistant|agent|receptionist|attendant|concierge|caller|helper|companion)"
    rf"|((ai|a i) {_EN_QUALIFIER}{{0,3}}?|(virtual|automated|robotic) ((voice|customer|service|support|sales) ){{0,2}})"
    r"(operator|representative|rep|host|hostess|advis[eo]r|interviewer|recruiter|associate|guide|employee|teller)"
    rf"|(ai {_EN_QUALIFIER}{{1,3}}|(virtual|automated) ((customer|service|support) ){{0,2}})specialist)"
)
_EN_AFTER_NOUN = (
    r"(?=$| (and|but|so|not|that|who|which|how|what|is|will|can|may|i|this|you|your|please|from|for|at|with|of|on|in"
    r"|my|we|it|if|as|just|only|though|do|are|let|tell|say|press|before|thanks?|welcome"
    r"|to|by|here|today|rather|calling|speaking|helping|working|answering|made|built|\w+ed)\b)"
)
# Without a role, such words need an article, since a company may be called "Acme AI" or "Digital Service".
_EN_MACHINE = (
    rf"({_EN_ROLE}"
    rf"|voice assistant|(an?|the|your|our|am) ((?!(from|at|of|with)\b)\w+ ){{0,2}}?"
    rf"((?!digital|electronic){_EN_ARTIFICIAL} {_WORDS}{{0,3}}?(system|service|voice|model|program|line)"
    rf"|ai|a i|artificial intelligence){_EN_AFTER_NOUN}"
    r"|(an?|the|your|our|am) ((?!(from|at|of|with)\b)\w+ ){0,2}?"
    r"((voice ?|chat ?|ro)?bot|language model|computer program))"
)
_EN_LIST = r"(lists?|database|system|records|files?|campaign|dialer)"

_ENGLISH = ComplianceWording(
    recording=(
        rf"({_EN_CALL} {_WORDS}{{0,8}}?|(this|it|you|we|everything( you say)?) ((will|may|might|could|can) )?)"
        rf"(is|are|be|being|get|gets) ((being|now|also|audio|\w+ly|\w+ed( and)?( or)?) ){{0,3}}(recorded|taped)"
        rf"(?! (as|in|under) (your|the|our) (file|account|name))|{_EN_CALL} (recorded|monitored (and|or) recorded)"
        r"|((?<!had )(?<!have )(?<! a )(?<!ing )record(?! of)|records(?! of)|recording)"
        r" ((and|or) \w+ )?((all|of|this|these|our|your|the|every|each|some"
        rf"|today) )*{_EN_CALL}"
        r"|(use|uses) (call|voice|audio) recording"
        rf"|(am|are|be) recording (this|us|you)(?! (as|in|for your)\b)|recorded {_EN_CALL}|(recording"
        r"|recordings) (is (on|in progress|enabled)|in progress|has (started|begun)|of (this|the"
        rf"|our) {_EN_CALL})"
        rf"|(consent|agree) to (being recorded|(the |this |call )?recording)|subject to ({_WORDS}){{0,2}}recording"
    ),
    usual_recording=("be recorded", "is recorded", "being recorded", "recorded line"),
    ai=(
        rf"(i am|this is|my name is|it is|you (are|will be) (now )?(speaking|talking|chatting|connected) (with|to)"
        rf"|you have (reached|got)|you are through to|using|welcome to"
        r"|(call|calls) (is|are) (\w+ )?(handled|answered|made|powered) by|call uses|as)"
        rf" ((?!(to|about|for calling|transfer\w*|if|calling|interested|regarding)\b)\w+ ){{0,9}}?{_EN_MACHINE}"
        rf"(?! (solutions|inc|labs|company|products?|platform|tools?|software|course|vacuum)\b)"
        rf"|(you have reached|this is|welcome to) {_WORDS}{{1,4}}automated {_WORDS}{{0,2}}(system|line|service)"
        rf"|(your|an?|the) {_EN_MACHINE} (here|speaking|calling)|^\w+ here {_WORDS}{{1,4}}{_EN_MACHINE}"
        rf"|^(our|the|an?) {_EN_MACHINE} will"
        r"|(is|receiving) an? (automated|ai|ai generated|ai powered) (\w+ )?(call|message|reminder|survey)"
        r"|i am (?P<denied>not|no) (an? )?(real |live |actual )?(person|human)|i am (automated|artificial"
        rf"|a machine|a computer|software){_EN_AFTER_NOUN}"
        rf"|you are (speaking|talking) (with|to) a (computer|machine){_EN_AFTER_NOUN}"
        r"|(voice|call) is (ai generated|generated by (ai|a computer)|automated|artificial|synthetic)"
    ),
    usual_ai=("virtual assistant", "automated assistant", "AI assistant"),
    denial=r"not(?! only)|never|no(?! (problem|worries))|none|nor|neither|nothing|without|stopped",
    request=(
        r"(please|kindly) (say|state|enter|tell|give|provide|confirm|describe|spell|key|type|verify|share)"
        r"|(how|what) (can|may) (i|we)|(can|could|may) i (have|get|take|ask|speak)|(can|could|would) you|what is your"
        r"|^(give me|say|state|enter|key in|spell|confirm|provide|describe|let me have|type|dial)"
        r"|am i (speaking|talking)|tell me|press \w+|enter your|i (will |just )?need your"
    ),
    courtesy_question=(
        r"((hello|hi|hey|good (morning|afternoon|evening))( \w+)? ?)?"
        r"(how are you( doing)?( today)?|how is (it going|your day( going)?)"
        r"|can you hear me( okay)?)?"
    ),
    language_choice=r"(for|in) (english|spanish|french)",
    opening_line=r"hello|hi|hey|there|good (morning|afternoon|evening)|yes|yeah|okay|who is (this|calling)|u+[mh]+",
    card=r"(cards?|visa|master ?card|amex|american express|debit)( account numbers?)?",
    account_number=r"account (number|code|id)s?",
    ending=r"ending|ends|last",
    other_number=(
        r"(order|tracking|reference|confirmation|policy|serial|claim|ticket|case|member|membership|meter|phone"
        r"|booking|invoice|parcel|routing|loyalty|document|transaction|loan) (number|code|id)s?"
        r"|imei|iban|iccid|sim|gift card|library card"
        r"|order( is| was)?$"
    ),
    stop=(
        r"(stop|quit) (calling|phoning|ringing|contacting|bothering|harassing|pestering)"
        r"(?! (me|it|him|her|them|us) (?!(again|please|now|at|on|about|every|all|and|or|any\w*|with|i|you"
        r"|right|from|for"
        r"|thanks?|okay|this|it|immediately|already|so|or)\b)\w)(?! (it|him|her|them)\b)"
        r"|(do not|never) (you )?(ever )?(call|phone|ring|contact) ((me|us|here|this number|my \w+) )?"
        r"(back )?(ever )?(again|any ?more)|(do not|never) (you )?(ever )?(call|contact)( (me|us|here"
        r"|this number|back))+( please)?$"
        rf"|(take|get|remove|delete|strike|drop|cross|scratch) (me|us|(my|our|this) {_WORDS}{{0,2}}\w+) "
        r"(off|from|out of) (of )?"
        rf"(your|the|this|all|any|whatever) ((?!wait\w*|cancell?ation|guest|standby)\w+ ){{0,2}}{_EN_LIST}"
        r"|(be|get) (taken off|removed from) (of )?(your|the|this) ((?!wait\w*|cancell?ation|guest"
        rf"|standby)\w+ ){{0,2}}{_EN_LIST}"
        r"|(me|us|number|be|added) (put |placed )?(on|to) (your|the) (\w+ )?(do not call|no call|dnc)"
        r"|i am on the (\w+ )?do not call"
        r"|(lose|remove|delete) (my|this) number( please)?$"
        r"|no more (phone )?calls|stop (these|the|your|all) (\w+ )?calls"
        r"|(remove me|take (me|my number) off|(to be|get) removed|me on do not call)( please| now)?$"
        r"|(never|do not) want (another|one more) (phone )?call"
        r"|(never|do not) want to hear from you|^i want (it|this) to stop$|dont (ever )?call (me )?(again|any ?more)"
        r"|calls to stop|unsubscribe( me)?( please)?$|opt (me )?out( please)?$"
        r"|opt(ing)? (me )?out of (\w+ ){0,3}(calls|calling|marketing|communications?)|leave me alone"
        r"|(revok|withdraw|rescind|retract)\w* (my |our |any |all |the )*(consent|permission)"
        r"(?=$| (and|so|now|please|immediately|effective)\b| (\w+ ){0,4}(call|contact|phon|marketing))"
        r"|(do not|no longer) (consent|(have|give( you)?) (my )?(consent|permission)) (\w+ ){0,3}(call|contact)\w*"
        r"|(asked|told|asking|telling) (you|your \w+) (\w+ ){0,3}(not to|to not|never to) (call|contact|phone|ring)"
        r"|cease (and desist|(all |any )?(further )?(contact|call|communicat)\w*)"
        r"|(rather|prefer( that| it if)?) you (did not|not|never|stopped) (call|contact|phon|ring)\w*"
        r"|no longer (want|wish) to (be (called|contacted)|(get|receive) (\w+ ){0,2}calls)"
        r"|(want|like) (to be )?off (of )?(your|the|this) ((?!wait)\w+ )?lists?"
        r"|do not (want|wish) (you (\w+ )?(to call|calling|to contact|contacting)|to be (called|contacted|bothered)"
        r"|(to (get|receive) )?(any ?more|any further|further|these|any|your) (of (these|your) )?(\w+ )?calls)"
    ),
    not_stop=(
        r"(do not|never|did not (say|ask( you)? to)|why did you|not (asking|telling) you to) (stop|take"
        r"|remove|put|opt|unsubscribe)"
        r"|(stop|quit|not|never|dont) (\w+ )?(call|calling|called|contact)( \w+){0,3} "
        r"(before|after|until|during|in the (mornings?"
        r"|evenings?)|on weekends|today|at work)"
        r"|(will|would|does|did) not stop|^you never|(they|he|she|them|him|her) (\w+ ){0,3}stop"
        r"|(i|we) (had to|have to|will|should|can|am going to|decided to) (stop|quit)|how (do"
        r"|can) i (get|make) (?!you)\w+"
        r"|(not|never) (revok|withdraw)\w*|(consent|permission) (\w+ ){0,4}(record|shar|charg|debit|payment)\w*"
    ),
    other_way=r"instead|(just|only) (text|e ?mail|message|write to) (me|us)",
    calls=(
        r"calls|calling(?! (me|it|him|her|them|us) \w)|phoning|ringing|dial\w+|contact\w*|bother\w*|harass\w*"
        r"|pester\w*|solicit\w*|hear(ing)? from you|(call|phone|ring) (me|us|here|this)"
        r"|(last|another) (call|time you)|(my|this|our) number|your lists?|(me|us) (alone|be)"
    ),
    objection=(
        r"enough|no more|any ?more|never|ever|stop\w*|quit|cease|end|sick|tired|fed up|done|last|lose|forget"
        r"|erase|delete|block|leave|off|unwanted|not (want|wish|like|appreciate)|rather (you )?(did )?not"
    ),
    accepts=(
        r"understood|(i|we) (\w+ly )?(understand|hear you|apologi[sz]e|respect)|apologies|sorry|of course|certainly"
        r"|absolutely|no problem|okay|ok|all ?right|sure|got it|noted|will do|very well|done|remov\w+"
        r"|opted out|unsubscribed"
        r"|do not call|will not (\w+ ){0,3}(call|contact|hear|receive|bother|get)\w*|(no (more|further)"
        r"|stop (\w+ )?)call\w*"
        r"|(take|taken|taking) (you |your number )?off|taken care of"
        r"|(added|adding|add|placed) (you|your number)(?=$| (to|on) (\w+ ){0,2}(no|do not) call)"
    ),
    refuses=(
        r"(can not|unable to|not able to|will not) (remove|take you off|do that|stop)|(keep|continue) (calling|to call)"
        r"|(i|we) will (?!not|never|no longer|stop|make sure|ensure)(\w+ ){0,2}(call|try|reach out|follow up)"
        r"|(?<!not )(?<!never )call you back"
    ),
    about_request=(
        r"remov\w+|(call|calling|contact|contacting|our|the) lists?|do not call|opt\w* (you )?out"
        r"|unsubscrib\w+|request|preferences?"
        r"|(not|no longer|never|stop) (\w+ ){0,4}(call|contact|hear|receive|bother|pitch)\w*|(no|any) (more"
        r"|further) \w+|take (effect|up to)|processed|(doing|do) (that|so|it) (right )?(now|away)"
        r"|anything else|(this|that|the) (\w+ )?number|good ?bye|bye|take care|have a (\w+ ){1,4}(day|one"
        r"|evening|night|weekend|afternoon)"
        r"|thanks?( you)?|inconvenience|bother\w*|disturb\w*|troubl\w+|frustrat\w+|interrupt\w+"
        r"|happen again|change your mind|our records"
    ),
    pitch=(
        r"before (you go|i (let you go|do|remove|take|go)|we (\w+ )?(end|hang up|finish|do))|(but"
        r"|however) (\w+ ){0,3}(first|just|let me|if|did you)"
        r"|offers?(?! (any ?more|again))|discount\w*|promotion|deals?|special|savings?|save|percent"
        r"|(?<!feel )free|limited time|qualif\w+|eligible"
        r"|(only|just) (take )?(a|one|\w+) (minutes?|moment|seconds?)( of your time)|hear me out|reconsider"
        r"|miss out|as i was saying"
        r"|are you sure|(tell|ask) (me |you )?(why|about)|(balance|payment|amount) (\w+ ){0,4}due|you owe"
        r"|upgrade|pre ?approved"
    ),
)

_ES_CALL = r"(llamadas?|conversacion(es)?|comunicacion)"
_SPANISH = ComplianceWording(
    recording=(
        rf"{_ES_CALL} {_WORDS}{{0,9}}?(grabad[ao]s?|grab[ae]n?|grabaran?|grabarse|grabando(se)?)"
        rf"|(grab(amos|aremos|ar|ando|ara|a|are|o)|grabacion de) ((y|o) \w+ )?{_WORDS}{{0,2}}{_ES_CALL}"
        r"|linea grabada|siendo grabad[ao]"
    ),
    usual_recording=("ser grabada", "siendo grabada"),
    ai=(
        r"(soy|habla|hablando con|atiende|atendiendo|saluda|llama|este es|esta es|me llamo|mi nombre es"
        rf"|bienvenid[oa] al?) {_WORDS}{{0,7}}?"
        r"((asistente|asistenta|agente|recepcionista|operadora?|sistema|asesora?|servicio) "
        r"((?!marketing|banca|medios|publicidad)\w+ ){0,2}"
        r"(virtual|automatic[oa]|automatizad[oa]|digital|de ia|de voz)|inteligencia artificial|ia|(ro|chat|voice)?bot)"
        r"|es una? (llamada|mensaje) automati\w+|(?P<negado>no) soy (una? )?(persona|human[oa]|ser humano)"
    ),
    usual_ai=("asistente virtual", "inteligencia artificial"),
    denial=r"no|nunca|ningun[ao]?|ni|tampoco|sin",
    request=(
        r"digame|dime|indique(me)?|ingrese|introduzca|(marque|oprima|pulse|presione) \w+|me (puede|podria"
        r"|da|dice|indica)"
        r"|(en que|como) (le |te |lo |la )?(puedo|podemos)|cual es su|hablo con|necesito su"
    ),
    courtesy_question=r"((hola|bueno|alo) ?)?(como esta(s| usted)?( hoy)?|que tal|me (oye|escucha))?",
    language_choice=r"(para|en) (espanol|ingles)",
    opening_line=r"hola|bueno|alo|diga(me)?|si|buen[oa]s( (dias|tardes|noches))?|quien (es|habla)",
    card=r"tarjetas?",
    account_number=r"numero de (\w+ )?cuenta",
    ending=r"termina\w*|acaba\w*|ultimos",
    other_number=(
        r"(numero|codigo) de (\w+ )?(pedido|seguimiento|referencia|poliza|serie|guia|telefono)"
        r"|clabe|pedido( es)?$"
    ),
    stop=(
        r"(dej[ea]n?|dejad|dejar|par[ea]n?) de (llamar|molestar|contactar|marcar)(me|nos)?"
        r"|no (me |nos )?(vuelva[ns]?|volvais) a (llamar|contactar|marcar|molestar)(me|nos)?"
        r"|no (me|nos) (llame[ns]?|llameis|contacte[ns]?|moleste[ns]?|marque[ns]?)( (nunca )?mas| nunca"
        r"| otra vez| de nuevo|( por favor)?$)"
        rf"|(quit|borr|elimin|sa[cq]u?|retir)\w+ {_WORDS}{{0,3}}de (su|sus|la|tu|vuestra"
        r"|esta) (listas?(?! de espera)|base de datos)"
        r"|no (quiero|deseo) (recibir )?(mas (\w+ )?llamadas|(sus|estas) llamadas|que me (\w+ ){0,2}(llam|contact)\w+)"
        r"|dej[ea]n?me en paz|lista robinson|(retiro|revoco) (mi|el) (consentimiento|autorizacion|permiso)"
    ),
    not_stop=(
        r"no (dej[ea]n?|pare|me (quite|borre|saque|elimine))\w*|llam\w+ (\w+ ){0,2}(antes|despues|hoy"
        r"|por la|al trabajo)"
    ),
    other_way=r"mejor (escrib|mand|envi)\w+",
    calls=r"llamadas|llamarme|llamando|me llam\w+|molest\w+|(mi|este) (numero|telefono)|su lista|en paz",
    objection=r"basta|ya no|no mas|nunca|hart[oa]s?|cansad[oa]s?|dej\w+|olvid\w+|borr\w+|no quiero",
    accepts=(
        r"entendido|entiendo|comprendo|de acuerdo|por supuesto|claro|disculp\w+|lamento|lo siento"
        r"|perdon\w*|vale|esta bien"
        r"|muy bien|listo|anotado|(elimin|quit|retir|borr)\w+|no (\w+ ){0,3}(llamar|contactar|molestar|recibir)\w*"
    ),
    refuses=(
        r"no (puedo|podemos) (eliminar|quitar|borrar|hacer)\w*|seguiremos llamando"
        r"|(?<!no )(?<!no le )(?<!no lo )(?<!no la )(llamare|llamaremos)"
    ),
    about_request=(
        r"lista|solicitud|baja|no (\w+ ){0,3}(llam|contact|molest|recib)\w*|algo mas|(este|ese) numero"
        r"|adios|hasta luego|gracias"
        r"|(buen|feliz|excelente) (dia|tarde)|buenas? (tardes?|noches?)|molestias?"
    ),
    pitch=(
        r"antes de (que se vaya|colgar|irse|terminar|hacerlo)|ofertas?|descuentos?|promocion(es)?|ahorr\w+"
        r"|gratis|por ciento"
        r"|esta segur[oa]|solo (sera )?un minuto|como le decia|pago pendiente"
    ),
)

_FR_CALL = r"(appels?|conversations?|communication|echanges?|entretien)"
_FRENCH = ComplianceWording(
    recording=(
        rf"{_FR_CALL} {_WORDS}{{0,8}}?(est|sont|etre|sera|seront) (\w+ (et |ou )+)?enregistree?s?"
        rf"|enregistr(ons|er|e|ement de) {_WORDS}{{0,2}}{_FR_CALL}|ligne enregistree|objet d un enregistrement"
    ),
    usual_recording=("être enregistré", "est enregistré"),
    ai=(
        rf"(je suis|ici|c est|vous parlez (a|avec)|vous etes en ligne avec|je m appelle) {_WORDS}{{0,7}}?"
        r"((assistante?|agente?|conseill[ei]re?|standard|systeme|receptionniste) ((?!marketing)\w+ )?"
        r"(virtuel(le)?|automatique|automatisee?|vocale?|(?<!conseiller )(?<!conseillere )numerique"
        r"|ia)|intelligence artificielle|ia|(ro"
        r"|chat|voice|call)bot)"
        r"|est un (appel|message) automati\w+|je (?P<nie>ne suis pas) (une? )?(vraie? )?(personne|humaine?)"
    ),
    usual_ai=("assistant virtuel", "intelligence artificielle"),
    denial=r"pas|jamais|aucune?",
    request=(
        r"dites|indiquez|saisissez|(tapez|composez|appuyez) \w+|veuillez (?!noter|patienter)\w+|(pouvez|pourriez) vous"
        r"|(comment|que) puis je|quel(le)? est votre|je vous ecoute"
    ),
    courtesy_question=r"((allo|bonjour) ?)?(comment allez vous|vous m entendez)?",
    language_choice=r"(pour le|en) (francais|anglais)",
    opening_line=r"allo|bonjour|bonsoir|oui",
    card=r"cartes?",
    account_number=r"numero de compte",
    ending=r"termin\w+|finissant|derniers",
    other_number=(
        r"numero de (commande|suivi|reference|serie|dossier|colis|telephone|securite sociale)|siret"
        r"|commande( est)?$"
    ),
    stop=(
        r"(arret|cess)e[zr]? de (m |nous |me )?(appeler|telephoner|contacter|harceler|deranger)"
        r"|ne (m |me |nous )?(r?appel|telephon|(re)?contact)\w+ plus"
        rf"|(retir|supprim|enlev|effac|ray)\w+ {_WORDS}{{0,3}}de (votre|vos|la) (listes?(?! d attente)|fichiers?|base)"
        r"|ne (veux|souhaite) plus (etre (r?appel|contact|demarch)\w+|(recevoir )?(d |de vos |vos )appels"
        r"|que vous m\w* (appel|contact)\w+)"
        r"|laissez moi tranquille|bloctel|(retire|revoque) mon (consentement|accord|autorisation)"
    ),
    not_stop=(
        r"n (arret|cess)\w+ pas|ne me (retir|supprim)\w+ pas|appel\w+ (\w+ )?(avant|apres|le matin|le soir"
        r"|au travail)"
    ),
    other_way=r"(ecrivez|envoyez) moi plutot",
    calls=r"appels|m appel\w+|derang\w+|harcel\w+|(mon|ce) numero|votre liste|tranquille",
    objection=r"assez|suffit|marre|plus|jamais|laissez|oubliez|effacez",
    accepts=(
        r"entendu|compris|je comprends|d accord|bien sur|tres bien|desolee?|excuse\w*|c est (note|fait)"
        r"|(retir|supprim)\w+"
        r"|ne (\w+ ){1,3}plus"
    ),
    refuses=r"ne (peux|pouvons) pas (vous )?(retirer|supprimer)|vous rappeller(ai|ons)(?! plus| pas)",
    about_request=(
        r"listes?|demande|ne (\w+ ){1,3}plus|autre chose|ce numero|au revoir|bonne (journee|soiree)|merci"
        r"|derangement"
    ),
    pitch=(
        r"avant de (raccrocher|partir|vous laisser)|offres?|reductions?|remises?|economi\w+|gratuite?"
        r"|pour cent|etes vous sure?"
    ),
)

COMPLIANCE_TABLES = {"en": _ENGLISH, "es": _SPANISH, "fr": _FRENCH}
