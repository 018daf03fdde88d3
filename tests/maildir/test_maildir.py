import gzip
import os
import time
from compression import zstd

import pytest

from spamd.maildir.files import copy_at
from spamd.maildir.maildir import HOLDERS
from spamd.maildir.tree import find_users, open_mailbox
from spamd.mailstore.mailboxes import ONLY_USER, Mailboxes
from spamd.mailstore.store import Flag


@pytest.fixture
def maildir(tmp_path):
    (tmp_path / "own").mkdir()
    with open_mailbox(Mailboxes(str(tmp_path / "own")), ONLY_USER) as maildir:
        maildir.make_folder("")
        maildir.make_folder(".Junk")
        yield maildir


def test_folders_are_found_in_both_layouts_and_dovecots_own_are_not(maildir):
    for folder in ("Work/2026", ".A.B", "..DOVECOT-TRASHED", "dovecot.index", "tmp/x"):
        maildir.make_folder(folder)
    assert sorted(maildir.folders()) == ["", ".A.B", ".Junk", "Work/2026"]


def test_symlinks_and_fifos_are_neither_listed_nor_read(maildir, tmp_path):
    (tmp_path / "other/cur").mkdir(parents=True)
    (tmp_path / "other/cur/secret").write_bytes(b"secret")
    own = tmp_path / "own"
    (own / ".Linked").symlink_to(tmp_path / "other")
    (own / ".Half/new").mkdir(parents=True)
    (own / ".Half/cur").symlink_to(tmp_path / "other/cur")
    (own / "cur/link").symlink_to(tmp_path / "other/cur/secret")
    os.mkfifo(own / "cur/fifo")
    assert ".Linked" not in maildir.folders()
    assert not any(maildir.files(folder) for folder in ("", ".Half", ".Linked"))
    for folder, name in ((".Linked", "secret"), (".Half", "secret"), ("", "link"), ("", "fifo")):
        assert not maildir.has(copy_at(folder, "cur", name))
        with pytest.raises(OSError):
            maildir.fetch(copy_at(folder, "cur", name), 100)


def test_a_file_that_a_client_renamed_is_still_read(maildir, tmp_path):
    (tmp_path / "own/cur/1.x:2,S").write_bytes(b"text")
    assert maildir.fetch(copy_at("", "new", "1.x"), 100).raw == b"text"


def test_many_renamed_or_vanished_files_cost_one_listing(maildir, tmp_path, monkeypatch):
    cur, listings, scandir = tmp_path / "own/cur", [], os.scandir
    for n in range(0, 20, 2):
        (cur / f"{n}.x:2,S").write_bytes(b"%d" % n)
    monkeypatch.setattr(os, "scandir", lambda directory: listings.append(directory) or scandir(directory))
    for n in range(0, 20, 2):
        assert maildir.fetch(copy_at("", "new", f"{n}.x"), 100).raw == b"%d" % n
        with pytest.raises(FileNotFoundError):
            maildir.fetch(copy_at("", "new", f"{n + 1}.x"), 100)
    assert len(listings) == len(HOLDERS)
    (cur / "0.x:2,S").rename(cur / "0.x:2,RS")
    assert maildir.fetch(copy_at("", "new", "0.x"), 100).raw == b"0"


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_the_start_of_a_compressed_file_is_read(maildir, tmp_path, compress):
    text = os.urandom(1_000_000).hex().encode()
    (tmp_path / "own/new/1").write_bytes(compress(text))
    assert maildir.fetch(copy_at("", "new", "1"), 400_000).raw == text[:400_000]


def test_a_move_drops_mbsyncs_uid_and_keywords_and_replaces_nothing(maildir, tmp_path):
    (tmp_path / "own/cur/1.x,U=17:2,Pab").write_bytes(b"moved")
    (tmp_path / "own/.Junk/cur/1.x:2,P").write_bytes(b"there")
    maildir.move(copy_at("", "cur", "1.x,U=17:2,Pab"), ".Junk", Flag.NONE)
    junk = {path.name: path.read_bytes() for path in (tmp_path / "own/.Junk/cur").iterdir()}
    assert junk == {"1.x:2,P": b"there", "01.x:2,P": b"moved"}


def test_a_new_keyword_is_read_only_once_dovecot_has_listed_it(maildir, tmp_path, monkeypatch):
    def finish(_):
        (own / "dovecot-keywords").write_text("0 $label1\n1 NonJunk\n")
        (own / "dovecot-uidlist.lock").unlink()

    own = tmp_path / "own"
    (own / "cur/1.x:2,Sb").touch()
    (own / "dovecot-uidlist.lock").touch()
    os.utime(own / "dovecot-uidlist.lock", (time.time() + 60,) * 2)
    monkeypatch.setattr(time, "sleep", finish)
    assert maildir.files("")["1.x"].flags == Flag.SEEN | Flag.NOT_JUNK


def test_users_are_the_directories_that_fit_the_template(tmp_path):
    for path in ("Example.org/u-Ada/Maildir", "b.test/u-bo/Maildir", "b.test/u-cy", "b.test/dy/Maildir"):
        (tmp_path / path).mkdir(parents=True)
    assert find_users(Mailboxes(f"{tmp_path}/{{domain}}/u-{{user}}/Maildir")) == [
        "ada@example.org",
        "bo@b.test",
    ]


@pytest.mark.parametrize(
    "address", ["../x@t.test", "a/b@t.test", "a@..", ".@t.test", "a@t/../u", "a\0@t", "@t"]
)
def test_no_address_leads_outside_the_root(address):
    assert Mailboxes("/mail/{domain}/{user}").user_for(address) is None
