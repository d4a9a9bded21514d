"""What passes between a run and a worker."""

import io
import pickle
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np

_SHARED_FROM_BYTES = 16_384
_MOST_SHARED_BYTES = 64 << 20


@dataclass(frozen=True, repr=False)
class Parcel:
    """Dask logs the `repr` of its messages when it is asked to. This one's shows nothing."""

    data: bytes


@dataclass(frozen=True)
class Growth:
    """What was added to a recording. Its header changes too, since that holds the length."""

    call_id: str
    header: bytes
    offset: int
    data: bytes


class Packer:
    """Sends a large array, such as a noise or a rehearsed step, once. Its parcels must be opened in order."""

    def __init__(self, most_bytes: int = _MOST_SHARED_BYTES) -> None:
        self._sent: OrderedDict[int, np.ndarray] = OrderedDict()  # held, so that no id is used again
        self._room = most_bytes

    def pack(self, messages: list[Any]) -> Parcel:
        new: dict[int, np.ndarray] = {}
        sent, body = self._sent, io.BytesIO()

        class Sharing(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                if not isinstance(value, np.ndarray) or value.nbytes < _SHARED_FROM_BYTES:
                    return None
                if id(value) not in sent:
                    sent[id(value)] = new[id(value)] = value
                sent.move_to_end(id(value))
                return id(value)

        Sharing(body).dump(messages)
        self._room -= sum(array.nbytes for array in new.values())
        return Parcel(pickle.dumps((new, body.getvalue(), self._forget())))

    def _forget(self) -> list[int]:
        forgotten = []
        while self._room < 0:
            key, array = self._sent.popitem(last=False)
            self._room += array.nbytes
            forgotten.append(key)
        return forgotten


class Unpacker:
    def __init__(self) -> None:
        self.shared: dict[int, np.ndarray] = {}

    def unpack(self, parcel: Parcel) -> list[Any]:
        new, body, forgotten = pickle.loads(parcel.data)
        shared = self.shared
        shared.update(new)

        class Sharing(pickle.Unpickler):
            def persistent_load(self, key: int) -> np.ndarray:
                return shared[key]

        messages: list[Any] = Sharing(io.BytesIO(body)).load()
        for key in forgotten:
            del shared[key]
        return messages
