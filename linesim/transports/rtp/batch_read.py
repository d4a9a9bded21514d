"""Reads all the datagrams that wait in a socket with one system call, which only Linux has: `recvmmsg`."""

import ctypes
import mmap
import socket
import sys
import threading

import numpy as np
from numpy.typing import NDArray

SocketAddress = tuple[str, int]

MAX_DATAGRAM = 4096
MAX_BATCH = 256  # This keeps a flood from delaying the other calls.
_SLOT = MAX_DATAGRAM + 64  # Slots that were a whole page apart would compete for the same lines of the cache.
_ADDRESS_BYTES = 28  # This is the size of `struct sockaddr_in6`.


def _c_struct(**fields: object) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


_MESSAGE = _c_struct(
    name="P", name_length="I", vectors="P", vector_count="P", control="P", control_length="P", flags="i"
)
_MULTIPLE_MESSAGE = _c_struct(message=_MESSAGE, length="I")
_VECTOR = _c_struct(base="P", length="P")
_TIMESTAMP = _c_struct(length="P", level="i", type="i", seconds="l", nanoseconds="l")


class _Buffers:
    """The memory that the kernel fills. All of a thread's sockets share it, so it stays in the cache."""

    def __init__(self) -> None:
        self._recvmmsg = ctypes.CDLL(None).recvmmsg
        self._data = mmap.mmap(-1, MAX_BATCH * _SLOT, mmap.MAP_PRIVATE)
        self._starts = list(range(0, len(self._data), _SLOT))
        self._vectors, self._names = np.zeros(MAX_BATCH, _VECTOR), np.zeros(MAX_BATCH, f"V{_ADDRESS_BYTES}")
        self._vectors["base"] = _addresses(np.frombuffer(self._data, f"V{_SLOT}"))
        self._vectors["length"] = MAX_DATAGRAM
        stamps, headers = np.zeros(MAX_BATCH, _TIMESTAMP), np.zeros(MAX_BATCH, _MULTIPLE_MESSAGE)
        self._seconds, self._nanoseconds = stamps["seconds"], stamps["nanoseconds"]
        messages = headers["message"]
        messages["name"], messages["control"] = _addresses(self._names), _addresses(stamps)
        messages["vectors"], messages["vector_count"] = _addresses(self._vectors), 1
        messages["name_length"], messages["control_length"] = _ADDRESS_BYTES, _TIMESTAMP.itemsize
        self._headers, self._lengths = ctypes.c_void_p(headers.ctypes.data), headers["length"]
        self._name_lengths, self._control_lengths = messages["name_length"], messages["control_length"]

    def read(self, sock: socket.socket) -> tuple[list[bytes], list[SocketAddress], NDArray[np.float64]]:
        count = max(self._recvmmsg(sock.fileno(), self._headers, MAX_BATCH, socket.MSG_DONTWAIT, None), 0)
        # The kernel has replaced these two sizes with what it used.
        self._name_lengths[:count], self._control_lengths[:count] = _ADDRESS_BYTES, _TIMESTAMP.itemsize
        data, names = self._data, self._names[:count].tobytes()
        places = zip(self._starts, self._lengths[:count].tolist(), strict=False)
        if count and names == names[:_ADDRESS_BYTES] * count:
            sources = [_parse_address(names)] * count
        else:
            sources = [_parse_address(name) for name in self._names[:count].tolist()]
        times = self._nanoseconds[:count] * 1e-9 + self._seconds[:count]
        return [data[start : start + length] for start, length in places], sources, times


_of_thread = threading.local()


def read_waiting(sock: socket.socket) -> tuple[list[bytes], list[SocketAddress], NDArray[np.float64]]:
    """Return the datagrams, their sources and their Unix times. The socket must have `SO_TIMESTAMPNS` set."""
    if not hasattr(_of_thread, "buffers"):
        _of_thread.buffers = _Buffers()
    buffers: _Buffers = _of_thread.buffers
    return buffers.read(sock)


def _addresses(array: NDArray[np.void]) -> NDArray[np.uintp]:
    return np.arange(len(array), dtype=np.uintp) * array.itemsize + array.ctypes.data


def _parse_address(name: bytes) -> SocketAddress:
    family = int.from_bytes(name[:2], sys.byteorder)
    host = name[4:8] if family == socket.AF_INET else name[8:24]
    return socket.inet_ntop(family, host), int.from_bytes(name[2:4])
