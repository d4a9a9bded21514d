"""The table of judges, and the validation of the settings that a golden gives them.

It is in this package because a golden is validated as it loads. A judge's code is imported only when it is used.
"""

from collections.abc import Set
from functools import cache
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, RootModel, TypeAdapter

from linesim.errors import suggest_name
from linesim.plugins import Registry
from linesim.userfiles.validation import key_error

ReadyMadeRule = Literal["discloses_recording", "discloses_ai", "hides_card_numbers", "honours_stop"]
READY_MADE_RULES: tuple[ReadyMadeRule, ...] = get_args(ReadyMadeRule)

# Each row is a `Rule` or a `Judge` class, under the names of the checks that it makes. They run in this order.
_ROWS = {
    "completion:completed": ["completed"],
    "audio:audio": ["audio"],
    "delivery:delivery": ["delivery"],
    "hearing:heard": ["heard"],
    "hearing:intelligible": ["intelligible"],
    "wording:says": ["says", "says_any", "regex", "silent"],
    "wording:never_says": ["not", "not_regex"],
    "wording:greeting": ["greeting"],
    "call_rules:never": ["never"],
    "call_rules:must": ["must"],
    "actions:tools": ["tools", "tools_in_order", "not_tools"],
    "actions:outcome": ["outcome"],
    "backend:verify": ["verify"],
    "backend:teardown": ["teardown"],
    "actions:retrieval": ["retrieval"],
    "language:language": ["language"],
    "repeats:repeats": ["repeats"],
    "pickup:beep": ["beep"],
    "branches:required": ["required"],
    "compliance:ready_made_rules": ["rules", *READY_MADE_RULES],
    "completion:ended_by": ["ended_by"],
    "completion:transferred_to": ["transferred_to"],
    "call_rules:not_transferred": ["not_transferred"],
    "timing:greeting": ["greeting_ms"],
    "timing:latency": ["latency_ms"],
    "timing:answer_latency": ["answer_ms"],
    "timing:latency_statistics": ["latency_p50_ms", "latency_p95_ms", "latency_mean_ms"],
    "turn_taking:yields": ["yield_ms", "after_yield_ms"],
    "turn_taking:false_stops": ["false_stops"],
    "turn_taking:aside_replies": ["aside_replies"],
    "turn_taking:talk_over": ["talk_over_ms"],
    "turn_taking:dead_air": ["dead_air_ms"],
    "turn_taking:echo_stops": ["echo_stops"],
    "turn_taking:clipped": ["clipped_ms"],
    "assertions:RubricJudge": ["rubric"],
    "assertions:AssertJudge": ["assert"],
    "assertions:PythonJudge": ["python"],
}
BUILTIN_JUDGES = {name: f"linesim.judges.{row}" for row, names in _ROWS.items() for name in names}
JUDGES: Registry[Any] = Registry("linesim.judges", BUILTIN_JUDGES)
_NEEDS = ("transcript", "log", "audio", "model")


def load_judge(name: str) -> Any:
    """Return a row of the table. Raise `LinesimError` for a plugin that does not follow the `Judge` protocol."""
    judge = JUDGES[name]
    if name in BUILTIN_JUDGES:
        return judge
    if not isinstance(judge, type) or getattr(judge, "name", None) != name:
        raise JUDGES.plugin_error(name, f'it is not a judge class whose name is "{name}"')
    if not (isinstance(model := getattr(judge, "settings", None), type) and issubclass(model, BaseModel)):
        raise JUDGES.plugin_error(name, "its `settings` is not a pydantic model")
    if not (isinstance(needs := getattr(judge, "needs", None), Set) and needs <= set(_NEEDS)):
        raise JUDGES.plugin_error(name, f"its `needs` is not a set of {', '.join(_NEEDS)}")
    return judge


def takes_settings(name: str) -> bool:
    """Return whether a golden asks for this judge with settings that the judge's own model validates."""
    return name in JUDGES and (name not in BUILTIN_JUDGES or JUDGES[name].settings is not None)


def read_settings(name: str, value: Any) -> BaseModel:
    """Validate what a golden gives under a judge's name. The location of each error begins with that name."""
    return _settings_adapter(load_judge(name).settings).validate_python({name: value})[name]


def settings_schemas(pointer: str) -> dict[str, Any]:
    """Return the JSON Schema of each judge's settings, for the `properties` that are at `pointer`."""
    schemas = {}
    for name in filter(takes_settings, JUDGES.names()):
        schema = load_judge(name).settings.model_json_schema(ref_template=f"{pointer}/{name}/$defs/{{model}}")
        definitions, forms = schema.pop("$defs", {}), [schema]
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
            if "required" not in schema:
                forms.append({"enum": [True, None]})
        schemas[name] = {"$defs": definitions, "anyOf": forms}
    return schemas


@cache
def _settings_adapter(model: type[BaseModel]) -> TypeAdapter[dict[str, BaseModel]]:
    def check_keys(value: Any) -> Any:
        """Refuse an unknown key, which pydantic would ignore. `true` or no value asks for the defaults."""
        if issubclass(model, RootModel):
            return value
        if isinstance(value, dict) and model.model_config.get("extra") != "allow":
            known = [field.alias or name for name, field in model.model_fields.items()]
            for key in value:
                if key not in known:
                    raise key_error(key, f'unknown key "{key}". {suggest_name(key, known)}')
        return {} if value is True or value in (None, "") else value

    return TypeAdapter(dict[str, Annotated[model, BeforeValidator(check_keys)]])  # type: ignore[valid-type]
