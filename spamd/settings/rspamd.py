"""The `[rspamd]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.network import check_networks
from spamd.settings.table import Table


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
