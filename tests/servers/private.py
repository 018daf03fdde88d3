"""Private instances of Dovecot and Postfix on loopback. Neither can reach any other host."""

import imaplib
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests import needs
from tests.running import eventually
from tests.servers import manual
from tests.servers.listening import connect, free_port

DOMAIN = "site.test"
"""Not that of the test mail's senders, or they would be forging it."""
_VMAIL = 5000
_QUEUES = "active bounce corrupt defer deferred flush hold incoming maildrop pid private public trace"

PRIVATE_DOVECOT = """\
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
instance_name = {port}
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
"""
_DOVECOT = """\
namespace inbox {{
  inbox = yes
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
}}
"""
_BY_VERSION = {
    "2.3": """\
mail_location = maildir:~/Maildir
mail_plugins = zlib quota
passdb {{
  driver = static
  args = password=secret
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
  default_fields = uid={vmail} gid={vmail} home={folder}/vmail/%d/%n
}}
plugin {{
  quota = maildir
}}
""",
    "2.4": """\
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
mail_driver = maildir
mail_home = {folder}/vmail/%{{user | domain}}/%{{user | username}}
mail_path = ~/Maildir
mail_uid = {vmail}
mail_gid = {vmail}
mail_plugins = mail_compress quota
passdb static {{
  password = secret
}}
userdb passwd-file {{
  passwd_file_path = {folder}/users
}}
quota_storage_grace = 0
quota user {{
  driver = maildir
}}
sieve_script personal {{
  path = ~/sieve
  active_path = ~/.dovecot.sieve
}}
""",
}
_FIELDS_SINCE_24 = {
    "userdb_mail=maildir:~/Maildir:LAYOUT=fs": "userdb_mailbox_list_layout=fs",
    "userdb_zlib_save": "userdb_mail_compress_write_method",
    "userdb_quota_rule=*:bytes": "userdb_quota_storage_size",
}
_MAIN = """\
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file_prefixes = {folder}
maillog_file = {folder}/log
myhostname = mx.{domain}
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1
mydestination =
alias_maps =
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
smtpd_peername_lookup = no
in_flow_delay = 0
smtpd_authorized_xclient_hosts = 127.0.0.1
recipient_delimiter = +
relayhost = [127.0.0.1]:{world}
virtual_mailbox_domains = {domain}
virtual_alias_maps = inline:{{ alias@{domain}=a@{domain} }}
"""
_SERVICES = """\
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n - 0 flush
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
error unix - - n - - error
retry unix - - n - - error
smtp unix - - n - - smtp
lmtp unix - - n - - lmtp
postlog unix-dgram n - n - 1 postlogd
"""
_EXIM = """\
primary_hostname = mx.{domain}
spool_directory = {folder}
log_file_path = {folder}/%slog
pid_file_path = {folder}/pid
local_interfaces = <; 127.0.0.1.{port}
notifier_socket =
keep_environment =
deliver_drop_privilege
tls_advertise_hosts =
hostlist relay_from_hosts = 127.0.0.1
acl_smtp_rcpt = accept control = dkim_disable_verify
acl_smtp_data = acl_check_data
{main}
begin acl
acl_check_data:
{acl}
accept
begin routers
mailboxes:
  driver = accept
  transport = spamd_3lm
begin transports
{transport}
begin authenticators
anyone:
  driver = plaintext
  public_name = PLAIN
  server_condition = yes
  server_set_id = $auth2
"""


@contextmanager
def open_folder():
    """pytest's own folders are closed to the servers' users, and too deep for the names of sockets."""
    with tempfile.TemporaryDirectory(prefix="spamd-", ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o755)
        yield Path(name)


def run(program, *arguments):
    command = [needs.program(program), *arguments]
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=120, text=True)


def _answers(port):
    with suppress(ConnectionError), connect(("127.0.0.1", port)) as sock:
        return sock.recv(100)


class Dovecot:
    def __init__(self, folder, users, sieve=False, sections=()):
        """`users` has each user's extra fields in the user database, as Dovecot 2.3 names them.

        `sections` are further headings of the manual, each with the file that it has lines for.
        """
        needs.root()
        self.folder, self.port = folder, free_port()
        self.version = run("dovecot", "--version")[:3]
        self.places = {"/var/vmail": folder / "vmail", "/run/dovecot": folder / "run", "/etc/dovecot": folder}
        (folder / "vmail").mkdir(parents=True)
        os.chown(folder / "vmail", _VMAIL, _VMAIL)
        entries = "".join(f"{name}@{DOMAIN}:::::::{more}\n" for name, more in users.items())
        for old, new in _FIELDS_SINCE_24.items() if self.version != "2.3" else ():
            entries = entries.replace(old, new)
        (folder / "users").write_text(entries)
        self.config = folder / "dovecot.conf"
        config = (_BY_VERSION[self.version] + PRIVATE_DOVECOT + _DOVECOT).format(
            folder=folder, port=self.port, vmail=_VMAIL
        )
        sections = [*sections, *[("Filing by Sieve", "99-junk.conf")] * sieve]
        self.config.write_text(config + "".join(self._lines(*section) for section in sections))
        if sieve:
            (folder / "junk.sieve").write_text(self._lines("Filing by Sieve", "junk.sieve"))
            run("sievec", "-c", self.config, folder / "junk.sieve")

    def __enter__(self):
        self._master = subprocess.Popen([needs.program("dovecot"), "-F", "-c", self.config])
        eventually(lambda: _answers(self.port))
        return self

    def __exit__(self, *_):
        self._master.terminate()
        self._master.wait(60)

    def login(self, user, make_junk=True):
        imap = imaplib.IMAP4("127.0.0.1", self.port, timeout=60)
        imap.login(f"{user}@{DOMAIN}", "secret")
        if make_junk:
            imap.create("Junk")
        return Mailbox(imap)

    def _lines(self, heading, file):
        versioned = f"Dovecot {self.version}: /etc/dovecot/conf.d/{file}"
        found = (manual.lines("postfix", heading, name, self.places) for name in (versioned, file))
        return next(filter(None, found))


