"""The signatures of the site's latest ham, or of its latest junked mail, to compare new mail with."""

import numpy as np
from numpy.typing import NDArray

from spamd.model.readers import user_mark
from spamd.model.ring import Ring
from spamd.terms.likeness import SAMPLE_POINTS

_MOST = 2000
_ENTRY_BYTES = 8 + SAMPLE_POINTS + 4


class Samples(Ring):
    """An entry is a message's identity, its signature, and the mark of the user who gave the lesson."""

    def __init__(self, dumped: bytes = b"") -> None:
        super().__init__(_ENTRY_BYTES, _MOST, dumped)

    def take(self, user: str, identity: bytes, signature: bytes) -> None:
        self.add(identity[:8].ljust(8) + signature[:SAMPLE_POINTS] + user_mark(user))

    def shared(self, signature: NDArray[np.uint8], without: str | None = None) -> NDArray[np.bool_]:
        """The points of text and header at which the nearest sample agrees, leaving out one user's."""
        entries = np.frombuffer(self._data, np.uint8).reshape(-1, _ENTRY_BYTES)
        if without is not None:
            entries = entries[entries[:, -4:].view("V4")[:, 0] != np.void(user_mark(without))]
        agreeing: NDArray[np.bool_] = entries[:, 8:-4] == signature[:SAMPLE_POINTS]
        if not len(agreeing):
            return np.zeros(SAMPLE_POINTS, bool)
        nearest: NDArray[np.bool_] = agreeing[np.bitwise_count(agreeing.view(np.uint64)).sum(axis=1).argmax()]
        return nearest

    def discard_of(self, identity: bytes, user: str | None) -> None:
        """Drop one user's sample of a message, or everybody's."""
        if user is None:
            self.discard(identity[:8])
        elif identity[:8] in self:
            for entry in list(self):
                if entry.startswith(identity[:8]) and entry.endswith(user_mark(user)):
                    self.discard(entry)
