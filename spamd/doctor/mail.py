"""Checks of the mailboxes: whether drags can be seen, and whether spam reaches Junk."""

import contextlib
import heapq
import os
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from spamd.doctor.finding import Finding, some
from spamd.doctor.snippets import MAKE_JUNK
from spamd.lesson import Kind
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mail.identity import delivery
from spamd.mail.message import Message
from spamd.maildir.maildir import HOLDERS, Maildir
from spamd.maildir.tree import find_users, open_mailbox, remote_devices, root_of
from spamd.mailstore.mailboxes import Mailboxes
from spamd.mailstore.roles import Role, Roles, levels
from spamd.mailstore.store import Flag
from spamd.settings.root import Settings
from spamd.store import tallies
from spamd.store.database import Database, StoreError
from spamd.store.mailboxes import delivery_files, read_mailbox
from spamd.store.records import Records, any_judged_spam
from spamd.store.reports import WatcherReport

_SAMPLE = 20
_FILING_SECONDS = 10
"""Tagged spam that is younger than this may be about to be filed."""


@dataclass
class Survey:
    users: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The reason, by user."""
    linked: set[str] = field(default_factory=set)
    no_inbox: set[str] = field(default_factory=set)
    no_junk: set[str] = field(default_factory=set)
    unknown_names: Counter[str] = field(default_factory=Counter)
    """Of the folders with no role, in the mailboxes that have no Junk."""
    opaque: set[str] = field(default_factory=set)
    remote: set[str] = field(default_factory=set)
    """Types of file system."""
    watches: int = 0
    unfiled: dict[str, list[bytes]] = field(default_factory=dict)
    """The deliveries that are tagged as spam and lie unread in the Inbox, by user."""


def survey(mailboxes: Mailboxes, users: Iterable[str], roles: Roles, filing: bool) -> Survey:
    """`filing` says whether a watcher is at work."""
    found, remote = Survey(), remote_devices()
    for user in users:
        found.users.append(user)
        try:
            with open_mailbox(mailboxes, user) as maildir:
                if kind := remote.get(os.fstat(maildir.descriptor).st_dev):
                    found.remote.add(kind)
                _look(found, user, maildir, roles, _FILING_SECONDS * filing)
        except NotADirectoryError:
            found.linked.add(user)
        except OSError as error:
            found.unreadable[user] = str(error.strerror)
    return found


def _look(found: Survey, user: str, maildir: Maildir, roles: Roles, patience: float) -> None:
    others: list[str] = []
    folders = maildir.folders(others.append)
    found.watches += len(others) + len(HOLDERS) * len(folders)
    if None in folders.values():
        found.unreadable[user] = "Permission denied"
        return
    if Role.INBOX not in map(roles.of, folders):
        found.no_inbox.add(user)
    elif Role.JUNK not in map(roles.of, folders) and not roles.is_tag_only(user):
        found.no_junk.add(user)
        found.unknown_names.update("/".join(levels(path)) for path in folders if roles.of(path) is Role.OTHER)
    for folder in (path for path in folders if roles.of(path) in (Role.INBOX, Role.JUNK)):
        for file in heapq.nlargest(_SAMPLE, maildir.files(folder).values(), key=lambda file: file.id):
            with contextlib.suppress(FileNotFoundError):
                stored = maildir.fetch(file, IDENTITY_BYTES)
                message = Message(stored.raw)
                if stored.opaque:
                    found.opaque.add(user)
                elif roles.of(folder) is Role.INBOX and not file.flags & (Flag.SEEN | Flag.DELETED):
                    tagged = message.header("x-spam-flag").strip().upper() == "YES"
                    if tagged and time.time() - stored.received >= patience:
                        found.unfiled.setdefault(user, []).append(delivery(message))


MOST_WATCHES = Path("/proc/sys/fs/inotify/max_user_watches")
ACCESS = (
    "Run the daemon, and this command, as the user who owns the mail (often vmail). For system users' mail, "
    "give the service CAP_DAC_READ_SEARCH, and run this command as root."
)
_BY_IMAP = "watch the mail by IMAP: `spamd setup` prints the [[imap]] table and Dovecot's lines."
_ENOUGH_VERDICTS = 20

Progress = Callable[[list[str]], Iterable[str]]


def check_mail(
    settings: Settings, database: Database, reports: list[WatcherReport], progress: Progress
) -> Iterator[Finding]:
    mailboxes, roles = Mailboxes.of(settings), Roles(settings.folders)
    if settings.imap and settings.watching.enabled and not mailboxes.watches_maildir:
        return
    if not mailboxes.template or not settings.watching.enabled:
        if not reports:
            cure = 'Watch the mail, by "maildir" or by [[imap]], here or in a daemon on the same database.'
            yield Finding("mail", "problem", "No mailbox is watched, so dragging teaches nothing.", cure)
        return
    try:
        users = find_users(mailboxes)
    except OSError as error:
        text = f"The mail root {root_of(mailboxes)} cannot be read: {error.strerror}."
        if isinstance(error, PermissionError):
            yield Finding("mail", "problem", text, ACCESS)
        elif settings.maildir:
            yield Finding("mail", "problem", text, 'Correct the setting "maildir", or mount the mail store.')
        else:
            yield Finding("mail", "note", "There is no mailbox yet.", "`spamd run` makes it.")
        return
    found = survey(mailboxes, progress(users), roles, filing=bool(reports))
    yield from _access(found, mailboxes.template)
    if len(found.unreadable) + len(found.linked) + len(found.no_inbox) < len(users):
        yield _junk(found, settings.folders.junk[0])
        yield _events(found, settings)
        if settings.mode == "filter":
            with contextlib.suppress(StoreError):  # Another check tells of that.
                yield _filing(found, roles, database, bool(reports))


def _access(found: Survey, template: str) -> Iterator[Finding]:
    fit = 'Make the setting "maildir" name the directories that hold cur and new.'
    fit += f" If the store is mdbox, sdbox or mbox, {_BY_IMAP}"
    reasons = some(set(found.unreadable.values()))
    faults = [
        (found.unreadable, f"Mail cannot be read ({reasons})", ACCESS),
        (
            found.linked,
            "A symlink leads to the mailbox, and none is followed below the mail root",
            'Put the real path into the setting "maildir", or replace the symlink with a bind mount.',
        ),
        (found.no_inbox, "The directory is no Maildir, or not yet", fit),
        (
            found.opaque,
            "Mail is encrypted, or compressed with neither gzip nor zstd, so dragging it teaches nothing",
            f"With mail_crypt or such compression, {_BY_IMAP}",
        ),
    ]
    for users, text, cure in faults:
        if users:
            # A user who has had no mail yet may have a directory and no Maildir.
            harmless = users is found.no_inbox and len(users) < len(found.users)
            yield Finding("mail", "note" if harmless else "problem", f"{text}: {some(users)}.", cure)
    if not found.users:
        yield Finding("mail", "problem", f"No mailbox fits {template}.", fit)
    elif not any(users for users, _, _ in faults):
        count = f"{len(found.users):,} mailbox{'' if len(found.users) == 1 else 'es'}"
        yield Finding("mail", "ok", f"{count} in {template} can be read.")


def _junk(found: Survey, junk: str) -> Finding:
    if not found.no_junk:
        return Finding("junk", "ok", "Junk folders are recognised.")
    names = [name for name, _ in found.unknown_names.most_common(8)]
    cure = 'Add the name of their spam folder to the setting "folders.junk"'
    cure += f" (they have {', '.join(names)})" if names else ""
    cure += f", or make one for each with `{MAKE_JUNK.format(junk=shlex.quote(junk))}`."
    nobody = len(found.no_junk | found.no_inbox | found.linked | found.unreadable.keys()) == len(found.users)
    text = f"No folder is recognised as Junk: {some(found.no_junk)}."
    return Finding("junk", "problem" if nobody else "note", text, cure)


def _events(found: Survey, settings: Settings) -> Finding:
    polled = f"polled every {settings.watching.poll_seconds:g} seconds or more"
    if found.remote:
        kinds = some({kind.upper() for kind in found.remote})
        cure = "To see drags at once, run a daemon on the host that has the disks, on a shared PostgreSQL."
        return Finding("events", "note", f"Mail on {kinds} gives no events, so it is {polled}.", cure)
    if settings.watching.poll or not MOST_WATCHES.exists():
        return Finding("events", "ok", f"Mailboxes are {polled}.")
    limit = int(MOST_WATCHES.read_text())
    # Dovecot's own watches for IDLE, and the next new folders, count against the same limit.
    needed = (found.watches + 2 * len(found.users)) * 5 // 4
    text = f"About {needed:,} inotify watches are needed, and the limit is {limit:,}."
    if needed <= limit:
        return Finding("events", "ok", text)
    cure = f"Set fs.inotify.max_user_watches = {2 * needed} in /etc/sysctl.d, and run `sysctl --system`."
    return Finding("events", "problem", f"{text} Mailboxes past it are {polled}.", cure)


def _filing(found: Survey, roles: Roles, database: Database, watched: bool) -> Finding:
    stuck = set()
    # Where delivery files spam, what it leaves in an Inbox was put there by a rule of the user's.
    for user, deliveries in () if delivery_files(database) else found.unfiled.items():
        if (row := read_mailbox(database, user)) and row.spam_is_filed(row.clock):
            continue
        entries = Records(database, user).rows(deliveries)
        rescued = {delivery for delivery, entry in entries.items() if entry.record.taught is Kind.CORRECTION}
        if set(deliveries) - rescued and not roles.is_tag_only(user):
            stuck.add(user)
    if stuck:
        cure = (
            'Add the Sieve rule `if header :is "X-Spam-Flag" "YES" { fileinto :create "Junk"; }` with '
            "`lda_mailbox_autosubscribe = yes` (docs/setup-postfix.md has it for Dovecot 2.3 and 2.4), "
            'or keep the daemon running with write access to Junk. List POP3 users in "folders.tag_only".'
        )
        return Finding(
            "filing", "problem", f"Tagged spam lies in the Inbox, not in Junk: {some(stuck)}.", cure
        )
    tagged = tallies.totals(database, time.time() - tallies.DAY)["verdict.spam"]
    if watched and tagged >= _ENOUGH_VERDICTS and not any_judged_spam(database):
        text = f"{tagged:,} messages were judged spam in the last day, and none reached Junk or the Inbox."
        cure = 'Check that "maildir" names the mailboxes that get the mail, and that no rule discards spam.'
        return Finding("filing", "problem", text, cure)
    return Finding("filing", "ok", "No tagged spam is stuck in an Inbox.")
