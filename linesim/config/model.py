"""What linesim.toml may hold."""

import re
from dataclasses import fields
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from linesim.config.agent import AgentConfig
from linesim.config.callers import PaceList, VoiceList
from linesim.config.options import SETTINGS, RunOptions
from linesim.config.schedule import Schedule, parse_time_zone
from linesim.config.sip import TrunkConfig
from linesim.scenarios.expect import Budgets, Expect
from linesim.userfiles.validation import FileModel, Lowercase, Milliseconds, Share, Text, key_error


def _parse_date(value: Any) -> str:
    try:
        return date.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise ValueError("this is not a date. Write it like 2027-01-31.") from None


def _parse_indexes(value: Any) -> str:
    if not re.fullmatch(r"[0-9]{1,16}(,[0-9]{1,16})*", str(value)):
        raise ValueError(
            "this should be whole numbers with commas between them. Copy it from a replay command."
        )
    return str(value)


def _validated_field(name: str, default: Any) -> Any:
    """Return the type and default with which pydantic validates one field of `RunOptions`."""
    option = next(option for option in SETTINGS.values() if option.target == name)
    types: dict[str, Any] = {
        "switch": bool,
        "integer": int,
        "text": Text,
        "share": Share,
        "milliseconds": Milliseconds,
    }
    types |= {"voices": VoiceList, "paces": PaceList}
    parsers = {"date": _parse_date, "zone": parse_time_zone, "indexes": _parse_indexes}
    types |= {kind: Annotated[str, BeforeValidator(parser)] for kind, parser in parsers.items()}
    kind: Any = Annotated[Literal[option.choices], Lowercase] if option.choices else types[option.kind]
    limits: dict[str, Any] = dict(option.limits)
    kind = Annotated[kind, Field(**limits)]
    return (kind | None if default is None else kind), default


if TYPE_CHECKING:

    class RunConfig(RunOptions, FileModel):  # type: ignore[misc]
        """Type checkers see the fields of `RunOptions` here. At run time they are generated below."""

else:
    RunConfig = create_model(
        "RunConfig",
        __base__=FileModel,
        __doc__="Defaults for the run options. Flags override them.",
        __module__=__name__,
        **{each.name: _validated_field(each.name, each.default) for each in fields(RunOptions)},
    )


def _validate_project_expect(expect: Expect) -> Expect:
    for key, value in expect.model_dump(mode="json", by_alias=True, exclude_unset=True).items():
        if key in Budgets.model_fields:
            raise key_error(key, f'"{key}" is a budget. Move it under [budgets].')
        if key not in ("regex", "not_regex") and "{{" in str(value):
            raise key_error(
                key, f'"{key}": [expect] has no vars to fill {{{{ }}}} with. Write the value itself.'
            )
    return expect


class Config(FileModel):
    """The whole of linesim.toml."""

    default_agent: Text | None = None
    fallback_agent: Literal["demo"] | None = None
    """The agent to call for as long as none is configured. The starter project sets it."""
    agents: dict[str, AgentConfig] = Field(default={})
    trunks: dict[str, TrunkConfig] = Field(default={})
    lines: dict[str, dict[str, Any]] = Field(default={})
    budgets: Budgets = Budgets()
    expect: Annotated[Expect, AfterValidator(_validate_project_expect)] = Expect()
    """What is expected of every call, besides what its golden or its persona expects."""
    run: RunConfig = RunConfig()
    schedules: dict[str, Schedule] = Field(default={})
