"""Starts a soak for a benchmark: as a command, or through a daemon with the TUI attached."""

import contextlib
import fcntl
import os
import pty
import re
import secrets
import struct
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

_LINESIM = (sys.executable, "-m", "linesim")
_START_TIMEOUT_S, _KEPT_BYTES = 120, 100_000


@dataclass(frozen=True)
class Soak:
    """A soak that is under way: its folder, and linesim's processes by name. Their children are counted too."""

    folder: Path
    processes: dict[str, psutil.Process]
    is_running: Callable[[], bool]


def with_children(processes: dict[str, psutil.Process]) -> Iterator[tuple[str, psutil.Process]]:
    for name, process in processes.items():
        yield name, process
        for child in process.children(recursive=True):
            yield "media" if "linesim.media." in " ".join(child.cmdline()) else name, child


@contextlib.contextmanager
def command_soak(folder: Path, flags: list[str]) -> Iterator[Soak]:
    command = [*_LINESIM, "soak", *flags, "--out", "run"]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as linesim:
        try:
            yield Soak(folder / "run", {"main": linesim}, lambda: linesim.poll() is None)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                linesim.kill()


@contextlib.contextmanager
def daemon_soak(folder: Path, flags: list[str]) -> Iterator[Soak]:
    """Start a daemon, and run `linesim soak --daemon URL --tui` on a pseudo-terminal. Yield once the run has begun."""
    variables = os.environ | {"LINESIM_TOKEN": secrets.token_hex(16), "TERM": "xterm-256color"}
    limits = ["--max-concurrency", "1000", "--max-calls", "100000"]
    log, shown = folder / "daemon.log", folder / "terminal.log"
    with contextlib.ExitStack() as stack:

        def start(*arguments: str, **streams: object) -> psutil.Popen:
            process = psutil.Popen([*_LINESIM, *arguments], cwd=folder, env=variables, **streams)
            stack.callback(_stop, process)
            return process

        daemon = start("serve", "--port", "0", *limits, stderr=stack.enter_context(log.open("w")))
        url = _wait_for(lambda: re.findall(r" at (http://\S+)\.", log.read_text()), daemon, log)
        terminal = stack.enter_context(_terminal(shown))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        tui = start("soak", *flags, "--daemon", url, "--tui", **streams)
        run = _wait_for(lambda: re.findall(r"Run (\S+) begins", log.read_text()), tui, shown)
        yield Soak(
            folder / ".linesim" / "runs" / run,
            {"daemon": daemon, "TUI": tui},
            lambda: daemon.poll() is None and f"Run {run}:" not in log.read_text(),
        )


@contextlib.contextmanager
def _terminal(shown: Path) -> Iterator[int]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))

    def read() -> None:
        with contextlib.suppress(OSError), os.fdopen(ours, "rb", 0) as screen, shown.open("wb", 0) as kept:
            while output := screen.read(1 << 16):
                if kept.tell() < _KEPT_BYTES:  # The start is kept, since it has any error.
                    kept.write(output)

    shown.touch()
    threading.Thread(target=read, daemon=True).start()
    try:
        yield theirs
    finally:
        os.close(theirs)


def _wait_for(find: Callable[[], list], process: psutil.Popen, output: Path):
    deadline = time.monotonic() + _START_TIMEOUT_S
    while not (found := find()):
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(
                f"`linesim {process.args[3]}` did not start:\n{output.read_text(errors='replace')}"
            )
        time.sleep(0.05)
    return found[0]


def _stop(process: psutil.Popen) -> None:
    """Ask the process to end, and then kill what is left of it and of its children."""
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            process.wait(5)
        for each in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
