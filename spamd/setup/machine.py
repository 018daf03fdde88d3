"""What Postfix and Dovecot say of themselves. Their programs are only asked, and change nothing."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from spamd.errors import SpamdError

_SAMPLES = 5
"""So many users are looked up, to see whether one template and one owner fit them all."""
_VARIABLES = {
    r"%L?n|%\{username\}|%\{user(\|lower)?\|username(\|lower)?\}": "{user}",
    r"%L?d|%\{domain\}|%\{user(\|lower)?\|domain(\|lower)?\}": "{domain}",
    r"%L?u|%\{user(\|lower)?\}": "{address}",
}
"""Those of Dovecot 2.3 and 2.4 that a template can express."""


def program(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin")


def _ask(name: str, *arguments: str) -> str:
    command = [program(name) or name, *arguments]
    try:
        done = subprocess.run(command, input="", capture_output=True, timeout=30, errors="replace")
    except subprocess.TimeoutExpired:
        raise SpamdError(f"{name} does not answer") from None
    if done.returncode:
        cure = "; try it as root" if os.geteuid() else ""
        raise SpamdError(f"{name} fails: {done.stderr.strip()[-300:]}{cure}")
    return done.stdout


class PostfixSetup:
    def __init__(self, folder: Path | None) -> None:
        named = folder or os.environ.get("MAIL_CONFIG")
        self.options = ["-c", os.path.abspath(named)] if named else []
        self.version = self["mail_version"]

    def __getitem__(self, parameter: str) -> str:
        return _ask("postconf", *self.options, "-xh", parameter).strip()

    def as_written(self, parameter: str) -> str:
        return _ask("postconf", *self.options, "-h", parameter).strip()

    def overrides(self, parameter: str) -> dict[str, str]:
        """Its values for those entries of master.cf that take mail from other sites, and set their own."""
        lines = _ask("postconf", *self.options, "-P").splitlines()
        entry = rf"((?:(?:.*:)?(?:smtp|25)/inet|smtpd/pass)/{parameter}) = ?(.*)"
        return {found[1]: found[2] for line in lines if (found := re.fullmatch(entry, line))}


class Maildirs(NamedTuple):
    template: str
    owner: str
    group: str


class DovecotSetup:
    def __init__(self, file: Path | None) -> None:
        self.options = ["-c", str(file.absolute())] if file else []
        text = _ask("doveconf", *self.options, "-n")
        head = re.match(r"# (\d+\.\d+).*?: (.+)", text)
        if not head or head[1] not in ("2.3", "2.4"):
            raise SpamdError("the lines are known for Dovecot 2.3 and 2.4 only; see docs/setup-postfix.md")
        self.version, self.file = head[1], Path(head[2]).absolute()
        if self.file != Path("/etc/dovecot/dovecot.conf"):
            self.options = ["-c", str(self.file)]
        self.written = dict(_settings(text))
        """The settings that differ from the defaults, by the path of their blocks."""

    def __getitem__(self, setting: str) -> str:
        return _ask("doveconf", *self.options, "-h", setting).strip()

    def matching(self, pattern: str) -> dict[str, str]:
        return {path: value for path, value in self.written.items() if re.fullmatch(pattern, path)}

    def drivers(self, kind: str) -> set[str]:
        """Of each passdb or userdb. From 2.4 on, a block's name may stand for its driver."""
        blocks = self.matching(rf"{kind} [^/]*")
        return {self.written.get(f"{block}/driver") or block.split()[1] for block in blocks}

    @property
    def format(self) -> str:
        """Such as maildir or mdbox; "" if Dovecot is left to find out."""
        return self._location({})[0]

    @property
    def is_opaque(self) -> bool:
        """Whether its files are encrypted, or compressed in a way that we cannot read."""
        plugins = str(self.matching(r"(.*/)?mail_plugins(/.*)?"))
        methods = self.matching(r".*(zlib_save|mail_compress_write_method)").values()
        return "mail_crypt" in plugins or not {*methods} <= {"", "gz", "zstd"}

    @cached_property
    def users(self) -> list[str]:
        """Empty if Dovecot is not running, or its user database cannot list them."""
        try:
            return sorted(set(_ask("doveadm", *self.options, "user", "*").split()) - {"nobody"})
        except SpamdError:
            return []

    @property
    def has_domains(self) -> bool:
        """Whether users have a domain in their names."""
        if self.users:
            return any("@" in user for user in self.users)
        stripped = re.search(r"%L?n|username", self.written.get("auth_username_format", ""))
        return not stripped and "passwd" not in self.drivers("userdb")

    def maildirs(self) -> Maildirs | None:
        """Where the mail is, if all of it is in plain Maildirs that belong to one user."""
        if self.is_opaque or "passwd" in self.drivers("userdb"):
            return None
        samples = self.users[:: len(self.users) // _SAMPLES + 1]
        found = {self._maildirs(self._fields(user)) for user in samples or [""]}
        return found.pop() if len(found) == 1 else None

    def _fields(self, user: str) -> dict[str, str]:
        """A user's fields, with their name turned back into variables; or else those that all users have."""
        if not user:
            inline = " ".join(self.matching(r"userdb [^/]*/(args|default_fields|override_fields)").values())
            blocks = self.matching(r"userdb [^/]*/fields/.*")
            fields = {re.sub(r".*/|:default", "", path): value for path, value in blocks.items()}
            return dict(re.findall(r"(\w+)=(\S+)", inline)) | fields
        answer = _ask("doveadm", *self.options, "user", "-u", user)
        fields = dict(re.findall(r"(?m)^ +(\w+) *: (.*)", answer))
        local, _, domain = user.partition("@")
        variables = {domain or "%d": "%d", local: "%n", user: "%u"}
        for name in fields.keys() & {"home", "mail", "mail_path"}:
            # From the end, since a user may bear the name of a directory above, such as "mail".
            parts, unused = re.split("([/:])", fields[name]), dict(variables)
            fields[name] = "".join(reversed([unused.pop(part, part) for part in reversed(parts)]))
        return fields

    def _location(self, fields: dict[str, str]) -> tuple[str, str]:
        known = self.written | fields
        if self.version == "2.4":
            path = known.get("mail_path", "")
            apart = known.get("mail_inbox_path", ".") not in ("", ".", path)
            return known.get("mail_driver", ""), "" if apart else path
        format, _, rest = (known.get("mail") or known.get("mail_location", "")).partition(":")
        return format, "" if ":INBOX=" in rest or ":DIRNAME=" in rest else rest.partition(":")[0]

    def _maildirs(self, fields: dict[str, str]) -> Maildirs | None:
        format, path = self._location(fields)
        home = fields.get("home") or self.written.get("mail_home", "%")
        path = re.sub(r"^(~|%h|%\{home\})", lambda _: home, path).replace(" | ", "|")
        for variable, field in _VARIABLES.items():
            path = re.sub(variable, field, path)
        path = path.replace("{address}", "{user}@{domain}" if self.has_domains else "{user}")
        owner, group = (fields.get(it) or self.written.get(f"mail_{it}", "") for it in ("uid", "gid"))
        usable = format == "maildir" and path.startswith("/") and "{user}" in path and "%" not in path + owner
        return Maildirs(path.rstrip("/"), owner, group or owner) if usable and owner else None


def _settings(text: str) -> Iterator[tuple[str, str]]:
    """Each block and setting in doveconf's output. The passdb and userdb blocks of 2.3 are given numbers."""
    blocks: list[str] = []
    for number, line in enumerate(map(str.strip, text.splitlines())):
        name, equals, value = line.partition(" =")
        if equals and not line.startswith("#"):
            yield "/".join([*blocks, name]), value.strip().strip('"')
        elif line.endswith(" {"):
            blocks.append(f"{line[:-2]} {number}" if line in ("passdb {", "userdb {") else line[:-2])
            yield "/".join(blocks), ""
        elif line == "}":
            blocks.pop()
