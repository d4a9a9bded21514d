"""Finds the user's Python functions by name, and calls them so that a hang or a crash harms nothing else."""

import asyncio
import concurrent.futures
import importlib
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from linesim.errors import LinesimError

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _UNEVALUATED: dict[str, Any] = {"annotation_format": Format.STRING}
else:
    _UNEVALUATED: dict[str, Any] = {}


class UserFunctionFailed(LinesimError):
    """A user's function raised `error`, or ran out of time if `error` is None."""

    def __init__(self, message: str, error: BaseException | None = None) -> None:
        super().__init__(message)
        self.error = error


@dataclass(frozen=True)
class UserFunction:
    """A plain or async function that the user named as `python:module:function`."""

    name: str
    function: Callable[..., Any]

    @classmethod
    def load(cls, location: str, folder: Path) -> "UserFunction":
        """Import the function from `folder`. Its module may also be given as the path of a .py file."""
        module, _, name = location.removeprefix("python:").rpartition(":")
        is_file = module.endswith(".py")
        if not all(part.isidentifier() for part in [*([] if is_file else module.split(".")), name]):
            raise LinesimError(f'"{location}" names no function. Write it like python:my_module:my_function.')
        function = getattr(_import(module, folder.resolve(), is_file), name, None)
        if not callable(function):
            raise LinesimError(f'The module {module} has no function "{name}". Define it there.')
        return cls(location, function)

    def signature(self) -> inspect.Signature:
        """Return the signature with unevaluated annotations, whose types may be imported only for a type checker."""
        try:
            return inspect.signature(self.function, **_UNEVALUATED)
        except (TypeError, ValueError):
            raise LinesimError(
                f"The parameters of {self.name} cannot be read. Wrap it in a function written in Python."
            ) from None

    async def call(self, timeout_s: float, /, *arguments: Any, **named: Any) -> Any:
        limit = asyncio.timeout(timeout_s)
        try:
            async with limit:
                result = await _in_thread(partial(self.function, *arguments, **named))
                return await result if inspect.isawaitable(result) else result
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # `pytest.fail` and awaiting a cancelled task raise no `Exception`.
            if (
                isinstance(error, asyncio.CancelledError)
                and (task := asyncio.current_task())
                and task.cancelling()
            ):
                raise
            if limit.expired():
                raise UserFunctionFailed(f"{self.name} did not return within {timeout_s:g} s") from None
            raise UserFunctionFailed(f"{self.name} raised {describe_error(error)}", error) from None


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:300].encode(errors="replace").decode().removesuffix(": ")


def _import(module: str, folder: Path, is_file: bool) -> ModuleType:
    import_root = (folder / module).parent if is_file else folder
    if str(import_root) not in sys.path:
        sys.path.insert(0, str(import_root))
    try:
        return _from_file(folder / module) if is_file else importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise LinesimError(f"Cannot import {module} from {folder}: {describe_error(error)}") from None


@cache
def _from_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"linesim_user_{len(sys.modules)}_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


async def _in_thread(work: Callable[[], Any]) -> Any:
    """Run the work in a daemon thread. It may hang, and Python waits at exit for an executor's threads."""
    done: concurrent.futures.Future[tuple[Any, BaseException | None]] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result((work(), None))
        except KeyboardInterrupt:  # Ctrl-C reaches only the main thread, so the function raised this itself.
            done.set_result((None, RuntimeError("KeyboardInterrupt")))
        except BaseException as error:
            done.set_result((None, error))

    threading.Thread(target=run, daemon=True).start()
    result, error = await asyncio.wrap_future(done)
    if error is not None:
        raise error
    return result
