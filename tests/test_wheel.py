import shutil
import subprocess
import sys
from pathlib import Path

from tests import mailbag
from tests.running import ANY_PORT, Daemon

ROOT = Path(__file__).parents[1]


def test_installed_from_a_wheel_the_daemon_runs(tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build"))
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--target", target, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)

    def files(folder):
        return {p.relative_to(folder) for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"}

    assert files(target / "spamd") == files(ROOT / "spamd")
    assert {path.parent.name for path in target.glob("*/__init__.py")} == {"spamd", "spamd_plugins"}
    daemon = Daemon(tmp_path / "site", env={"PYTHONPATH": str(target)}, web=ANY_PORT, plugins={"links": {}})
    daemon.start(cwd=tmp_path)
    try:
        daemon.send(mailbag.ham(1))
        assert daemon.inbox()[0].read_bytes().endswith(mailbag.ham(1))
    finally:
        daemon.stop()
