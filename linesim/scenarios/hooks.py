"""The models of `data`, `setup`, `teardown` and `verify`."""

import hashlib
import json
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PrivateAttr, model_validator

from linesim.scenarios.matchers import Structure, rubrics_in
from linesim.userfiles.validation import (
    FileModel,
    KeyPath,
    Lowercase,
    Milliseconds,
    OneOrMany,
    Text,
    key_error,
)

_MAX_VERIFICATIONS = 20
_SHORT_REQUEST = re.compile(r"(?is)(?:(GET|POST|PUT|PATCH|DELETE)\s+)?((?:https?://|\$\{).*)")
_ORIGIN = re.compile(r"(?i)(?:https?://|(?=\$\{))(?:\$\{[^{}]+\}|[^/?{}\s])+(?:[/?]|$)")


def _validate_url(url: str) -> str:
    if not _ORIGIN.match(url):
        raise ValueError(
            "this should begin with http://HOST/, https://HOST/ or ${NAME}/. A {{ tag }} may stand only after that."
        )
    return url


def _validate_header_names(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise key_error(name, f'"{name}" is not the name of a header. Write it like X-Api-Key.')
    return headers


class DataFile(FileModel):
    """A CSV file, for each of whose rows a golden runs once."""

    short_forms = ("string",)

    file: Text
    name: Text | None = None
    """The column that names each row's case. The default is a column called "case", or else a digest of the row."""
    dates: Annotated[Literal["day-first", "month-first"], Lowercase] | None = None
    """How to read a date such as 05/09/1984, where its column does not show that."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return data if isinstance(data, dict | DataFile) else {"file": data}


class Hook(FileModel):
    """A Python function or an HTTP request that runs beside a call."""

    short_forms: ClassVar[tuple[str, ...]] = ("string",)
    other_keys = (("json", "body"),)

    python: Text | None = None
    url: Annotated[Text, AfterValidator(_validate_url)] | None = None
    method: Annotated[Literal["get", "post", "put", "patch", "delete"], Lowercase] | None = None
    headers: Annotated[dict[str, Text], AfterValidator(_validate_header_names)] = Field(default={})
    body: dict[str, JsonValue] | list[JsonValue] | None = None
    """It is sent as JSON."""
    accept: Annotated[list[Annotated[int, Field(ge=400, le=499)]], OneOrMany] = Field(default=[])
    """The HTTP statuses that are no failure, besides those of success."""
    timeout: Annotated[Milliseconds, Field(ge=100, le=600_000)] = 30_000

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict | Hook):
            return data
        if isinstance(data, str) and (request := _SHORT_REQUEST.fullmatch(data.strip())):
            return {"method": request[1], "url": request[2]}
        if isinstance(data, str) and data.startswith("python:"):
            return {"python": data}
        raise ValueError("this should be python:MODULE:FUNCTION, a URL, or a set of keys with one of them.")

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if (self.python is None) == (self.url is None):
            raise ValueError('this should have exactly one of "python" and "url".')
        for key in ("method", "headers", "body", "accept") if self.python else ():
            if key in self.model_fields_set:
                raise key_error(key, f'"{key}" goes with "url", not with "python".')
        return self

    @property
    def http_method(self) -> str:
        return (self.method or "post").upper()

    @property
    def label(self) -> str:
        """The function, or the request as it is written without its login and query, which may hold secrets."""
        address = re.sub(r"(?<=//)[^/]*@", "", (self.url or "").partition("?")[0])
        return self.python or f"{self.http_method} {address}"


class Setup(Hook):
    """A hook that runs before the call. What it returns becomes vars."""

    returns: Annotated[list[Text], OneOrMany] | None = None
    """The only names that are taken from it. With them, a misspelt name is found before any call."""


def _validate_expected(expected: Any) -> Any:
    if not isinstance(expected, dict | list) or expected == {}:
        raise ValueError("this should be the keys and values, or the list, that the answer must have.")
    return expected


class VerifyExpectation(FileModel):
    """What a backend's answer must have, with its tags filled in."""

    expect: Structure

    @model_validator(mode="after")
    def _refuse_rubric(self) -> Self:
        if any(rubrics_in(self.expect)):
            raise ValueError('$rubric goes only in "outcome". Use another matcher.')
        return self


class Verify(Hook):
    """A hook that asks the team's backend after the call. Its answer is compared as an outcome is."""

    short_forms = ()

    expect: Annotated[dict[str, JsonValue] | list[JsonValue], BeforeValidator(_validate_expected)]
    after: Annotated[Milliseconds, Field(le=600_000)] = 0
    """How long after the hang-up it is first asked."""
    wait: Annotated[Milliseconds, Field(le=600_000)] = 3000
    """How long it is asked again while its answer differs."""

    @property
    def http_method(self) -> str:
        return (self.method or ("get" if self.body is None else "post")).upper()

    @property
    def question(self) -> str:
        """A digest of what is asked, which shows whether a stored answer is to the same question."""
        asked = json.dumps([self.python, self.http_method, self.url, self.body], sort_keys=True)
        return hashlib.sha256(asked.encode()).hexdigest()[:12]


Verifications = Annotated[list[Verify], OneOrMany, Field(min_length=1, max_length=_MAX_VERIFICATIONS)]


class Hooks(FileModel):
    """The hooks of a golden or a persona."""

    setup: Setup | None = None
    teardown: Hook | None = None
    verify: Verifications = Field(default=[])

    def by_place(self) -> list[tuple[KeyPath, Hook]]:
        hooks: list[tuple[KeyPath, Hook | None]] = [(("setup",), self.setup), (("teardown",), self.teardown)]
        hooks += [(("verify", index), each) for index, each in enumerate(self.verify)]
        return [(place, hook) for place, hook in hooks if hook is not None]


class Scenario(FileModel):
    """A golden or a persona. Once it is loaded, its tags are filled in and its hooks are only in its template."""

    _template: Any = PrivateAttr(default=None)
