"""The names of months and signs, for reading text aloud and for reading values from it."""

import re

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

SYMBOL_NAMES = {
    language: dict(zip("@.-_/+", names.split(","), strict=True))
    for language, names in {
        "en": "at,dot,dash,underscore,slash,plus",
        "de": "ät,Punkt,Bindestrich,Unterstrich,Schrägstrich,plus",
        "es": "arroba,punto,guion,guion bajo,barra,más",
        "fr": "arobase,point,tiret,tiret bas,slash,plus",
        "it": "chiocciola,punto,trattino,trattino basso,barra,più",
        "nl": "apenstaartje,punt,streepje,laag streepje,slash,plus",
        "pt": "arroba,ponto,hífen,underline,barra,mais",
    }.items()
}
"""These are the names of the signs in email addresses, URLs and IDs, by language."""


def base_language(language: str) -> str:
    """Return the language without its region, such as "en" for "en-US"."""
    return re.split("[-_]", language)[0].lower()
