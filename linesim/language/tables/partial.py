"""The tables of languages that the caller can speak, but in which it does not recognise an agent's fillers."""

from linesim.language.tables.table import LanguageTable, Wording
from linesim.language.tokens import word_set

DUTCH = LanguageTable(
    hello="Hallo?",
    voicemail="De persoon die u belt is niet bereikbaar. Spreek een bericht in na de toon.",
    negations=word_set("nee niet geen nooit"),
    signs="apenstaartje,punt,streepje,laag streepje,slash,plus",
)

GERMAN = LanguageTable(
    hello="Hallo?",
    voicemail="Der Teilnehmer ist nicht erreichbar. Bitte hinterlassen Sie eine Nachricht nach dem Signalton.",
    negations=word_set("nein nicht kein keine keinen nie"),
    signs="ät,Punkt,Bindestrich,Unterstrich,Schrägstrich,plus",
    wording=Wording(invites_repeat=r"\b(wiederhol\w+|noch ?(ein)?mal)\b", menu=r"drucken"),
)

ITALIAN = LanguageTable(
    hello="Pronto?",
    voicemail="La persona chiamata non è disponibile. Lasciate un messaggio dopo il segnale acustico.",
    negations=word_set("no non mai"),
    signs="chiocciola,punto,trattino,trattino basso,barra,più",
)

PORTUGUESE = LanguageTable(
    hello="Alô?",
    voicemail="A pessoa para quem ligou não está disponível. Deixe uma mensagem após o sinal.",
    negations=word_set("não nunca"),
    signs="arroba,ponto,hífen,underline,barra,mais",
    letter_names={"E": "é", "O": "ó"},
)
