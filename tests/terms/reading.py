"""The sources and the terms of one message."""

from spamd.mail.message import Message
from spamd.mail.stages import by_stages
from spamd.terms import channels
from spamd.terms.sources import read_sources


def sources_of(raw):
    return by_stages([read_sources(Message(raw))])[0]


def terms_of(raw):
    return by_stages([channels.extract(sources_of(raw))])[0]
