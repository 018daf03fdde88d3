"""The route into the Maildir. The disk is waited for in threads of its own, never on the event loop."""

import asyncio
import errno
import logging
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

from msgspec.structs import replace

from spamd import troubles
from spamd.filter.actions import Action
from spamd.mail.printable import printable
from spamd.maildir.delivery import Delivery, marked
from spamd.mailstore.mailboxes import Mailboxes
from spamd.settings.folders import Folders
from spamd.smtp.route import ONE_AT_A_TIME, Answer, MailFrom, RcptTo, Reply

log = logging.getLogger(__name__)

_TOPIC = "delivery"
# Flushes that overlap share the file system's journal commit, so there are more threads than cores.
_DISK = ThreadPoolExecutor(16, "delivery")


class Local:
    def __init__(self, mailboxes: Mailboxes, folders: Folders) -> None:
        self._delivery = Delivery(mailboxes, folders)
        self._delivery.prepare()

    def begin(self, origin: MailFrom) -> _LocalTransfer:
        return _LocalTransfer(self._delivery, origin)

    async def takes_dsn(self) -> bool:
        return False

    def close(self) -> None:
        troubles.report(_TOPIC, "")


class _LocalTransfer:
    def __init__(self, delivery: Delivery, origin: MailFrom) -> None:
        self._delivery = delivery
        self._origin = origin
        self._user: str | None = None

    async def add(self, recipient: RcptTo, last: bool = False) -> Reply:
        user = recipient.user
        if user is None or not await self._exists(user):
            return "550 5.1.1 No such user"
        if self._origin.one_reply and self._user not in (None, user):
            return ONE_AT_A_TIME
        self._user = user
        return "250 2.1.5 Ok"

    async def send(self, recipients: list[RcptTo], raw: bytes, action: Action, answer: Answer) -> None:
        """One copy for each user, however many of the addresses are theirs."""
        replies: dict[str, Reply] = {}
        for recipient in recipients:
            user = recipient.user
            assert user is not None
            if user not in replies:
                fields = (*self._trace(recipient), *marked(action.add))
                replies[user] = await self._deliver(user, raw, replace(action, add=fields))
            answer(replies[user])

    def close(self) -> None:
        pass

    async def _exists(self, user: str) -> bool:
        single, loop = not self._delivery.mailboxes.is_tree, asyncio.get_running_loop()
        return single or await loop.run_in_executor(_DISK, self._delivery.exists, user)

    async def _deliver(self, user: str, raw: bytes, action: Action) -> Reply:
        try:
            await asyncio.get_running_loop().run_in_executor(
                _DISK, lambda: self._delivery.deliver(user, action.splice(raw), action.junk)
            )
        except OSError as error:
            trouble = printable(f"mail is deferred, since the mailbox of {user} cannot take it: {error}", 300)
            log.error("%s", trouble)
            if error.errno == errno.EDQUOT:
                return "452 4.2.2 The mailbox is full"
            troubles.report(_TOPIC, trouble)
            return f"451 4.3.0 The mailbox cannot take mail now: {error.strerror}"
        troubles.report(_TOPIC, "")
        return "250 2.0.0 Delivered"

    def _trace(self, recipient: RcptTo) -> list[tuple[str, str]]:
        """The fields that the final delivery adds (RFC 5321 4.4)."""
        origin = self._origin
        helo = re.sub(r"[^\w.:\[\]-]", "?", origin.helo[:255], flags=re.ASCII)
        peer = f" ([{'IPv6:' * (':' in origin.peer)}{origin.peer}])" if origin.peer else ""
        protocol, date = "ESMTP" if origin.one_reply else "LMTP", formatdate(localtime=True)
        received = (
            f"from {helo}{peer}\n\tby {socket.gethostname()} (spamd-3lm) with "
            f"{protocol}\n\tfor <{recipient.path.text}>; {date}"
        )
        return [("Return-Path", f"<{origin.sender.text}>"), ("Received", received)]
