import re
from pathlib import Path

import msgspec
import pytest

from spamd.errors import SpamdError
from spamd.filter.filter import Filter
from spamd.settings.example import example
from spamd.settings.loading import load, validate
from spamd.settings.root import Settings

EXAMPLE = Path(__file__).parents[2] / "config.example.toml"


def loaded(tmp_path, text, flags=None):
    (tmp_path / "config.toml").write_bytes(text.encode())
    return load(tmp_path / "config.toml", flags)


def test_the_example_is_what_the_code_describes():
    assert EXAMPLE.read_text() == example(), "run: python -m spamd.settings.example > config.example.toml"


def test_the_example_gives_the_defaults():
    assert load(EXAMPLE) == Settings()


def test_the_example_has_every_setting_with_a_valid_value():
    text = re.sub(r"^#(?=\S)", "", EXAMPLE.read_text(), flags=re.MULTILINE)
    written = msgspec.toml.decode(text)
    for name, value in msgspec.to_builtins(Settings()).items():
        assert name in written
        if isinstance(value, dict):
            assert set(value) <= set(written[name])
    for field in msgspec.structs.fields(Settings):
        for inner in msgspec.structs.fields(field.type) if hasattr(field.type, "__struct_fields__") else ():
            msgspec.convert(written[field.name][inner.name], inner.type)
    assert Filter(
        validate({name: written[name] for name in ("plugins", "maildir")}, Settings)
    ).plugins.adjusts


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('maildri = "x"', ['"maildri"', 'did you mean "maildir"']),
        ("[learning]\nsettle_hour = 1", ['"learning.settle_hour"', 'did you mean "learning.settle_hours"']),
        ("settle_hours = 1", ['did you mean "learning.settle_hours"']),
        ('[tagging]\nrelay = "local"', ['"tagging.relay"', 'did you mean "relay"']),
        ("[lerning]", ['did you mean "learning"']),
        ('mode = "obsreve"', ['"mode"', 'did you mean "observe"']),
        ('[learning]\nconfirmations = "no"', ['"learning.confirmations"', "true or false"]),
        ("workers = 0", ['"workers"', ">= 1"]),
        ("mode = observe", ["config.toml", "line 1"]),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, text, said):
    with pytest.raises(SpamdError) as refusal:
        loaded(tmp_path, text)
    assert all(words in str(refusal.value) for words in said), refusal.value


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert loaded(tmp_path, "\ufeff\r\nworkers = 2\r\n\r\n").workers == 2


def test_flags_that_were_given_override_the_file(tmp_path):
    settings = loaded(tmp_path, 'workers = 2\nstate = "/a"', {"workers": 3, "state": None})
    assert (settings.workers, settings.state) == (3, "/a")