class Mailbox:
    """A user's mail, as their IMAP client sees it. Messages are known by their Message-ID."""

    def __init__(self, imap):
        self.imap = imap

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.imap.logout()

    @property
    def subscribed(self):
        return [line.split()[-1].decode() for line in self.imap.lsub()[1] if line]

    def copies(self, message, folder):
        identifier = next(line for line in message.decode().splitlines() if line.startswith("Message-ID:"))
        self.imap.select(folder)
        return self.imap.uid("SEARCH", "UNDELETED", "HEADER", "Message-ID", identifier.split()[1])[1][
            0
        ].split()

    def peek(self, message, folder):
        """The message as it is stored, if it is in this folder now."""
        for uid in self.copies(message, folder):
            answer = self.imap.uid("FETCH", uid, "BODY.PEEK[]")[1]
            return next((part[1] for part in answer if isinstance(part, tuple)), None)
        return None

    def fetch(self, message, folder):
        """The message, once it is in this folder and in no other."""
        other = "Junk" if folder == "INBOX" else "INBOX"
        eventually(lambda: self.copies(message, folder) and not self.copies(message, other), what=folder)
        assert len(self.copies(message, folder)) == 1
        return self.peek(message, folder)

    def move(self, message, source, target, by):
        stored = self.fetch(message, source)
        [uid] = self.copies(message, source)
        if by in ("MOVE", "COPY"):
            assert self.imap.uid(by, uid, target)[0] == "OK"
        if by != "MOVE":
            self.imap.uid("STORE", uid, "+FLAGS", r"(\Deleted)")
            self.imap.expunge()
        if by == "APPEND":
            assert self.imap.append(target, r"(\Seen)", None, stored)[0] == "OK"


class Postfix:
    def __init__(self, folder, world, main, master):
        """Mail for other sites goes to the port `world`. `master` may have the entry for port 25."""
        needs.root()
        self.folder = folder
        self.address, self.submission = ("127.0.0.1", free_port()), ("127.0.0.1", free_port())
        plain = " inet n - n - - smtpd\n"
        master = (master or f"smtp{plain}").replace("smtp inet", f"127.0.0.1:{self.address[1]} inet")
        # The manual's services are in a chroot, as Debian's are. This queue has nothing to chroot to.
        master = f"{master.replace(' y ', ' n ')}127.0.0.1:{self.submission[1]}{plain}{_SERVICES}"
        self._programs = Path(run("postconf", "-dh", "daemon_directory").strip())
        for name in ("data", *(f"queue/{queue}" for queue in _QUEUES.split())):
            (folder / name).mkdir(parents=True)
            shutil.chown(folder / name, "postfix")
        (folder / "etc").mkdir()
        main = _MAIN.format(folder=folder, domain=DOMAIN, world=world) + main
        for name, text in (("main.cf", main), ("master.cf", master)):
            (folder / "etc" / name).write_text(text)
            os.utime(folder / "etc" / name, (0, 0))  # Postfix waits for a file that has just been written.

    def __enter__(self):
        # `postfix start` and `postfix stop` would each take over a second.
        master = [self._programs / "master", "-c", self.folder / "etc"]
        self._master = subprocess.Popen(master, start_new_session=True)
        eventually(lambda: _answers(self.submission[1]), what=lambda: self.log)
        return self

    def __exit__(self, *_):
        self._master.terminate()
        self._master.wait(60)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def await_log(self, pattern):
        eventually(lambda: re.search(pattern, self.log), what=lambda: self.log[-3000:])

    def sendmail(self, message, recipient):
        command = [needs.program("sendmail"), "-C", self.folder / "etc", "-f", f"root@{DOMAIN}", recipient]
        subprocess.run(command, input=message, check=True, timeout=60)

    def flush(self):
        run("postqueue", "-c", self.folder / "etc", "-f")


class Exim:
    def __init__(self, folder, transport, main="", acl=""):
        """All mail goes by the transport spamd_3lm. `acl` is for DATA.

        Debian cannot have both Exim and Postfix installed, so SPAMD_EXIM names a folder with the unpacked
        package exim4-daemon-heavy.
        """
        needs.root()
        program = Path(os.environ.get("SPAMD_EXIM", "/"), "usr/sbin/exim4")
        needs.need(program.exists(), "SPAMD_EXIM names no folder with Exim unpacked in it")
        self.folder, self.address = folder, ("127.0.0.1", free_port())
        folder.mkdir()
        shutil.chown(folder, "Debian-exim")
        parts = {"main": main, "acl": acl, "transport": transport}
        (folder / "conf").write_text(
            _EXIM.format(folder=folder, port=self.address[1], domain=DOMAIN, **parts)
        )
        self._command = [program, "-C", folder / "conf", "-bdf"]

    def __enter__(self):
        self._master = subprocess.Popen(self._command)
        eventually(lambda: _answers(self.address[1]), what=lambda: self.log)
        return self

    def __exit__(self, *_):
        self._master.terminate()
        self._master.wait(60)

    @property
    def log(self):
        return "".join(path.read_text() for path in self.folder.glob("*log"))
