"""The `[site]` table."""

from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta

from spamd.settings.tables import Table


class OwnSite(Table, frozen=True):
    """Which domains and hosts are your own."""

    domains: Annotated[
        tuple[str, ...],
        Meta(
            description="Your mail domains, besides those in the `maildir` tree and those of each message's "
            "recipients. Forgeries and look-alikes of them are caught.",
            examples=[["example.org"]],
        ),
    ] = ()
    networks: Annotated[
        tuple[str, ...],
        Meta(
            description="The addresses of your hosts that write mail, besides this one: printers, web "
            "servers, an office. Their mail is proven as yours.",
            examples=[["192.168.1.0/24"]],
        ),
    ] = ()
    relays: Annotated[
        tuple[str, ...],
        Meta(
            description="The addresses of hosts that take mail from outside and pass it to you, such as a "
            "gateway or a backup MX. Their Received fields are believed.",
            examples=[["192.0.2.25", "2001:db8::/64"]],
        ),
    ] = ()

    def __post_init__(self) -> None:
        for network in self.networks + self.relays:
            ip_network(network.strip(), strict=False)  # Its error names the value.
        for domain in self.domains:
            if "." not in domain or any(char in domain.strip() for char in "@*/, "):
                raise ValueError(f'"{domain}" in "domains" is not a domain')
