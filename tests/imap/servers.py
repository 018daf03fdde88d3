"""Private IMAP servers on loopback. Each has the password `secret` for its users, and a master login."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import psutil
from imapclient import IMAPClient

from tests import needs
from tests.running import eventually
from tests.servers.listening import free_port
from tests.servers.private import PRIVATE_DOVECOT, run

PASSWORD, MASTER_PASSWORD = "secret", 'master\'s "own" sécret'
BARE = "IMAP4rev1"
IDLE = "IMAP4rev1 IDLE UIDPLUS NAMESPACE"
CONDSTORE = f"{IDLE} CONDSTORE ENABLE MOVE UNSELECT"
"""What a server may offer, if not all that Dovecot has. The last is much as Gmail's."""
_VMAIL = 5000

_DOVECOT = """\
mail_location = {store}:~/mail
mail_fsync = never
mail_max_userip_connections = 100
default_process_limit = 1000
default_client_limit = 4100
login_trusted_networks = 127.0.0.0/8
auth_failure_delay = 0
auth_mechanisms = plain xoauth2
auth_master_user_separator = *
passdb {{
  driver = passwd-file
  args = {folder}/masters
  master = yes
  pass = yes
}}
passdb {{
  driver = passwd-file
  args = username_format=%n {folder}/users
}}
userdb {{
  driver = static
  args = uid={vmail} gid={vmail} home={folder}/vmail/%d/%n
}}
namespace inbox {{
  inbox = yes
  separator = /
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""
_CRYPT = """\
mail_plugins = mail_crypt
plugin {{
  mail_crypt_global_private_key = <{folder}/crypt.key
  mail_crypt_global_public_key = <{folder}/crypt.pub
  mail_crypt_save_version = 2
}}
"""
_CYRUS = """\
configdirectory: {folder}/config
defaultpartition: default
partition-default: {folder}/spool
idlesocket: {folder}/idle
admins: spamd
allowplaintext: yes
virtdomains: userid
defaultdomain: admin.test
altnamespace: no
unixhierarchysep: no
autocreate_quota: 0
sasl_pwcheck_method: alwaystrue
sasl_mech_list: PLAIN
cyrus_user: {user}
"""


def certificate(folder, host):
    """A self-signed certificate for a host or an address. Returns the files of it and of its key."""
    files = folder / f"{host}.pem", folder / f"{host}.key"
    name = f"{'IP' if host[0].isdigit() else 'DNS'}:{host}"
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", files[1])
    command = [
        "req",
        "-x509",
        *key,
        "-out",
        files[0],
        "-subj",
        "/CN=imap",
        "-addext",
        f"subjectAltName={name}",
    ]
    subprocess.run([needs.program("openssl"), *command], check=True, capture_output=True)
    return files


class Server:
    """Users of the same name in different domains are different users."""

    def __init__(self, folder):
        needs.root()
        self.folder, self.port = folder, free_port()
        self.url = f"imap://127.0.0.1:{self.port}"
        self._master = None
        (folder / "password").write_text(f"{PASSWORD}\n")
        (folder / "master-password").write_text(f"{MASTER_PASSWORD}\n")

    def __enter__(self):
        self._master = self._launch()
        eventually(self._answers, what="the IMAP server's greeting")
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        """SIGKILL, for all its processes."""
        self._master.send_signal(signal.SIGSTOP)
        processes = psutil.Process(self._master.pid).children(recursive=True)
        for process in (*processes, self._master):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._master.wait()

    def account(self, address, **more):
        """An [[imap]] table for one user."""
        return {"url": self.url, "login": address, "password_file": str(self.folder / "password")} | more

    def login(self, address):
        client = IMAPClient("127.0.0.1", self.port, ssl=False, timeout=60)
        client._imap.debug = 0
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.login(address, PASSWORD)
        return client

    def _answers(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as sock:
            return sock.recv(100)


class ImapDovecot(Server):
    def __init__(self, folder, store="mdbox", offers="", crypt=False, tls=False, users=(), more=""):
        super().__init__(folder)
        self.tls_port = free_port() if tls else 0
        self.config = folder / "dovecot.conf"
        (folder / "vmail").mkdir()
        os.chown(folder / "vmail", _VMAIL, _VMAIL)
        names = ("ada", "bo", "cy", "dan", "eve", *users)
        (folder / "users").write_text("".join(f"{name}:{{PLAIN}}{PASSWORD}\n" for name in names))
        (folder / "masters").write_text(f"spamd:{{PLAIN}}{MASTER_PASSWORD}\n")
        text = (PRIVATE_DOVECOT + _DOVECOT).format(
            folder=folder, port=self.port, tls_port=self.tls_port, store=store, vmail=_VMAIL
        )
        if offers:
            text += f"protocol imap {{\n  imap_capability = {offers}\n}}\n"
        if crypt:
            key = folder / "crypt.key"
            run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", key)
            run("openssl", "pkey", "-in", key, "-pubout", "-out", folder / "crypt.pub")
            text = _CRYPT.format(folder=folder) + text
        if tls:
            self.certificate, key = certificate(folder, "127.0.0.1")
            text += f"ssl = yes\nssl_cert = <{self.certificate}\nssl_key = <{key}\n"
        self.config.write_text(text + more)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def master(self, domain="{domain}", **more):
        """An [[imap]] table for all users of a domain, or of all domains."""
        password = str(self.folder / "master-password")
        return {"url": self.url, "login": f"{{user}}@{domain}*spamd", "password_file": password} | more

    def doveadm(self, *arguments):
        return run("doveadm", "-c", self.config, *arguments)

    def _launch(self):
        (self.folder / "run/master.pid").unlink(missing_ok=True)
        return subprocess.Popen([needs.program("dovecot"), "-F", "-c", self.config])


class Cyrus(Server):
    """It takes any password. Its package conflicts with Dovecot's, so it runs from an unpacked copy."""

    def __init__(self, folder, root):
        super().__init__(folder)
        self._root, self._programs = Path(root), Path(root) / "usr/lib/cyrus/bin"
        for name in ("config/db", "config/proc", "config/lock", "spool"):
            (folder / name).mkdir(parents=True)
        for path in (folder, *folder.rglob("*")):
            shutil.chown(path, "nobody")
        settings = folder / "imapd.conf"
        settings.write_text(_CYRUS.format(folder=folder, user="nobody"))
        (folder / "cyrus.conf").write_text(
            f'START {{\n recover cmd="{self._programs}/ctl_cyrusdb -C {settings} -r"\n}}\n'
            f'DAEMON {{\n idled cmd="{self._programs}/idled -C {settings}"\n}}\n'
            f'SERVICES {{\n imap cmd="{self._programs}/imapd -C {settings}"'
            f' listen="127.0.0.1:{self.port}"\n}}\n'
        )

    def master(self, domain="{domain}", **more):
        return self.account(f"{{user}}@{domain}", admin="spamd", **more)

    def _launch(self):
        libraries = ":".join(map(str, self._root.glob("**/lib/*-linux-gnu")))
        files = ("-C", "imapd.conf"), ("-M", "cyrus.conf"), ("-p", "pid")
        options = [word for option, name in files for word in (option, self.folder / name)]
        return subprocess.Popen([self._programs / "master", *options], env={"LD_LIBRARY_PATH": libraries})


class Tap:
    """Stands before a server, to count and keep what passes, and to stall or cut connections."""

    def __init__(self, server):
        self._server = server
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"imap://127.0.0.1:{self.port}"
        self.sent, self.received = bytearray(), 0
        """What clients have sent, and how many bytes they have got."""
        self.open, self.most_open, self.accepted = set(), 0, 0
        self.flowing = threading.Event()
        self.flowing.set()
        self.cut_at = None
        """The first command that holds these bytes does not reach the server, and ends its connection."""

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.flowing.set()
        self.cut()

    def cut(self):
        for client in list(self.open):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                self.accepted += 1
                self.open.add(client)
                self.most_open = max(self.most_open, len(self.open))
                server = socket.create_connection(("127.0.0.1", self._server.port))
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(*ends, client), daemon=True).start()

    def _pass(self, source, target, client):
        with source, contextlib.suppress(OSError):
            while (data := source.recv(65536)) and self.flowing.wait():
                if source is not client:
                    self.received += len(data)
                elif self.cut_at and self.cut_at in data:
                    self.cut_at = None
                    break
                else:
                    self.sent += data
                    if b"z LOGOUT\r\n" in data:
                        self.open.discard(client)
                target.sendall(data)
        self.open.discard(client)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
