import errno
import os
import time

import pytest

from spamd.mail.splice import in_pieces
from spamd.maildir.delivery import Delivery
from spamd.mailstore.mailboxes import ONLY_USER, Mailboxes
from spamd.settings.folders import Folders
from tests import needs

MESSAGE = b"Subject: x\r\n\r\nbare\rreturn\r\n"


def delivery(template, **folders):
    return Delivery(Mailboxes(str(template)), Folders(**folders))


def stored(root):
    return sorted(str(path.parent.relative_to(root)) for path in root.rglob("*,S=*"))


def test_ham_goes_to_new_and_spam_to_junk_with_line_feeds(tmp_path):
    single = delivery(tmp_path / "Maildir")
    single.prepare()
    single.deliver(ONLY_USER, [MESSAGE], False)
    single.deliver(ONLY_USER, [MESSAGE], True)
    assert stored(tmp_path) == ["Maildir/.Junk/new", "Maildir/new"]
    (file,) = (tmp_path / "Maildir/new").iterdir()
    assert file.read_bytes() == b"Subject: x\n\nbare\rreturn\n"
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("present", "spam", "ham"),
    [
        ([], ".Junk", "."),
        ([".", ".&BCEEPwQwBDw-"], ".&BCEEPwQwBDw-", "."),
        ([".", "Work"], "Junk", "."),
        (["INBOX", "[Gmail]/Spam"], "[Gmail]/Spam", "INBOX"),
    ],
)
def test_delivery_follows_the_layout_and_the_names_of_the_mailbox(tmp_path, present, spam, ham):
    (tmp_path / "ada").mkdir()
    for folder in present:
        (tmp_path / "ada" / folder / "new").mkdir(parents=True)
    for junk in (True, False):
        delivery(tmp_path / "{user}").deliver("ada", [MESSAGE], junk)
    assert stored(tmp_path / "ada") == sorted(os.path.normpath(f"{folder}/new") for folder in (spam, ham))


@pytest.mark.parametrize("start", [b"", b"x", b"xy"])
def test_line_ends_are_converted_throughout_a_large_message(tmp_path, start):
    delivery(tmp_path).deliver(ONLY_USER, in_pieces(start + b"\r\r\n" * 400_000), False)
    (file,) = (tmp_path / "new").iterdir()
    assert file.read_bytes() == start + b"\r\n" * 400_000
    assert file.name.endswith(f",S={file.stat().st_size}")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b"Mail.Junk\n"),
        (b"Sent", b"Sent\nMail.Junk\n"),
        (b"V\t2\n\nSent\n", b"V\t2\n\nSent\nMail\tJunk\n"),
        (b"Mail.Junk\n", b"Mail.Junk\n"),
    ],
)
def test_a_junk_folder_that_we_make_is_subscribed_once(tmp_path, before, after):
    listed = tmp_path / "subscriptions"
    if before:
        listed.write_bytes(before)
    delivery(tmp_path, junk=("Mail/Junk",)).deliver(ONLY_USER, [MESSAGE], True)
    assert listed.read_bytes() == after
    listed.write_bytes(b"")
    delivery(tmp_path, junk=("Mail/Junk",)).prepare()
    assert listed.read_bytes() == b""


@pytest.mark.parametrize("limits", [b"60S", b"2C", b"1000S,2C", b"60S,0C"])
def test_mail_is_added_to_maildirsize_and_refused_past_the_quota(tmp_path, limits):
    sizes = tmp_path / "maildirsize"
    sizes.write_bytes(limits + b"\n0 0\n")
    for junk in (False, True):
        delivery(tmp_path).deliver(ONLY_USER, [MESSAGE], junk)
    assert sizes.read_bytes() == limits + b"\n0 0\n24 1\n24 1\n"
    with pytest.raises(OSError, match="quota"):
        delivery(tmp_path).deliver(ONLY_USER, [MESSAGE], False)
    assert len(stored(tmp_path)) == 2
    next((tmp_path / "new").iterdir()).unlink()
    os.utime(sizes, (0, 0))
    delivery(tmp_path).deliver(ONLY_USER, [MESSAGE], False)
    assert sizes.read_bytes() == limits + b"\n24 1\n24 1\n"


def test_a_long_maildirsize_is_summed_anew(tmp_path):
    delivery(tmp_path).deliver(ONLY_USER, [MESSAGE], False)
    (tmp_path / "cur/unsized:2,S").write_bytes(bytes(100))
    (tmp_path / "maildirsize").write_bytes(b"0S\n" + b"   9   1\n  -9  -1\n" * 300)
    delivery(tmp_path).deliver(ONLY_USER, [MESSAGE], False)
    assert (tmp_path / "maildirsize").read_bytes() == b"0S\n124 2\n24 1\n"


