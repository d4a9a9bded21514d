"""The settings of the judges that run on every spoken call: `audio`, `delivery` and `language`.

Each is switched on or off, or given a budget, which is how many findings it allows. A judge that finds several
kinds of fault also takes a setting for each kind.
"""

from functools import partial
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from linesim.errors import suggest_name
from linesim.userfiles.validation import key_error, normalise_key

FAULT_KINDS: dict[str, tuple[str, ...]] = {
    "audio": ("gaps", "faint", "clipping", "sample_rate", "noise", "two_voices", "cut_off"),
    "delivery": ("repeated", "loop", "markup"),
    "language": (),
}
"""The kinds of fault that each voice judge finds. `language` has only one, which has the judge's own name."""

FaultBudget = bool | int
"""False switches a check off, True allows no finding, and a number allows that many."""
VoiceSetting = FaultBudget | dict[str, FaultBudget]

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BUDGET_SCHEMA = {"anyOf": [{"type": "boolean"}, {"type": "integer", "minimum": 0}]}
_BUDGET_FORMS = "this should be false, true, or how many findings are allowed, such as 2"


def _parse_budget(value: Any) -> FaultBudget | None:
    """Return None for a value that is neither a switch nor a count."""
    if isinstance(value, str):
        typed = value.strip().lower()
        return int(typed) if typed.isdecimal() and len(typed) < 10 else _SWITCHES.get(typed)
    return value if isinstance(value, int) and value >= 0 else None


def _parse_setting(judge: str, value: Any) -> VoiceSetting:
    kinds = FAULT_KINDS[judge]
    if (budget := _parse_budget(value)) is not None:
        return budget
    if not kinds:
        raise ValueError(
            f'{_BUDGET_FORMS}. The languages that the agent may speak go under "language" at the top of a '
            "golden or a persona, or in the agent's table in linesim.toml."
        )
    if not isinstance(value, dict) or not value:
        raise ValueError(f"{_BUDGET_FORMS}. It may also give one of these for each of {', '.join(kinds)}.")
    budgets: dict[str, FaultBudget] = {}
    for key, given in value.items():
        if (kind := str(normalise_key(key))) not in kinds:
            raise key_error(str(key), f'unknown key "{key}". {suggest_name(str(key), kinds)}')
        if kind in budgets:
            raise key_error(key, f'"{kind}" is given twice. Keep one.')
        if (budget := _parse_budget(given)) is None:
            raise key_error(key, f'"{kind}": {_BUDGET_FORMS}.')
        budgets[kind] = budget
    return budgets


def _schema(judge: str) -> WithJsonSchema:
    by_kind = {
        "type": "object",
        "properties": dict.fromkeys(FAULT_KINDS[judge], _BUDGET_SCHEMA),
        "additionalProperties": False,
        "minProperties": 1,
    }
    return WithJsonSchema({"anyOf": [*_BUDGET_SCHEMA["anyOf"], *([by_kind] if FAULT_KINDS[judge] else [])]})


AudioSetting = Annotated[VoiceSetting, PlainValidator(partial(_parse_setting, "audio")), _schema("audio")]
DeliverySetting = Annotated[
    VoiceSetting, PlainValidator(partial(_parse_setting, "delivery")), _schema("delivery")
]
LanguageSetting = Annotated[
    FaultBudget, PlainValidator(partial(_parse_setting, "language")), _schema("language")
]
