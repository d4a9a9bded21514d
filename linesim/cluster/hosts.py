"""Describes a worker's machine, and checks that the worker can be trusted with calls. The scheduler imports this."""

import hashlib
import ipaddress
import os
import socket
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import linesim
from linesim.errors import LinesimError

PUBLIC_ADDRESS = "LINESIM_PUBLIC_ADDRESS"


@dataclass(frozen=True)
class WorkerInfo:
    """What a run must know about a worker before it gives it a call."""

    address: str
    is_local: bool
    """Whether the worker shares this process's loopback interface."""
    public_address: str | None


@cache
def build_id() -> str:
    """Return the version and a digest of the code, because every install from git has the same version."""
    digest = hashlib.sha256()
    for path in sorted(Path(linesim.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{linesim.__version__}+{digest.hexdigest()[:8]}"


def describe_host() -> dict[str, Any]:
    """Describe this process in plain values, which any version of linesim can read."""
    namespace = Path("/proc/self/ns/net")
    return {
        "build": build_id(),
        "network": f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}",
        "public_address": os.environ.get(PUBLIC_ADDRESS) or None,
    }


def check_worker(address: str, host: dict[str, Any]) -> WorkerInfo:
    """Read a worker's `describe_host`. Raise `LinesimError` if the worker must not be given calls."""
    check_build(address, host["build"], build_id())
    public_address = host.get("public_address")
    if public_address is not None and not _is_ip_address(public_address):
        raise LinesimError(
            f'The worker {address} has {PUBLIC_ADDRESS}="{public_address}". '
            "Give it the IP address at which agents reach it, like 203.0.113.7."
        )
    return WorkerInfo(address, host.get("network") == describe_host()["network"], public_address)


def check_build(address: str, worker_build: str, run_build: str) -> None:
    if worker_build != run_build:
        raise LinesimError(
            f"The worker {address} has linesim {worker_build}, and this is {run_build}. "
            "Install the same on both, and restart it."
        )


def _is_ip_address(text: str) -> bool:
    try:
        return not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False
