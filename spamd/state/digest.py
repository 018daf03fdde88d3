"""The digest: a message in a user's Inbox that lists the junked mail most likely to be good."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Flag
from spamd.settings.tables import Digest
from spamd.state.state import State
from spamd.store import digests, records, search
from spamd.store.tallies import DAY
from spamd.store.verdicts import VerdictRow

_MOST_READ = 20_000
_OWN_CHOICE = re.compile(r"CORRECTED_|BLOCK_LIST")
"""Rules by which a user or the administrator asked for mail to be junked. They give low scores too."""
_LINKING = re.compile(r"(?<=\S)[.。．｡](?=[^\s.])|[@＠]|(?<!\d):(?=\S)|:(?=[^\s\d])|\\(?=\\)")
"""What a mail client needs in order to take text for a URL, a domain or an address."""

_ADVICE = """\
If one of them is good, move it from your Junk folder to your Inbox.
The filter then learns to let such mail through. Otherwise there is
nothing to do.

Senders and subjects are as the messages gave them, and may be false.
Brackets have been added so that nothing here is a link.
"""


def send(state: State, user: str, deliver: Callable[[bytes], None], now: float) -> None:
    """Deliver a user's digest if it is due. Any process may call this at any time."""
    settings, database = state.settings.digest, state.database
    if settings.every == "never" or state.settings.mode == "observe":
        return
    day, start = _period(settings, now)
    last_day, since = digests.last(database, user, now + DAY) or (0, start)
    if last_day >= day:
        return
    state.history.flush()
    judged = search.find(database, search.Query(user=user, since=since, spam=True), _MOST_READ)
    places = (it for it in records.places(database, {it.identity for it in judged}) if it.user == user)
    unread = {it.identity for it in places if it.role is Role.JUNK and Flag.SEEN not in it.flags}
    waiting = {it.identity: it for it in judged if it.identity in unread and it.time < now}
    chosen = choose(waiting.values(), settings.most)
    raw = compose(settings, user, chosen, len(waiting), now) if chosen else None
    # The claim comes first, so a crash can lose a digest but never repeat one.
    if digests.claim(database, user, day, now, identity(Message(raw)) if raw else None) and raw:
        try:
            deliver(raw)
        except TimeoutError, ConnectionResetError, ConnectionAbortedError:
            raise  # It may have been stored.
        except OSError:
            digests.release(database, user, day)
            raise


def choose(junked: Iterable[VerdictRow], most: int) -> list[VerdictRow]:
    """The lowest scores, and of a run of copies only one."""
    chosen: dict[tuple[str, str], VerdictRow] = {}
    for it in sorted(junked, key=lambda it: it.score):
        if (it.sender or it.subject) and not _OWN_CHOICE.search(it.reasons):
            chosen.setdefault((it.sender, it.subject), it)
    return list(chosen.values())[:most]


def compose(settings: Digest, user: str, chosen: Sequence[VerdictRow], junked: int, now: float) -> bytes:
    message = EmailMessage()
    message["From"] = f"Spam filter <{settings.sender}>"
    message["To"] = user if re.fullmatch(r"[\w.+-]+@[\w.-]+", user, re.ASCII) else "undisclosed-recipients:;"
    message["Subject"] = f"Is this good mail? {len(chosen)} message{'s' * (len(chosen) > 1)} in Junk to check"
    message["Date"] = formatdate(now, localtime=True)
    message["Message-ID"] = make_msgid(domain=settings.sender.partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"  # RFC 3834 5: no vacation program answers it.
    lead = f"New and unread in your Junk folder: {junked:,}. The most likely to be good"
    message.set_content("\n".join([f"{lead}:\n", *map(_entry, chosen), _ADVICE]), cte="quoted-printable")
    return message.as_bytes()


def _entry(verdict: VerdictRow) -> str:
    sender = f"{verdict.name} ({verdict.sender})" if verdict.name else verdict.sender
    return (
        f"  From:     {_inert(sender)}\n  Subject:  {_inert(verdict.subject)}\n"
        f"  Received: {time.strftime('%a %d %b, %H:%M', time.localtime(verdict.time))}\n"
    )


def _inert(text: str) -> str:
    return _LINKING.sub(r"[\g<0>]", printable(text, 120))


def _period(settings: Digest, now: float) -> tuple[int, float]:
    """The day on which the latest digest fell due, and when the one before it did."""
    due = datetime.fromtimestamp(now) - timedelta(hours=settings.hour)
    weekly = settings.every == "week"
    due = due.replace(hour=settings.hour, minute=0, second=0, microsecond=0) - timedelta(
        due.weekday() * weekly
    )
    return due.toordinal(), (due - timedelta(7 if weekly else 1)).timestamp()