@pytest.mark.parametrize("damaged", [b"", b"1S\nwords\n", b"1S\n1 2 3\n", b"\xff\0"])
def test_a_damaged_maildirsize_keeps_no_mail_out(tmp_path, damaged):
    (tmp_path / "maildirsize").write_bytes(damaged)
    delivery(tmp_path).deliver(ONLY_USER, [MESSAGE], False)
    assert stored(tmp_path) == ["new"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_no_control_file_is_written_through_a_link(tmp_path, link):
    (tmp_path / "ada").mkdir()
    (tmp_path / "other").write_bytes(b"0S\n")
    for name in ("maildirsize", "subscriptions"):
        link(tmp_path / "other", tmp_path / "ada" / name)
    delivery(tmp_path / "{user}").deliver("ada", [MESSAGE], True)
    assert ((tmp_path / "other").read_bytes(), stored(tmp_path)) == (b"0S\n", ["ada/.Junk/new"])


def test_no_mailbox_is_made_in_a_tree(tmp_path):
    tree = delivery(tmp_path / "{user}/Maildir")
    tree.prepare()
    (tmp_path / "bo").mkdir()
    assert not tree.exists("ada")
    with pytest.raises(FileNotFoundError):
        tree.deliver("ada", [MESSAGE], False)
    assert list(tmp_path.rglob("*")) == [tmp_path / "bo"]


def test_a_mount_point_that_was_empty_from_the_start_does_not_make_users_unknown(tmp_path):
    assert delivery(tmp_path / "{user}").exists("ada")


def test_a_vanished_root_does_not_make_users_unknown(tmp_path):
    assert delivery(tmp_path / "unmounted/{user}").exists("ada")


def test_an_empty_mount_point_does_not_make_users_unknown(tmp_path):
    (tmp_path / "mail/ada").mkdir(parents=True)
    tree = delivery(tmp_path / "mail/{user}")
    assert (tree.exists("ada"), tree.exists("bo")) == (True, False)
    (tmp_path / "mail").rename(tmp_path / "disk")
    (tmp_path / "mail").mkdir()
    assert tree.exists("ada")
    (tmp_path / "mail/ada").mkdir()
    assert (tree.exists("ada"), tree.exists("bo")) == (True, False)


def test_a_directory_in_mixed_case_gets_its_users_mail(tmp_path):
    (tmp_path / "Example.ORG/Ada").mkdir(parents=True)
    delivery(tmp_path / "{domain}/{user}").deliver("ada@example.org", [MESSAGE], False)
    assert stored(tmp_path) == ["Example.ORG/Ada/new"]


def test_a_tag_only_users_spam_stays_in_the_inbox(tmp_path):
    (tmp_path / "ada").mkdir()
    delivery(tmp_path / "{user}", tag_only=("ada",)).deliver("ada", [MESSAGE], True)
    assert stored(tmp_path) == ["ada/new"]


def test_a_symlink_leads_no_delivery_into_another_mailbox(tmp_path):
    tree = delivery(tmp_path / "{user}/Maildir")
    for path in ("ada/Maildir/new", "ada/Maildir/tmp", "bo/Maildir", "cy"):
        (tmp_path / path).mkdir(parents=True)
    (tmp_path / "bo/Maildir/.Junk").symlink_to(tmp_path / "ada/Maildir")
    (tmp_path / "cy/Maildir").symlink_to(tmp_path / "ada/Maildir")
    tree.deliver("bo", [MESSAGE], True)
    with pytest.raises(NotADirectoryError):
        tree.deliver("cy", [MESSAGE], False)
    assert stored(tmp_path) == ["bo/Maildir/new"]


def test_the_file_is_synced_before_it_appears_and_its_folder_after(tmp_path, monkeypatch):
    single, synced = delivery(tmp_path), []
    single.prepare()
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, stored(tmp_path))))
    single.deliver(ONLY_USER, [MESSAGE], False)
    (file,) = (tmp_path / "new").iterdir()
    assert synced == [(file.stat().st_ino, ["tmp"]), (file.parent.stat().st_ino, ["new"])]


def test_a_full_disk_raises_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    single = delivery(tmp_path)
    single.prepare()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        single.deliver(ONLY_USER, [MESSAGE], False)
    assert stored(tmp_path) == []


def test_what_root_makes_belongs_to_the_owner_of_the_mailbox(tmp_path):
    needs.root()
    (tmp_path / "ada").mkdir(0o700)
    os.chown(tmp_path / "ada", 5001, 5002)
    delivery(tmp_path / "{user}").deliver("ada", [MESSAGE], True)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")} == {(5001, 5002)}


def test_a_junk_folder_that_is_renamed_is_found_under_its_new_name(tmp_path, monkeypatch):
    monkeypatch.setattr("spamd.maildir.maildir._COARSEST_TICK", 0.02)
    single = delivery(tmp_path)
    single.prepare()
    for _ in range(2):
        time.sleep(0.05)
        single.deliver(ONLY_USER, [MESSAGE], True)
    (tmp_path / ".Junk").rename(tmp_path / ".Spam")
    for _ in range(2):
        single.deliver(ONLY_USER, [MESSAGE], True)
        time.sleep(0.05)
    assert stored(tmp_path) == [".Spam/new"] * 4
