"""What transports share in carrying the `caller_id` and the `parameters` of a golden or a persona."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

from linesim.errors import LinesimError

CallDataKey = Literal["caller_id", "parameters"]
ONLY_PARAMETERS = frozenset[CallDataKey](["parameters"])
ALL_CALL_DATA = frozenset[CallDataKey](["caller_id", "parameters"])

DEFAULT_CALLER_ID_PARAMETER = "caller_id"
PLACEHOLDER = re.compile(r"\{(\w+|parameters\.[\w.-]+)\}")
"""A name in braces, in a message or a request that the user describes in linesim.toml."""


def with_caller_id(parameters: Mapping[str, str], caller_id: str | None, name: str | None) -> dict[str, str]:
    """Return the parameters with the caller id among them, for a transport that has no field for a number."""
    name = name or DEFAULT_CALLER_ID_PARAMETER
    if caller_id is None:
        return dict(parameters)
    if parameters.get(name, caller_id) != caller_id:
        raise LinesimError(
            f'"caller_id" travels as the parameter "{name}", which has another value. Keep one.'
        )
    return {**parameters, name: caller_id}


def with_parameter_headers(headers: Mapping[str, str], parameters: Mapping[str, str]) -> dict[str, str]:
    """Return the headers with an X- header for each parameter, which replaces one of that name in any letter case.

    The header has "-" for each "_", since proxies drop a header with "_". A name that begins with X- stays as it is.
    """
    added: dict[str, tuple[str, str]] = {}
    for name, value in parameters.items():
        header = name if name.lower().startswith("x-") else f"X-{name.replace('_', '-')}"
        if header.lower() in added:
            raise LinesimError(f"two parameters would both be the header {header}. Rename one.")
        added[header.lower()] = header, value
    return {name: value for name, value in headers.items() if name.lower() not in added} | dict(
        added.values()
    )


def with_http_parameters(headers: Mapping[str, str], parameters: Mapping[str, str]) -> dict[str, str]:
    """Return the HTTP headers with the parameters among them. Raise `LinesimError` for one that HTTP cannot hold."""
    for name, value in parameters.items():
        if not (value.isascii() and value.isprintable()):
            raise LinesimError(
                f'the parameter "{name}" travels as an HTTP header, which holds only ASCII. Reword its value.'
            )
    return with_parameter_headers(headers, parameters)


def refuse_own_names(parameters: Collection[str], own_names: Collection[str]) -> None:
    """Raise `LinesimError` for a parameter that would replace one of the transport's own fields."""
    own = {name.lower() for name in own_names}
    for name in parameters:
        if name.lower() in own:
            raise LinesimError(
                f'the parameter "{name}" would replace a field that linesim writes. Rename it.'
            )


def placeholder_values(parameters: Mapping[str, str]) -> dict[str, str]:
    return {f"parameters.{name}": value for name, value in parameters.items()}


def check_placeholders(
    template: Any, where: str, required: Collection[str], available: Collection[str]
) -> None:
    """Raise `LinesimError` unless the template names each `required` parameter, and none that is not `available`."""
    named = {name.partition(".")[2] for name in PLACEHOLDER.findall(json.dumps(template)) if "." in name}
    if unsent := sorted(set(required) - named):
        raise LinesimError(
            f'{where} has no place for the parameter "{unsent[0]}". Put "{{parameters.{unsent[0]}}}" in it.'
        )
    if unset := sorted(named - set(available)):
        raise LinesimError(f'{where} needs the parameter "{unset[0]}". Give it under "parameters".')
