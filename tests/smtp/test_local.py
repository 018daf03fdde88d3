import email.utils
import errno
import os
import re
import select
import threading
from contextlib import contextmanager

import pytest

from spamd import troubles
from spamd.smtp.listener import SmtpListener
from tests import mailbag
from tests.servers.client import Client, on_the_wire
from tests.servers.listening import Listening
from tests.servers.proxying import disagreeing, untagged

HAM = mailbag.ham(1)


@contextmanager
def delivering(maildir, lmtp=False):
    with (
        Listening(SmtpListener(disagreeing(str(maildir)), lmtp)) as listening,
        Client(listening.address, "LHLO" if lmtp else "EHLO") as client,
    ):
        yield client, listening


@pytest.fixture
def tree(tmp_path):
    for user in "abc":
        for part in ("new", "cur", "tmp"):
            (tmp_path / "mail" / user / part).mkdir(parents=True)
    return tmp_path / "mail"


def delivered(root):
    return sorted(str(path.parent.relative_to(root)) for path in root.rglob("new/*"))


def test_one_mailbox_gets_one_copy_with_spam_in_junk(tmp_path):
    with delivering(tmp_path) as (client, _):
        assert "DSN" not in client.extensions
        assert client.send(HAM, "x@t.test", "y@t.test") + client.send(mailbag.spam(1)) == ["250"] * 3
    assert delivered(tmp_path) == [".Junk/new", "new"]
    assert untagged(next(tmp_path.glob("new/*")).read_bytes()) == HAM


def test_over_lmtp_each_user_gets_one_copy_under_their_own_verdict(tree):
    with delivering(tree / "{user}", lmtp=True) as (client, _):
        assert client.send(HAM, "a@t.test", "b@t.test", "A+x@t.test", "c@t.test") == ["250"] * 4
    assert delivered(tree) == ["a/new", "b/.Junk/new", "c/new"]


def test_the_final_delivery_records_the_sender_and_the_last_hop(tree):
    with delivering(tree / "{user}", lmtp=True) as (client, _):
        client.say("LHLO odd\rname")
        assert client.send(HAM, "A+x@t.test", "c@t.test", sender="") == ["250"] * 2
    for user, address in (("a", "A+x@t.test"), ("c", "c@t.test")):
        stored = email.message_from_bytes(next(tree.glob(f"{user}/new/*")).read_bytes())
        assert stored.items()[0] == ("Return-Path", "<>")
        hop, date = " ".join(stored["Received"].split()).split("; ")
        assert re.fullmatch(
            rf"from odd\?name \(\[127.0.0.1]\) by .* with LMTP for <{re.escape(address)}>", hop
        )
        assert email.utils.parsedate_to_datetime(date).tzinfo


def test_a_mailbox_over_its_quota_defers_alone_and_is_no_trouble_of_the_sites(tree):
    (tree / "c/maildirsize").write_text("1000S\n990 1\n")
    with delivering(tree / "{user}", lmtp=True) as (client, _):
        assert client.send(HAM, "a@t.test", "c@t.test") == ["250", "452"]
        assert "delivery" not in troubles.current()


def test_over_smtp_a_transaction_serves_one_user(tree):
    with delivering(tree / "{user}") as (client, _):
        assert client.send(HAM, "b@t.test", "a@t.test", "b+x@t.test", "z@t.test") == [
            "250",
            "452",
            "250",
            "550",
        ]
    assert delivered(tree) == ["b/.Junk/new"]


@pytest.mark.parametrize("name", ["nobody", "..", "../outside", '"../outside"', "a/new", ".", "", "\udcff"])
def test_an_unknown_recipient_is_refused_and_nothing_is_made(tree, name):
    (tree.parent / "outside/new").mkdir(parents=True)
    before = set(tree.parent.rglob("*"))
    with delivering(tree / "{user}") as (client, _):
        assert client.send(HAM, f"{name}@t.test") == ["550"]
    assert set(tree.parent.rglob("*")) == before


def test_a_full_disk_defers_until_there_is_room(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with delivering(tmp_path) as (client, _):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            assert client.send(HAM) == ["451"]
            assert "No space left" in troubles.current()["delivery"]
        assert client.send(HAM) == ["250"]
        assert "delivery" not in troubles.current()
    assert delivered(tmp_path) == ["new"]


def test_the_250_waits_for_the_disk_but_other_connections_do_not(tmp_path, monkeypatch):
    syncing, synced = threading.Event(), threading.Event()
    with delivering(tmp_path) as (client, listening):
        monkeypatch.setattr(os, "fsync", lambda _: (syncing.set(), synced.wait(60)))
        client.begin()
        client.say("DATA")
        client.write(on_the_wire(HAM))
        assert syncing.wait(60)
        with Client(listening.address) as other:
            assert other.begin() == ["250"]
        assert select.select([client.sock], [], [], 0)[0] == []
        synced.set()
        assert client.reply().startswith("250")
