"""From a received message to its replies: judge it, and send each recipient the version that is theirs."""

import logging
import time

import stringzilla as sz
from msgspec.structs import replace

from spamd.envelope import Envelope
from spamd.filter.actions import Action
from spamd.filter.scanner import Scanner
from spamd.filter.stamp import read_stamp
from spamd.mail.message import Message
from spamd.maildir.delivery import marked
from spamd.network.listener import REFUSAL, in_bulk
from spamd.smtp.route import MailPath, Origin, Recipient, Reply, Route
from spamd.verdict import Verdict

log = logging.getLogger(__name__)

LOOP_HOPS = 15
LOOP_SECONDS = 60.0
"""A message that has made so many hops, and that we tagged this recently, is going round. It is deferred
long before Postfix would bounce it at 50 hops; when it is tried again, the stamp is old and it passes."""


class Transaction:
    def __init__(self, scanner: Scanner, route: Route, origin: Origin) -> None:
        self.recipients: list[Recipient] = []
        self._scanner = scanner
        self._origin = origin
        self._transfer = route.begin(origin)

    async def add(self, path: MailPath, last: bool) -> Reply:
        if len(self.recipients) >= self._scanner.settings.network.max_recipients:
            return "452 4.5.3 Too many recipients"
        recipient = Recipient(path, self._scanner.mailboxes.user_for(path.text))
        reply = await self._transfer.add(recipient, last)
        if reply[0] == "2":
            self.recipients.append(recipient)
        return reply

    async def finish(self, raw: bytes) -> list[Reply]:
        """A reply for each recipient. Where the client takes only one, they are all the same."""
        if self._is_looping(raw):
            log.error('mail is deferred, since it keeps coming back; "relay" must lead past the filter')
            return ["451 4.4.6 This message is going round in a loop"] * len(self.recipients)
        users = [recipient.user for recipient in self.recipients]
        envelope = self._origin.envelope(self.recipients)
        alike = users.count(users[0]) == len(users)
        if alike or self._origin.one_reply:
            [action] = await self._scanner.scan(raw, envelope, [users[0] if alike else None])
            return await self._send(raw, action, self.recipients)
        replies = [""] * len(users)
        for action, places in await self._versions(raw, envelope, users):
            answers = await self._send(raw, action, [self.recipients[place] for place in places])
            for place, answer in zip(places, answers, strict=True):
                replies[place] = answer
        return replies

    def close(self) -> None:
        self._transfer.close()

    async def _send(self, raw: bytes, action: Action, recipients: list[Recipient]) -> list[Reply]:
        if action.refuse:
            return [REFUSAL] * len(recipients)
        if self._scanner.settings.delivers_locally:
            action = replace(action, add=marked(action.add))
        return await self._transfer.send(recipients, await in_bulk(len(raw), action.splice, raw), action.junk)

    async def _versions(
        self, raw: bytes, envelope: Envelope, users: list[str | None]
    ) -> list[tuple[Action, list[int]]]:
        """Each distinct action, with the places of the users that it is for."""
        distinct = list(dict.fromkeys(users))
        actions = dict(zip(distinct, await self._scanner.scan(raw, envelope, distinct), strict=True))
        versions: dict[Verdict | None, tuple[Action, list[int]]] = {}
        for place, user in enumerate(users):
            versions.setdefault(actions[user].verdict, (actions[user], []))[1].append(place)
        return list(versions.values())

    def _is_looping(self, raw: bytes) -> bool:
        if sz.count(raw, b"\nReceived:", 0, 32 * 1024) < LOOP_HOPS:
            return False
        stamp = read_stamp(self._scanner.key, Message(raw))
        return stamp is not None and abs(time.time() - stamp.time) < LOOP_SECONDS
