"""All the checks, in the order in which their problems are best mended."""

import time
from collections.abc import Iterator

from spamd.doctor.authentication import check_senders
from spamd.doctor.finding import Finding
from spamd.doctor.imap import check_imap
from spamd.doctor.mail import ACCESS, Progress, check_mail
from spamd.doctor.relay import check_recipients, check_relay
from spamd.settings.root import Settings
from spamd.store import health
from spamd.store.database import Database, StoreError
from spamd.store.overview import Classes, overview
from spamd.store.presence import running
from spamd.store.reports import WatcherReport


def examine(settings: Settings, progress: Progress = iter) -> Iterator[Finding]:
    if daemons := running(settings.state_folder):
        yield Finding("daemon", "ok", "The daemon is running.")
    else:
        cure = "Start it, or give this command the daemon's --config and --state."
        yield Finding("daemon", "note", "No daemon is running on this state.", cure)
    with Database(settings) as database:
        try:
            state = overview(database, time.time())
        except StoreError as error:
            state = None
            cure = "Mend the database, or run this command as the daemon's user."
            yield Finding("state", "problem", f"Nothing can be learned: {error}.", cure)
        reports = state.watching if state else []
        problems = health.problems(database, time.time()) if state else []
        yield from _troubles(settings, reports, problems)
        yield from check_imap(settings, database, problems)
        yield from check_mail(settings, database, reports, progress)
        if not settings.delivers_locally:
            yield check_relay(settings, database)
        yield from check_recipients(settings, daemons[0].addresses if daemons else _proxies(settings))
        if state:
            yield from check_senders(settings, database)
            yield _model(state.learned)


def _troubles(settings: Settings, reports: list[WatcherReport], problems: list[str]) -> Iterator[Finding]:
    """What the daemons say. They may lack rights that this command has."""

    def is_imap(text: str) -> bool:
        return any(entry.name in text for entry in settings.imap)

    watching = [report.describe() for report in reports if report.problem or report.unreadable]
    for text in watching:
        if not is_imap(text):
            yield Finding("watcher", "problem", f"The daemon says of {text}.", ACCESS)
    for text in problems:
        # `check_imap` tells of a refused login, with its cure.
        if "login is refused" not in text if is_imap(text) else text not in watching:
            cure = "Mend that. The daemon's log has more, and it recovers by itself where it can."
            yield Finding("health", "problem", f"{text[0].upper()}{text[1:].rstrip('.')}.", cure)


def _proxies(settings: Settings) -> dict[str, str]:
    return {"smtp": settings.listen, "lmtp": settings.lmtp}


def _model(learned: Classes) -> Finding:
    text = f"The model has learned {learned.ham:,} ham and {learned.spam:,} spam"
    cure = "Drag spam to Junk and good mail out of it, or run `spamd train --ham PATH --spam PATH`."
    if learned.ham and learned.spam:
        return Finding("model", "ok", f"{text}.")
    if learned.ham or learned.spam:
        effect = "catches no spam" if learned.ham else "catches only near-copies"
        return Finding("model", "problem", f"{text}. With one class only, it {effect}.", cure)
    return Finding("model", "note", "The model has learned nothing yet, so only the rules catch spam.", cure)
