"""What events show of a mailbox, without a look at all its files."""

import os
import random
from types import SimpleNamespace

import pytest

from spamd.maildir.files import copy_at, name_of
from spamd.maildir.hints import Hints, MessageCache
from spamd.maildir.maildir import Maildir
from spamd.maildir.store import MaildirMailbox
from spamd.maildir.tree import open_mailbox
from tests.mailbag import spam
from tests.watcher.rig import TO_SPAM, until


def event(delete=False, moved_from=False, cookie=0):
    return SimpleNamespace(is_delete=delete, is_moved_from=moved_from, cookie=cookie)


def by_rename(client, path):
    path.rename(client.maildir / ".Junk/cur" / path.name)


def by_link(client, path):
    client.move(path, ".Junk")


@pytest.mark.parametrize("drag", [by_rename, by_link])
def test_a_drag_does_not_list_the_folder_that_it_left(rig, monkeypatch, drag):
    ada, listed, files = rig.client(folders=("", ".Junk", ".Drafts")), [], Maildir.files
    path = ada.append(rig.start().tagged(spam(1), False), flags="S")
    rig.settle()
    monkeypatch.setattr(Maildir, "files", lambda *given: listed.append(given[1]) or files(*given))
    with rig.mailboxes.open("ada"):
        drag(ada, path)
        until(lambda: len(rig.mailboxes.store._hints.get("ada", Hints()).names) == 2)
    assert rig.taught() == [TO_SPAM]
    assert listed == []


@pytest.mark.parametrize("seed", range(5))
def test_a_renamed_file_is_found_however_few_of_its_events_have_come(rig, seed):
    chance, ada = random.Random(seed), rig.client()
    path = ada.append(rig.start().tagged(spam(1), False), flags="D")
    rig.settle()
    rig.stop()
    file, events = copy_at("", "cur", path.name), []
    for cookie, flags in enumerate(["S", *chance.sample(["D", "F", "R", "RS"], 3), "FS"], 1):
        old, file = file, copy_at("", "cur", f"{file.id}:2,{flags}")
        os.rename(path.with_name(name_of(old)), path.with_name(name_of(file)))
        renaming = [(old, event(moved_from=True, cookie=cookie)), (file, event(cookie=cookie))]
        events += chance.choice([renaming, [(file, event()), (old, event(delete=True))]])
    hints = Hints()
    with open_mailbox(rig.state.scanner.mailboxes, "ada") as opened:
        mailbox = MaildirMailbox(opened, opened.roles, lambda: hints, MessageCache())
        for each in events:
            hints.add(*each)
            assert mailbox.notice().copies == {file.key: file}
        path.with_name(name_of(file)).unlink()
        assert mailbox.notice().copies == {file.key: None}
