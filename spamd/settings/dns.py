"""The `[dns]` table."""

from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta

from spamd.settings.tables import Table


class Dns(Table, frozen=True):
    """The resolver for `verify` in [plugins.authentication] and for [plugins.blocklists]. Nothing else
    makes a DNS query."""

    servers: Annotated[
        tuple[str, ...],
        Meta(
            description="IP addresses, each with or without a port, in the order in which they are tried. "
            "Unset, they are those of /etc/resolv.conf.",
            examples=[["127.0.0.1:53"]],
        ),
    ] = ()
    seconds: Annotated[
        float, Meta(gt=0, le=15, description="How long a message waits for all of its lookups together.")
    ] = 2.0

    def __post_init__(self) -> None:
        self.addresses()

    def addresses(self) -> list[tuple[str, int]]:
        return [_address(server.strip()) for server in self.servers]


def _address(server: str) -> tuple[str, int]:
    has_port = server.count(":") == 1 or "]:" in server
    host, _, port = server.rpartition(":") if has_port else (server, "", "53")
    try:
        if 0 < int(port) < 65536:
            return str(ip_address(host.strip("[]"))), int(port)
    except ValueError:
        pass
    raise ValueError(f'"{server}" in "servers" is not an IP address with or without a port')
