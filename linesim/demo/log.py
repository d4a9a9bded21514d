"""The log that the agent publishes for each call, as any agent under test may."""

import contextlib
import json
import re
import secrets
import sys
import time
from pathlib import Path
from typing import Any

_SAFE_ID = re.compile(r"\w[\w.+@-]{0,199}", re.ASCII)


class CallLog:
    def __init__(self, folder: Path, call_id: str | None) -> None:
        """The id is the far end's text, so one that could be a path is not used."""
        name = call_id if call_id and _SAFE_ID.fullmatch(call_id) else f"unnamed-{secrets.token_hex(6)}"
        self._path = folder / f"{name}.jsonl"
        self._complained = False
        with contextlib.suppress(OSError):
            self._path.unlink()  # an earlier call's `end` must not be read as this one's

    def write(self, kind: str, **facts: Any) -> None:
        """A log that cannot be written does not end the call. It stops, so that it never ends with holes."""
        if self._complained:
            return
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"type": kind, **facts, "at": round(time.time(), 3)}) + "\n")
        except OSError as error:
            self._complained = True
            print(f"The demo agent cannot write {self._path} ({error.strerror}).", file=sys.stderr)
