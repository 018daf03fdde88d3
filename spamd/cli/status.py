"""`spamd status`."""

import time
from collections.abc import Iterator

import click
import msgspec

from spamd.cli.options import json_option, with_settings
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.trial import MOST_DISAGREEMENTS, Trial, compare
from spamd.store import health
from spamd.store.database import Database, StoreError
from spamd.store.journal import read_site
from spamd.store.overview import Classes, Overview, overview
from spamd.store.presence import Daemon, running
from spamd.web.access import link

_MOST_LISTED = 30


@click.command("status", short_help="Show whether it is up, and how it is doing.")
@json_option
@with_settings
def command(settings: Settings, as_json: bool) -> None:
    """Show whether the daemon is up, what it watches, and how it is doing."""
    daemons = running(settings.state_folder)
    with Database(settings) as database:
        try:
            site, state = read_site(database), overview(database, time.time())
            trial = compare(database) if settings.mode == "observe" else None
        except StoreError as error:
            raise StoreError(f"{error}{' (the daemon is running)' if daemons else ''}") from error
        problems = health.problems(database, time.time())
    if as_json:
        head = {
            "running": bool(daemons),
            "daemons": daemons,
            "mode": settings.mode,
            "state": database.driver.name,
            "problems": problems,
            "trial": trial,
        }
        click.echo(msgspec.json.format(msgspec.json.encode(head | msgspec.structs.asdict(state))))
        return
    lines = [("Daemon", _daemon(daemon)) for daemon in daemons] or [("Daemon", "not running on this host")]
    lines += [("Trouble", problem) for problem in problems]
    for daemon in daemons:
        if site and "web" in daemon.addresses:
            served = msgspec.structs.replace(settings, web=daemon.addresses["web"])
            lines.append(("Web page", link(site.secret, served)))
    size = f"{state.bytes / 1e6:,.1f} MB" if site else "none yet"
    lines += [*_lines(state), *(_trial_lines(trial) if trial else ())]
    for name, text in [*lines, ("State", f"{database.driver.name} ({size})")]:
        click.echo(f"{name:<14}{text}")


def _daemon(daemon: Daemon) -> str:
    since = time.strftime("%F %T", time.localtime(daemon.started))
    workers = f", {daemon.workers} workers" if daemon.workers > 1 else ""
    ways = "".join(f"; {way} on {address}" for way, address in daemon.addresses.items())
    return f"running since {since} (pid {daemon.pid}{workers}){ways}"


def _lines(state: Overview) -> Iterator[tuple[str, str]]:
    for text in [report.describe() for report in state.watching] or ["nothing"]:
        yield "Watching", text
    yield "Learned", _both(state.learned)
    for kind, classes in state.lessons.items():
        if classes.ham or classes.spam:
            yield "", f"{kind}: {_both(classes)}"
    judged, corrected = state.recently_judged, state.recently_corrected
    yield f"Last {state.recent_days} days", f"judged {_both(judged)}"
    total = judged.ham + judged.spam
    yield "", f"{_share(corrected.ham, total)} corrected to ham, {_share(corrected.spam, total)} to spam"


def _trial_lines(trial: Trial) -> Iterator[tuple[str, str]]:
    ham, spam = trial.ham_passed + trial.ham_misfiled, trial.spam_caught + trial.spam_missed
    yield "Observing", f"users have shown {ham:,} messages to be good and {spam:,} to be spam"
    for name, its in (("this filter would have", trial), ("the other filter has", trial.other)):
        misfiled, missed = _share(its.ham_misfiled, ham), _share(its.spam_missed, spam)
        yield "", f"{name} junked {misfiled} good, and missed {missed} spam"
    _, both, ours, others = unknown = msgspec.structs.astuple(trial.unknown)
    yield "Unknown", f"{sum(unknown):,} untouched or deleted, and counted for neither"
    yield "", f"spam to both {both:,}, only to this filter {ours:,}, only to the other {others:,}"
    more = f"; the last {_MOST_LISTED} follow, and --json lists up to {MOST_DISAGREEMENTS}"
    yield "Disagreements", f"{trial.disagreed:,}{more if trial.disagreed > _MOST_LISTED else ''}"
    for it in trial.disagreements[:_MOST_LISTED]:
        when = time.strftime("%F %R", time.localtime(it.time))
        verdicts = f"this: {it.ours:<4}  other: {it.other:<4}  user: {it.truth:<7}"
        message = f"{it.id or it.identity}  {it.user}  {it.sender}  {it.subject}"
        yield "", f"{when}  {verdicts}  {printable(message).rstrip()}"


def _both(classes: Classes) -> str:
    return f"{classes.ham:,} ham and {classes.spam:,} spam"


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.2%})" if 0 < whole >= part else f"{part:,}"
