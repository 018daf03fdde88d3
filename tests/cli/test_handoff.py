import gzip
import re
import stat
import subprocess
import sys

import pytest

from tests import mailbag
from tests.running import SPAMD, Daemon

HTML = b"Content-Type: text/html\nX-Spam-Flag: YES\nFrom: a@example.org\n\n<p>Hi" + b"\nthere" * 100_000


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Its socket's path is too long to be named in full."""
    with Daemon(tmp_path_factory.mktemp("handoff") / ("long" * 25), tagging={"subject_tag": "[S]"}) as daemon:
        for label, make in (("ham", mailbag.ham), ("spam", mailbag.spam)):
            (daemon.folder / label).write_bytes(b"".join(b"From \n" + make(n) for n in range(40)))
        daemon.command("train", "--ham", daemon.folder / "ham", "--spam", daemon.folder / "spam")
        yield daemon


def filtered(raw, *arguments):
    """The output without what differs from one verdict to the next, and whether the model was loaded."""
    command = [sys.executable, "-X", "importtime", *SPAMD[1:], "filter", *arguments]
    done = subprocess.run(command, input=raw, capture_output=True, check=True)
    return re.sub(rb"\s(stamp|id)=[.\w]+", b"", done.stdout), b"numpy" in done.stderr


@pytest.mark.parametrize("raw", [mailbag.spam(99).replace(b"\n", b"\r\n"), HTML], ids=["spam", "large"])
def test_the_daemon_gives_what_the_command_would(daemon, raw):
    handed, loaded = filtered(raw, f"--config={daemon.config}", "--user", "ada")
    assert b"X-Spam-Status: " in handed and not loaded
    socket = daemon.state / "filter.sock"
    assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    aside = socket.rename(daemon.state / "aside")
    try:
        assert filtered(raw, "--config", daemon.config) == (handed, True)
    finally:
        aside.rename(socket)


def test_with_other_settings_the_command_judges_by_itself(daemon):
    output, loaded = filtered(mailbag.spam(99), "--state", daemon.state)
    assert loaded and output.startswith(b"X-Spam-Flag: YES") and output.endswith(mailbag.spam(99))


def test_a_compressed_message_passes_whole(daemon):
    raw = gzip.compress(mailbag.spam(99))
    assert filtered(raw, "--config", daemon.config)[0] == raw
