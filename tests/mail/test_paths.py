import bz2
import gzip
import lzma
from compression import zstd

import pytest

from spamd.errors import SpamdError
from spamd.mail.message import Message
from spamd.mail.paths import find_messages, find_unopened
from spamd.replay.corpus import open_corpus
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
    late = [raw for found in find_unopened([str(tmp_path)]) for _, raw in found.messages()]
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


def gist(raws):
    return [(it.subject, " ".join(it.content.texts).split()) for it in map(Message, raws)]


SAVED = {
    "gzip": gzip.compress,
    "gzip in two": lambda data: gzip.compress(data[:300]) + gzip.compress(data[300:]),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": zstd.compress,
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n \r\n" + data,
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "CR CR LF": lambda data: data.replace(b"\n", b"\r\r\n"),
    "UTF-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "all at once": lambda data: gzip.compress(b"\xef\xbb\xbf\r" + data.replace(b"\n", b"\r")),
}


@pytest.mark.parametrize("count", [1, 20, 400])
@pytest.mark.parametrize("save", SAVED)
def test_a_file_gives_the_same_messages_however_it_was_saved(tmp_path, save, count):
    messages = [mailbag.ham(n) for n in range(count)]
    data = b"".join(FROM_LINE + raw + b"\n" for raw in messages) if count > 1 else messages[0]
    (tmp_path / "saved").write_bytes(SAVED[save](data))
    late = [raw for found in find_unopened([str(tmp_path)]) for _, raw in found.messages()]
    assert gist(read(tmp_path / "saved")) == gist(late) == gist(messages)


@pytest.mark.parametrize("blank", [b"\n", b"", b"\n\n"])
@pytest.mark.parametrize(
    "line",
    [FROM_LINE, b"From \n", b"From - Mon Jan 04 10:00:00 2027\n", b"From a@b\n", b"From a 2027-01-04\n"],
)
def test_an_mbox_is_split_at_any_from_line_and_at_no_sentence(tmp_path, line, blank):
    body = "Agenda\n\nFrom 10:00 until 2027\nwe rest.\n\nFrom the office\nDate: tomorrow\n"
    messages = [mailbag.compose(body), mailbag.ham(1), mailbag.spam(1)]
    (tmp_path / "mbox").write_bytes(b"".join(line + raw + blank for raw in messages))
    assert gist(read(tmp_path / "mbox")) == gist(messages)


def test_apple_mails_own_data_is_no_part_of_a_message(tmp_path):
    (tmp_path / "1.emlx").write_bytes(b"%-10d\n%s<plist/>" % (len(mailbag.ham(1)), mailbag.ham(1)))
    assert read(tmp_path) == [mailbag.ham(1)]


def test_what_is_not_mail_is_skipped_and_counted_by_its_reason(tmp_path, capsys):
    entries = [b"X-IMAP: 1 2\n" + mailbag.ham(2), b"X-Mozilla-Status: 0009\n" + mailbag.ham(3)]
    kept = FROM_LINE + b"X-Mozilla-Status: 0001\n" + mailbag.ham(1)
    files = {
        "Junk": b"".join(FROM_LINE + it + b"\n" for it in entries) + kept,
        "Junk.msf": b'// <!-- <mdb:mork:z v="1.4"/> -->\n< <(a=c)> (81=subject)',
        "cut.gz": gzip.compress(mailbag.ham(4))[:-20],
        "dovecot-uidlist": b"3 V1 N2\n1 :1.host\n",
        "dovecot.index.cache": b"\1\1\x08\0\0\nFrom: a@example.org\n",
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0",
        "nothing": b"",
        "secret": b"CRYPTED\x03\x07\x02\0",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    assert read(tmp_path) == [kept]
    said = capsys.readouterr().err.replace(f"spamd: skipped {tmp_path}/", "").splitlines()
    starts = ["Junk:1 and 1 more: deleted", "Junk.msf: an index", "cut.gz: compressed, but damaged"]
    starts += ["dovecot-uidlist: no mail header", "dovecot.index.cache and 1 more: binary", "nothing: empty"]
    assert all(it.startswith(start) for it, start in zip(said, [*starts, "secret: encrypted"], strict=True))
    with pytest.raises(SpamdError, match=r"nothing could be read: .*logo\.png: binary"):
        read(tmp_path / "logo.png")
    assert read(tmp_path / "dovecot-uidlist") == [
        files["dovecot-uidlist"]
    ]  # A text that is asked for by name.


@pytest.mark.parametrize("save", SAVED)
def test_an_index_may_have_absolute_paths_and_be_saved_in_any_way(tmp_path, save):
    (tmp_path / "a b").write_bytes(SAVED[save](mailbag.ham(1)))
    (tmp_path / "index").write_bytes(SAVED[save](f"ham {tmp_path}/a b\nspam a b\n".encode()))
    with open_corpus(tmp_path / "index") as corpus:
        assert gist(corpus.read(entry.name) for entry in corpus.entries) == gist([mailbag.ham(1)] * 2)


@pytest.mark.parametrize("first_line", [b"", FROM_LINE])
def test_an_mmdf_mailbox_is_split(tmp_path, first_line):
    messages = [first_line + mailbag.ham(n) for n in range(3)]
    (tmp_path / "mmdf").write_bytes(b"".join(b"\1\1\1\1\n%s\1\1\1\1\n" % raw for raw in messages))
    assert read(tmp_path / "mmdf") == messages
