"""Calls a `setup`, `teardown` or `verify` hook, as a Python function or an HTTP request, and returns plain data."""

import asyncio
import inspect
import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from linesim.config.project import Project
from linesim.config.secrets import UnsetVariable
from linesim.errors import LinesimError
from linesim.httpclient import REQUEST_ERRORS, HttpReply, create_client, fetch
from linesim.record.redaction import without_secret_fields
from linesim.scenarios.expressions import Variables
from linesim.scenarios.filling import Template
from linesim.scenarios.hooks import Hook, Verify
from linesim.userfiles.functions import UserFunction, describe_error
from linesim.userfiles.text import FileError

_MAX_BYTES, _MAX_DEPTH, _MAX_SHOWN = 1 << 20, 30, 200


class HookFailed(LinesimError):
    """A hook gave no usable answer. The message names the hook."""


def check_hooks(template: Template[Any], project: Project) -> None:
    """Raise `FileError` for a function that cannot be called, and for a ${NAME} that is not set."""
    for place, hook in template.hooks.by_place():
        try:
            if hook.python is not None:
                _check_signature(UserFunction.load(hook.python, project.folder))
            project.secrets.expand(json.dumps([hook.url, hook.headers, hook.body]))
        except LinesimError as error:
            raise template.error(place, str(error)) from None
        literal = {name: value for name, value in hook.headers.items() if "{" not in value}
        project.secrets.register_from({"headers": literal, "url": (hook.url or "").partition("{{")[0]})


async def call_hook(hook: Hook, template: Template[Any], variables: Variables, project: Project) -> Any:
    """Return the hook's answer. Raise `HookFailed`, or `SetupValueMissing` for a value that `setup` never gave."""
    timeout_s = hook.timeout / 1000
    if hook.python is not None:
        try:
            own_copy = json.loads(json.dumps(template.known(variables)))
            answer = await UserFunction.load(hook.python, project.folder).call(timeout_s, own_copy)
        except LinesimError as error:
            raise HookFailed(str(error)) from None
        return None if hook is template.hooks.teardown else _plain_data(answer, hook)
    try:
        request = template.request(hook, variables, project.secrets.expand)
    except (FileError, UnsetVariable) as error:
        raise HookFailed(str(error)) from None
    try:
        # Loading the certificates takes some tens of milliseconds, for which other calls must not wait.
        async with await asyncio.to_thread(create_client, request["url"]) as client:
            reply = await fetch(
                client, hook.http_method, max_bytes=_MAX_BYTES, timeout_s=timeout_s, **request
            )
    except TimeoutError:
        raise HookFailed(f"{hook.label} did not answer within {timeout_s:g} s") from None
    except (*REQUEST_ERRORS, ValueError) as error:
        raise HookFailed(f"{hook.label} failed: {describe_error(error)}") from None
    return _answer_in(reply, hook)


def _answer_in(reply: HttpReply, hook: Hook) -> Any:
    if reply.status in hook.accept:
        return {"http_status": reply.status}
    if not reply.is_success:
        advice = (
            f". If that is no failure, give it `accept: {reply.status}`"
            if reply.status in (404, 409, 410)
            else ""
        )
        raise HookFailed(f"{hook.label} answered with status {reply.status}{_excerpt(reply.body)}{advice}")
    try:
        if len(reply.body) <= _MAX_BYTES:
            return _plain_data(json.loads(reply.body), hook)
    except (ValueError, RecursionError):
        pass
    if isinstance(hook, Verify):  # The other hooks need not answer with anything.
        raise HookFailed(f"{hook.label} did not answer with JSON of up to {_MAX_BYTES >> 20} MB")
    return None


def _excerpt(body: bytes) -> str:
    """Quote an error only if it is JSON, whose secret fields can be found."""
    try:
        return f": {json.dumps(without_secret_fields(json.loads(body)), ensure_ascii=False):.{_MAX_SHOWN}}"
    except (ValueError, RecursionError):
        return ""


def _plain_data(answer: Any, hook: Hook) -> Any:
    """Return the answer as JSON would hold it. A database's dates, decimals and IDs become text."""
    try:
        text = json.dumps(answer, default=_as_json, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise HookFailed(f"{hook.label} returned something that JSON cannot hold: {error}") from None
    plain = json.loads(text.encode(errors="replace"))
    if len(text) > _MAX_BYTES or _is_deeper(plain, _MAX_DEPTH):
        raise HookFailed(
            f"{hook.label} returned over {_MAX_BYTES >> 20} MB, or data nested over {_MAX_DEPTH} deep"
        )
    return plain


def _as_json(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it has a {type(value).__name__}. Return a dict")


def _is_deeper(value: Any, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(depth == 0 or _is_deeper(each, depth - 1) for each in inner)


def _check_signature(function: UserFunction) -> None:
    if inspect.isgeneratorfunction(function.function) or inspect.isasyncgenfunction(function.function):
        raise LinesimError(
            f"{function.name} has a `yield`, so calling it would run none of its code. Use `return`, and put "
            "what follows the call in a teardown function."
        )
    try:
        function.signature().bind({})
    except TypeError:
        raise LinesimError(f"{function.name} should take one argument, a dict of the call's vars.") from None
