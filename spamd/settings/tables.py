"""The base of every table of settings, and the tables that need no code of their own."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spamd.errors import SpamdError
from spamd.verdict import REQUIRED


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """Fields are `Annotated[type, Meta(description=...)]`, and each has a default."""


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


class Tagging(Table, frozen=True):
    """What is done with a verdict, besides adding the headers."""

    caution: Annotated[
        float,
        Meta(
            ge=-5,
            le=20,
            description="Points taken off every score. More misfiles less ham, and misses more spam.",
        ),
    ] = 0.0
    subject_tag: Annotated[
        str,
        Meta(
            pattern=r"\A[ -~]{0,40}\Z",
            description="ASCII text put before the subject of spam. This breaks the sender's DKIM signature.",
            examples=["[SPAM]"],
        ),
    ] = ""
    refuse_above: (
        Annotated[
            float,
            Meta(
                ge=REQUIRED,
                description="Refuse mail that scores above this at SMTP time. Unset, nothing is refused. "
                "Use it only before the queue: behind the queue, a refusal becomes a bounce.",
                examples=[15.0],
            ),
        ]
        | None
    ) = None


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


class HistoryTable(Table, frozen=True):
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
