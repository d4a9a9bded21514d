"""Tests how the usable cores are counted."""

import os
import sys

import pytest

from linesim import cores
from linesim.errors import LinesimError

V1 = "3:cpuset:/\n1:cpu,cpuacct:/docker/abc\n0::/"
LAYOUTS = {
    "no control groups": (None, {}, []),
    "version 2 without a quota": ("0::/", {"cpu.max": "max 100000"}, []),
    "version 2 in a container": ("0::/", {"cpu.max": "250000 100000"}, [2.5]),
    "version 2 with a quota on a parent": (
        "0::/ci.slice/job.scope",
        {"ci.slice/job.scope/cpu.max": "800000 100000", "ci.slice/cpu.max": "150000 50000"},
        [8, 3],
    ),
    "version 1 without a quota": (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    "version 1 in a container": (
        V1,
        {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
        [0.5],
    ),
    "damaged": ("nonsense\n0::/", {"cpu.max": "5 0 x"}, []),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_quotas_are_read_from_either_version_of_control_groups(tmp_path, layout):
    memberships, files, expected = LAYOUTS[layout]
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": memberships} if memberships else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cores.cpu_quotas(tmp_path)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinity and quotas")
@pytest.mark.parametrize(("quotas", "expected"), [([], 4), ([8, 2.5], 2), ([0.5], 1), ([16], 4)])
def test_the_least_of_the_affinity_and_the_quotas_counts(monkeypatch, quotas, expected):
    monkeypatch.delenv("LINESIM_CORES", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 6, 7})
    monkeypatch.setattr(cores, "cpu_quotas", lambda _: quotas)
    assert cores.usable_cores() == expected


def test_the_variable_overrides_the_count_and_a_bad_one_is_refused(monkeypatch):
    monkeypatch.setenv("LINESIM_CORES", " 48 ")
    assert cores.usable_cores() == 48
    for bad in ("0", "-1", "2.5", "all", "1025", "9" * 5000):
        monkeypatch.setenv("LINESIM_CORES", bad)
        with pytest.raises(LinesimError, match=r"LINESIM_CORES is .* whole number from 1 to 1024"):
            cores.usable_cores()
