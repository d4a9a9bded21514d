"""Matches a pattern that a request brought. Some take years, and only a process can be stopped in mid-match."""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Sequence

from linesim.errors import LinesimError

_MOST_CPU_S = 0.5
_MATCHER = f"""
import json, re, signal, sys
pattern, names = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_VIRTUAL, {_MOST_CPU_S})
try:
    compiled = re.compile(pattern, re.IGNORECASE)
except (re.error, OverflowError, RecursionError) as error:
    sys.exit(str(error))
print(json.dumps([bool(compiled.search(name)) for name in names]))
"""


def matches(pattern: str, names: Sequence[str]) -> list[bool]:
    if re.fullmatch(
        r"[\w |^$-]*", pattern
    ):  # with no groups and no repeats, there is nothing to backtrack over
        return [bool(re.search(pattern, name, re.IGNORECASE)) for name in names]
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-W", "ignore", "-c", _MATCHER],
        input=json.dumps([pattern, names]),
        capture_output=True,
        text=True,
    )
    if done.returncode == -signal.SIGVTALRM:
        raise LinesimError(f'--grep "{pattern}" takes too long to match. Write a simpler one.')
    if done.returncode:
        raise LinesimError(f'--grep "{pattern}" is not a regular expression: {done.stderr.strip()}.')
    return list(json.loads(done.stdout))
