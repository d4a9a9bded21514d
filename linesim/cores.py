"""Counts the cores that linesim may use, which decides how many processes and threads it starts."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from linesim.errors import LinesimError

CORES_VARIABLE = "LINESIM_CORES"
_MAX_CORES = 1024


def usable_cores() -> int:
    """Return `LINESIM_CORES`, or else the cores that this process's affinity and its CPU quota allow."""
    if asked := os.environ.get(CORES_VARIABLE, "").strip():
        if not (asked.isdecimal() and len(asked) < 5 and 1 <= int(asked) <= _MAX_CORES):
            raise LinesimError(
                f"{CORES_VARIABLE} is {asked[:40]!r}. Set it to a whole number from 1 to {_MAX_CORES}, or unset it."
            )
        return int(asked)
    if sys.platform != "linux":
        return os.cpu_count() or 1
    # A part of a core is left out, because a process that uses up the quota is stopped for tens of milliseconds.
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *cpu_quotas(Path("/"))])))


def cpu_quotas(root: Path) -> Iterator[float]:
    """Yield the CPU quota, in cores, of each control group above this process that has one.

    A container often sees its own group at the top of the tree, so the folders that do not exist are passed over.
    """
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for membership in memberships:
        controllers, _, path = membership.partition(":")[2].partition(":")
        if not controllers:  # This is version 2.
            top, names = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, names = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # Version 2 writes "max" where there is no quota.
                words = " ".join((top / folder / name).read_text() for name in names).split()
                quota_us, period_us = map(int, words)
                if quota_us > 0 and period_us > 0:
                    yield quota_us / period_us
