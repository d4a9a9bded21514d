"""The [schedules.NAME] tables of linesim.toml, each of which is a run that the daemon starts at set times."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import BeforeValidator, Field, model_validator

from linesim.config.callers import PaceList, VoiceList
from linesim.config.soak import SoakSettings
from linesim.errors import suggest_name
from linesim.userfiles.validation import OneOrMany, Share, Text, parse_text

_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
_CRON_ADVICE = 'Write minute, hour, day, month and weekday, like "0 2 * * *" for 02:00 each night.'
_MAX_CRON_LENGTH = 300

Name = Annotated[Text, Field(max_length=200, pattern=r"^[^\x00]*$")]
Names = Annotated[list[Name], Field(max_length=200), OneOrMany]


def parse_cron(value: Any) -> str:
    line = " ".join(parse_text(value).split())
    line = _CRON_ALIASES.get(line.lower(), line)
    if len(line.split()) != 5 or len(line) > _MAX_CRON_LENGTH:
        raise ValueError(f"this is not five fields. {_CRON_ADVICE}")
    try:
        next(CronSim(line, datetime.now(UTC)))
    except StopIteration:
        raise ValueError("that day never comes.") from None
    except (CronSimError, TypeError, AssertionError) as error:  # A field like "1#2/3" raises the last two.
        cause = str(error).lower() if isinstance(error, CronSimError) else "it is not understood"
        raise ValueError(f"{cause}. {_CRON_ADVICE}") from None
    return line


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())


def parse_time_zone(value: Any) -> str:
    name, known = parse_text(value)[:60].replace(" ", "_"), _zones()
    if found := next((zone for zone in known if zone.lower() == name.lower()), None):
        return found
    cities = [zone for zone in known if zone.lower().endswith(f"/{name.lower()}")]
    hint = f'Did you mean "{cities[0]}"?' if cities else suggest_name(name, known)
    hint = hint if hint.startswith("Did") else 'Write it like "Europe/Madrid" or "UTC".'
    raise ValueError(f'there is no time zone "{name}". {hint}')


def _parse_webhook(value: Any) -> str:
    if not re.match(r"(?i)https?://[^/\s]|\$\{\w+\}", url := parse_text(value)):
        raise ValueError('this should be an http or https URL, or name one, like "${ALERT_WEBHOOK}".')
    return url


class Schedule(SoakSettings):
    """A scheduled run. It is a soak if it sets a soak's key other than `concurrency`, and otherwise a test run."""

    other_keys = (
        ("agent", "agents"),
        ("line", "lines"),
        ("tag", "tags"),
        ("exclude_tag", "exclude_tags"),
        ("time_zone", "timezone"),
    )

    cron: Annotated[str, BeforeValidator(parse_cron)]
    timezone: Annotated[str, BeforeValidator(parse_time_zone)] = "UTC"
    voice: bool = True
    agents: Names = Field(default=[])
    lines: Names = Field(default=[])
    caller_voice: VoiceList | None = None
    pace: PaceList | None = None
    goldens: Names = Field(default=[])
    tags: Names = Field(default=[])
    exclude_tags: Names = Field(default=[])
    grep: Name | None = None
    personas: Names = Field(default=[])
    faults: Names = Field(default=[])
    iterations: int | None = Field(default=None, ge=1)
    pass_rate: Annotated[Share, Field(gt=0)] | None = None
    seed: int | None = Field(default=None, ge=-(2**63), lt=2**63)
    black_box: bool | None = None
    notify: Annotated[str, BeforeValidator(_parse_webhook)] | None = None
    baseline: Text | None = None  # This is a run's id.

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.lines and not self.voice:
            raise ValueError('"lines" degrade real calls only. Remove them, or remove "voice = false".')
        if (self.caller_voice or self.pace) and not self.voice:
            raise ValueError(
                '"caller_voice" and "pace" are for real calls. Remove them, or remove "voice = false".'
            )
        if self.personas and self.soak is None:
            raise ValueError('"personas" are for a soak. Add "max_calls" or "duration".')
        if self.soak is not None and (self.iterations or self.pass_rate):
            raise ValueError('a soak has "max_calls" and "max_failures", not "iterations" or "pass_rate".')
        return self

    @property
    def soak(self) -> SoakSettings | None:
        given = self.model_fields_set & SoakSettings.model_fields.keys()
        return SoakSettings(**self.model_dump(include=given)) if given - {"concurrency"} else None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def next_after(self, moment: datetime) -> datetime | None:
        """Return the next time in UTC. In an hour that the clocks repeat, cronsim may offer a time that has passed."""
        times = (time.astimezone(UTC) for time in CronSim(self.cron, moment.astimezone(self.zone)))
        return next((time for time in times if time > moment), None)
