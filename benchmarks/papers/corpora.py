"""The papers' selections from Reuters-21578 and TREC07p, as word counts. Each is read on first use."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from bs4 import BeautifulSoup, Tag

from spamd.experiments.features import Labels, Matrix, matrix
from spamd.mail.message import Message
from spamd.replay.corpus import open_corpus
from spamd.terms.words import STOP_WORDS, text_of, word_counts

TREC_MESSAGES = 10_000

_SOURCE_BYTES = 100_000


class Article(NamedTuple):
    split: str
    topics: list[str]
    text: str
    has_body: bool


def _article(element: Tag) -> Article:
    text = element.find("text")
    if dateline := text.dateline:
        dateline.decompose()
    topics = [topic.text for topic in element.topics.find_all("d")]
    return Article(element["lewissplit"], topics, text.get_text(" "), text.body is not None)


class Labelled(NamedTuple):
    counts: Matrix
    labels: Labels

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def take(self, indexes: Labels) -> Labelled:
        return Labelled(self.counts[indexes], self.labels[indexes])


class Corpora:
    def __init__(self, reuters: Path, trec: Path) -> None:
        self._reuters, self._trec = reuters, trec

    @cached_property
    def articles(self) -> list[Article]:
        files = sorted(self._reuters.glob("reut2-*.sgm"))
        if not files:
            raise click.ClickException(f"{self._reuters} holds no reut2-*.sgm files")
        soups = (BeautifulSoup(file.read_text("latin-1"), "html.parser") for file in files)
        return [_article(element) for soup in soups for element in soup.find_all("reuters")]

    @cached_property
    def reuters(self) -> Labelled:
        return self._single_topic(STOP_WORDS)

    @cached_property
    def reuters_with_stop_words(self) -> Labelled:
        return self._single_topic(frozenset())

    @cached_property
    def messages(self) -> list[tuple[bytes, bool]]:
        with open_corpus(self._trec) as corpus:
            return [(corpus.read(entry.name), entry.spam) for entry in corpus.entries[:TREC_MESSAGES]]

    @cached_property
    def trec(self) -> Labelled:
        counts = matrix([word_counts(text_of(Message(raw))) for raw, _ in self.messages])
        return Labelled(counts, np.array([spam for _, spam in self.messages], dtype=np.intp))

    @cached_property
    def trec_source(self) -> Labelled:
        """The words of the undecoded messages, with their headers and markup."""
        counts = matrix([word_counts(raw[:_SOURCE_BYTES].decode("latin-1")) for raw, _ in self.messages])
        return Labelled(counts, self.trec.labels)

    def _single_topic(self, stop_words: frozenset[str]) -> Labelled:
        chosen = [article for article in self.articles if len(article.topics) == 1 and article.has_body]
        _, labels = np.unique([article.topics[0] for article in chosen], return_inverse=True)
        return Labelled(matrix([word_counts(it.text, stop_words=stop_words) for it in chosen]), labels)
