import os
import socket
import sys
from pathlib import Path

import pytest

from tests import mailbag, needs
from tests.running import ANY_PORT, Daemon, eventually

# What systemd does between fork and exec.
_ACTIVATE = """
import os, sys
os.dup2(int(sys.argv[1]), 3)
os.execve(sys.argv[2], sys.argv[2:], os.environ | {"LISTEN_PID": str(os.getpid())})
"""


@pytest.mark.parametrize("abstract", [False, True])
def test_it_tells_systemd_of_readiness_life_reloads_and_stopping(tmp_path_factory, abstract):
    folder = tmp_path_factory.mktemp("notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" * abstract + str(folder / "n"))
        systemd.settimeout(30)

        def news():
            return eventually(lambda: systemd.recv(99).decode().removeprefix("WATCHDOG=1"))

        environment = {"NOTIFY_SOCKET": "@" * abstract + str(folder / "n"), "WATCHDOG_USEC": "1500000"}
        with Daemon(folder, env=environment) as daemon:
            assert systemd.recv(99) == b"READY=1"
            assert systemd.recv(99) == b"WATCHDOG=1"
            daemon.reload(mode="wrong")
            assert news().startswith("RELOADING=1\nMONOTONIC_USEC=")
            assert news() == "READY=1"
            daemon.process.terminate()
            assert news() == "STOPPING=1"
            assert daemon.process.wait(30) == 0


def test_systemds_own_activator_starts_it_on_named_sockets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("activate")
    paths = [str(folder / name) for name in ("lmtp", "spamc")]
    activator = [
        needs.program("systemd-socket-activate"),
        "-l",
        paths[0],
        "-l",
        paths[1],
        "--fdname=lmtp:spamc",
    ]
    daemon = Daemon(folder, "--service", wrapper=activator, listen="", relay="local")
    with socket.socket(socket.AF_UNIX) as lmtp, socket.socket(socket.AF_UNIX) as spamc:
        daemon.launch()
        try:
            eventually(lambda: lmtp.connect_ex(paths[0]) == 0)
            eventually(lambda: spamc.connect_ex(paths[1]) == 0)
            spamc.sendall(b"PING SPAMC/1.5\r\n\r\n")
            for client, answer in ((lmtp, b"220 "), (spamc, b"PONG")):
                client.settimeout(60)
                assert answer in client.recv(99)
        finally:
            assert daemon.stop() == 0
    assert all(Path(path).is_socket() for path in paths)


def test_a_passed_socket_takes_the_place_of_the_address_in_the_settings(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as passed:
        wrapper = [sys.executable, "-c", _ACTIVATE, str(passed.fileno())]
        daemon = Daemon(tmp_path, wrapper=wrapper, env={"LISTEN_FDS": "1", "LISTEN_FDNAMES": "smtp"})
        daemon.start(pass_fds=[passed.fileno()])
        try:
            assert daemon.addresses == {"smtp": passed.getsockname()}
            daemon.send(mailbag.ham(1))
        finally:
            daemon.stop()
    assert len(daemon.inbox()) == 1


def test_a_service_with_no_relay_starts_no_proxy_and_logs_for_journald(tmp_path):
    (tmp_path / "spamd.log").touch()
    log = os.stat(tmp_path / "spamd.log")
    environment = {"JOURNAL_STREAM": f"{log.st_dev}:{log.st_ino}"}
    with Daemon(tmp_path, "--service", env=environment, lmtp=ANY_PORT, web=ANY_PORT) as daemon:
        assert list(daemon.addresses) == ["web"]
    assert daemon.log.startswith('<4>no proxy is started until "relay" is set')
    assert all(line.startswith("<") for line in daemon.log.splitlines())
    assert "token" not in daemon.log
    assert not daemon.maildir.exists()


def test_a_service_that_wants_no_proxy_is_not_told_to_set_a_relay(tmp_path):
    with Daemon(tmp_path, "--service", listen="", milter=ANY_PORT) as daemon:
        assert "relay" not in daemon.log.replace(str(tmp_path), "")
