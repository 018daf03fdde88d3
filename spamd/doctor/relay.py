"""Checks of the next hop. It is greeted as the proxy would greet it, and is sent no mail."""

import asyncio
import time

from spamd.doctor.finding import Finding
from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.smtp.relay import Relay
from spamd.store.database import Database, StoreError
from spamd.store.verdicts import has_loop

_LOOPED = 10
"""A message that came this often within a minute was not merely retried."""
_LOOP_CURE = (
    'Set "relay" to the server behind the filter: the LMTP of Dovecot, or a Postfix listener with '
    "`-o content_filter=` and `-o smtpd_proxy_filter=`."
)


def check_relay(settings: Settings, database: Database) -> Finding:
    try:
        relay = Relay(settings)
        if _is_ourselves(relay, settings) or _mail_comes_round(database):
            raise SpamdError("it loops back to this filter")
        asyncio.run(_greet(relay))
    except SpamdError as error:
        if "loops back" in str(error):
            return Finding(
                "relay", "problem", f"The relay {settings.relay} loops back to this filter.", _LOOP_CURE
            )
        text = f"The next hop {settings.relay} is unreachable, so all mail waits: {error}."
        return Finding("relay", "problem", text, 'Start it, or correct the setting "relay".')
    return Finding("relay", "ok", f"The next hop {settings.relay} answers.")


async def _greet(relay: Relay) -> None:
    (await relay.connect()).quit()


def _is_ourselves(relay: Relay, settings: Settings) -> bool:
    """A running daemon knows its own greeting. This tells before it is started."""
    hop = relay.hop
    hosts = {hop.host}
    if hop.host in ("localhost", "127.0.0.1", "::1"):
        hosts |= {"localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]", ""}
    addresses = {hop.path} if hop.path else {f"{host}:{hop.port}" for host in hosts}
    return not addresses.isdisjoint((settings.listen, settings.lmtp))


def _mail_comes_round(database: Database) -> bool:
    """A loop by way of the mail server shows only in the history, of which the last hour counts."""
    try:
        return has_loop(database, time.time() - 3600, _LOOPED, 60)
    except StoreError:
        return False
