"""The names of months, currencies, units and signs, for reading text aloud and for reading values from it."""

import re

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

CURRENCIES = {"$": ("dollar", "cent"), "€": ("euro", "cent"), "£": ("pound", "penny")}
"""Each sign has the name of its unit, and that of a hundredth of it."""

UNITS = {
    abbreviation: (name, plural[0] if plural else re.sub(r"( per .*)?$", r"s\1", name, count=1))
    for abbreviations, name, *plural in (
        ("mcg µg μg", "microgram"),
        ("mg", "milligram"),
        ("g", "gram"),
        ("kg kgs", "kilogram"),
        ("oz", "ounce"),
        ("lb lbs", "pound"),
        ("ml mL", "milliliter"),
        ("L", "liter"),
        ("gal", "gallon"),
        ("tsp", "teaspoon"),
        ("tbsp", "tablespoon"),
        ("mm", "millimeter"),
        ("cm", "centimeter"),
        ("km", "kilometer"),
        ("ft", "foot", "feet"),
        ("yd yds", "yard"),
        ("mi", "mile"),
        ("mph", "mile per hour"),
        ("km/h kph", "kilometer per hour"),
        ("ms", "millisecond"),
        ("sec secs", "second"),
        ("min mins", "minute"),
        ("hr hrs", "hour"),
        ("KB kB", "kilobyte"),
        ("MB", "megabyte"),
        ("GB", "gigabyte"),
        ("TB", "terabyte"),
        ("Mbps", "megabit per second"),
        ("Gbps", "gigabit per second"),
        ("kW", "kilowatt"),
        ("kWh", "kilowatt hour"),
        ("°", "degree"),
        ("°C", "degree Celsius", "degrees Celsius"),
        ("°F", "degree Fahrenheit", "degrees Fahrenheit"),
    )
    for abbreviation in abbreviations.split()
}
"""Each abbreviation has the singular and the plural of its unit."""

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
