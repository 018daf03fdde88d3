"""The SMTP or LMTP (RFC 2033) listener. A connection keeps the route and certificate that it began with.

aiosmtpd's own MAIL, RCPT and DATA rewrite addresses and refuse parameters and lines that real mail has, so
those are ours.
"""

import logging
import socket
import ssl

from aiosmtpd.smtp import TLSSetupException

from spamd.errors import SpamdError
from spamd.filter.scanner import Scanner
from spamd.mail.printable import printable
from spamd.network.listener import Listener
from spamd.network.spool import NoRoomError, Spool
from spamd.settings.network import Network
from spamd.smtp.local import Local
from spamd.smtp.relay import Relay, signature
from spamd.smtp.route import MailFrom, Route, has_control, name_of, parse_path
from spamd.smtp.server import SmtpServer
from spamd.smtp.transaction import Transaction
from spamd.smtp.transparency import DataReader

log = logging.getLogger(__name__)

_MOST_XFORWARDS = 16
_OFFERS = (
    "250-PIPELINING\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250-ENHANCEDSTATUSCODES\r\n"
    "250 XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE"
)
_VERBS = frozenset(["MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT", "STARTTLS", "XFORWARD"])
_SMTP_VERBS, _LMTP_VERBS = _VERBS | {"HELO", "EHLO"}, _VERBS | {"LHLO"}
_TOO_LARGE = "552 5.3.4 The message is larger than the advertised SIZE"


class SmtpListener(Listener):
    def __init__(self, scanner: Scanner, lmtp: bool = False) -> None:
        """Raises SpamdError if the relay or the certificates in the settings cannot be used."""
        super().__init__(scanner, "lmtp" if lmtp else "smtp")
        self._set_up()

    def connection(self) -> SmtpSession:
        self.follow_settings()
        return SmtpSession(self)

    def follow_settings(self) -> None:
        if self._settings is not self.scanner.settings:
            old = self.route
            try:
                self._set_up()
                old.close()
            except (SpamdError, OSError) as error:
                log.error("%s: the relay and the certificates stay as they were: %s", self.way, error)

    async def stop(self) -> None:
        await super().stop()
        self.route.close()

    def _set_up(self) -> None:
        settings = self._settings = self.scanner.settings
        tls, local = _tls(settings.network), settings.delivers_locally
        self.route: Route = Local(self.scanner.mailboxes, settings.folders) if local else Relay(settings)
        self.tls, self.hostname, self.signature = tls, socket.gethostname(), signature(settings.relay)


class SmtpSession(SmtpServer):
    def __init__(self, listener: SmtpListener) -> None:
        self._route = listener.route
        self._lmtp = listener.way == "lmtp"
        self._helo = ""
        self._xforward: list[list[str]] = []
        self._transaction: Transaction | None = None
        name, verbs = ("LMTP", _LMTP_VERBS) if self._lmtp else ("ESMTP", _SMTP_VERBS)
        super().__init__(listener, verbs, listener.hostname, f"{name} {listener.signature}", listener.tls)

    def dismiss(self) -> None:
        if not self._transaction:
            super().dismiss()

    def reset(self) -> None:
        if self._transaction:
            self._transaction.close()
        self._transaction, self._xforward = None, []

    async def handle_exception(self, error: Exception) -> str:
        """aiosmtpd would answer 500, and the client would bounce the mail."""
        cause = error.__cause__ if isinstance(error, TLSSetupException) else error
        log.error("%s: mail is deferred after an error: %s", self.listener.way, printable(repr(cause), 200))
        return "451 4.3.0 An error in the filter; try again later"

    async def smtp_HELO(self, hostname: str | None) -> None:
        await self._hello(hostname, "")

    async def smtp_EHLO(self, hostname: str | None) -> None:
        size, dsn = self.listener.network.max_message_bytes, await self._route.takes_dsn()
        tls = bool(self.tls_context) and not self.secure
        await self._hello(
            hostname, f"250-SIZE {size}\r\n" + "250-DSN\r\n" * dsn + "250-STARTTLS\r\n" * tls + _OFFERS
        )

    smtp_LHLO = smtp_EHLO

    async def smtp_STARTTLS(self, arg: str) -> None:
        if self.secure:
            return await self.push("503 5.5.1 TLS has already started")
        await super().smtp_STARTTLS(arg)
        if self.secure:
            self._helo = ""
        return None

    async def smtp_VRFY(self, arg: str | None) -> None:
        await self.push("252 2.0.0 Send mail to find out")

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self._transaction:
            await self.answer("503 5.5.1 XFORWARD comes before MAIL")
        elif not arg or has_control(arg) or not all("=" in each for each in arg.split()):
            await self.answer("501 5.5.4 Syntax: XFORWARD attribute=value...")
        else:
            self._xforward = [*self._xforward[1 - _MOST_XFORWARDS :], arg.split()]
            await self.answer("250 2.0.0 Ok")

    async def smtp_MAIL(self, arg: str | None) -> None:
        sender = parse_path("FROM", arg)
        if not self._helo or self._transaction:
            await self.answer("503 5.5.1 MAIL comes once, after the greeting")
        elif not sender:
            await self.answer("501 5.1.7 Syntax: MAIL FROM:<address>")
        elif any(map(self._declares_too_much, sender.parameters)):
            await self.answer(_TOO_LARGE)
        else:
            origin = MailFrom(sender, self._xforward, not self._lmtp, self._helo, self.peer)
            self._transaction = Transaction(self.listener.scanner, self._route, origin, self.say)
            await self.answer("250 2.1.0 Ok")

    async def smtp_RCPT(self, arg: str | None) -> None:
        recipient = parse_path("TO", arg)
        if not self._transaction:
            await self.answer("503 5.5.1 MAIL comes first")
        elif not recipient or not recipient.address:
            await self.answer("501 5.1.3 Syntax: RCPT TO:<address>")
        else:
            await self.answer(await self._transaction.add(recipient, self.comes_next(b"DATA\r\n")))

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if not transaction or not transaction.recipients:
            return await self.push("503 5.5.1 No recipient has been accepted")
        self.say("354 End with <CR><LF>.<CR><LF>")
        with Spool(self.listener.scanner.settings) as spool:
            await self.receive(DataReader(spool.write))
            try:
                if spool.whole:
                    await transaction.finish(await spool.read())
                else:
                    transaction.fail(_TOO_LARGE)
            except NoRoomError as error:
                transaction.fail(f"452 4.3.1 Try again later: {error}")
            except Exception as error:
                transaction.fail(await self.handle_exception(error))
        self.reset()
        return await self.flush()

    async def _hello(self, hostname: str | None, offers: str) -> None:
        if not hostname:
            return await self.push("501 5.5.4 Give your host's name")
        self.reset()
        self._helo = hostname
        self.say(f"250-{self.hostname}\r\n{offers}" if offers else f"250 {self.hostname}")
        return await self.flush()

    def _declares_too_much(self, parameter: str) -> bool:
        size = parameter[5:]
        declared = name_of(parameter) == "SIZE" and size.isdecimal()
        return declared and int(size) > self.listener.network.max_message_bytes


def _tls(network: Network) -> ssl.SSLContext | None:
    if not network.tls_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password given, OpenSSL would stop to ask for an encrypted key's on the terminal.
        context.load_cert_chain(network.tls_certificate, network.tls_key or None, password="")
    except OSError as error:
        raise SpamdError(
            f"cannot use the certificate {network.tls_certificate} and its key: {error}"
        ) from error
    return context
