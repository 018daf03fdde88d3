"""The `[digest]` table."""

from typing import Annotated, Literal

from msgspec import Meta

from spamd.settings.table import Table


class Digest(Table, frozen=True):
    """A message in each user's Inbox that lists the junked mail most likely to be good."""

    every: Annotated[
        Literal["never", "day", "week"],
        Meta(
            description='"never", "day" or "week". A weekly digest comes on Monday. An empty one is not sent.'
        ),
    ] = "never"
    hour: Annotated[int, Meta(ge=0, le=23, description="The hour at which it is due, in local time.")] = 7
    most: Annotated[int, Meta(ge=1, le=100, description="How many messages it lists.")] = 5
    sender: Annotated[
        str, Meta(pattern=r"^[!-;=?A-~]+@[A-Za-z0-9.-]+\Z", description="The address in its From field.")
    ] = "spam-filter@localhost"
