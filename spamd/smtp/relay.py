"""The route to a next hop that speaks SMTP or LMTP, on connections that are kept while mail keeps coming.

The next hop is asked about each recipient while the client waits, so its refusals reach the client.
"""

import asyncio
import logging
import socket
import ssl
from contextlib import suppress
from hashlib import blake2b

from spamd import troubles
from spamd.errors import SpamdError
from spamd.filter.actions import Action
from spamd.network.listener import in_bulk
from spamd.settings.network import next_hop
from spamd.settings.root import Settings
from spamd.smtp.link import RelayLink
from spamd.smtp.route import ONE_AT_A_TIME, Answer, MailFrom, MailPath, RcptTo, Reply, name_of
from spamd.smtp.transparency import stuffed

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15.0
DELIVERY_FACTOR = 8
"""Each reply to a message may take this much longer than others: 10 minutes (RFC 5321 4.5.3.2.6)."""
KEEP_SECONDS = 2.0
"""A kept connection ties up one of the next hop's processes. Postfix keeps its own as long."""

PROBE_SECONDS = 3.0
"""How often a next hop that cannot be reached is tried."""
_LATE_PROBE_SECONDS = 600.0
"""One that failed after its greeting is trusted again only when it takes a message, or greets this late."""

_TOPIC = "relay"
_EXTENSION_FOR = {"SIZE": "SIZE", "BODY": "8BITMIME", "SMTPUTF8": "SMTPUTF8"}
_EXTENSION_FOR |= dict.fromkeys(("RET", "ENVID", "NOTIFY", "ORCPT"), "DSN")


def signature(relay: str) -> str:
    """The end of our greeting. A next hop that greets with it is on this host and relays to itself."""
    return "spamd-3lm " + blake2b(f"{socket.gethostname()} {relay}".encode(), digest_size=6).hexdigest()


class Relay:
    def __init__(self, settings: Settings) -> None:
        self.url = settings.relay
        self.hop = next_hop(settings.relay)
        self._network = network = settings.network
        try:
            self._tls = (
                ssl.create_default_context(cafile=network.relay_ca or None) if network.relay_tls else None
            )
        except OSError as error:
            raise SpamdError(f"cannot use the certificates in {network.relay_ca}: {error}") from error
        self._kept: list[RelayLink] = []
        self._takes_dsn: bool | None = None
        self._probe: asyncio.Task[None] | None = None
        self._closed = False

    def begin(self, origin: MailFrom) -> _RelayTransfer:
        return _RelayTransfer(self, origin)

    async def takes_dsn(self) -> bool:
        if self._takes_dsn is None:
            try:
                self.keep(await self.connect())
            except SpamdError as error:
                self.report(str(error), PROBE_SECONDS)
        return bool(self._takes_dsn)

    def close(self) -> None:
        self._closed = True
        troubles.report(_TOPIC, "")
        if self._probe:
            self._probe.cancel()
        while link := self.kept():
            link.quit()

    async def connect(self) -> RelayLink:
        """A new connection, ready for MAIL; or a SpamdError that says why there can be none."""
        seconds = min(CONNECT_SECONDS, self._network.relay_seconds)
        link, loop, hop = RelayLink(self._network.relay_seconds), asyncio.get_running_loop(), self.hop
        try:
            async with asyncio.timeout(seconds):
                if hop.path:
                    await loop.create_unix_connection(lambda: link, hop.path)
                else:
                    await loop.create_connection(lambda: link, hop.host, hop.port)
                try:
                    if (await link.greeting()).endswith(signature(self.url)):
                        raise SpamdError('it loops back to this filter; set "relay" to the server behind it')
                    await link.hello(hop.lmtp, self._tls, hop.host)
                except BaseException:
                    link.quit()
                    raise
        except OSError as error:
            raise SpamdError(error.strerror or str(error) or f"no greeting in {seconds:g} seconds") from error
        self._takes_dsn = "DSN" in link.extensions
        return link

    def keep(self, link: RelayLink) -> None:
        link.rest(KEEP_SECONDS)
        if self._kept and self._kept[0].fault:
            del self._kept[0]
        self._kept.append(link)

    def kept(self) -> RelayLink | None:
        """The connection that was used last, so that those no longer needed expire."""
        while self._kept:
            if not (link := self._kept.pop()).fault:
                return link
        return None

    def report(self, fault: str, probe_seconds: float = _LATE_PROBE_SECONDS) -> None:
        """Say that the next hop fails, or with an empty `fault` that it works. Only changes are logged."""
        trouble = fault and f"mail is deferred, since the next hop {self.url} fails: {fault}"
        if self._closed or trouble == troubles.current().get(_TOPIC, ""):
            return
        troubles.report(_TOPIC, trouble)
        if self._probe:
            self._probe.cancel()
        if trouble:
            log.error("%s", trouble)
            self._probe = asyncio.create_task(self._await_recovery(probe_seconds))
        else:
            log.info("the next hop %s takes mail again", self.url)

    async def _await_recovery(self, seconds: float) -> None:
        """The next message may come much later, or go to another worker."""
        while _TOPIC in troubles.current():
            await asyncio.sleep(seconds)
            with suppress(SpamdError):
                self.keep(await self.connect())
                self.report("")


