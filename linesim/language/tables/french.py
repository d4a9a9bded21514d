"""The table of French."""

from linesim.language.tables.table import CallerLines, LanguageTable, Wording
from linesim.language.tokens import word_set

_CLAUSE = r"(^|, |\b(ok|alors) )"
_INSTANT = r"(juste )?(un|une|deux|quelques) (petite? )?(instant|moment|seconde|minute)s?"
_OBJECT = r"((?! (est|c'est)\b) [^, ]+)*?( (si|que|quel|quelle|quand)\b[^,]*)?"
_TRANSFER = r"\bvous (transfere|transferer|passe|mets en (relation|communication))\b"

_WORDING = Wording(
    courtesy=(
        r"s'il (vous|te) plait|merci( beaucoup| de votre patience| d'avoir patiente)?|monsieur|madame|euh|alors"
    ),
    assent=r"bien sur|d'accord|tres bien|parfait|entendu",
    holds=(
        rf"(\b(je|je vais) |{_CLAUSE}){_TRANSFER}[^,]*",
        rf"({_CLAUSE}|\b(attendez|patientez|patienter|(donnez|laissez|accordez) moi) ){_INSTANT}",
        r"\b((veuillez|merci de( bien vouloir)?) (patienter|rester en ligne)|patientez"
        r"|continuez a patienter|ne quittez pas|restez en ligne"
        r"|^voyons( voir)?|votre appel est important[^,]*|va (vous repondre|prendre votre appel)[^,]*)",
        r"\b((laissez moi|laisse moi|permettez moi de|je vais|je suis en train de) (verifier|regarder|voir|chercher"
        rf"|rechercher|consulter)|je (verifie|regarde|cherche|recherche|consulte))\b{_OBJECT}",
    ),
    meanwhile=r"(s'il vous plait,? )?(pendant que|le temps (que|de)|afin de|je)",
    transfer=_TRANSFER,
    later=r"plus tard|demain|vous (rappelle|rappeler|recontacte)",
    days=r"demain",
    at_once=r"laissez moi|instant",
    pause=r"\bpouvez vous patienter[^,]*$",
    notice=r"enregistr\w+|qualite",
    offer=r"comment (puis je|je peux)|que puis je|je vous ecoute",
    hellos=r"bonjour|bonsoir",
    asks_for_person=r"vous m entendez|(vous etes|etes vous) (la|bien)|quelqu un|(puis je|je) parler? (bien )?a",
    introduction=r"ici|je m appelle",
    beyond_name=r"est|sont|avez|pour|que|concernant|au sujet|a propos|rappel",
    salutation=r"bonjour|bonsoir|bienvenue",
    backchannels=r"oui|ouais|d'accord|je vois",
    asks_again=r"\b(vous repeter|pas (bien )?(compris|entendu))\b",
    invites_repeat=r"\b(repet\w+|encore|redire|deux fois|lentement)\b|^(comment|quoi|allo)$",
    menu=r"appuyez|tapez|composez|faites le",
    acknowledgement=r"merci|d accord|tres bien|parfait|entendu|bien sur",
    receipt=r"merci pour (votre|le|la)|(j ai|nous avons)( bien)?( recu| note)? (votre|le|la)",
    yes_or_no=r"si|oui|non",
    open_question=r"(et )?(que|quel(le)?s?|quand|ou|qui|pourquoi|combien|comment|a quelle)",
    request=r"je (voudrais|veux|souhaite)|j aimerais|dites moi",
    anything_else=r"\b(autre chose|ce sera tout)\b",
    how_to_help=r"vous aider",
)

FRENCH = LanguageTable(
    hello="Allô ?",
    voicemail="Votre correspondant n'est pas disponible. Veuillez laisser un message après le bip.",
    voicemail_without_beep="Votre correspondant n'est pas disponible. Veuillez laisser un message.",
    mailbox_full="La messagerie de votre correspondant est pleine. Au revoir.",
    screener="Votre correspondant filtre ses appels. Veuillez indiquer votre nom et le motif de votre appel.",
    negations=word_set("non pas jamais"),
    hesitations=word_set("euh"),
    signs="arobase,point,tiret,tiret bas,slash,plus",
    wording=_WORDING,
    caller_lines=CallerLines(
        say_again="Pardon, pouvez-vous répéter, s'il vous plaît ?",
        correction="Pardon, j'ai fait une erreur.",
        agreement=r"oui|exactement|d accord|c est (bien )?(ca|exact|correct)",
        closing=r"non|parfait|merci|beaucoup|au revoir|(c est|ce sera) tout",
    ),
)
