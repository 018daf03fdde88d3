"""The servers, and the watcher's rig on them.

By default each Dovecot gets a few of the watcher's scenarios, and is polled, since it waits half a second
before it tells of a change. SPAMD_IMAP names servers, or is `all`: every scenario then runs on each, with
NOTIFY and IDLE. `cyrus` needs SPAMD_CYRUS, a folder into which its packages were unpacked with `dpkg -x`.
"""

import os
import re
import zlib
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import pytest

from spamd.imap import mailbox, monitor
from tests.imap.client import ImapMail
from tests.imap.servers import BARE, CONDSTORE, IDLE, Cyrus, ImapDovecot
from tests.servers.private import open_folder
from tests.watcher import rig as rigs

DOVECOTS = {
    "mdbox": ImapDovecot,
    "mdbox-bare": partial(ImapDovecot, offers=BARE),
    "mdbox-condstore": partial(ImapDovecot, offers=CONDSTORE),
    "crypt": partial(ImapDovecot, store="maildir", crypt=True),
    "crypt-idle": partial(ImapDovecot, store="maildir", crypt=True, offers=IDLE),
}
SERVERS = DOVECOTS | {"cyrus": partial(Cyrus, root=os.environ.get("SPAMD_CYRUS"))}
NAMED = os.environ.get("SPAMD_IMAP", "").replace("all", " ".join(SERVERS)).split()
_BY_DEFAULT = (
    "each_move_there_and_back|renaming_a_folder|faster_than_the_watcher|filed_unchanged|filed_once|"
    "crash_after_our_own_move|drags_made_while_it_was_stopped|answering_or_flagging|forgotten_users_mail"
)

watcher_rig = rigs.rig


def pytest_generate_tests(metafunc):
    if "kind_of_server" in metafunc.fixturenames and metafunc.function.__module__.startswith("tests.watcher"):
        turn = zlib.crc32(metafunc.function.__name__.encode()) % len(DOVECOTS)
        metafunc.parametrize("kind_of_server", NAMED or [list(DOVECOTS)[turn]])


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        borrowed = item.path.parent == Path(__file__).parent and ".watcher." in item.function.__module__
        return borrowed and not NAMED and not re.search(_BY_DEFAULT, item.name)

    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(scope="session")
def servers():
    """Gives the running server of a kind."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(SERVERS[kind](stack.enter_context(open_folder()))))


@pytest.fixture
def kind_of_server():
    return "mdbox"


@pytest.fixture
def mail(servers, kind_of_server):
    mail = ImapMail(servers(kind_of_server))
    mail.settings["watching"] = {"poll": not NAMED}
    yield mail
    mail.close()


@pytest.fixture
def rig(watcher_rig, mail, monkeypatch):
    def settle_twice(user="ada"):
        """Folders are asked about one by one, so a scan can see the marker and not what came before it."""
        settle(user)
        settle(user)

    def expect(user):
        for store in watcher_rig.watcher.stores if watcher_rig.watcher else ():
            store.store.expect(user)

    monkeypatch.setattr(mailbox, "SURVEY_SECONDS", 0)
    monkeypatch.setattr(mailbox, "SEARCH_SECONDS", 0)
    monkeypatch.setattr(monitor, "SEATED_SECONDS", 0.1)
    settle, watcher_rig.settle, mail.created = watcher_rig.settle, settle_twice, expect
    return watcher_rig
