import json

import pytest

from tests.campaigns.runs import copy_of
from tests.running import Daemon, eventually


def listed(daemon, *flags):
    return json.loads(daemon.command("campaigns", "--json", *flags).stdout)


def test_a_drag_splits_a_campaign_and_puts_it_first(tmp_path):
    with Daemon(tmp_path) as daemon:
        for n in range(3):
            daemon.send(copy_of(1, n, subject="Offer \x1b[2J one"))
        for raw in (*(copy_of(2, n) for n in range(5)), copy_of(2, 4), copy_of(3, 0)):
            daemon.send(raw)
        eventually(lambda: [(it["size"], it["junk"]) for it in listed(daemon)] == [(5, 0), (3, 0)], 60)

        daemon.drag(
            next(
                path for path in daemon.inbox() if b"desk0" in (raw := path.read_bytes()) and b" one" in raw
            ),
            ".Junk",
        )
        eventually(lambda: listed(daemon)[0]["split"], 60)
    first, second = listed(daemon)
    assert (first["size"], first["junk"], first["users"], second["subject"]) == (3, 1, 1, "Offer 2")
    assert first["first_seen"] < first["last_seen"] < second["first_seen"]
    _, line, rest = daemon.command("campaigns", "--limit", "1").stdout.splitlines()
    assert line.split()[:2] == ["3", "33%"]
    assert line.endswith(r"Offer \x1b[2J one")
    assert rest.startswith("1 more")


def test_an_empty_state_has_no_campaigns_and_stays_empty(tmp_path):
    daemon = Daemon(tmp_path)
    assert listed(daemon) == []
    assert "no campaigns" in daemon.command("campaigns").stdout
    assert not daemon.state.exists()


@pytest.mark.parametrize(
    "settings, flags, cause",
    [
        ({"history": {"keep_days": 0}}, (), "history.keep_days"),
        ({"maildir": "mail/{user}"}, ("--user", "../ada"), "names no user"),
    ],
)
def test_what_can_give_no_campaigns_is_an_error_that_names_the_cause(tmp_path, settings, flags, cause):
    result = Daemon(tmp_path, **settings).command("campaigns", *flags, check=False)
    assert result.returncode == 1
    assert cause in result.stderr
