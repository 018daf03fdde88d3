"""The `[watching]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.table import Table


class Watching(Table, frozen=True):
    """How the mailboxes are watched."""

    enabled: Annotated[
        bool,
        Meta(
            description='Watch the mailboxes. Turn it off on a host that has none, and needs "maildir" only '
            "to name users. A change needs a restart."
        ),
    ] = True
    poll: Annotated[
        bool,
        Meta(
            description="Poll every mailbox. Unset, only those are polled for which the kernel gives no "
            "events, such as those on NFS."
        ),
    ] = False
    poll_seconds: Annotated[
        float, Meta(gt=0, le=3600, description="The pause between two looks at a mailbox that is polled.")
    ] = 2.0
    rescan_minutes: Annotated[
        float,
        Meta(
            gt=0, description="How often all mailboxes are compared with the records, in case of lost events."
        ),
    ] = 60.0

    def pause(self, mailboxes: int) -> float:
        """The seconds between two polls of each of so many mailboxes. On a large site they are rarer."""
        return max(self.poll_seconds, min(mailboxes / 100, 60))
