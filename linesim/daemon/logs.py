"""The daemon's log: a line for each thing that happened, with no secrets and no escape codes."""

import contextlib
import logging
import os
from collections.abc import Iterator

from linesim.daemon.home import Home
from linesim.errors import own_fault
from linesim.reports.text import one_line

_LEVELS = {"linesim.daemon": logging.INFO, "uvicorn.error": logging.ERROR}


class _Plain(logging.Formatter):
    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    def format(self, record: logging.LogRecord) -> str:
        text, error = record.getMessage().strip(), record.exc_info[1] if record.exc_info else None
        if error is not None:
            debug = os.environ.get("LINESIM_DEBUG") and record.exc_info
            text += f": {self.formatException(debug) if debug else own_fault(error)}"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{time} {level}{one_line(self._home.project.secrets.strike(text))}"


@contextlib.contextmanager
def log_to_stderr(home: Home) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain(home))
    logging.raiseExceptions = False  # the log may be on the disk that is full
    for name, level in _LEVELS.items():
        logging.getLogger(name).setLevel(level)
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name in _LEVELS:
            logging.getLogger(name).removeHandler(handler)
