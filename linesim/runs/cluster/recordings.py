"""A recording is copied from the worker as it grows, so that a lost call keeps its audio."""

from pathlib import Path

from linesim.runs.cluster.wire import Growth

_HEADER_BYTES = 44


class Tail:
    def __init__(self, call_id: str, path: Path) -> None:
        self.path, self._call_id = path, call_id
        self._header, self._offset = b"", _HEADER_BYTES

    def growth(self) -> Growth | None:
        """The header is read first and written last, so that it never promises more than there is."""
        try:
            with self.path.open("rb", buffering=0) as file:
                header = file.read(_HEADER_BYTES)
                file.seek(self._offset)
                data = file.readall()
        except FileNotFoundError:
            return None
        if len(header) < _HEADER_BYTES or (header == self._header and not data):
            return None
        growth = Growth(self._call_id, header, self._offset, data)
        self._header, self._offset = header, self._offset + len(data)
        return growth


def extend(path: Path, growth: Growth) -> None:
    with path.open("r+b" if growth.offset > _HEADER_BYTES else "wb") as file:
        file.seek(growth.offset)
        file.write(growth.data)
        file.seek(0)
        file.write(growth.header)
