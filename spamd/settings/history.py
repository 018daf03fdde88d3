"""The `[history]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.table import Table


class History(Table, frozen=True):
    """What is kept about recent verdicts."""

    keep_days: Annotated[
        float,
        Meta(
            ge=0,
            le=366,
            description="Days for which a verdict's sender, subject and clues are kept, for the web page "
            "and for campaigns. With 0 they are never stored.",
        ),
    ] = 7.0
