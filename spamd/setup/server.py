"""The set-up for a mail server: how the filter sees drags, how mail passes through it, and its start."""

import grp
import pwd
import re
import shlex
from pathlib import Path

from spamd.doctor import snippets
from spamd.errors import SpamdError
from spamd.settings.places import SYSTEM_FILE
from spamd.setup.machine import DovecotSetup, Maildirs, PostfixSetup
from spamd.setup.script import Script

UNITS = Path("/etc/systemd/system")
SERVICE = "spamd-3lm"
MOST_LISTED = 500
"""A longer list of users is left out of the settings. Each is then watched from their next message on."""
_LMTP, _MILTER, _OWN_IMAP_PORT = "127.0.0.1:10026", "127.0.0.1:10027", 10143


class ServerSetup:
    def __init__(
        self, script: Script, dovecot: DovecotSetup, postfix: PostfixSetup | None, listen: str
    ) -> None:
        self._script, self._dovecot, self._postfix = script, dovecot, postfix
        self._as_service = str(script.config) == SYSTEM_FILE and (UNITS / f"{SERVICE}.service").exists()
        self._password = script.config.with_name("master.password")
        self._masters = dovecot.file.with_name(f"{SERVICE}.master")
        self._separator = dovecot.written.get("auth_master_user_separator") or "*"
        self._maildirs = dovecot.maildirs()
        self._transports = self._lmtp_transports(postfix) if postfix else {}
        self._listen = listen or (_LMTP if self._transports else _MILTER)
        if not re.fullmatch(r"[\w.-]+:\d+", self._listen):
            raise SpamdError("--listen takes HOST:PORT, such as 127.0.0.1:10026")
        if not self._maildirs and "imap" not in dovecot["protocols"]:
            raise SpamdError(
                "this mail can be watched only by IMAP, and Dovecot serves none: add dovecot-imapd"
            )

    def write(self) -> None:
        script, dovecot, postfix = self._script, self._dovecot, self._postfix
        mta = f"Postfix {postfix.version}" if postfix else "no Postfix"
        store = (dovecot.format or "a format that it detects") + ", encrypted or packed" * dovecot.is_opaque
        sight = f"in {self._maildirs.template}" if self._maildirs else "by IMAP, through a master login"
        way = "as a milter" if postfix else "once it is stored"
        script.say(
            f"Found {mta}, and Dovecot {dovecot.version} with mail in {store}. The filter will judge mail "
            f"{'between the two' if self._transports else way}, and see drags {sight}. Read these commands, "
            "and run them as root."
        )
        self._settings()
        self._for_dovecot()
        self._start()
        if postfix:
            self._for_postfix(postfix)
        script.say(f"Once mail has come, check it all with: spamd doctor --config {script.config}")

    def _lmtp_transports(self, postfix: PostfixSetup) -> dict[str, str]:
        """Those that go to Dovecot's LMTP, or nowhere yet. Any other delivery is left as it is."""
        names = ("virtual_transport", "mailbox_transport")
        transports = {name: value for name in names if (value := postfix[name]).startswith("lmtp:")}
        unfinished = postfix["virtual_transport"] == "virtual" and not postfix["virtual_mailbox_base"]
        if unfinished and postfix["virtual_mailbox_domains"]:
            transports["virtual_transport"] = ""
        return transports if "lmtp" in self._dovecot["protocols"] else {}

    def _relay(self) -> str:
        """Only Postfix may enter its own folder of sockets, so Dovecot's usual socket stands in for those."""
        for transport in self._transports.values():
            address = re.sub(r"\[([^:]*)\]", r"\1", transport.removeprefix("lmtp:").removeprefix("inet:"))
            if address and not address.startswith("unix:") and address != self._listen:
                return f"lmtp://{address}"
        return f"lmtp://{self._dovecot['base_dir']}/lmtp"

    def _settings(self) -> None:
        dovecot = self._dovecot
        values: dict[str, object] = {"maildir": self._maildirs.template} if self._maildirs else {}
        values["listen"] = ""
        if self._transports:
            values |= {"lmtp": self._listen, "relay": self._relay()}
        elif self._postfix:
            values["milter"] = self._listen
        tables: dict[str, dict[str, object]] = {"[plugins.authentication]": {"verify": True}}
        if not self._maildirs:
            listed = [user for user in dovecot.users if ("@" in user) == dovecot.has_domains]
            tables["[[imap]]"] = {
                "url": f"imap://127.0.0.1:{self._imap_port() or _OWN_IMAP_PORT}",
                "login": "{user}" + "@{domain}" * dovecot.has_domains + f"{self._separator}spamd",
                "password_file": str(self._password),
                "users": listed if len(listed) <= MOST_LISTED else [],
            }
        if self._as_service and not self._script.state:
            self._script.state = f"/var/lib/{SERVICE}"
        self._script.settings(values, tables)

    def _imap_port(self) -> int:
        """Of IMAP without TLS on loopback, or 0 if there is none."""
        dovecot, listener = self._dovecot, "service/imap-login/inet_listener/imap"
        own = dovecot[f"{listener}/{'address' if dovecot.version == '2.3' else 'listen'}"]
        local = {"*", "0.0.0.0", "127.0.0.1", "localhost"} & {*re.split(r"[\s,]+", own or dovecot["listen"])}
        return int(dovecot[f"{listener}/port"] or 0) if local else 0

    def _for_dovecot(self) -> None:
        script, dovecot = self._script, self._dovecot
        namespace, junk = self._junk()
        lines = snippets.junk_mailbox(namespace, junk) + self._lmtp_names()
        if not self._maildirs:
            self._master_password()
            lines += self._master_login()
        script.say(
            f"Dovecot: a Junk folder for every user{'' if self._maildirs else ', and the master login'}."
        )
        if re.search(r"(?m)^!include(_try)? conf\.d/\*\.conf", dovecot.file.read_text(errors="replace")):
            script.file(dovecot.file.parent / f"conf.d/99-{SERVICE}.conf", lines)
        else:
            script.file(own := dovecot.file.with_name(f"{SERVICE}.conf"), lines)
            include, main = shlex.quote(f"!include {own}"), shlex.quote(str(dovecot.file))
            script.shell(f"grep -qxF {include} {main} || printf '\\n%s\\n' {include} >> {main}")
        script.run("doveadm", *dovecot.options, "reload")
        if self._maildirs and dovecot.users:
            command = snippets.OPEN_JUNK.format(junk=shlex.quote(junk.strip('"')))
            script.shell(f"{shlex.join(['doveadm', *dovecot.options])} {command} > /dev/null")

    def _lmtp_names(self) -> str:
        """Where Dovecot's LMTP is new in use, it must make the users' names of the addresses."""
        dovecot = self._dovecot
        if "" not in self._transports.values():
            return ""
        if not dovecot.has_domains:
            return snippets.username_format(dovecot.version)
        # Debian 13 drops the domain by default.
        if "username" in dovecot.written.get("protocol lmtp/auth_username_format", ""):
            return "protocol lmtp {\n  auth_username_format = %{user | lower}\n}\n"
        return ""

    def _junk(self) -> tuple[str, str]:
        """The namespace of the Inbox, and the folder in it that is marked as Junk already, if any."""
        inboxes = [
            path for path, on in self._dovecot.matching(r"namespace[^/]*/inbox").items() if on == "yes"
        ]
        namespace = inboxes[0].removesuffix("/inbox") if inboxes else "namespace inbox"
        uses = self._dovecot.matching(rf"{re.escape(namespace)}/mailbox .*/special_use")
        marked = [path.partition("/mailbox ")[2] for path, use in uses.items() if "\\Junk" in use]
        return namespace.partition(" ")[2] or '""', marked[0].removesuffix(
            "/special_use"
        ) if marked else "Junk"

    def _master_password(self) -> None:
        script = self._script
        password, masters = shlex.quote(str(self._password)), shlex.quote(str(self._masters))
        script.say("A random master password. Dovecot keeps its hash, and takes it from this host only.")
        script.shell(f"[ -s {password} ] || (umask 077; head -c 30 /dev/urandom | base64 > {password})")
        if self._as_service:
            script.run("chown", f"{SERVICE}:", self._password)
        hashed = f"$(tr -d '\\n' < {password} | sha256sum | cut -c 1-64)"
        # Without nodelay, one address that has no mailbox would slow all our logins by seconds.
        script.shell(f'echo "spamd:{{SHA256.HEX}}{hashed}::::::allow_nets=127.0.0.1 nodelay=y" > {masters}')
        script.run("chmod", "644", self._masters)

    def _master_login(self) -> str:
        dovecot = self._dovecot
        # This has the user looked up too, which PAM, for one, cannot do without the user's password.
        look_up = dovecot.drivers("passdb") <= {"passwd-file", "sql", "static"}
        lines = snippets.master_login(dovecot.version, self._masters, self._separator, look_up)
        return lines + ("" if self._imap_port() else snippets.local_imap(dovecot.version, _OWN_IMAP_PORT))

    def _start(self) -> None:
        script = self._script
        if not self._as_service:
            script.say(
                "Start the filter. To keep it running, install the service: see docs/setup-service.md."
            )
            script.shell(f"spamd run --config {shlex.quote(str(script.config))} &")
            return
        script.say("Start the filter" + (", as the user who owns the mail." if self._maildirs else "."))
        if self._maildirs:
            script.file(UNITS / f"{SERVICE}.service.d/vmail.conf", _drop_in(self._maildirs))
        script.shell(f"systemctl daemon-reload && systemctl enable {SERVICE} && systemctl restart {SERVICE}")

    def _for_postfix(self, postfix: PostfixSetup) -> None:
        script, (host, _, port) = self._script, self._listen.rpartition(":")
        script.say("Postfix: send mail through the filter. No mail is lost while that is down.")
        if self._transports:
            values = dict.fromkeys(self._transports, f"lmtp:inet:[{host}]:{port}") | snippets.LMTP_HOP
        else:
            ours = f"inet:{self._listen}"
            values = {"smtpd_milters": postfix.as_written("smtpd_milters")} | postfix.overrides(
                "smtpd_milters"
            )
            values = {name: it if ours in it else f"{it},{ours}".lstrip(",") for name, it in values.items()}
        for name, value in values.items():
            script.run("postconf", *postfix.options, "-P" if "/" in name else "-e", f"{name}={value}")
        script.run("postfix", *postfix.options, "reload")


def _drop_in(maildirs: Maildirs) -> str:
    """As systemd/vmail.conf, for this site's mail user and folder."""
    root = Path(maildirs.template.partition("{")[0] + "x").parent
    user = next((it.pw_name for it in pwd.getpwall() if str(it.pw_uid) == maildirs.owner), maildirs.owner)
    group = next((it.gr_name for it in grp.getgrall() if str(it.gr_gid) == maildirs.group), maildirs.group)
    lines = ["[Unit]", f'RequiresMountsFor="{root}"', "", "[Service]", f"User={user}", f"Group={group}"]
    lines += [f'ReadWritePaths="-{root}"', "PrivateUsers=yes"]
    return "\n".join(lines + ["ProtectHome=read-only"] * root.is_relative_to("/home"))
