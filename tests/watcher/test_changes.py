"""What events show of a mailbox, without a look at all its files."""

import os
import random
from types import SimpleNamespace

import pytest

from spamd.maildir.files import File
from spamd.maildir.maildir import Maildir
from spamd.watcher.changes import hinted
from spamd.watcher.events import Hints
from spamd.watcher.visit import Site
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
    events = rig.watcher._events
    with monkeypatch.context() as until_both_have_come:
        until_both_have_come.setattr(events, "take", lambda *_: {})
        drag(ada, path)
        until(lambda: len(events._hints.get("ada", Hints()).files) == 2)
    assert rig.taught() == [TO_SPAM]
    assert listed == []


@pytest.mark.parametrize("seed", range(5))
def test_a_renamed_file_is_found_however_few_of_its_events_have_come(rig, seed):
    chance, ada = random.Random(seed), rig.client()
    path = ada.append(rig.start().tagged(spam(1), False), flags="D")
    rig.settle()
    rig.stop()
    file, events = File("", "cur", path.name), []
    for cookie, flags in enumerate(["S", *chance.sample(["D", "F", "R", "RS"], 3), "FS"], 1):
        old, file = file, file._replace(name=f"{file.unique}:2,{flags}")
        os.rename(path.with_name(old.name), path.with_name(file.name))
        renaming = [(old, event(moved_from=True, cookie=cookie)), (file, event(cookie=cookie))]
        events += chance.choice([renaming, [(file, event()), (old, event(delete=True))]])
    hints = Hints()
    with Site(rig.open()).visit("ada") as visit:
        for each in events:
            hints.add(*each)
            changes = hinted(visit, hints)
            assert (changes.present, changes.gone) == ([file], set())
        path.with_name(file.name).unlink()
        assert hinted(visit, hints).gone == {file.key}
