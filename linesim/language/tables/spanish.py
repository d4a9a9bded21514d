"""The table of Spanish."""

import re

from num2words import num2words

from linesim.language.tables.table import CallerLines, LanguageTable, Wording
from linesim.language.tokens import Locale, word_list, word_set
from linesim.language.units import currency_name

MONTHS = word_list("enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre")

_CLAUSE = r"(^|, |\b(ok|okay|claro|bueno|vale|si|favor|gracias|perfecto|acuerdo) )"
_MOMENTO = (
    r"(solo |tan solo )?(un|unos|1) (momento|momentito|segundo|segundito|instante|minuto|minutito)s?( mas)?"
)
# What is looked up may hold a clause of its own only after "si" or the like. Any other clause is the answer.
_OBJECT = r"((?! (es|son|tiene|no)\b) [^, ]+)*?( (si|que|cual|cuando)\b[^,]*)?"
_TRANSFER = (
    r"\b(transfiero|transferir(l[eoa]|te)|(l[eoa]|te) (comunico|paso) con|(comunicar|pasar)l[eoa] con"
    r"|(l[eoa]|te) voy a (transferir|comunicar|pasar con))\b"
)

_WORDING = Wording(
    courtesy=r"por favor|(muchas )?gracias( por (su paciencia|esperar|su espera))?|senora?|bueno|vale",
    assent=r"claro( que si)?|por supuesto|de acuerdo|muy bien|perfecto|entendido|con (mucho )?gusto",
    holds=(
        rf"(\b(voy a|le|lo|la|te) |{_CLAUSE}){_TRANSFER}[^,]*",
        rf"({_CLAUSE}|\b(espere|espera|espereme|esperame|deme|dame|permitame|permiteme|aguarde) ){_MOMENTO}",
        rf"{_CLAUSE}(por favor )?(espere|aguarde|no cuelgue|no se retire|a ver|veamos"
        r"|(espere|permanezca|mantengase) en (la )?(linea|espera))",
        r"\b((dejeme|dejame|permitame|permiteme|voy a) (que )?(l[oa] )?(ver|vea|mir|revis|verifi|comprob"
        rf"|comprueb|consult|busc|busqu|chec|chequ)\w*"
        rf"|estoy (revis|verific|comprob|consult|busc|mir)ando\w*)\b{_OBJECT}",
        r"\b((ahora( mismo)?|ahorita|ya|enseguida) (l[oa] )?(reviso|verifico|compruebo|consulto|busco|miro|checo)[^,]*"
        r"|su llamada es (muy )?importante[^,]*|(le|lo|la) atenderemos [^,]*|(le|lo|la) (pongo|dejo) en espera)",
    ),
    meanwhile=r"(por favor,? )?(mientras|en lo que|que (lo|le|voy)|y (pronto|en breve|su llamada))",
    transfer=_TRANSFER,
    later=r"mas tarde|manana|le (llamo|llamare|aviso)",
    days=r"manana",
    at_once=r"deje?a?me|permitame|momento",
    pause=r"\b(puede|podria|puedes|le importa) esperar[^,]*(, por favor)?$",
    notice=r"grab(ada|ado|ar|amos|ando|acion)\w*|monitor(e|iz)ada|calidad",
    offer=r"(en que|como) (le |te |lo |la )?(puedo|podemos)|digame",
    invitation=r"indiqueme|cuenteme|(marque|oprima|pulse|presione) \w+",
    hellos=r"hola|bueno|buen[oa]s( (dias|tardes|noches))?",
    asks_for_person=r"hay alguien( ahi)?|esta ahi|me (oye|escucha)|(puedo hablar|hablo) con|se encuentra",
    introduction=r"soy|le (habla|llamo de)|me llamo",
    beyond_name=r"es|estan?|tiene|para|por(que)?|que|sobre|acerca|recordatorio",
    salutation=r"hola|buen[oa]s|bienvenid[oa]|gracias por llamar",
    backchannels=r"aja|uju|si|ya|vale|claro|bueno|de acuerdo|entiendo",
    wordless=r"aja|uju",
    asks_again=(
        r"\b((puede|podria|puedes|podrias) repetir\w*|me lo repite|repita(me)?(lo)?"
        r"|no (le |lo |la |te )?(entendi|escuche|oi|he (entendido|oido|escuchado)|(oigo|escucho) bien))\b"
        r"|^(perdon|perdone|disculpe|mande)( como( dice| dijo| ha dicho)?)?$|^como (dice|dijo|ha dicho)$"
    ),
    invites_repeat=r"\b(rep[ie]t\w+|otra vez|de nuevo|dos veces|despacio)\b|^(como|que|hola)$",
    menu=r"marque|oprima|pulse|presione",
    acknowledgement=r"vale|claro|gracias|de acuerdo|muy bien|perfecto|entendido|anotado|listo",
    receipt=r"gracias por( \w+)? (su|tu|el|la)|(?<!no )(tengo|tenemos|he recibido) (su|tu|el|la)",
    yes_or_no=r"si|no",
    open_question=r"(y )?(que|cuando|donde|quien|cual|cuanto|como|a que)",
    request=r"quiero|quisiera|necesito|digame",
    anything_else=r"\b(algo mas|que mas|otra cosa|es todo)\b",
    how_to_help=r"(puedo|podemos) ayudar",
)

