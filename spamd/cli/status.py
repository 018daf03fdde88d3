"""`spamd status`."""

import time
from collections.abc import Iterator

import click
import msgspec

from spamd.cli.options import json_option, with_settings
from spamd.settings.root import Settings
from spamd.store import health
from spamd.store.database import Database, StoreError
from spamd.store.journal import read_site
from spamd.store.overview import Classes, Overview, overview
from spamd.store.presence import Daemon, running
from spamd.web.access import link


@click.command("status", short_help="Show whether it is up, and how it is doing.")
@json_option
@with_settings
def command(settings: Settings, as_json: bool) -> None:
    """Show whether the daemon is up, what it watches, and how it is doing."""
    daemons = running(settings.state_folder)
    with Database(settings) as database:
        try:
            site, state = read_site(database), overview(database, time.time(), settings.mode == "observe")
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
    for name, text in [*lines, *_lines(state), ("State", f"{database.driver.name} ({size})")]:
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
    if trial := state.trial:
        ham, spam = trial.ham_passed + trial.ham_misfiled, trial.spam_caught + trial.spam_missed
        yield (
            "Observing",
            f"of {ham:,} messages in good folders it would have junked {_share(trial.ham_misfiled, ham)}",
        )
        yield "", f"of {spam:,} in Junk it would have missed {_share(trial.spam_missed, spam)}"


def _both(classes: Classes) -> str:
    return f"{classes.ham:,} ham and {classes.spam:,} spam"


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / whole:.2%})" if 0 < whole >= part else f"{part:,}"
