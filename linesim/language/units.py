"""The names and abbreviations of currencies and units. The first spelling of each is its canonical name."""

from linesim.language.tokens import Locale


def _by_spelling(table: str) -> dict[str, tuple[str, ...]]:
    """Return the rows by each of their spellings. "mile(s)" stands for "miles" and "mile"."""
    rows = [
        tuple(
            dict.fromkeys(
                " ".join(spelling.split()).replace("(s)", ending)
                for spelling in row.split(",")
                for ending in ("s", "")
            )
        )
        for row in table.strip().split(";")
    ]
    return {spelling: row for row in rows for spelling in row}


def _metric(prefix: str, unit: str, short: str) -> str:
    forms = {
        "gram": "gram(s), gramme(s), gramo(s), gramm, grammi, grama(s)",
        "liter": "liter(s), litre(s), litro(s), litri",
        "meter": "meter(s), metre(s), metro(s), mètre(s), metri",
    }[unit].split(", ")
    prefixes = {"milli": ["milli", "mili"], "kilo": ["kilo", "kiló", "chilo"], "centi": ["centi", "centí"]}
    return ", ".join([*(each + form for each in prefixes.get(prefix, [prefix]) for form in forms), short])


UNITS = _by_spelling(f"""
{_metric("micro", "gram", "mcg, μg, ug")};
{_metric("milli", "gram", "mg(s), milli gram(s)")};
{_metric("", "gram", "g, gm(s), 克")};
{_metric("kilo", "gram", "kg(s), kilo(s), 公斤, किलो")}; ounce(s), oz; pounds of weight, lb(s); ton(s), tonne(s);
{_metric("milli", "liter", "ml(s), mils, cc, milli liter(s), 毫升")};
{_metric("centi", "liter", "cl")};
{_metric("", "liter", "l, ltr(s)")};
fluid ounce(s), fl oz, fl. oz; gallon(s), gal; quart(s), qt; pint(s); teaspoon(s), tsp; tablespoon(s), tbsp;
{_metric("milli", "meter", "mm")};
{_metric("centi", "meter", "cm")};
{_metric("", "meter", "m")};
{_metric("kilo", "meter", "km(s), 公里")};
inches, inch, in; feet, foot, ft; yard(s), yd(s); mile(s), mi;
square feet, square foot, sq ft, sq. ft, sqft; square meter(s), square metre(s), sq m, sqm, m2;
miles per hour, mile per hour, miles an hour, mile an hour, mph, m.p.h, m p h;
kilometers per hour, kilometer(s) per hour, kilometre(s) per hour, kilometer(s) an hour, kilometre(s) an
    hour, km/h, kph, kmh;
milligrams per milliliter, milligram(s) per milliliter, milligram(s) per millilitre, mg per ml, mg/ml;
milligrams per kilogram, milligram(s) per kilogram, milligram(s) per kilo, mg per kg, mg/kg;
milligrams per deciliter, milligram(s) per deciliter, milligram(s) per decilitre, mg/dl;
miles per gallon, mpg; beats per minute, bpm; international unit(s), iu; calorie(s), cal, kcal;
kilobyte(s), kb; megabyte(s), mb, meg(s); gigabyte(s), gb, gig(s); terabyte(s), tb;
megabits per second, megabit(s) per second, megabit(s) a second, megabit(s), mbps, mbit/s;
gigabits per second, gigabit(s) per second, gigabit(s) a second, gigabit(s), gbps, gbit/s;
watt(s); kilowatt(s), kw; kilowatt hour(s), kwh; volt(s); amp(s), ampere(s); hertz, hz; megahertz, mhz; gigahertz, ghz;
percent, %, per cent, pct, por ciento, por 100, pour cent, pour 100, pourcent, prozent, per cento, per
    100, procent, por cento, प्रतिशत, फीसदी;
degree(s), °, deg, grado(s), degré(s), grad, gradi, graden, grau(s), 度;
degrees celsius, degree(s) celsius, degree(s) centigrade, degree(s) c, °c, ° c, ℃, celsius, centigrade, grad celsius;
degrees fahrenheit, degree(s) fahrenheit, degree(s) f, °f, ° f, ℉, fahrenheit;
millisecond(s), ms; second(s), sec(s), segundo(s), seconde(s), sekunde, sekunden, 秒;
minute(s), min(s), minuto(s), minuten, minuti, मिनट, 分钟;
hour(s), hr(s), h, hora(s), heure(s), stunde, stunden, 小时, घंटे, घंटा, घंटों;
day(s), día(s), jour(s), tage, tagen, दिन, दिनों; week(s), wk(s); month(s), mo(s); year(s), yr(s)
""")
SMALLER_UNITS = {
    "hours": ("minutes", 60),
    "minutes": ("seconds", 60),
    "feet": ("inches", 12),
    "pounds of weight": ("ounces", 16),
}
"""Each has the unit that may follow it in one quantity, and how many of those it holds."""
SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600}

CURRENCIES = _by_spelling("""
dollar(s), $, buck(s), dólar, dólares, dollari, डालर, ドル;
us dollar(s), usd, us$, u.s. dollar(s), u s dollar(s), american dollar(s), dollars us, 美元;
canadian dollar(s), cad, c$, ca$, dollars canadian; australian dollar(s), aud, a$, au$; new zealand dollar(s), nzd, nz$;
singapore dollar(s), sgd, s$; hong kong dollar(s), hkd, hk$;
euro(s), €, eur, 欧元, ユーロ; pound(s), £, gbp, quid, pound(s) sterling, british pound(s), libra(s), pfund;
rupee(s), ₹, inr, rs, rs., indian rupee(s),
    रुपए, रुपया, रुपयों, रूपए, रुपे, रु, रुपीज; yen, ¥, jpy, japanese yen, 円, 日元; yuan, cny, rmb, 元, 块;
franc(s), chf, swiss franc(s), franken; peso(s), mxn, mexican peso(s), ₱; reais, brl, r$; krw, ₩, korean won, 원;
ruble(s), rouble(s), ₽; lira, ₺; shekel(s), ₪; naira, ₦; baht, ฿; rand, zar; dirham(s), aed; zloty, pln, zł; kronor, sek
""")
CENTS = {
    **dict.fromkeys(("cent", "cents", "¢"), ("dollars", "euros")),
    **dict.fromkeys(
        ("euro cent", "euro cents", "céntimo", "céntimos", "centime", "centimes", "centesimi"), ("euros",)
    ),
    **dict.fromkeys(("centavo", "centavos"), ("dollars", "pesos", "reais")),
    **dict.fromkeys(("p", "penny", "pence"), ("pounds",)),
    **dict.fromkeys(("paisa", "paise", "पैसे"), ("rupees",)),
}
"""The names of a hundredth, each with the currencies that it may belong to."""

_DOLLARS = {"CA": "canadian", "AU": "australian", "NZ": "new zealand", "SG": "singapore", "HK": "hong kong"}


def currency_name(spelling: str, locale: Locale) -> str:
    """Return a currency's canonical name. The dollar of the locale's region is plain "dollars"."""
    name = CURRENCIES[spelling][0]
    if spelling == "$" and locale.language == "es" and locale.region in ("MX", "AR", "CL", "CO"):
        return "pesos"
    if spelling == "¥" and locale.language == "zh":
        return "yuan"
    return "dollars" if name == f"{_DOLLARS.get(locale.region, 'us')} dollars" else name
