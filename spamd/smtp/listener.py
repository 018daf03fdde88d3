"""The SMTP or LMTP listener. It follows the settings as they are reloaded."""

import logging
import socket
import ssl

from spamd.errors import SpamdError
from spamd.filter.scanner import Scanner
from spamd.network.listener import Listener
from spamd.settings.network import Network
from spamd.smtp.local import Local
from spamd.smtp.relay import Relay, signature
from spamd.smtp.session import SessionSettings, SmtpSession

log = logging.getLogger(__name__)


class SmtpListener(Listener):
    def __init__(self, scanner: Scanner, lmtp: bool = False) -> None:
        """Raises SpamdError if the relay or the certificates in the settings cannot be used."""
        super().__init__(scanner, "lmtp" if lmtp else "smtp")
        self._settings = scanner.settings
        self._setup = self._set_up()

    def connection(self) -> SmtpSession:
        if self._settings is not self.scanner.settings:
            self._settings = self.scanner.settings
            try:
                old, self._setup = self._setup, self._set_up()
                old.route.close()
            except (SpamdError, OSError) as error:
                log.error("%s: the relay and the certificates stay as they were: %s", self.way, error)
        return SmtpSession(self, self._setup)

    async def stop(self) -> None:
        await super().stop()
        self._setup.route.close()

    def _set_up(self) -> SessionSettings:
        settings = self._settings
        route = (
            Local(self.scanner.mailboxes, settings.folders) if settings.delivers_locally else Relay(settings)
        )
        return SessionSettings(route, _tls(settings.network), socket.gethostname(), signature(settings.relay))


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
