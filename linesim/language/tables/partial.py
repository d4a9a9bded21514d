"""The tables of languages that the caller can speak, but in which it does not recognise an agent's fillers."""

from linesim.language.tables.table import LanguageTable, Wording
from linesim.language.tokens import word_set

DUTCH = LanguageTable(
    hello="Hallo?",
    voicemail="De persoon die u belt is niet bereikbaar. Spreek een bericht in na de toon.",
    voicemail_without_beep="De persoon die u belt is niet bereikbaar. Spreek een bericht in.",
    mailbox_full="De voicemail is vol. U kunt geen bericht inspreken. Tot ziens.",
    screener="De persoon die u belt laat oproepen screenen. Zeg uw naam en waarom u belt.",
    negations=word_set("nee niet geen nooit"),
    signs="apenstaartje,punt,streepje,laag streepje,slash,plus",
)

GERMAN = LanguageTable(
    hello="Hallo?",
    voicemail="Der Teilnehmer ist nicht erreichbar. Bitte hinterlassen Sie eine Nachricht nach dem Signalton.",
    voicemail_without_beep="Der Teilnehmer ist nicht erreichbar. Bitte hinterlassen Sie eine Nachricht.",
    mailbox_full="Die Mailbox ist voll und kann keine Nachrichten aufnehmen. Auf Wiederhören.",
    screener="Der Teilnehmer lässt Anrufe prüfen. Bitte nennen Sie Ihren Namen und den Grund Ihres Anrufs.",
    negations=word_set("nein nicht kein keine keinen nie"),
    signs="ät,Punkt,Bindestrich,Unterstrich,Schrägstrich,plus",
    wording=Wording(invites_repeat=r"\b(wiederhol\w+|noch ?(ein)?mal)\b", menu=r"drucken"),
)

ITALIAN = LanguageTable(
    hello="Pronto?",
    voicemail="La persona chiamata non è disponibile. Lasciate un messaggio dopo il segnale acustico.",
    voicemail_without_beep="La persona chiamata non è disponibile. Lasciate un messaggio.",
    mailbox_full="La segreteria è piena e non può ricevere messaggi. Arrivederci.",
    screener="La persona chiamata filtra le chiamate. Dica il suo nome e il motivo della chiamata.",
    negations=word_set("no non mai"),
    signs="chiocciola,punto,trattino,trattino basso,barra,più",
)

PORTUGUESE = LanguageTable(
    hello="Alô?",
    voicemail="A pessoa para quem ligou não está disponível. Deixe uma mensagem após o sinal.",
    voicemail_without_beep="A pessoa para quem ligou não está disponível. Deixe uma mensagem.",
    mailbox_full="A caixa postal está cheia e não pode receber mensagens. Até logo.",
    screener="A pessoa para quem ligou está filtrando as chamadas. Diga o seu nome e o motivo da chamada.",
    negations=word_set("não nunca"),
    signs="arroba,ponto,hífen,underline,barra,mais",
    letter_names={"E": "é", "O": "ó"},
)
