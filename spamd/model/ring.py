"""A set of the latest digests, at the cost of only their bytes."""

from collections.abc import Iterator

import stringzilla as sz


class Ring:
    """Entries have one size, and are also found by a digest that they begin with. A match anywhere else is as
    unlikely as a collision of digests."""

    def __init__(self, size: int, capacity: int, dumped: bytes = b"") -> None:
        self._size = size
        self._capacity = capacity
        self._data = bytearray(dumped[-size * capacity :])

    def __contains__(self, entry: bytes) -> bool:
        return bool(sz.contains(self._data, entry))

    def __len__(self) -> int:
        return len(self._data) // self._size

    def __iter__(self) -> Iterator[bytes]:
        return (bytes(self._data[at : at + self._size]) for at in range(0, len(self._data), self._size))

    def count(self, start: bytes) -> int:
        """How many entries begin with `start`."""
        return int(sz.count(self._data, start))

    def add(self, entry: bytes) -> None:
        """Adding an entry again makes it the latest."""
        self.discard(entry)
        self._data += entry
        del self._data[: -self._size * self._capacity]

    def discard(self, entry: bytes) -> None:
        while entry and (at := sz.rfind(self._data, entry)) >= 0:
            del self._data[at : at + self._size]

    def discard_ending(self, end: bytes) -> None:
        if end in self._data:
            self._data = bytearray().join(entry for entry in self if not entry.endswith(end))

    def replace_ending(self, old: bytes, new: bytes) -> None:
        """Give a new end of the same length to each entry that has the old one."""
        if old in self._data:
            self._data = bytearray().join(it[: -len(old)] + new if it.endswith(old) else it for it in self)

    def dump(self) -> bytes:
        return bytes(self._data)
