"""Describes linesim's public surface as sets of strings, using only public ways in.

`record_release.py` stored these sets for the first release. The tests take them again, and check that nothing is gone.
A parameter `run` is a function that takes the command's arguments and returns its standard output.
"""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import linesim
from linesim.daemon.client import Client
from tests.support.daemon import write_project

RELEASED = Path(__file__).with_name("released")


def released(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


def missing(name, found):
    """Returns what the release had under this name, and `found` lacks."""
    return sorted(set(released("surface")[name]) - set(found))


def key_paths(value, path):
    """Yields the path of every key in JSON data, such as `judged.checks[].verdict`."""
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{path}[]")


def flags(run, *command):
    """Yields each command, and each command with each of its flags."""
    text, name = run(*command, "--help"), " ".join(["linesim", *command])
    yield name
    options, _, commands = text.partition("\nOptions:")[2].partition("\nCommands:")
    for spellings in re.findall(r"(?m)^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)", options):
        yield from (f"{name} {flag}" for flag in re.split(", | / ", spellings))
    for each in re.findall(r"(?m)^  ([a-z][\w-]*)", commands):
        yield from flags(run, *command, each)


def schema_paths(schema, path, root, inside=()):
    """Yields each key that a JSON Schema allows, and each fixed value. The names of its definitions are left out."""
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in inside:
        target = root
        for part in reference.split("/")[1:]:
            target = target[part]
        yield from schema_paths(target, path, root, (*inside, reference))
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path}={value}"
    for key, inner in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from schema_paths(inner, f"{path}.{key}", root, inside)
    yield from schema_paths(schema.get("additionalProperties"), f"{path}.*", root, inside)
    for inner in (
        schema.get("items"),
        *schema.get("anyOf", []),
        *schema.get("oneOf", []),
        *schema.get("allOf", []),
    ):
        yield from schema_paths(inner, path, root, inside)


def file_keys(run):
    for kind in ("config", "golden", "persona"):
        schema = json.loads(run("schema", kind))
        yield from schema_paths(schema, kind, schema)


def routes(spec):
    """Yields each route of an OpenAPI spec, with its query parameters, its status and the keys of its bodies."""
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}"
            yield from (
                f"{route} ?{each['name']}"
                for each in operation.get("parameters", [])
                if each["in"] == "query"
            )
            bodies = {"request": operation.get("requestBody", {})} | operation["responses"]
            for part, body in bodies.items():
                if body and part[0] not in "45":
                    yield f"{route} {part}"
                    schema = body.get("content", {}).get("application/json", {}).get("schema")
                    yield from schema_paths(schema, f"{route} {part}", spec)


def metrics(text):
    """Yields each metric's type, the names of its labels, and a histogram's bounds."""
    yield from (each for each in re.findall(r"(?m)^# TYPE (linesim_.*)", text) if "_created" not in each)
    for name, labels in re.findall(r"(?m)^(linesim_\w+)(?:{(.*)})? ", text):
        if not name.endswith("_created"):
            names = re.sub(r'(?<!\ble)="[^"]*"', "", labels)
            yield f"{name}{{{names}}}"


def _signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    required = [each.name for each in parameters if each.default is each.empty]
    yield f"{name} requires ({', '.join(required)})"
    for position, each in enumerate(parameters):
        yield f"{name}({each.name})"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({each.name}) at position {position}"
        if each.default is None or type(each.default) in (bool, int, float, str):
            yield f"{name}({each.name}={each.default!r})"


def _members(name, kind):
    fields = {field for base in kind.__mro__ for field in inspect.get_annotations(base)}
    for member in {*fields, *dir(kind)} - {*dir(Exception)}:
        if not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(method := getattr(kind, member, None)):
                yield from _signature(f"{name}.{member}", method)
                if inspect.iscoroutinefunction(method):
                    yield f"{name}.{member} is awaited"


def python_names():
    for name in linesim.__all__:
        yield name
        if inspect.isclass(public := getattr(linesim, name)):
            yield from _members(name, public)
            if issubclass(public, linesim.LinesimError):
                yield f"{name} is a LinesimError"
    yield from _signature("call", linesim.call)
    yield from (each for each in _signature("Line", linesim.Line) if "position" not in each)
    yield from _signature("Client", Client)
    yield from _members("Client", Client)


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600).stdout


def pytest_names(project):
    """Yields the plugin's options, its ini keys with their types, and the IDs of the tests that it marks."""
    write_project(project)
    shown = run_pytest(project.folder, "--help")
    yield from re.findall(r"(?m)^  (--linesim-[\w-]+)", shown)
    yield from re.findall(r"(?m)^  (linesim_\w+)", shown)
    yield from re.findall(r"(?m)^  (linesim_\w+ \((?:bool|args)\))", shown)
    for options in (
        "--linesim-goldens goldens -k ok",
        "--linesim-voice --linesim-agent demo --linesim-line clean --linesim-line mobile --linesim-iterations 2",
        "--linesim-agent demo --linesim-agent shop --linesim-iterations 2 --linesim-pass-rate 50%",
    ):
        collected = run_pytest(project.folder, "--collect-only", "-q", "-m", "linesim", *options.split())
        yield from re.findall(r"(?m)^goldens/a.yaml::.*", collected)
