"""Where the copies of one delivery are in one mailbox, and what has just been done to them."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct

from spamd.mailstore.roles import GOOD, HOME, Role
from spamd.mailstore.store import TOUCHED, Flag

_KEYWORDS = {Flag.JUNK: True, Flag.NOT_JUNK: False}


class Standing(NamedTuple):
    """One copy of a message."""

    role: Role
    flags: Flag = Flag.NONE
    was: Flag | None = None
    """Its flags when it was last seen in this folder; None if it has only just come."""


class Whereabouts(Struct, frozen=True):
    """Copies in Trash, Sent or Drafts do not count; nor do those flagged as deleted, unless it says so."""

    junk: bool = False
    good: bool = False
    home: bool = False
    """A good copy is in Inbox or Archive."""
    read: bool = False
    marked: bool = False
    """A good copy is answered or flagged."""
    arrived: bool = False
    """A good copy has only just come, or is no longer flagged as deleted."""
    inbox: bool = False
    new: bool = False
    """A copy lies untouched in the Inbox."""
    in_junk: Flag = Flag.NONE
    """The flags of the copies there."""
    gained_in_junk: Flag = Flag.NONE
    """Those that they have just been given."""
    keyword: bool | None = None
    """True if it has just been given a keyword for spam, and False for ham."""
    passed_junk: bool = False
    """A copy came to Junk and was deleted there since we last looked."""
    passed_home: bool = False


def whereabouts(copies: Collection[Standing], first: bool) -> Whereabouts:
    """A copy that is moved takes its flags along. So they are news only in place, or at `first` sight."""
    live = [copy for copy in copies if Flag.DELETED not in copy.flags and copy.role in (*GOOD, Role.JUNK)]
    good = [copy for copy in live if copy.role is not Role.JUNK]
    passed = {copy.role for copy in copies if Flag.DELETED in copy.flags and copy.was is None}
    in_junk = gained_in_junk = gained = Flag.NONE
    for role, flags, was in live:
        news = flags & ~was if was is not None else flags & ~Flag.SEEN if first else Flag.NONE
        gained |= news
        if role is Role.JUNK:
            in_junk, gained_in_junk = in_junk | flags, gained_in_junk | news
    return Whereabouts(
        junk=len(live) > len(good),
        good=bool(good),
        home=any(copy.role in HOME for copy in good),
        read=any(Flag.SEEN in copy.flags for copy in good),
        marked=any(copy.flags & (Flag.ANSWERED | Flag.FLAGGED) for copy in good),
        arrived=any(copy.was is None or Flag.DELETED in copy.was for copy in good),
        inbox=any(copy.role is Role.INBOX for copy in good),
        new=any(copy.role is Role.INBOX and not copy.flags & TOUCHED for copy in good),
        in_junk=in_junk,
        gained_in_junk=gained_in_junk,
        keyword=_KEYWORDS.get(gained & (Flag.JUNK | Flag.NOT_JUNK)),
        passed_junk=Role.JUNK in passed,
        passed_home=not passed.isdisjoint(HOME),
    )
