"""Checks of the proxy's way onward. The next hop is greeted as the proxy would greet it, and sent no mail."""

import asyncio
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

from spamd.doctor.finding import Finding
from spamd.errors import SpamdError
from spamd.mailstore.mailboxes import Mailboxes
from spamd.settings.network import next_hop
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


def check_recipients(settings: Settings, addresses: dict[str, str]) -> Iterator[Finding]:
    """Mail that comes by SMTP for separate mailboxes is taken for one recipient at a time.

    `addresses` are those of the ways in. Postfix and Exim send the others only at their next retry.
    """
    is_tree = Mailboxes.of(settings).is_tree
    try:
        separate = is_tree if settings.delivers_locally else next_hop(settings.relay).lmtp
    except SpamdError:
        return  # `check_relay` tells of that.
    if not (separate and addresses.get("smtp")):
        return
    limits = _postfix_limits(addresses["smtp"])
    if set(limits) == {"1"}:
        yield Finding("recipients", "ok", "Postfix sends the SMTP proxy one recipient at a time.")
    elif limits or not addresses.get("lmtp"):
        text = (
            f"Over SMTP, a message is taken for one recipient at a time, since it goes on to "
            f"{'separate mailboxes' if settings.delivers_locally else 'LMTP'}. The others get 452, and a "
            "mail server delivers to one more at each retry, which takes hours for ten."
        )
        cure = (
            'Take mail by LMTP: set lmtp = "127.0.0.1:10026" and listen = "", and give Postfix the transport '
            "lmtp:inet:[127.0.0.1]:10026. Or set TRANSPORT_destination_recipient_limit = 1 in its main.cf."
        )
        # With no sign of a mail server, the client may be fetchmail, or someone who is trying the filter.
        served = limits or (is_tree and not settings.delivers_locally)
        yield Finding("recipients", "problem" if served else "note", text, cure)


def _postfix_limits(address: str) -> list[str]:
    """The most recipients in a transaction, for each setting by which this host's Postfix sends there."""
    where = re.escape(address) if "/" in address else rf":{re.escape(address.rpartition(':')[2])}\b"
    uses = re.findall(rf"(?m)^(\S+) = ([\w-]*)\S*{where}", _postconf("-nx") + _postconf("-Px"))
    return [
        "any"
        if name.endswith("proxy_filter")
        else _postconf("-hx", f"{transport}_destination_recipient_limit").strip()
        for name, transport in uses
    ]


def _postconf(*arguments: str) -> str:
    """Empty where there is no Postfix."""
    if program := shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run([program, *arguments], capture_output=True, timeout=10, check=True)
            return done.stdout.decode(errors="replace")
    return ""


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
