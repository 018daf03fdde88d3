"""What the ways in call for mail in transit: bytes and users in, rulings out, and never an exception."""

import logging
import time
from collections.abc import Callable, Sequence
from itertools import repeat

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
        mail, small = _Mail(raw, users, way), len(raw) <= INLINE_BYTES
        try:
            if small and not self.filter.plugins.waits:
                return await self._gathering.add(mail)
            document = self._read(raw) if small else await self._read_apart(raw)
            return self._conclude_for_each(mail, document, await self._consult(document, users))
        except Exception as error:
            log.error("judging failed, so the message passes untagged: %s", printable(repr(error), 200))
            return [rule(None, "", self.settings)] * len(users)

    def conclude(self, document: Document, user: str | None, verdict: Verdict, way: str) -> Ruling:
        """Announce a verdict, and say what is to be done with the message."""
        now = time.time()
        judged = Judged(document, user, verdict, now, way)
        for observe in self.observers:
            observe(judged)
        self.filter.plugins.announce_verdict(document.message, user, verdict)
        return rule(verdict, make_stamp(self.key, document.message, verdict.spam, now), self.settings)

    def _rule_all(self, batch: Sequence[_Mail]) -> list[list[Ruling]]:
        """A stage at a time, as in `Filter.read_all`."""
        documents = self.filter.read_all([Message(mail.raw) for mail in batch])
        verdicts = [
            [self.filter.judge(document, user) for user in mail.users]
            for mail, document in zip(batch, documents, strict=True)
        ]
        return list(map(self._conclude_for_each, batch, documents, verdicts))

    def _conclude_for_each(self, mail: _Mail, document: Document, verdicts: list[Verdict]) -> list[Ruling]:
        return list(map(self.conclude, repeat(document), mail.users, verdicts, repeat(mail.way)))

    def _read(self, raw: bytes) -> Document:
        return self.filter.read(Message(raw))

    async def _read_apart(self, raw: bytes) -> Document:
        import asyncio  # Slow to import, and `spamd filter` needs only `conclude`.

        async with asyncio.timeout(JUDGING_SECONDS):
            return await asyncio.to_thread(self._read, raw)

    async def _consult(self, document: Document, users: Sequence[str | None]) -> list[Verdict]:
        import asyncio

        return await asyncio.gather(*(self.filter.judge_async(document, user) for user in users))
