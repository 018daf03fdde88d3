"""`spamd setup` on a stock Postfix and Dovecot: what it prints is run by a shell, and must be enough."""

import os
import signal
import smtplib
import subprocess
import sys
import tomllib
from contextlib import ExitStack

import psutil
import pytest
from click.testing import CliRunner

from spamd.cli.setup import command
from spamd.doctor.snippets import master_login
from spamd.setup import server
from tests.imap.client import ImapClient
from tests.imap.servers import Server
from tests.mailbag import spam
from tests.nameserver import Nameserver
from tests.running import eventually
from tests.servers import manual
from tests.servers.listening import free_port
from tests.servers.private import DOMAIN, Dovecot, Postfix, open_folder, run

# It stands in for `spamd` on the PATH, to keep DNS queries on loopback and to note the process.
_SPAMD = """#!/bin/sh
printf '[dns]\\nservers = ["{nameserver}"]\\n' >> "$3"
echo $$ > {folder}/pid
exec {python} -m spamd "$@" >> {folder}/log 2>&1
"""
_STORES = {
    ("2.3", "mdbox"): "mail_location = mdbox:~/mdbox\nmail_plugins =\n",
    ("2.4", "mdbox"): "mail_driver = mdbox\nmail_path = ~/mdbox\nmail_plugins {\n  quota = no\n}\n",
    ("2.3", "crypt"): "mail_plugins = mail_crypt\n",
    ("2.4", "crypt"): "mail_plugins = mail_crypt\n",
}


def stock_dovecot(folder, store="maildir", more="", **users):
    dovecot = Dovecot(folder / "dovecot", users or {"a": "", "b": ""})
    with dovecot.config.open("a") as config:
        config.write(_STORES.get((dovecot.version, store), "") + more)
    return dovecot


def printed(folder, dovecot, postfix, *options):
    places = ["--config", folder / "etc/config.toml", "--state", folder / "state"]
    servers = ["--dovecot", dovecot.config, "--postfix", postfix.folder / "etc"]
    result = CliRunner().invoke(command, [*map(str, places + servers), *options], catch_exceptions=False)
    return result.stdout


def settings_in(script):
    return tomllib.loads(script.split("<<'END'\n")[1].split("\nEND")[0])


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.c[fo]*") if path.is_file()}


def stop(pid_file):
    process = psutil.Process(int(pid_file.read_text()))
    process.send_signal(signal.SIGTERM)
    eventually(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE, 60)


@pytest.mark.parametrize(("store", "delivery"), [("maildir", "lmtp"), ("mdbox", "none"), ("maildir", "own")])
def test_what_it_prints_leads_to_a_learned_drag(store, delivery):
    with ExitStack() as stack:
        folder, nameserver = stack.enter_context(open_folder()), stack.enter_context(Nameserver())
        dovecot = stack.enter_context(stock_dovecot(folder, store))
        main = {
            "lmtp": f"virtual_transport = lmtp:unix:{dovecot.folder}/run/lmtp\n",
            "none": "",
            "own": f"virtual_mailbox_base = {dovecot.folder}/vmail\nvirtual_uid_maps = static:5000\n"
            f"virtual_gid_maps = static:5000\nvirtual_mailbox_maps = static:{DOMAIN}/a/Maildir/\n",
        }[delivery]
        master = "smtp inet n - n - - smtpd\nvirtual unix - n n - - virtual\n"
        postfix = stack.enter_context(Postfix(folder / "postfix", free_port(), main, master))
        before = files(folder)
        script = printed(folder, dovecot, postfix, "--listen", f"127.0.0.1:{free_port()}")
        assert files(folder) == before
        settings = settings_in(script)
        assert ("imap" in settings, "milter" in settings) == (store == "mdbox", delivery == "own")
        assert settings["plugins"]["authentication"]["verify"]

        shim = folder / "spamd"
        shim.write_text(_SPAMD.format(folder=folder, nameserver=nameserver.address, python=sys.executable))
        shim.chmod(0o755)
        env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}:/usr/sbin"}
        stack.callback(lambda: (folder / "pid").exists() and stop(folder / "pid"))
        subprocess.run(["sh", "-e"], input=script, text=True, env=env, check=True, timeout=120)

        def log():
            return (folder / "log").read_text() if (folder / "log").exists() else ""

        def deliver(raw):
            with smtplib.SMTP(*postfix.address, local_hostname="client.test", timeout=60) as client:
                client.sendmail("offer@example.net", f"a@{DOMAIN}", raw.replace(b"\n", b"\r\n"))

        eventually(lambda: " is ready" in log(), 60, log)
        postfix.await_log("reload")
        ada = ImapClient(Server.login(dovecot, f"a@{DOMAIN}"))
        stack.callback(ada.imap.logout)
        assert "Junk" in [name for *_, name in ada.imap.list_sub_folders()]
        deliver(spam(1))
        (stored,) = eventually(ada.files, what=lambda: postfix.log + log())
        assert b"X-Spam-Status: No" in stored.read_bytes()
        ada.move(stored, ".Junk")
        eventually(lambda: "lesson=correction" in log(), what=log)
        deliver(spam(1, serial=77))
        eventually(lambda: len(ada.files(".Junk")) == 2 and not ada.files(), what=log)


