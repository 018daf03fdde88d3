"""Mail that comes in campaigns: copies of one text, each with its own sender and greeting."""

import random
import string

from spamd.terms.likeness import sketch
from tests import mailbag
from tests.terms.reading import terms_of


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
    return sketch(terms_of(raw))