class _RelayTransfer:
    def __init__(self, relay: Relay, origin: MailFrom) -> None:
        self._relay = relay
        self._origin = origin
        self._link: RelayLink | None = None
        """The connection on which MAIL has been accepted."""
        self._added: list[RcptTo] = []
        self._refusal: Reply = ""
        """Why the transaction could not be opened. It holds for every recipient."""
        self._to_data: Reply = ""
        """The reply to DATA, if that was sent ahead."""

    async def add(self, recipient: RcptTo, last: bool = False) -> Reply:
        if self._added and self._origin.one_reply and self._relay.hop.lmtp:
            return ONE_AT_A_TIME
        if self._link:
            [reply] = await self._link.ask(_command("RCPT TO", recipient.path, self._link))
        else:
            reply = self._refusal or await self._open(recipient, last)
        if reply[0] == "2":
            self._added.append(recipient)
        return reply

    async def send(self, recipients: list[RcptTo], raw: bytes, action: Action, answer: Answer) -> None:
        if refusal := await self._begin_data(recipients):
            for _ in recipients:
                answer(refusal)
            return
        link, reply, taken = self._link, "", True
        assert link
        due = len(recipients) if self._relay.hop.lmtp else 1
        try:
            await link.send(stuffed(await in_bulk(len(raw), action.splice, raw)), due)
            for number in range(len(recipients)):
                if number < due:
                    reply = await link.reply(DELIVERY_FACTOR * link.seconds)
                    taken &= reply[0] == "2"
                answer(reply)
        except BaseException:
            link.fail("abandoned")
            raise
        self._relay.report(link.fault or link.complaint if reply[0] != "2" else "")
        if taken:
            self._relay.keep(link)
            self._link = None

    async def _begin_data(self, recipients: list[RcptTo]) -> Reply:
        """Empty if the next hop now waits for the message to these recipients; or else why it does not."""
        if recipients != self._added or not self._link or self._link.fault:
            # The recipients get different versions, or the next hop tired of a slow client: start over.
            self.close()
            for recipient in recipients:
                if (reply := await self.add(recipient))[0] != "2":
                    return f"451 4.4.0 The next hop changed its mind: {reply}"
        assert self._link
        reply, self._to_data = self._to_data or (await self._link.ask("DATA"))[0], ""
        if reply[0] == "3":
            return ""
        self._relay.report(self._link.fault or self._link.complaint)
        return reply

    def close(self) -> None:
        # Postfix slows down a connection on which errors and RSETs add up, so such a one is not kept.
        if self._link:
            self._link.quit()
        self._link, self._added, self._refusal, self._to_data = None, [], "", ""

    async def _open(self, recipient: RcptTo, only: bool) -> Reply:
        """Send MAIL together with the first RCPT, and with DATA if there will be no other."""
        kept = self._relay.kept()
        try:
            self._link = link = kept or await self._relay.connect()
        except SpamdError as error:
            self._relay.report(str(error), PROBE_SECONDS)
            self._refusal = f"451 4.4.1 The next hop failed: {error}"
            return self._refusal
        known = link.extensions.get("XFORWARD", ())
        told = ([each for each in command if name_of(each) in known] for command in self._origin.xforward)
        commands = [" ".join(["XFORWARD", *command]) for command in told if command]
        commands += (
            _command("MAIL FROM", self._origin.sender, link),
            _command("RCPT TO", recipient.path, link),
        )
        replies = await link.ask(*commands, *["DATA"] * only)
        self._to_data = replies.pop() if only else ""
        *_, to_sender, to_recipient = replies
        fault = link.fault
        if to_sender[0] != "2":
            self.close()
            if kept and fault and not link.stalled:
                return await self._open(recipient, only)
            self._refusal = to_sender
        elif only and to_recipient[0] != "2":
            self.close()
        if fault or link.complaint:
            self._relay.report(fault or link.complaint)
        return self._refusal or to_recipient


def _command(verb: str, path: MailPath, link: RelayLink) -> str:
    """With only the parameters that the next hop has advertised: Dovecot answers 555 to the others."""
    allowed = [each for each in path.parameters if _EXTENSION_FOR.get(name_of(each)) in link.extensions]
    return " ".join([f"{verb}:<{path.address}>", *allowed])
