"""The real daemon and its commands: one person with only an account, and a server by master login."""

import json
import smtplib

from tests.imap.client import ImapClient
from tests.imap.servers import PASSWORD, Tap
from tests.mailbag import ham, spam
from tests.running import ANY_PORT, Daemon, eventually


def verdict(daemon, raw, *options):
    return json.loads(daemon.command("classify", "-", "--json", *options, input=raw.decode()).stdout)[
        "verdict"
    ]


def test_one_account_and_nothing_else(servers, tmp_path):
    server, login, password = servers("mdbox"), "ada@alone.test", tmp_path / "password"
    ada = ImapClient(server.login(login))
    for n in range(15):
        ada.append(ham(n), flags="S", age=9000)
        ada.append(spam(n), ".Spam", age=9000)
    password.write_text("a-wrong-password\n")
    with Tap(server) as tap:
        account = server.account(login, url=tap.url, password_file=str(password))
        daemon = Daemon(tmp_path, imap=[account])
        del daemon.settings["listen"]
        daemon.configure()
        with daemon:
            assert daemon.addresses == {}
            eventually(lambda: "login is refused" in daemon.command("status", check=False).stdout)
            doctor = daemon.command("doctor", check=False)
            assert (doctor.returncode, doctor.stdout.count("login is refused"), tap.accepted) == (1, 1, 1)
            password.write_text(f"{PASSWORD}\r\n")
            daemon.await_log("is watched again")
            eventually(lambda: verdict(daemon, spam(99)) == "spam")
            ada.append(ham(50))
            ada.append(spam(50))
            eventually(lambda: len(ada.files(".Spam")) == 16)
            ada.move(ada.files(".Spam")[-1], "")
            daemon.await_log("lesson=correction")
            assert verdict(daemon, spam(50)) == "ham"
            assert "tells of changes by NOTIFY" in daemon.command("doctor").stdout
            daemon.command("backup", tmp_path / "backup")
    assert tap.most_open <= 3
    for file in (*daemon.state.iterdir(), tmp_path / "backup", tmp_path / "spamd.log"):
        assert not file.is_file() or b"a-wrong-password" not in file.read_bytes()


def test_a_server_watches_whoever_is_listed_or_has_had_mail(servers, tmp_path):
    server = servers("mdbox")
    ada, bo = (ImapClient(server.login(f"{user}@site.test")) for user in ("ada", "bo"))
    old = ada.append(ham(1), age=9000)
    relay = f"lmtp://{server.folder}/run/lmtp"
    entry = server.master(users=["Ada@Site.test"])
    with Daemon(tmp_path, imap=[entry], relay=relay, listen="", lmtp=ANY_PORT) as daemon:
        with smtplib.LMTP(*daemon.addresses["lmtp"], local_hostname="client.test") as client:
            client.sendmail("offer@example.net", "BO@site.test", spam(1).replace(b"\n", b"\r\n"))
        eventually(lambda: "2 mailboxes" in daemon.command("status").stdout)
        ada.move(old, ".Junk")
        bo.move(bo.files()[0], ".Junk")
        daemon.await_log("lesson=correction", 2)
        assert verdict(daemon, spam(1), "--user", "Bo+shop@SITE.test") == "spam"
        (line,) = daemon.command("history", "--user", "bo@site.test", "--json").stdout.splitlines()
        assert json.loads(line)["user"] == "bo@site.test"
        assert "names no user" in daemon.command("forget", "--user", "bo", check=False).stderr
    assert "2 mailboxes" in daemon.command("resync").stdout
