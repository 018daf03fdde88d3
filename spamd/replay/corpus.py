"""Labelled mail in order: a TREC-style index, in a folder or a tar archive, or somebody's own mail."""

import os
import posixpath
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from spamd.errors import SpamdError
from spamd.mail.message import Message
from spamd.mail.paths import Source, find_messages
from spamd.mail.printable import printable
from spamd.mail.saved import as_message, unpacked
from spamd.settings.loading import nearest


class IndexLine(NamedTuple):
    name: str
    spam: bool
    judge: bool = True
    feedback: bool = True


class Corpus(NamedTuple):
    entries: Sequence[IndexLine]
    read: Callable[[str], bytes]
    """The message with an entry's name."""


@contextmanager
def open_corpus(path: Path, index: str = "full") -> Iterator[Corpus]:
    """An index file, or the index of this name in a corpus's folder or archive."""
    if path.is_dir():
        found = [str(file) for pattern in ("index", "*/index", "*/*/index") for file in path.glob(pattern)]
        path = path / "index" if (path / "index").is_file() else Path(_choose(found, index, path))
    elif tarfile.is_tarfile(path) and path.stat().st_size:
        with tempfile.TemporaryFile() as spool:
            yield _from_archive(path, index, spool.fileno())
        return

    def read(name: str) -> bytes:
        return Source(name, os.path.join(folder, name)).read()

    folder = str(path.parent)
    yield Corpus(parse_index(path.read_bytes(), path), read)


def own_mail(ham: Sequence[str], spam: Sequence[str]) -> Corpus:
    """The messages at some paths, in the order in which they were received."""
    labelled = [(it, label) for label, paths in enumerate((ham, spam)) for it in find_messages(paths, False)]
    if not labelled:
        raise SpamdError("there are no messages at the paths given with --ham and --spam")
    labelled.sort(key=lambda pair: _received(Message(pair[0].read())))
    sources = {source.name: source for source, _ in labelled}
    entries = [IndexLine(source.name, bool(label)) for source, label in labelled]
    return Corpus(entries, lambda name: sources[name].read())


def parse_index(data: bytes, where: Path) -> list[IndexLine]:
    """`spam` is judged and given feedback; `Spam` is only judged; `SPAM` is feedback on one judged before."""
    entries = []
    withheld: set[str] = set()
    text = b"".join(unpacked(BytesIO(data))).decode("utf-8-sig", "surrogateescape")
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        label, *rest = line.split(None, 1)
        if label.lower() not in ("spam", "ham") or not rest:
            raise SpamdError(
                f'{where}, line {number}: "{printable(line, 60)}" is not "spam PATH" or "ham PATH"'
            )
        name = rest[0].strip().strip('"')
        late = label.isupper() and name in withheld
        entries.append(IndexLine(name, label.lower() == "spam", judge=not late, feedback=not label.istitle()))
        (withheld.add if label.istitle() else withheld.discard)(name)
    if not entries:
        raise SpamdError(f"{where} lists no messages")
    return entries


def _choose(indexes: list[str], wanted: str, where: Path) -> str:
    if not indexes:
        raise SpamdError(f'{where} holds no file named "index"; for your own mail, use --ham and --spam')
    names = {Path(index).parent.name: index for index in indexes}
    if wanted in names:
        return names[wanted]
    if wanted == "full" and len(indexes) == 1:
        return indexes[0]
    raise SpamdError(f'{where} has no index "{wanted}"{nearest(wanted, names)}')


def _from_archive(path: Path, wanted: str, spool: int) -> Corpus:
    """A compressed archive can only be read in its own order, so its files are copied into one spool."""
    spans: dict[str, tuple[int, int]] = {}
    size = 0
    try:
        with tarfile.open(path) as archive, open(spool, "wb", closefd=False) as out:
            for member in archive:
                if (member.isfile() or member.islnk()) and (file := archive.extractfile(member)):
                    length = out.write(file.read())
                    spans[posixpath.normpath(member.name)] = (length, size)
                    size += length
    except (tarfile.TarError, EOFError) as error:
        raise SpamdError(f"{path} is a damaged archive: {error}") from error
    index = _choose([name for name in spans if posixpath.basename(name) == "index"], wanted, path)

    def read(name: str) -> bytes:
        span = spans.get(posixpath.normpath(posixpath.join(posixpath.dirname(index), name)))
        if span is None:
            raise SpamdError(f"{path} lacks {printable(name)}, which its index lists")
        return as_message(os.pread(spool, *span))

    return Corpus(parse_index(os.pread(spool, *spans[index]), path), read)


def _received(message: Message) -> float:
    """Spam often lies in its Date field, so the receiving server's date comes first."""
    for date in (message.header("received").rpartition(";")[2], message.header("date")):
        try:
            if parsed := parsedate_tz(date):
                return mktime_tz(parsed)
        except ValueError, OverflowError:
            continue
    return 0.0
