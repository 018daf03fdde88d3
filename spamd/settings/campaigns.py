"""The `[campaigns]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.table import Table


class Campaigns(Table, frozen=True):
    """Groups of like messages."""

    window: Annotated[
        int, Meta(ge=2, le=30_000, description="How many of the latest deliveries are grouped.")
    ] = 5000
    sweep: Annotated[
        bool,
        Meta(
            description="When a user drags a spam to Junk, move after it their unread Inbox messages of the "
            "same campaign that the filter now calls spam."
        ),
    ] = False
