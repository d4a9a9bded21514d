"""Writes the reference pages from the tables in the source. Run it after you change one of those tables."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel, JsonValue
from pydantic.fields import FieldInfo

from linesim.config import options
from linesim.daemon.requests import RunRequest
from linesim.daemon.routes import router
from linesim.record import events
from linesim.scenarios import expect, golden, persona, step, when
from linesim.scenarios.registry import BUILTIN_JUDGES, load_judge
from linesim.userfiles.validation import parse_milliseconds

_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_LIMIT_NAMES = {"ge": "at least {}", "gt": "over {}", "le": "at most {}", "max_length": "no longer than {}"}
_OPTION_GROUPS = {
    "Agents and runs": [*options.SPEC_OPTIONS.values(), options.OUT],
    "Settings": options.SETTINGS.values(),
    "The line": options.LINE_OPTIONS.values(),
    "Choosing goldens": options.GOLDEN_OPTIONS.values(),
    "Personas": options.PERSONA_OPTIONS.values(),
}
_SECTIONS: dict[Any, str] = {
    golden.Golden: "Golden",
    step.Step: "Step",
    expect.ReplyExpect: "Step expectations",
    expect.Expect: "Call expectations",
    expect.ExpectedTool: "Tool",
    expect.ExpectedRetrieval: "Retrieval",
    expect.Assertion: "Assertion",
    when.WhenRule: "When rule",
    golden.HistoryMessage: "History message",
    golden.ReplayedCall: "Replayed call",
    persona.Persona: "Persona",
    persona.Behaviour: "Behaviour",
}


def pages() -> dict[Path, str]:
    """Return the text of each generated page, by its path."""
    makers = {"options": _options, "keys": _keys, "judges": _judges, "events": _events, "http": _http}
    notice = "<!-- docs/reference/generate.py writes this page. Do not edit it. -->"
    return {
        Path(__file__).with_name(f"{name}.md"): "\n\n".join([notice, *make()]) + "\n"
        for name, make in makers.items()
    }


def _options() -> Iterator[str]:
    yield "# Run options"
    yield (
        "These are the options of `linesim test` and `linesim simulate`. [Running tests](../running.md) explains\n"
        "them, and lists the flags that control the output. Where a table has no column for the default, the\n"
        "help gives it in parentheses."
    )
    yield (
        "- **voice:** only a spoken run can use the option. A text run refuses its flag.\n"
        "- **pytest:** [pytest](../python.md#goldens-as-pytest-tests) takes it, as `--linesim-NAME` or the ini\n"
        "  setting `linesim_NAME`.\n"
        "- **HTTP:** a [run request](http.md#the-run-request) to the daemon may set it."
    )
    for title, group in _OPTION_GROUPS.items():
        yield f"## {title}"
        rows = [_option_row(option) for option in group]
        yield _table(list(rows[0]), [list(row.values()) for row in rows])


def _option_row(option: options.Option) -> dict[str, str]:
    row = {"flag": _code(f"{option.flag} {option.metavar or ''}".strip()) if option.has_flag else ""}
    if option.name in options.SETTINGS:
        row |= {
            "`[run]` key": _code(option.key),
            "default": _default(getattr(options.RunOptions, option.key)),
        }
    limits = " and ".join(_LIMIT_NAMES[name].format(limit) for name, limit in option.limits.items())
    row["help"] = f"{option.help} It must be {limits}." if limits else option.help
    accepted = {"voice": option.needs_voice, "pytest": option.pytest, "HTTP": option.http}
    return row | {name: "yes" if value else "" for name, value in accepted.items()}


def _keys() -> Iterator[str]:
    yield "# Keys of goldens and personas"
    yield (
        "[Goldens](../goldens.md), [judges](../judges.md), [text runs](../written.md) and\n"
        "[personas](../personas.md) say what these keys mean. `linesim schema` prints them as a JSON Schema."
    )
    yield (
        "A time is in milliseconds, or has a unit, as in `2.5s`. One item may stand in place of a list, except for\n"
        "`history`."
    )
    for model, title in _SECTIONS.items():
        yield f"## {title}"
        yield _docstring(model)
        bases = [base for base in model.__bases__ if base in _SECTIONS]
        for base in bases:
            yield f"It has all the keys of {_type(base)}, and these:"
        inherited = {name for base in bases for name in base.model_fields}
        rows = [_key_row(model, name) for name in model.model_fields if name not in inherited]
        yield _table(["key", "type", "default"], rows)


def _key_row(model: Any, name: str) -> list[str]:
    field = model.model_fields[name]
    keys = [field.alias or name, *(other for other, own in model.other_keys if own == name)]
    default = "required" if field.is_required() else _default(field.default)
    if name == "name" and model in (golden.Golden, persona.Persona):
        default = "from the file's name"
    return [" or ".join(map(_code, keys)), _type(field.rebuild_annotation()).replace(" or null", ""), default]


def _judges() -> Iterator[str]:
    yield "# Built-in judges"
    yield (
        "[Judges](../judges.md) says when each check breaks, and [plugins](../plugins.md) how to add a judge. A\n"
        "judge may need a spoken call (`audio`), the agent's words as text (`transcript`), the agent's `log`, or a\n"
        "language `model`. Each row is one judge."
    )
    rows = []
    for source in dict.fromkeys(BUILTIN_JUDGES.values()):
        names = [name for name, each in BUILTIN_JUDGES.items() if each == source]
        needs = sorted(load_judge(names[0]).needs)
        rows.append([", ".join(map(_code, names)), ", ".join(needs), _code(source)])
    yield _table(["checks", "needs", "source"], rows)


def _events() -> Iterator[str]:
    yield "# Events"
    yield (
        "A [stored run](../runs.md) keeps its events, and [the daemon](../daemon.md) streams them. Each is a JSON\n"
        "object with `type`, `at_ms` and the facts below. `at_ms` is the time in the recording, or null outside the\n"
        "call. In a stream of many calls, `call` is the call's id, or null for an event of the run itself."
    )
    rows = []
    for facts in dict.fromkeys(events.EVENT_TYPES.values()):
        names = [_code(name) for name, each in events.EVENT_TYPES.items() if each is facts]
        rows.append([", ".join(names), _docstring(facts), _facts(facts)])
    yield _table(["type", "meaning", "facts"], rows)
    for facts in (events.TurnFacts, events.CheckFacts):
        yield f"**{_type(facts).capitalize()}:** {_docstring(facts)} It has {_facts(facts)}."


def _facts(facts: type) -> str:
    return ", ".join(f"`{name}` ({_type(hint)})" for name, hint in get_type_hints(facts).items())


def _http() -> Iterator[str]:
    yield "# HTTP API"
    yield (
        "[The daemon](../daemon.md) explains tokens, errors and limits. `GET /openapi.json` has the full\n"
        "specification, with the responses."
    )
    yield "## Routes"
    rows = []
    for route in router.routes:
        method = ", ".join(getattr(route, "methods", ["WebSocket"]))
        rows.append([f"{method} `{route.path}`", _docstring(route.endpoint)])
    yield _table(["route", "what it does"], rows)
    yield "## The run request"
    yield f"The body of `POST /runs` has these keys. {_docstring(RunRequest)} See [run options](options.md)."
    types = get_type_hints(RunRequest)
    rows = [
        [
            _code(key),
            _type(types[key]).replace(" or null", ""),
            _default(field.default),
            field.description or "",
        ]
        for key, field in RunRequest.model_fields.items()
    ]
    yield _table(["key", "type", "default", "note"], rows)


def _type(hint: Any) -> str:
    """Describe a type annotation in words, with its limits."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        rules = [
            rule
            for each in arguments[1:]
            for rule in (each.metadata if isinstance(each, FieldInfo) else [each])
        ]
        is_time = any(getattr(rule, "func", None) is parse_milliseconds for rule in rules)
        limits = {
            name: words.format(getattr(rule, name))
            for rule in rules
            for name, words in _LIMIT_NAMES.items()
            if hasattr(rule, name)
        }
        kind = "time" if is_time else _type(arguments[0])
        return f"{kind} ({', '.join(limits.values())})" if limits else kind
    if origin in (Union, UnionType):
        return " or ".join(map(_type, arguments))
    if origin is Literal:
        return " or ".join(map(_code, arguments))
    if origin is list:
        return f"list of {_type(arguments[0])}"
    if hint in _SECTIONS:
        return f"[{_SECTIONS[hint].lower()}](#{_SECTIONS[hint].lower().replace(' ', '-')})"
    if is_typeddict(hint):
        return hint.__name__.removesuffix("Facts").lower()
    if hint is JsonValue:
        return "any value"
    return "mapping" if origin is dict or issubclass(hint, BaseModel) else _TYPE_NAMES[hint]


def _default(value: Any) -> str:
    if isinstance(value, bool):
        return _code(str(value).lower())
    if isinstance(value, int | float):
        return _code(f"{value:g}")
    return _code(value) if isinstance(value, str) else ""


def _docstring(source: Any) -> str:
    return " ".join(inspect.cleandoc(source.__doc__ or "").split())


def _code(text: str) -> str:
    return f"`{text}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
