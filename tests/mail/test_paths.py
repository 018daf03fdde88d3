import gzip

import pytest

from spamd.mail.paths import find_messages, find_unopened
from tests import mailbag

FROM_LINE = b"From ada@example.org Mon Jan  4 10:00:00 2027\n"


def read(path):
    return [source.read() for source in find_messages([str(path)])]


@pytest.mark.parametrize("count", [3, 1000])
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_an_mbox_is_split_and_unescaped(tmp_path, end, count):
    messages = [FROM_LINE + mailbag.compose(f"Note {n}\n\nFrom here on, it is text.") for n in range(count)]
    mbox = b"".join(raw.replace(b"\nFrom here", b"\n>From here") + b"\n" for raw in messages)
    (tmp_path / "mbox").write_bytes(mbox.replace(b"\n", end))
    assert read(tmp_path / "mbox") == [raw.replace(b"\n", end) for raw in messages]


def test_a_short_mbox_in_a_folder_gives_the_same_messages_when_it_is_opened_late(tmp_path):
    messages = [FROM_LINE + mailbag.ham(n) for n in range(3)]
    (tmp_path / "mbox").write_bytes(b"\n".join([*messages, b""]))
    (tmp_path / "packed").write_bytes(gzip.compress(mailbag.spam(1)))
    late = [it.read() for found in find_unopened([str(tmp_path)]) for it in found.sources()]
    assert late == read(tmp_path) == [*messages, mailbag.spam(1)]


def test_a_maildir_gives_its_own_live_messages_only(tmp_path):
    files = {
        "cur/1:2,S": gzip.compress(mailbag.ham(1)),
        "new/2": mailbag.ham(2),
        **dict.fromkeys(
            ["cur/3:2,ST", "tmp/4", ".Junk/cur/5", "Junk/cur/6", "dovecot-uidlist"], mailbag.spam(1)
        ),
    }
    for name, raw in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(raw)
    assert read(tmp_path) == [mailbag.ham(1), mailbag.ham(2)]


def test_a_folder_is_read_to_any_depth(tmp_path):
    (tmp_path / "2026").mkdir()
    (tmp_path / "2026/a.eml").write_bytes(mailbag.ham(1))
    (tmp_path / "b.EML").write_bytes(mailbag.ham(2))
    (tmp_path / ".DS_Store").write_bytes(b"\0")
    assert read(tmp_path) == [mailbag.ham(1), mailbag.ham(2)]