@pytest.fixture
def unstarted():
    """Gives what is printed for servers that are not running."""

    def ask(*options, main="", master="", **dovecot):
        postfix = Postfix(folder / "postfix", free_port(), main, master)
        return printed(folder, stock_dovecot(folder, **dovecot), postfix, *options)

    with open_folder() as folder:
        ask.folder = folder
        yield ask


def test_the_template_comes_from_the_settings_if_dovecot_is_not_running(unstarted):
    settings = settings_in(unstarted())
    assert settings["maildir"] == f"{unstarted.folder}/dovecot/vmail/{{domain}}/{{user}}/Maildir"
    assert settings["relay"] == f"lmtp://{unstarted.folder}/dovecot/run/lmtp"


def test_encrypted_maildirs_are_watched_by_imap_on_a_port_of_their_own_if_need_be(unstarted):
    closed = "service imap-login {\n  inet_listener imap {\n    port = 0\n  }\n}\n"
    script = unstarted(store="crypt", more=closed + "auth_master_user_separator = +\n")
    (entry,) = settings_in(script)["imap"]
    assert (entry["url"], entry["login"]) == ("imap://127.0.0.1:10143", "{user}@{domain}+spamd")
    assert "port = 10143" in script


def test_users_whose_mail_lies_differently_are_watched_by_imap():
    with open_folder() as folder, stock_dovecot(folder, a="", b=f"userdb_home={folder}/elsewhere") as dovecot:
        settings = settings_in(printed(folder, dovecot, Postfix(folder / "postfix", free_port(), "", "")))
    assert settings["imap"][0]["users"] == [f"a@{DOMAIN}", f"b@{DOMAIN}"]


@pytest.mark.parametrize("version", ["2.3", "2.4"])
def test_the_manual_has_the_same_master_login(version):
    file = f"Dovecot {version}: /etc/dovecot/conf.d/99-spamd-3lm.conf"
    assert manual.lines("imap", "A whole server", file, {}) == master_login(
        version, "/etc/dovecot/spamd-3lm.master"
    )


def test_other_milters_stay(unstarted):
    main = "virtual_transport = dovecot\nsmtpd_milters = $dkim\ndkim = inet:127.0.0.1:8891\n"
    script = unstarted(main=main, master="smtpd pass - - n - - smtpd\n  -o smtpd_milters=unix:other\n")
    assert "-e 'smtpd_milters=$dkim,inet:127.0.0.1:10027'" in script
    assert "-P smtpd/pass/smtpd_milters=unix:other,inet:127.0.0.1:10027" in script


@pytest.mark.parametrize(
    ("hop", "relay"), [("[192.0.2.1]:24", "192.0.2.1:24"), ("[127.0.0.1]:10026", "/run/lmtp")]
)
def test_the_relay_is_the_present_next_hop_unless_that_is_the_filter(unstarted, hop, relay):
    assert settings_in(unstarted(main=f"virtual_transport = lmtp:inet:{hop}\n"))["relay"].endswith(relay)


def test_the_service_runs_as_the_owner_of_the_mail(unstarted, monkeypatch):
    monkeypatch.setattr(server, "SYSTEM_FILE", str(unstarted.folder / "etc/config.toml"))
    monkeypatch.setattr(server, "UNITS", unstarted.folder)
    (unit := unstarted.folder / "spamd-3lm.service").write_text("[Service]\nExecStart=/bin/true\n")
    script = unstarted()
    drop_in = script.split("vmail.conf <<'END'\n")[1].split("\nEND")[0]
    assert f'ReadWritePaths="-{unstarted.folder}/dovecot/vmail"' in drop_in
    assert "systemctl restart spamd-3lm" in script
    (unstarted.folder / "spamd-3lm.service.d").mkdir()
    (unstarted.folder / "spamd-3lm.service.d/vmail.conf").write_text(drop_in)
    assert run("systemd-analyze", "verify", unit) == ""
