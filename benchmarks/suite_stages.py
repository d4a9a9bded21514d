"""Runs linesim's command for `benchmarks.suite`, and writes the CPU seconds of its stages to a JSON file.

python -m benchmarks.suite_stages FILE ARGUMENT...
"""

import atexit
import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from linesim.cli import main as run_command
from linesim.judges import evaluator
from linesim.runs import call
from linesim.runs.cases import SpokenPlanner
from linesim.speech.moonshine import MoonshineRecogniser
from linesim.speech.recognisers import Recognisers

_STAGES = (
    ("synthesising and checking the lines", SpokenPlanner, "cases"),
    ("Moonshine", MoonshineRecogniser, "transcribe"),
    ("Moonshine", MoonshineRecogniser, "score"),
    ("finding speech after the call", call, "detect_speech"),
    ("voice judges", evaluator, "inspect_recording"),
    ("other judges", evaluator, "apply_rules"),
)
_REQUESTS = ("transcribe", "detect_language", "second_opinions", "score")

_seconds, _requests = Counter[str](), Counter[str]()
_in_stage = threading.local()


def _timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A stage that runs inside another counts towards the outer one."""

    @wraps(function)
    def timed(*arguments: Any, **keywords: Any) -> Any:
        if getattr(_in_stage, "is_set", False):
            return function(*arguments, **keywords)
        _in_stage.is_set, started_s = True, time.thread_time()
        try:
            return function(*arguments, **keywords)
        finally:
            _in_stage.is_set = False
            _seconds[stage] += time.thread_time() - started_s

    return timed


def _counted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        _requests[function.__name__] += 1
        return function(*arguments, **keywords)

    return counted


def _write(file: Path) -> None:
    """Whisper runs in its library's own threads, so it takes nearly all the time that no stage accounts for."""
    in_main_thread = _seconds[_STAGES[0][0]]
    _seconds["start-up, scripts and records"] = time.thread_time() - in_main_thread
    _seconds["Whisper, and the rest of the main process"] = time.process_time() - _seconds.total()
    file.write_text(json.dumps({"seconds": _seconds, "requests": _requests}))


def main() -> None:
    atexit.register(_write, Path(sys.argv.pop(1)))
    for stage, owner, name in _STAGES:
        setattr(owner, name, _timed(stage, getattr(owner, name)))
    for name in _REQUESTS:
        setattr(Recognisers, name, _counted(getattr(Recognisers, name)))
    run_command()


if __name__ == "__main__":
    main()
