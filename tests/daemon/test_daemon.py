import http.client
import json
import os
import re
import smtplib
import socket
import stat
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from spamd.daemon.sockets import listening
from spamd.settings.root import Settings
from spamd.store import presence
from tests import mailbag
from tests.running import ANY_PORT, Daemon, eventually
from tests.servers.sink import Sink


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def workers_of(main):
    return [child for child in main.children() if "spamd.daemon.workers" in child.cmdline()]


def test_the_printed_commands_teach_it_and_that_survives_a_kill(tmp_path):
    with Daemon(tmp_path / "a folder", web=ANY_PORT) as daemon:
        daemon.await_log("The web page: ")
        send, drag = re.findall(r"^  (.*)", daemon.log, re.MULTILINE)
        subprocess.run(f"{send} && {drag}", shell=True, check=True)
        daemon.await_log("lesson=correction as=spam user=default")
        assert re.search(r"The web page: (.*)", daemon.log)[1] in daemon.command("status").stdout
        daemon.kill()
        assert not json.loads(daemon.command("status", "--json").stdout)["running"]
        daemon.start()
        subprocess.run(send, shell=True, check=True)
        assert (len(daemon.inbox()), len(daemon.inbox(".Junk"))) == (0, 2)
        daemon.await_log("verdict=spam")
    assert not re.search(r"^\d.*(prize|You have won)", daemon.log, re.MULTILINE)


def test_sigterm_finishes_an_open_transaction_and_stores_its_verdict(tmp_path):
    with Daemon(tmp_path) as daemon, closing(smtplib.SMTP(*daemon.addresses["smtp"], "a.test")) as client:
        client.ehlo()
        client.mail("ada@example.org")
        client.rcpt("a@t.test")
        daemon.process.terminate()
        eventually(lambda: not is_listening(daemon.addresses["smtp"]))
        assert client.data(mailbag.ham(1))[0] == 250
        assert daemon.process.wait(30) == 0
    assert len(daemon.inbox()) == 1
    assert json.loads(daemon.command("status", "--json").stdout)["judged"] == {"ham": 1, "spam": 0}


def test_sighup_takes_right_settings_and_keeps_the_old_for_wrong_ones(tmp_path):
    with Daemon(tmp_path) as daemon:
        assert daemon.reload(mode="observe")
        assert not daemon.reload(mode="obsreve")
        assert not daemon.reload(mode="filter", workers=2)
        assert not daemon.reload(workers=1, watching={"enabled": False})
        assert 'did you mean "observe"' in daemon.log
        assert '"workers" needs a restart' in daemon.log
        daemon.send(mailbag.ham(1))
        assert b"X-3LM-Status" in daemon.inbox()[0].read_bytes()


def test_a_closed_next_hop_shows_with_its_reason_until_the_setting_is_mended(tmp_path):
    def health():
        with closing(http.client.HTTPConnection(*daemon.addresses["web"])) as connection:
            connection.request("GET", "/health")
            return (answer := connection.getresponse()).status, answer.read().decode()

    with socket.socket() as deaf, Sink() as sink:
        deaf.bind(("127.0.0.1", 0))
        with Daemon(tmp_path, relay=f"smtp://127.0.0.1:{deaf.getsockname()[1]}", web=ANY_PORT) as daemon:
            with pytest.raises(smtplib.SMTPRecipientsRefused, match="451"):
                daemon.send(mailbag.ham(1))
            eventually(lambda: health()[0] == 503)
            assert "Connection refused" in health()[1]
            assert daemon.reload(relay=sink.url)
            eventually(lambda: health()[0] == 200)


def test_status_says_how_observe_mode_would_have_done(tmp_path):
    def trial():
        found = json.loads(daemon.command("status", "--json").stdout)["trial"]
        return found["spam_missed"], found["ham_misfiled"], found["unknown"]["only_we_junked"]

    passed = ["X-Spam-Status: No"]
    with Daemon(tmp_path, mode="observe") as daemon:
        daemon.send(mailbag.spam(1, headers=passed))
        daemon.drag(daemon.inbox()[0], ".Junk")
        daemon.await_log("lesson=correction")
        daemon.send(mailbag.spam(1, headers=passed, serial=99))
        eventually(lambda: trial() == (1, 0, 1), what=trial)


