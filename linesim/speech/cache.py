"""What is slow to make and safe to delete: synthesised phrases and converted models."""

import contextlib
import hashlib
import os
import secrets
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_CHECKSUM_BYTES = 4


def cache_dir() -> Path:
    if chosen := os.environ.get("LINESIM_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "linesim"


def fingerprint(*files: Path) -> str:
    """Changes when one of the files does, without reading hundreds of megabytes."""
    facts = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class PhraseCache:
    """One voice's phrases, a file each: a checksum, then 16-bit samples. Processes may share it."""

    def __init__(self, voice_key: str) -> None:
        self._folder = cache_dir() / "phrases" / voice_key

    def get(self, text: str) -> NDArray[np.int16] | None:
        try:
            data = self._path(text).read_bytes()
        except OSError:
            return None
        body = data[_CHECKSUM_BYTES:]
        whole = body and data[:_CHECKSUM_BYTES] == _checksum(body)
        return np.frombuffer(body, "<i2") if whole else None

    def put(self, text: str, samples: NDArray[np.int16]) -> None:
        """A cache that cannot be written costs time, and nothing else."""
        body = samples.astype("<i2").tobytes()
        draft = self._folder / f"{secrets.token_hex(8)}.draft"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(body) + body)
            draft.replace(self._path(text))
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _path(self, text: str) -> Path:
        return self._folder / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.pcm"


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
