import json

import pytest
import zstandard
from click.testing import CliRunner

from spamd.cli.main import spamd
from spamd.state.state import State
from spamd.store import journal
from tests.store.databases import new_settings
from tests.store.fixture import FIXTURES, USER
from tests.store.teaching import teach
from tests.trained import judge


@pytest.mark.parametrize("form", ["state.db.zst", "backup"])
@pytest.mark.parametrize("version", sorted(path.name for path in FIXTURES.iterdir()))
def test_the_state_of_every_version_opens(tmp_path, version, form):
    source, expected = (
        FIXTURES / version / form,
        json.loads((FIXTURES / version / "expected.json").read_text()),
    )
    if form == "backup":
        CliRunner().invoke(spamd, ["restore", "--state", str(tmp_path), str(source)], catch_exceptions=False)
    else:
        (tmp_path / "state.db").write_bytes(zstandard.decompress(source.read_bytes()))
    with State.open(new_settings(tmp_path)) as state:
        assert len(journal.find(state.database)) == expected["lessons"]
        scores = {text: judge(state.filter, text.encode(), USER).score for text in expected["scores"]}
        assert [it >= 5 for it in scores.values()] == [it >= 5 for it in expected["scores"].values()]
        assert teach(state, [1]) == 1