def test_a_unix_socket_is_taken_over_from_a_dead_daemon_but_not_from_a_live_one(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unix")
    with Daemon(folder, listen="", lmtp=folder / "s") as daemon:
        second = daemon.command("run", check=False)
        assert (second.returncode, second.stderr.count("\n")) == (1, 1)
        assert "Address already in use" in second.stderr
        daemon.kill()
        daemon.start()
        with smtplib.LMTP(str(folder / "s"), local_hostname="client.test") as client:
            client.sendmail("ada@example.org", "a@t.test", mailbag.ham(1))
    assert len(daemon.inbox()) == 1
    assert not (folder / "s").exists()


@pytest.mark.parametrize(("folder_mode", "socket_mode"), [(0o755, 0o660), (0o750, 0o666)])
def test_a_unix_socket_is_never_open_to_all(tmp_path_factory, folder_mode, socket_mode):
    folder = tmp_path_factory.mktemp("unix")
    folder.chmod(folder_mode)
    with listening(Settings(listen=str(folder / "s"))):
        assert stat.S_IMODE((folder / "s").stat().st_mode) == socket_mode


def test_the_note_of_a_daemon_that_root_started_can_be_read_by_the_states_owner(tmp_path):
    with presence.present(tmp_path, presence.Daemon(1, 0, "", 1, {})):
        assert [bool(note.stat().st_mode & stat.S_IROTH) for note in tmp_path.iterdir()] == [True]


def test_the_ways_in_for_mail_leave_the_slow_imports_for_later():
    ways = ", ".join(f"spamd.{way}.listener" for way in ("smtp", "milter", "spamc"))
    check = f"import sys, spamd.daemon.daemon, {ways}\nassert not {{'aiohttp'}} & {{*sys.modules}}"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(("flag", "value"), [("--listen", "10024"), ("--relay", "mail.example.org")])
def test_a_wrong_address_is_refused_in_one_line(tmp_path, flag, value):
    result = Daemon(tmp_path).command("run", flag, value, check=False)
    assert result.returncode == 1
    assert re.fullmatch(f'spamd: setting "{flag[2:]}" cannot be "{value}".*\n', result.stderr)


def test_it_is_not_ready_if_a_worker_cannot_start(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os, sys\nif '-P' in sys.orig_argv: os._exit(3)")
    result = Daemon(tmp_path, workers=3).command(
        "run", check=False, env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    assert result.returncode == 1
    assert "ended with status 3" in result.stderr
    assert "is ready" not in result.stderr


def test_workers_learn_reload_are_replaced_and_die_with_the_parent(tmp_path):
    def worker_verdict():
        """The main process is stopped meanwhile, so only a worker can answer."""
        main.suspend()
        try:
            daemon.send(mailbag.spam(1))
        finally:
            main.resume()
        newest = max([*daemon.inbox(), *daemon.inbox(".Junk")], key=lambda path: path.stat().st_mtime_ns)
        return newest.read_bytes()

    (tmp_path / "spam").write_bytes(mailbag.spam(1))
    with Daemon(tmp_path, "--workers", "2", tagging={"subject_tag": "[OLD]"}) as daemon:
        main = psutil.Process(daemon.process.pid)
        daemon.await_log("has started")
        (first,) = workers_of(main)
        first.kill()
        daemon.await_log("has started", 2)
        (second,) = workers_of(main)
        for flag in ("--ham", "--spam"):
            daemon.command("train", flag, tmp_path / "spam")
        assert daemon.reload(tagging={"subject_tag": "[NEW]"})
        eventually(lambda: b"[NEW]" in worker_verdict())
        daemon.kill()
        eventually(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
    assert f"worker {first.pid} ended" in daemon.log
