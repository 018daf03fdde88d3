"""What `spamd setup` prints: a shell script, to be read and then run or pasted."""

import json
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path

from spamd.errors import SpamdError
from spamd.mail.printable import printable


class Script:
    def __init__(self, config: Path, state: str | None, write: bool) -> None:
        """With `write`, the settings file is written now, and not by the script."""
        self.config, self.state, self.write = config, state, write
        self._lines: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n")

    def say(self, text: str) -> None:
        lines = textwrap.wrap(printable(text), 98, break_long_words=False, break_on_hyphens=False)
        self._lines += ["", *(f"# {line}" for line in lines)]

    def run(self, *words: object) -> None:
        self.shell(shlex.join(map(str, words)))

    def shell(self, line: str) -> None:
        self._lines.append(line)

    def file(self, path: Path, text: str) -> None:
        if not path.parent.is_dir():
            self.run("mkdir", "-p", path.parent)
        self._lines += [f"cat > {shlex.quote(str(path))} <<'END'", text.rstrip("\n"), "END"]

    def settings(self, values: Mapping[str, object], tables: Mapping[str, Mapping[str, object]]) -> None:
        """`tables` are by their header lines. A file that has other settings is never replaced."""
        text = _assignments(({"state": self.state} if self.state else {}) | dict(values))
        text += "".join(f"\n{header}\n{_assignments(table)}" for header, table in tables.items())
        text = text.lstrip()
        present = self.config.read_text(errors="replace").strip() if self.config.exists() else ""
        if present and present != text.strip():
            if self.write:
                raise SpamdError(f"{self.config} has other settings; leave out --write, and merge them")
            self.say(f"{self.config} has other settings. Merge these into it before you go on:")
        elif self.write or present:
            if not present:
                self.config.parent.mkdir(parents=True, exist_ok=True)
                self.config.write_text(text)
            self.say(f"{self.config} now has these settings:")
        else:
            self.say("The filter's settings.")
            self.file(self.config, text)
            return
        self._lines += [f"#   {line}".rstrip() for line in text.splitlines()]


def _assignments(values: Mapping[str, object]) -> str:
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())
