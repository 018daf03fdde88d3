"""The route into the Maildir. The disk is waited for in threads of its own, never on the event loop."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from spamd import troubles
from spamd.mail.printable import printable
from spamd.mail.splice import Spliced
from spamd.maildir.delivery import Delivery
from spamd.mailstore.mailboxes import Mailboxes
from spamd.settings.folders import Folders
from spamd.smtp.route import ONE_AT_A_TIME, Origin, Recipient, Reply

log = logging.getLogger(__name__)

_TOPIC = "delivery"
# Flushes that overlap share the file system's journal commit, so there are more threads than cores.
_DISK = ThreadPoolExecutor(16, "delivery")


class Local:
    def __init__(self, mailboxes: Mailboxes, folders: Folders) -> None:
        self._is_tree = mailboxes.is_tree
        self._delivery = Delivery(mailboxes, folders)
        self._delivery.prepare()

    def begin(self, origin: Origin) -> "_LocalTransfer":
        return _LocalTransfer(self, origin.one_reply)

    async def takes_dsn(self) -> bool:
        return False

    def close(self) -> None:
        troubles.report(_TOPIC, "")

    async def exists(self, user: str) -> bool:
        if not self._is_tree:
            return True
        return await asyncio.get_running_loop().run_in_executor(_DISK, self._delivery.exists, user)

    async def deliver(self, user: str, message: Spliced, junk: bool) -> Reply:
        try:
            await asyncio.get_running_loop().run_in_executor(
                _DISK, self._delivery.deliver, user, message, junk
            )
        except OSError as error:
            trouble = printable(f"mail is deferred, since the mailbox of {user} cannot take it: {error}", 300)
            log.error("%s", trouble)
            troubles.report(_TOPIC, trouble)
            return f"451 4.3.0 The mailbox cannot take mail now: {error.strerror}"
        troubles.report(_TOPIC, "")
        return "250 2.0.0 Delivered"


class _LocalTransfer:
    def __init__(self, local: Local, one_reply: bool) -> None:
        self._local = local
        self._one_reply = one_reply
        self._user: str | None = None

    async def add(self, recipient: Recipient, last: bool = False) -> Reply:
        user = recipient.user
        if user is None or not await self._local.exists(user):
            return "550 5.1.1 No such user"
        if self._one_reply and self._user not in (None, user):
            return ONE_AT_A_TIME
        self._user = user
        return "250 2.1.5 Ok"

    async def send(self, recipients: list[Recipient], message: Spliced, junk: bool) -> list[Reply]:
        """One copy for each user, however many of the addresses are theirs."""
        replies: dict[str | None, Reply] = {}
        users = [recipient.user for recipient in recipients]
        for user in users:
            if user is not None and user not in replies:
                replies[user] = await self._local.deliver(user, message, junk)
        return [replies[user] for user in users]

    def close(self) -> None:
        pass
