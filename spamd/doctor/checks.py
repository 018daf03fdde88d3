"""All the checks, in the order in which their problems are best mended."""

import time
from collections.abc import Iterator

from spamd.doctor.finding import Finding
from spamd.doctor.mail import ACCESS, Progress, check_mail
from spamd.doctor.relay import check_relay
from spamd.settings.root import Settings
from spamd.store.database import Database, StoreError
from spamd.store.overview import Classes, overview
from spamd.store.presence import running


def examine(settings: Settings, progress: Progress = iter) -> Iterator[Finding]:
    if running(settings.state_folder):
        yield Finding("daemon", "ok", "The daemon is running.")
    else:
        cure = "Start it, or give this command the daemon's --config and --state."
        yield Finding("daemon", "note", "No daemon is running on this state.", cure)
    with Database(settings) as database:
        try:
            state = overview(database, time.time(), False)
        except StoreError as error:
            state = None
            cure = "Mend the database, or run this command as the daemon's user."
            yield Finding("state", "problem", f"Nothing can be learned: {error}.", cure)
        reports = state.watching if state else []
        for report in reports:
            # The daemon may lack rights that this command has.
            if report.problem or report.unreadable:
                yield Finding("watcher", "problem", f"The daemon says of {report.describe()}.", ACCESS)
        yield from check_mail(settings, database, reports, progress)
        if not settings.delivers_locally:
            yield check_relay(settings, database)
        if state:
            yield _model(state.learned)


def _model(learned: Classes) -> Finding:
    text = f"The model has learned {learned.ham:,} ham and {learned.spam:,} spam"
    cure = "Drag spam to Junk and good mail out of it, or run `spamd train --ham PATH --spam PATH`."
    if learned.ham and learned.spam:
        return Finding("model", "ok", f"{text}.")
    if learned.ham or learned.spam:
        effect = "passes all mail" if learned.ham else "catches only near-copies"
        return Finding("model", "problem", f"{text}. With one class only, it {effect}.", cure)
    return Finding("model", "note", "The model has learned nothing yet, so it passes all mail.", cure)
