import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from spamd.cli.run import command
from spamd.daemon.sockets import SETTINGS
from tests import needs
from tests.servers import manual

UNITS = Path(__file__).parents[2] / "systemd"


def installed(folder, drop_in):
    for unit in [*UNITS.glob("*.service"), *UNITS.glob("*.socket")]:
        shutil.copy(unit, folder)
    (folder / "spamd-3lm.service.d").mkdir()
    if drop_in:
        shutil.copy(UNITS / drop_in, folder / "spamd-3lm.service.d")
    return folder / "spamd-3lm.service"


def analyze(*arguments):
    return subprocess.run([needs.program("systemd-analyze"), *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("drop_in", [None, "vmail.conf", "system-users.conf"])
def test_systemd_finds_no_fault(tmp_path, drop_in):
    done = analyze("verify", installed(tmp_path, drop_in), *tmp_path.glob("*.socket"))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("drop_in", "confined"), [(None, False), ("vmail.conf", True), ("system-users.conf", False)]
)
def test_the_exposure_is_at_most_two(tmp_path, drop_in, confined):
    done = analyze(
        "security", "--offline=yes", "--threshold=20", "--json=short", installed(tmp_path, drop_in)
    )
    assert done.returncode == 0
    # This shows that the drop-in was read. A user namespace would cancel the system users' capability.
    assert {each["name"]: each["set"] for each in json.loads(done.stdout)}["PrivateUsers="] == confined


def test_the_command_line_is_one_that_spamd_takes():
    start = re.search("^ExecStart=.* spamd run (.*)", (UNITS / "spamd-3lm.service").read_text(), re.MULTILINE)
    given = command.make_context("run", shlex.split(start[1])).params
    assert (given["service"], given["config"]) == (True, Path("/etc/spamd-3lm/config.toml"))


def test_each_way_in_has_a_socket_on_loopback():
    sockets = "".join(unit.read_text() for unit in UNITS.glob("*.socket"))
    assert set(re.findall("FileDescriptorName=(.*)", sockets)) == set(SETTINGS)
    assert set(re.findall(r"ListenStream=(.*):", sockets)) == {"127.0.0.1", "[::1]"}


def test_spamc_is_served_on_both_addresses_of_localhost():
    unit = (UNITS / "spamd-3lm-spamc.socket").read_text()
    assert re.findall("ListenStream=(.*)", unit) == ["127.0.0.1:783", "[::1]:783"]


def test_starting_the_service_brings_back_the_sockets_that_are_enabled(tmp_path):
    (units := tmp_path / "etc/systemd/system").mkdir(parents=True)
    installed(units, None)
    enable = [needs.program("systemctl"), f"--root={tmp_path}", "enable", "spamd-3lm-lmtp.socket"]
    subprocess.run(enable, check=True, capture_output=True)
    assert [it.name for it in (units / "spamd-3lm.service.wants").iterdir()] == ["spamd-3lm-lmtp.socket"]


def test_every_recipe_that_stops_the_service_stops_its_sockets_too():
    pages = [*manual.DOCS.glob("*.md"), manual.DOCS.parent / "README.md"]
    stops = [
        it for page in pages for it in re.findall(r"systemctl stop ([^\s`]*3lm[^\s`]*)", page.read_text())
    ]
    assert set(stops) == {"'spamd-3lm*'"}


def test_sysusers_makes_the_services_user(tmp_path):
    needs.root()
    (tmp_path / "etc").mkdir()
    sysusers = [needs.program("systemd-sysusers"), f"--root={tmp_path}", UNITS / "spamd-3lm.sysusers"]
    subprocess.run(sysusers, check=True, capture_output=True)
    assert (tmp_path / "etc/passwd").read_text().startswith("spamd-3lm:")


def test_the_manual_installs_only_files_that_exist():
    named = re.findall(r" systemd/(\S+)", (manual.DOCS / "setup-service.md").read_text())
    assert named
    assert [name for name in named if not list(UNITS.glob(name))] == []
