"""What we assume of watchdog's inotify reader."""

import os
import queue

import pytest

from spamd.maildir.inotify import Inotify
from tests.watcher.rig import until


@pytest.fixture
def watching():
    events = queue.Queue()
    inotify = Inotify(lambda tag, event: events.put((tag, event)), lambda: None)
    yield inotify, lambda: events.get(timeout=60)
    inotify.close()


def test_links_renames_and_deletions_come_in_order_and_a_rename_has_one_cookie(watching, tmp_path):
    inotify, take = watching
    (tmp_path / "a").touch()
    inotify.watch(str(tmp_path), "tag", itself=False)
    os.link(tmp_path / "a", tmp_path / "b")
    (tmp_path / "b").rename(tmp_path / "c")
    (tmp_path / "c").unlink()
    made, left, came, deleted = (take()[1] for _ in range(4))
    assert [made.name, left.name, came.name, deleted.name] == [b"b", b"b", b"c", b"c"]
    assert made.is_create and left.is_moved_from and came.is_moved_to and deleted.is_delete
    assert left.cookie == came.cookie


def test_a_renamed_directory_that_is_watched_again_reports_once_under_its_new_tag(watching, tmp_path):
    inotify, take = watching
    (tmp_path / "old").mkdir()
    inotify.watch(str(tmp_path / "old"), "old", itself=False)
    (tmp_path / "old").rename(tmp_path / "new")
    inotify.watch(str(tmp_path / "new"), "new", itself=False)
    for name in "ab":
        (tmp_path / "new" / name).touch()
    assert [(tag, event.name) for tag, event in (take(), take())] == [("new", b"a"), ("new", b"b")]


def test_a_directory_tells_of_its_own_move_if_asked_to(watching, tmp_path):
    inotify, take = watching
    (tmp_path / "old").mkdir()
    inotify.watch(str(tmp_path / "old"), "tag", itself=True)
    (tmp_path / "old").rename(tmp_path / "new")
    assert take()[1].name == b""


def test_what_is_missing_or_a_symlink_is_refused(watching, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    for name, error in (("missing", FileNotFoundError), ("link", NotADirectoryError)):
        with pytest.raises(error):
            watching[0].watch(str(tmp_path / name), "tag", itself=False)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_an_exception_in_the_handler_shows_as_the_readers_death(tmp_path):
    inotify = Inotify(lambda *_: 1 / 0, lambda: None)
    inotify.watch(str(tmp_path), "tag", itself=False)
    (tmp_path / "a").touch()
    until(lambda: inotify.died)
    inotify.close()
    assert not inotify.died
