"""Mail that comes in campaigns: copies of one text, each with its own sender and greeting."""

import random
import string

from spamd.mail.message import Message
from spamd.terms import channels
from spamd.terms.likeness import sketch
from spamd.terms.sources import read_sources
from tests import mailbag


def copy_of(campaign, n, **fields):
    chance = random.Random(f"campaign {campaign}")
    text = " ".join("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(150))
    usual = {
        "subject": f"Offer {campaign}",
        "sender": f"desk{n}@{text[:6]}.example.net",
        "serial": 1000 * campaign + n,
    }
    return mailbag.compose(f"Dear customer {n},\n\n{text}", **usual | fields)


def sketched(raw):
    return sketch(channels.extract(read_sources(Message(raw))))
