"""The `[learning]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.table import Table


class Learning(Table, frozen=True):
    """What the filter learns from."""

    confirmations: Annotated[
        bool,
        Meta(
            description="Learn from mail that users saw and left where it was, as well as from their drags."
        ),
    ] = True
    settle_hours: Annotated[
        float,
        Meta(ge=0, description="Hours of watching for which a message must stay put before that counts."),
    ] = 24.0
