"""From a received message to its replies: judge it, and send each recipient the version that is theirs."""

import logging
import time

import stringzilla as sz

from spamd.filter.actions import Action
from spamd.filter.scanner import Scanner
from spamd.filter.stamp import read_stamp
from spamd.mail.message import Message
from spamd.network.listener import REFUSAL
from spamd.smtp.route import Answer, MailFrom, MailPath, RcptTo, Reply, Route
from spamd.verdict import Verdict

log = logging.getLogger(__name__)

LOOP_HOPS = 15
LOOP_SECONDS = 60.0
"""A message that has made so many hops, and that we tagged this recently, is going round. It is deferred
long before Postfix would bounce it at 50 hops; when it is tried again, the stamp is old and it passes."""


class Transaction:
    def __init__(self, scanner: Scanner, route: Route, origin: MailFrom, answer: Answer) -> None:
        """`answer` gets the replies to the message, each as soon as it is known."""
        self.recipients: list[RcptTo] = []
        self._scanner = scanner
        self._origin = origin
        self._answer = answer
        self._replies: dict[int, Reply] = {}
        self._answered = 0
        self._transfer = route.begin(origin)

    async def add(self, path: MailPath, last: bool) -> Reply:
        if len(self.recipients) >= self._scanner.settings.network.max_recipients:
            return "452 4.5.3 Too many recipients"
        recipient = RcptTo(path, self._scanner.mailboxes.user_for(path.text))
        reply = await self._transfer.add(recipient, last)
        if reply[0] == "2":
            self.recipients.append(recipient)
        return reply

    async def finish(self, raw: bytes) -> None:
        if self._is_looping(raw):
            log.error('mail is deferred, since it keeps coming back; "relay" must lead past the filter')
            return self.fail("451 4.4.6 This message is going round in a loop")
        users = [recipient.user for recipient in self.recipients]
        if self._origin.one_reply and len(set(users)) > 1:
            users = [None] * len(users)
        distinct = list(dict.fromkeys(users))
        scanned = await self._scanner.scan(raw, self._origin.envelope(self.recipients), distinct)
        actions = dict(zip(distinct, scanned, strict=True))
        versions: dict[Verdict | None, list[int]] = {}
        for place, user in enumerate(users):
            versions.setdefault(actions[user].verdict, []).append(place)
        for places in versions.values():
            await self._send(raw, actions[users[places[0]]], places)
        return None

    def fail(self, reply: Reply) -> None:
        """Give this reply for each recipient who has none yet."""
        for place in range(len(self.recipients)):
            self._settle(place, reply)

    def close(self) -> None:
        self._transfer.close()

    async def _send(self, raw: bytes, action: Action, places: list[int]) -> None:
        if action.refuse:
            for place in places:
                self._settle(place, REFUSAL)
        else:
            recipients, turns = [self.recipients[place] for place in places], iter(places)
            await self._transfer.send(recipients, raw, action, lambda reply: self._settle(next(turns), reply))

    def _settle(self, place: int, reply: Reply) -> None:
        """Replies go out in the recipients' order. Where the client takes only one, they are all the same."""
        self._replies.setdefault(place, reply)
        while self._answered in self._replies and not (self._answered and self._origin.one_reply):
            self._answer(self._replies[self._answered])
            self._answered += 1

    def _is_looping(self, raw: bytes) -> bool:
        if sz.count(raw, b"\nReceived:", 0, 32 * 1024) < LOOP_HOPS:
            return False
        stamp = read_stamp(self._scanner.key, Message(raw))
        return stamp is not None and abs(time.time() - stamp.time) < LOOP_SECONDS
