"""Reads an agent's tools, and checks a draft's expectations against them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from linesim.config.secrets import Secrets
from linesim.errors import LinesimError, suggest_name
from linesim.generation.files import InvalidDraft
from linesim.generation.rules import register_written_secrets
from linesim.scenarios.expect import ExpectedTool
from linesim.scenarios.matchers import matcher_of
from linesim.transports.tools import parse_tools
from linesim.userfiles.loaders import load_yaml
from linesim.userfiles.text import FileError

Tools = Mapping[str, dict[str, Any]]
"""Each tool's declaration, by its name."""

MATCHERS = ("$one_of", "$range", "$includes")
_MAX_TOOLS, _MAX_REFERENCES = 128, 20


def load_tools(path: Path, secrets: Secrets) -> Tools:
    """Read the tools without their secrets. Only a tool's name, description and parameters are kept."""
    documents = load_yaml(path)
    if not documents or not documents[0].data:
        raise FileError(path, None, "holds no tool. Leave --tools out for an agent that has none.")
    try:
        declared = parse_tools(documents[0].data)
    except (LinesimError, TypeError):
        cause = 'this should be a list, in which each tool has a "name", a "description" and "parameters".'
        raise documents[0].error((), cause) from None
    if len(declared) > _MAX_TOOLS:
        raise FileError(path, None, f"has over {_MAX_TOOLS} tools. Split it.")
    tools: dict[str, dict[str, Any]] = {}
    for index, tool in enumerate(declared):
        name, parameters = tool["name"], tool["parameters"]
        if not isinstance(name, str) or not name.strip() or name in tools:
            raise documents[0].error((index,), 'each tool needs a "name" of its own, as text.')
        if not isinstance(parameters, dict) or not isinstance(parameters.get("properties", {}), dict):
            raise documents[0].error((index,), f'the parameters of "{name}" should be a JSON Schema.')
        register_written_secrets(json.dumps(tool), secrets)
        tools[name] = secrets.redact_all(tool)
    return tools


def check_expected_tool(expected: ExpectedTool, tools: Tools) -> None:
    """Raise `InvalidDraft` for a tool, an argument or a choice of value that the agent does not have."""
    if expected.name not in tools:
        raise InvalidDraft(f'there is no tool "{expected.name}". {suggest_name(expected.name, tools)}')
    schema = tools[expected.name]["parameters"]
    _check_value(expected.args or {}, [{"properties": {}} | schema], schema, expected.name)


def _check_value(value: Any, schemas: list[Any], root: dict[str, Any], path: str) -> None:
    options = [option for schema in schemas for option in _alternatives(schema, root, set())]
    if matcher := matcher_of(value):
        for each in {"$one_of": matcher[1], "$includes": [matcher[1]]}.get(matcher[0], ()):
            _check_value(each, options, root, path)
    elif isinstance(value, list):
        for item in value:
            _check_value(item, [option.get("items") for option in options], root, path)
    elif isinstance(value, dict):
        declared = [each["properties"] for each in options if isinstance(each.get("properties"), dict)]
        names = {name for properties in declared for name in properties}
        for name, inner in value.items() if declared else ():
            if name not in names:
                raise InvalidDraft(f'{path} has no argument "{name}". {suggest_name(name, names)}')
            _check_value(inner, [each[name] for each in declared if name in each], root, f"{path}.{name}")
    elif value is not None and options and all(isinstance(each.get("enum"), list) for each in options):
        choices = [str(choice) for option in options for choice in option["enum"]]
        if str(value).casefold() not in map(str.casefold, choices):
            raise InvalidDraft(f'{path} cannot be "{value}". {suggest_name(str(value), choices)}')


def _alternatives(schema: Any, root: dict[str, Any], followed: set[str]) -> Iterator[dict[str, Any]]:
    """Yield the schemas that a value may follow, with each local `$ref` and each union opened."""
    if not isinstance(schema, dict) or schema.get("type") == "null":
        return
    parts = [
        part
        for key in ("anyOf", "oneOf", "allOf")
        if isinstance(schema.get(key), list)
        for part in schema[key]
    ]
    if (
        isinstance(reference := schema.get("$ref"), str)
        and reference not in followed
        and len(followed) < _MAX_REFERENCES
    ):
        followed.add(reference)
        target: Any = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        parts.append(target)
    if not parts or "properties" in schema:
        yield schema
    for part in parts:
        yield from _alternatives(part, root, followed)
