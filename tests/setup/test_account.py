"""`spamd setup ADDRESS`."""

import os
import stat
import subprocess

import pytest
from click.testing import CliRunner

from spamd.cli.setup import command
from spamd.errors import SpamdError
from spamd.settings.loading import load


@pytest.fixture
def config(tmp_path):
    return tmp_path / "it's here" / "config.toml"


def set_up(config, *arguments):
    return CliRunner().invoke(command, ["--config", str(config), *arguments], catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("arguments", "url", "login"),
    [
        (["ada@example.org"], "imaps://imap.example.org", "ada@example.org"),
        (["Ada@GoogleMail.com"], "imaps://imap.gmail.com", "Ada@GoogleMail.com"),
        (
            ["imap://ada%40example.org@mail.example.org:1143/"],
            "imap://mail.example.org:1143",
            "ada@example.org",
        ),
        (["imaps://ada@example.org@mail.example.org"], "imaps://mail.example.org", "ada@example.org"),
        (["mail.example.org", "--login", 'a"$(b)`'], "imaps://mail.example.org", 'a"$(b)`'),
    ],
)
def test_the_printed_commands_write_the_account(config, arguments, url, login):
    script = set_up(config, *arguments)
    assert not config.parent.exists()
    subprocess.run(
        ["sh", "-ec", f"spamd() {{ :; }}\n{script}"], env=os.environ | {"EDITOR": "true"}, check=True
    )
    (entry,) = load(config).imap
    assert (entry.url, entry.login) == (url, login)
    assert stat.S_IMODE(os.stat(entry.password_file).st_mode) == 0o600


def test_it_writes_only_when_asked_and_never_over_other_settings(config):
    for _ in range(2):
        assert "cat >" not in set_up(config, "ada@example.org", "--write")
    with pytest.raises(SpamdError, match="has other settings"):
        set_up(config, "bo@example.org", "--write")
    assert "cat >" not in set_up(config, "bo@example.org")
    assert [entry.login for entry in load(config).imap] == ["ada@example.org"]


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("imaps://ada:hush@example.org", "leave the password out"),
        ("ada:hush@example.org", "leave the password out"),
        ("imaps://example.org", "--login"),
        ("https://ada@example.org", "imaps://HOST"),
        ("imaps://[", "ADDRESS is"),
    ],
)
def test_a_bad_address_is_refused_clearly(config, address, said):
    with pytest.raises(SpamdError, match=said) as raised:
        set_up(config, address)
    assert "hush" not in str(raised.value)
