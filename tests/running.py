"""The real `spamd run` as a subprocess on free ports, for end-to-end tests and benchmarks.

with Daemon(tmp_path, spamc=ANY_PORT, learning={"settle_hours": 0}) as daemon:
    daemon.send(mailbag.spam(1))
    daemon.drag(daemon.inbox()[0], ".Junk")
    daemon.await_log("lesson=correction")
"""

import json
import os
import re
import signal
import smtplib
import subprocess
import sys
import time
from pathlib import Path

ANY_PORT = "127.0.0.1:0"
SPAMD = (sys.executable, "-m", "spamd")
_SETTINGS = {"smtp": "listen"}


def eventually(condition, seconds=30, what=""):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s: {what() if callable(what) else what}"
        time.sleep(0.01)
    return value


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


class Daemon:
    def __init__(self, folder, *flags, env=None, wrapper=(), **settings):
        """Its settings, log and state are in `folder`. Tables of settings are dicts; `flags` go to `run`."""
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "config.toml"
        self.settings = {"state": self.folder / "state", "listen": ANY_PORT}
        self.addresses = {}
        """Of each way in: (host, port), or a socket's path. A restart keeps them."""
        self.process = None
        self._command = [*wrapper, *SPAMD, "run", "--config", self.config, *flags]
        self._env = {name: value for name, value in os.environ.items() if name != "JOURNAL_STREAM"} | (
            env or {}
        )
        self._log = self.folder / "spamd.log"
        self._log.touch()
        self.configure(**settings)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    @property
    def state(self):
        return Path(self.settings["state"])

    @property
    def maildir(self):
        return Path(self.settings.get("maildir") or self.state / "Maildir")

    @property
    def log(self):
        """Standard output and error, of every start so far."""
        return self._log.read_text()

    def port(self, way="smtp"):
        return self.addresses[way][1]

    def configure(self, **settings):
        """Change the settings file. `reload` or a restart puts it in force."""
        self.settings |= settings
        self.config.write_text("".join(f"{name} = {toml(value)}\n" for name, value in self.settings.items()))

    def start(self, **popen):
        """Returns once it takes mail."""
        for way, address in self.addresses.items():
            if self.settings.get(_SETTINGS.get(way, way)) == ANY_PORT:
                self.configure(**{_SETTINGS.get(way, way): f"{address[0]}:{address[1]}"})
        start = self._log.stat().st_size

        def said():
            with self._log.open("rb") as log:
                log.seek(start)
                return log.read().decode(errors="replace")

        self.launch(**popen)
        try:
            eventually(lambda: " is ready" in said() or self.process.poll() is not None, 60, said)
            assert self.process.poll() is None, said()
        except BaseException:
            self.kill()
            raise
        for way, address in re.findall(r"(\w+) is listening on (.+)", said()):
            host, _, port = address.rpartition(":")
            self.addresses[way] = address if "/" in address else (host.strip("[]"), int(port))
        return self

    def launch(self, **popen):
        """Returns at once."""
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env, **popen
            )

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self, **settings):
        """SIGHUP. Returns whether the settings were taken."""
        outcome = re.compile("the settings (have been reloaded|stay as they were)")
        before = len(outcome.findall(self.log))
        self.configure(**settings)
        self.process.send_signal(signal.SIGHUP)
        return eventually(lambda: outcome.findall(self.log)[before:])[0] == "have been reloaded"

    def await_log(self, text, count=1, seconds=30):
        eventually(lambda: self.log.count(text) >= count, seconds, lambda: f"{text!r} in\n{self.log[-3000:]}")

    def command(self, name, *arguments, check=True, **run):
        """Another command on the same settings. The result has `stdout`, `stderr` and `returncode`."""
        command = [*SPAMD, name, "--config", self.config, *arguments]
        result = subprocess.run(command, capture_output=True, timeout=600, **{"text": True} | run)
        assert not check or result.returncode == 0, result.stderr
        return result

    def send(self, raw, to="a@t.test", sender="sender@example.org"):
        """By SMTP. Raises unless it is accepted."""
        with smtplib.SMTP(*self.addresses["smtp"], local_hostname="client.test", timeout=60) as client:
            client.sendmail(sender, to, re.sub(rb"\r?\n", b"\r\n", raw))

    def inbox(self, folder="", maildir=None):
        """The files of a folder, such as ".Junk", oldest first."""
        root = Path(maildir or self.maildir) / folder
        return sorted([*root.glob("new/*"), *root.glob("cur/*")], key=lambda path: path.stat().st_mtime_ns)

    def drag(self, path, folder, maildir=None):
        """Move a message to a folder of the same mailbox; "" is the Inbox."""
        target = Path(maildir or self.maildir) / folder / "cur" / f"{path.name.partition(':')[0]}:2,S"
        return path.rename(target)
