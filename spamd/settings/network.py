"""The `[network]` and `[rspamd]` tables, and the URL of the next hop."""

import ipaddress
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta

from spamd.errors import SpamdError
from spamd.settings.tables import Table


class Network(Table, frozen=True):
    """Who may connect, TLS, and the limits on connections."""

    clients: Annotated[
        tuple[str, ...],
        Meta(
            description="The networks that may connect by TCP to the proxy, the milter and the spamc "
            "address. They can relay, send XFORWARD and teach with TELL, so list only your mail servers."
        ),
    ] = ("127.0.0.0/8", "::1")
    max_connections: Annotated[
        int, Meta(ge=1, description="Open connections, for each address and worker. More are told to wait.")
    ] = 400
    max_message_mb: Annotated[
        int,
        Meta(ge=1, description="The SIZE that the proxy advertises, in MiB. Keep it above your MTA's limit."),
    ] = 100
    memory_mb: Annotated[
        int,
        Meta(
            ge=8,
            description="The memory for all mail in flight, in MiB, over all addresses and workers. A "
            "message counts four times its size. One that finds no room waits on disk, and is deferred after "
            "a minute.",
        ),
    ] = 512
    max_recipients: Annotated[
        int, Meta(ge=1, description="Recipients in one transaction. The client sends the rest in another.")
    ] = 1000
    idle_seconds: Annotated[float, Meta(gt=0, description="How long a client may stay silent.")] = 600.0
    relay_seconds: Annotated[
        float,
        Meta(
            gt=0,
            description="How long the next hop may take to answer a command. For each delivery at the "
            "end of a message it has eight times as long. Then the mail is deferred.",
        ),
    ] = 75.0
    tls_certificate: Annotated[
        str,
        Meta(
            description="A PEM certificate chain. With it, the proxy offers STARTTLS.",
            examples=["/etc/spamd-3lm/chain.pem"],
        ),
    ] = ""
    tls_key: Annotated[
        str,
        Meta(description="Its key, unless that is in the same file.", examples=["/etc/spamd-3lm/key.pem"]),
    ] = ""
    relay_tls: Annotated[
        bool, Meta(description="Require STARTTLS of the next hop, with a certificate for the relay's host.")
    ] = False
    relay_ca: Annotated[
        str,
        Meta(
            description="The PEM certificates to trust for the next hop. Unset, the system's are trusted.",
            examples=["/etc/spamd-3lm/ca.pem"],
        ),
    ] = ""

    def __post_init__(self) -> None:
        check_networks("network.clients", self.clients)
        if self.tls_key and not self.tls_certificate:
            raise SpamdError('setting "network.tls_key" needs "network.tls_certificate"')
        if self.relay_ca and not self.relay_tls:
            raise SpamdError('setting "network.relay_ca" needs "network.relay_tls = true"')

    @property
    def max_message_bytes(self) -> int:
        return self.max_message_mb << 20


def check_networks(setting: str, networks: tuple[str, ...]) -> None:
    for network in networks:
        try:
            ipaddress.ip_network(network)
        except ValueError as error:
            raise SpamdError(f'setting "{setting}": {error}; write one as 192.0.2.0/24') from error


class NextHop(NamedTuple):
    lmtp: bool
    host: str
    port: int
    path: str
    """A Unix socket, or "" for TCP."""


def next_hop(relay: str) -> NextHop:
    """What the URL in the `relay` setting names."""
    try:
        url = urlsplit(relay.strip())
        lmtp, path = url.scheme == "lmtp", url.path.rstrip("/")
        if url.scheme in ("smtp", "lmtp") and bool(url.hostname) != bool(path) and "@" not in url.netloc:
            return NextHop(lmtp, url.hostname or "localhost", url.port or (24 if lmtp else 25), path)
    except ValueError:
        pass
    shown = "...@" + relay.rpartition("@")[2] if "@" in relay else relay  # It may hold a password.
    raise SpamdError(
        f'setting "relay" cannot be "{shown}": it is smtp://HOST:PORT, lmtp://HOST:PORT, either with the '
        'path of a socket (lmtp:///run/dovecot/lmtp), or "local"'
    )


class RspamdAccess(Table, frozen=True):
    """Who may teach by Rspamd's protocol, which is served at the address in the setting web."""

    password: Annotated[
        str,
        Meta(description="The password of Rspamd's clients. The token of the page is always taken as one."),
    ] = ""
    secure_ip: Annotated[
        tuple[str, ...],
        Meta(
            description="The networks that need no password, as with Rspamd's setting of this name. Those "
            'in "network.clients" need none to have mail judged.',
            examples=[["127.0.0.1", "::1"]],
        ),
    ] = ()

    def __post_init__(self) -> None:
        check_networks("rspamd.secure_ip", self.secure_ip)
