"""These tests pin what the first release's docs show. They use only public ways in, and allow additions."""

import tarfile

import pytest

from tests.contracts.surface import RELEASED


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("LINESIM_TOKEN", raising=False)


@pytest.fixture
def run(project):
    return lambda *arguments: project.run(*arguments).out


@pytest.fixture
def unpack(project):
    """Puts the release's stored runs of one kind in the project, and returns their folders."""

    def unpack(kind):
        with tarfile.open(RELEASED / ("spoken.tar.xz" if kind == "spoken" else "runs.tar.xz")) as archive:
            for member in archive:
                if member.name.startswith(f"{kind}/"):
                    file = project.folder / ".linesim/runs" / member.name.partition("/")[2]
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(archive.extractfile(member).read())
        return sorted(project.folder.glob(".linesim/runs/*"))

    return unpack
