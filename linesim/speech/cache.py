"""The speech cache, which holds synthesised phrases, transcripts and converted models.

Phrases and transcripts can hold a customer's words, so they are private to the user, and they expire.
"""

import base64
import contextlib
import hashlib
import itertools
import os
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cryptography.fernet import Fernet, InvalidToken
from numpy.typing import NDArray

MAX_BYTES = 500_000_000
MAX_UNUSED_S = 30 * 24 * 3600

_PHRASES, _TRANSCRIPTS = "phrases", "transcripts"
# LINESIM_CACHE may name a folder that holds other files too, so only these names are ever deleted.
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}\.pcm|[0-9a-f]{64}|[0-9a-f]{16}\.draft")
_DISK_BLOCK_BYTES = 4096
_READS_BETWEEN_PRUNES = 500
_CHECKSUM_BYTES = 4

_MAY_STORE = ContextVar("may_store", default=True)


@contextlib.contextmanager
def without_storing() -> Iterator[None]:
    """Add nothing to the cache in this block, whose speech has a secret. It applies to the current thread."""
    token = _MAY_STORE.set(False)
    try:
        yield
    finally:
        _MAY_STORE.reset(token)


def cache_dir() -> Path:
    if chosen := os.environ.get("LINESIM_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "linesim"


def _private_folder(name: str) -> Path:
    """Create a folder of the cache, which only the user can read and which git ignores."""
    folder = cache_dir() / name
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)
    (folder / ".gitignore").write_text("*\n")
    return folder


def fingerprint(*files: Path) -> str:
    """Return a hash that changes when one of the files does, without reading their contents."""
    facts = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class PrunedCache(NamedTuple):
    """How many phrases and transcripts were deleted, and how much of the disk they took."""

    files: int
    size_bytes: int


def prune_cache(unused_since: datetime | None = None, *, dry_run: bool = False) -> PrunedCache:
    """Delete the phrases and transcripts that have expired, or that were last used before `unused_since`.

    Then delete the least recently used until the rest fit in `MAX_BYTES`. A dry run only counts them.
    """
    cutoff = max(time.time() - MAX_UNUSED_S, unused_since.timestamp() if unused_since else 0)
    total = files = freed = 0
    for used, size, path in sorted(_entries(), reverse=True):
        total += size
        if used < cutoff or total > MAX_BYTES:
            with contextlib.suppress(OSError):
                if not dry_run:
                    path.unlink()
                files, freed = files + 1, freed + size
    return PrunedCache(files, freed)


def _entries() -> Iterator[tuple[float, int, Path]]:
    """Yield the time of last use, the size on disk and the path of each phrase and transcript."""
    for path in itertools.chain(cache_dir().glob(f"{_PHRASES}/*/*"), cache_dir().glob(f"{_TRANSCRIPTS}/*")):
        if _ENTRY_NAME.fullmatch(path.name):
            with contextlib.suppress(OSError):  # Another process may have just deleted it.
                status = path.stat()
                yield status.st_mtime, max(status.st_size, _DISK_BLOCK_BYTES), path


class _CacheFolder:
    """Reads and writes the entries of one folder. Processes may share it, and a failure only costs time."""

    def __init__(self, name: str) -> None:
        self._name, self._reads = name, itertools.count()

    def read(self, entry: str) -> bytes | None:
        with contextlib.suppress(OSError):
            if next(self._reads) % _READS_BETWEEN_PRUNES == 0:
                prune_cache()
                _private_folder(self._name)
        path = cache_dir() / self._name / entry
        with contextlib.suppress(OSError):
            os.utime(path)  # The modification time is the time of last use.
        try:
            return path.read_bytes()
        except OSError:
            return None

    def write(self, entry: str, data: bytes) -> None:
        if not _MAY_STORE.get():
            return
        with contextlib.suppress(OSError):
            path = _private_folder(self._name) / entry
            path.parent.mkdir(mode=0o700, exist_ok=True)
            draft = path.with_name(f"{secrets.token_hex(8)}.draft")
            try:
                draft.write_bytes(data)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


class PhraseCache:
    """Keeps one voice's phrases. Each is a file that holds a checksum, then 16-bit samples."""

    def __init__(self, voice_key: str) -> None:
        self._voice_key, self._folder = voice_key, _CacheFolder(_PHRASES)

    def get(self, text: str) -> NDArray[np.int16] | None:
        data = self._folder.read(self._entry(text)) or b""
        body = data[_CHECKSUM_BYTES:]
        whole = body and data[:_CHECKSUM_BYTES] == _checksum(body)
        return np.frombuffer(body, "<i2") if whole else None

    def put(self, text: str, samples: NDArray[np.int16]) -> None:
        body = samples.astype("<i2").tobytes()
        self._folder.write(self._entry(text), _checksum(body) + body)

    def _entry(self, text: str) -> str:
        return f"{self._voice_key}/{hashlib.sha256(text.encode()).hexdigest()[:32]}.pcm"


class TranscriptCache:
    """Keeps a recogniser's transcripts, each under the hash of the request that produced it."""

    def __init__(self) -> None:
        self._folder = _CacheFolder(_TRANSCRIPTS)

    def get(self, request: bytes) -> str | None:
        data = self._folder.read(hashlib.sha256(request).hexdigest())
        try:
            return None if data is None else data.decode()
        except UnicodeDecodeError:
            return None

    def put(self, request: bytes, text: str) -> None:
        self._folder.write(hashlib.sha256(request).hexdigest(), text.encode(errors="replace"))


class EncryptedTranscriptCache:
    """Keeps transcripts of speech that may hold a secret.

    Each is encrypted with a key that derives from its request, so only somebody who has the audio can read it.
    """

    def __init__(self) -> None:
        self._tokens = TranscriptCache()

    def get(self, request: bytes) -> str | None:
        try:
            return _cipher(request).decrypt((self._tokens.get(request) or "").encode()).decode()
        except InvalidToken:
            return None

    def put(self, request: bytes, text: str) -> None:
        self._tokens.put(request, _cipher(request).encrypt(text.encode(errors="replace")).decode())


def _cipher(request: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.blake2s(request).digest()))


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
