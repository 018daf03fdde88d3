"""The `[dashboard]` table."""

import re
from typing import Annotated

from msgspec import Meta

from spamd.errors import SpamdError
from spamd.settings.table import Table


class Dashboard(Table, frozen=True):
    """The web page and the JSON API."""

    token: Annotated[
        str,
        Meta(
            description="The token for the page and the API: at least 20 letters and digits, such as from "
            "`openssl rand -hex 16`. Unset, it is derived from a secret in the state."
        ),
    ] = ""
    hosts: Annotated[
        tuple[str, ...],
        Meta(
            description="Names under which the page may be asked for, besides localhost, IP addresses and "
            "the name in the setting web.",
            examples=[["spamd.example.org"]],
        ),
    ] = ()

    def __post_init__(self) -> None:
        # Checked here, since the usual error would repeat the value.
        if self.token and not re.fullmatch(r"[\w.~+/=-]{20,}", self.token, re.ASCII):
            raise SpamdError('setting "dashboard.token" must be at least 20 letters and digits')
        for host in self.hosts:
            if not re.fullmatch(r"[\w.-]+", host, re.ASCII):
                raise SpamdError(f'setting "dashboard.hosts" cannot have "{host}": give the bare name')
