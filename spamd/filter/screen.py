"""What the ways in call for mail in transit: bytes and users in, rulings out, and never an exception."""

import logging
import time
from collections.abc import Callable, Sequence
from itertools import count, islice, repeat

from msgspec import Struct

from spamd.filter.document import Document
from spamd.filter.filter import Filter
from spamd.filter.gathering import Gathering
from spamd.filter.ruling import Ruling, rule
from spamd.filter.stamp import make_stamp
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.maildir.mailboxes import Mailboxes
from spamd.settings.root import Settings
from spamd.verdict import Verdict

log = logging.getLogger(__name__)

INLINE_BYTES = 128 * 1024
"""A larger message is read in a thread, so that it holds up no other connection."""
JUDGING_SECONDS = 20.0
"""After this long a message passes untagged."""
_APART_SECONDS = 2e-6
"""Between the verdicts of a batch: the history and the stamps tell verdicts apart by their times."""


class Judged(Struct, frozen=True):
    document: Document
    user: str | None
    verdict: Verdict
    time: float
    way: str
    """The way in: smtp, lmtp, milter, spamc, web, maildir or filter."""


class _Mail(Struct, frozen=True):
    raw: bytes
    users: Sequence[str | None]
    way: str


class Screen:
    def __init__(self, filter: Filter, key: bytes) -> None:
        self.filter = filter
        self.key = key
        """The site's secret, for stamps."""
        self.mailboxes = Mailboxes(filter.settings.mail_template)
        self.observers: list[Callable[[Judged], None]] = []
        """Told of every verdict, in whichever thread reached it. They must not wait."""
        self._gathering = Gathering(self._rule_all)

    @property
    def settings(self) -> Settings:
        """The settings now in force. A reload replaces them, so do not keep them."""
        return self.filter.settings

    async def rule(self, raw: bytes, users: Sequence[str | None], way: str) -> list[Ruling]:
        """A ruling for each user, in order; None stands for the shared verdict."""
        small = len(raw) <= INLINE_BYTES
        try:
            if small and not self.filter.plugins.waits:
                return await self._gathering.add(_Mail(raw, users, way))
            document = self._read(raw) if small else await self._read_apart(raw)
            verdicts = await self._consult(document, users)
            return self._conclude_all([document] * len(users), users, verdicts, [way] * len(users))
        except Exception as error:
            log.error("judging failed, so the message passes untagged: %s", printable(repr(error), 200))
            return [rule(None, "", self.settings)] * len(users)

    def conclude(self, document: Document, user: str | None, verdict: Verdict, way: str) -> Ruling:
        """Announce a verdict, and say what is to be done with the message."""
        return self._conclude_all([document], [user], [verdict], [way])[0]

    def _rule_all(self, batch: Sequence[_Mail]) -> list[list[Ruling]]:
        """A stage at a time, as in `Filter.read_all`."""
        documents: list[Document] = []
        users: list[str | None] = []
        ways: list[str] = []
        read = self.filter.read_all([Message(mail.raw) for mail in batch])
        for mail, document in zip(batch, read, strict=True):
            _ = document.identity, document.sender  # Working these out is a stage too.
            documents += [document] * len(mail.users)
            users += mail.users
            ways += [mail.way] * len(mail.users)
        rulings = iter(self._conclude_all(documents, users, self.filter.judge_all(documents, users), ways))
        return [list(islice(rulings, len(mail.users))) for mail in batch]

    def _conclude_all(
        self, documents: list[Document], users: Sequence[str | None], verdicts: list[Verdict], ways: list[str]
    ) -> list[Ruling]:
        """Announcing comes last, since a batch that fails is tried again."""
        judged = list(map(Judged, documents, users, verdicts, count(time.time(), _APART_SECONDS), ways))
        stamps = [make_stamp(self.key, it.document.message, it.verdict.spam, it.time) for it in judged]
        rulings = list(map(rule, verdicts, stamps, repeat(self.settings)))
        for observe in self.observers:
            for it in judged:
                observe(it)
        for it in judged:
            self.filter.plugins.announce_verdict(it.document.message, it.user, it.verdict)
        return rulings

    def _read(self, raw: bytes) -> Document:
        return self.filter.read(Message(raw))

    async def _read_apart(self, raw: bytes) -> Document:
        import asyncio  # Slow to import, and `spamd filter` needs only `conclude`.

        async with asyncio.timeout(JUDGING_SECONDS):
            return await asyncio.to_thread(self._read, raw)

    async def _consult(self, document: Document, users: Sequence[str | None]) -> list[Verdict]:
        import asyncio

        return await asyncio.gather(*(self.filter.judge_async(document, user) for user in users))
