import ast
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from spamd.settings.plugins import bundled_tables
from tests import mailbag
from tests.plugged import TREE, untrained

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)


def test_the_bundled_plugins_import_only_the_interface():
    imported = set()
    for path in ROOT.glob("plugins/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {getattr(node, "module", alias.name) for alias in node.names}
    assert {name for name in imported if name.split(".")[0] == "spamd"} == {"spamd.plugin"}


def test_the_manuals_settings_turn_on_every_bundled_plugin():
    assert set(untrained(**tomllib.loads(BLOCKS[0]), maildir=TREE).settings.plugins) == set(bundled_tables())


def test_the_manuals_example_installs_and_runs(tmp_path):
    for block in BLOCKS[1:]:
        (tmp_path / block.split()[1]).write_text(block)
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", site, tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    tagged = subprocess.check_output(
        [
            sys.executable,
            "-m",
            "spamd",
            "filter",
            "--config",
            tmp_path / "config.toml",
            "--state",
            tmp_path / "s",
        ],
        input=mailbag.ham(1, subject="LOOK AT THIS"),
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    assert re.search(rb"tests=[A-Z_,\s]*SHOUTING", tagged)