_STARTS = r"(?<![\w.,:/-])"
_AMOUNT = r"(?P<whole>[1-9]\d{0,2}(?:[.,]\d{3}){1,3}|\d{1,9})(?:[.,](?P<part>\d\d?))?(?![.,]?\d)"
_CURRENCIES = {
    "euros": ("euro", "euros"), "dollars": ("dólar", "dólares"), "pesos": ("peso", "pesos"),
    "pounds": ("libra", "libras"),
}  # fmt: skip
_FEMININE = re.compile(r"(?!días?\b)\w+(?:as?|ión|iones|dad|dades)|noches?|vez|veces|mujer(?:es)?")
_NOT_COUNTED = word_set("a al de del y o e en por para con sin que es hasta menos más")
_PARTS_OF_HOUR = {0: "", 15: " y cuarto", 30: " y media"}


def _counting(number: int, noun: str) -> str:
    """Return a number as it stands before a noun: "veintiún euros", "una persona" or "doscientas libras"."""
    said = str(num2words(number, lang="es"))
    if _FEMININE.fullmatch(noun):
        return re.sub(r"uno$", "una", re.sub(r"ientos\b(?!.*mill)", "ientas", said))
    return re.sub(r"\buno$", "un", said.replace("veintiuno", "veintiún"))


def _whole(found: re.Match[str]) -> int:
    return int(re.sub(r"\D", "", found["whole"]))


def _money(found: re.Match[str], locale: Locale) -> str:
    whole, part = _whole(found), int((found["part"] or "0").ljust(2, "0"))
    one, many = _CURRENCIES[currency_name(found["sign"], locale)]
    name = one if whole == 1 else f"de {many}" if whole and not whole % 10**6 else many
    return f"{_counting(whole, many)} {name}" + (f" con {num2words(part, lang='es')}" if part else "")


def _time(found: re.Match[str]) -> str:
    """A time on the 24-hour clock is said on the 12-hour one, with its part of the day."""
    hour, minute, half = int(found[1]), int(found[2]), found[3] or ""
    if not half and (hour > 12 or hour == 0):
        half = " de la tarde" if 12 < hour < 20 else " de la noche"
    elif not half and not minute:
        half = " en punto"
    minutes = _PARTS_OF_HOUR.get(minute, f" y {num2words(minute, lang='es')}")
    return f"{_counting(hour % 12 or 12, 'horas')}{minutes}{half}"


def _date(day: str, month: str, year: str, written: str) -> str:
    is_date = 1 <= int(day) <= 31 and 1 <= int(month) <= 12
    return f"{int(day)} de {MONTHS[int(month) - 1]} de {year}" if is_date else written


def _before_noun(found: re.Match[str]) -> str:
    return found[0] if found[1] in _NOT_COUNTED else _counting(int(found[0]), found[1])


def _with_separators(found: re.Match[str]) -> str:
    if found["whole"].isdigit() and not found["part"]:
        return found[0]
    whole = str(num2words(_whole(found), lang="es"))
    if not found["part"]:
        return whole
    point = "coma" if found[0][-len(found["part"]) - 1] == "," else "punto"
    return f"{whole} {point} {' '.join(found['part']) if found['part'][0] == '0' else found['part']}"


def _read_notation(text: str, locale: Locale) -> str:
    day, month = (2, 1) if locale.is_month_first else (1, 2)
    text = re.sub(rf"{_STARTS}(\d{{4}})-(\d\d)-(\d\d)\b", lambda m: _date(m[3], m[2], m[1], m[0]), text)
    text = re.sub(
        rf"{_STARTS}(\d\d?)/(\d\d?)/(\d{{4}})\b", lambda m: _date(m[day], m[month], m[3], m[0]), text
    )
    text = re.sub(
        rf"{_STARTS}([01]?\d|2[0-3]):([0-5]\d)\b(?: ?h\b)?( de la \w+| ?[ap]\.? ?m\b)?", _time, text
    )
    for pattern in (rf"(?P<sign>[$€£]) ?{_AMOUNT}", rf"{_STARTS}{_AMOUNT} ?(?P<sign>[$€£])"):
        text = re.sub(pattern, lambda found: _money(found, locale), text)
    text = re.sub(r"(?<=\d) ?%", " por ciento", text)
    text = re.sub(rf"{_STARTS}{_AMOUNT}", _with_separators, text)
    return re.sub(rf"{_STARTS}(?<!\d )(?:[2-9]?1|[2-9]00)(?= ([a-záéíóúñ]+)\b)", _before_noun, text)


SPANISH = LanguageTable(
    hello="¿Hola?",
    voicemail="La persona a la que llama no está disponible. Por favor, deje su mensaje después del tono.",
    voicemail_without_beep="La persona a la que llama no está disponible. Por favor, deje su mensaje.",
    mailbox_full="El buzón de voz está lleno y no admite más mensajes. Adiós.",
    screener="La persona a la que llama filtra sus llamadas. Por favor, diga su nombre y el motivo de su llamada.",
    backchannel="ajá",
    pitch_sample="Bueno, muy bien.",
    negations=word_set("no nunca jamás tampoco ni"),
    hesitations=word_set("eh em"),
    signs="arroba,punto,guion,guion bajo,barra,más",
    letter_names={"Y": "i griega"},
    read_notation=_read_notation,
    wording=_WORDING,
    caller_lines=CallerLines(
        say_again="Perdón, ¿puede repetirlo, por favor?",
        correction="Perdón, me he equivocado.",
        agreement=r"si(?=,|$| por favor| es| esta)|correcto|exacto|de acuerdo|adelante|asi es|eso es(?! todo)",
        closing=r"no|vale|perfecto|(muchas )?gracias|adios|hasta luego|nada mas|(eso )?es todo",
    ),
)
