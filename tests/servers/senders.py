"""A bank with SPF and an enforcing DMARC policy, and a stranger who forges its mail. Both are on loopback."""

import itertools
import re

from tests import mailbag
from tests.nameserver import txt
from tests.servers.private import DOMAIN

STRANGER, BANK = "127.0.0.2", "127.0.0.3"
ZONE = {
    DOMAIN: [txt("v=spf1 -all")],
    f"_dmarc.{DOMAIN}": [txt("v=DMARC1; p=reject")],
    "bank.test": [txt(f"v=spf1 ip4:{BANK} -all")],
    "_dmarc.bank.test": [txt("v=DMARC1; p=reject")],
}
_serials = itertools.count(9000)


def from_colleague():
    return mailbag.ham(next(_serials), sender=f"b@{DOMAIN}")


def from_bank(body=""):
    text = mailbag.ham(1).decode().partition("\n\n")[2]
    return mailbag.compose(text + body, sender="news@bank.test", serial=next(_serials))


def results(stored):
    """By method, from the message's only Authentication-Results field."""
    [field] = re.findall(r"(?m)^Authentication-Results:(.*(?:\n[ \t].*)*)", stored.decode())
    return dict(re.findall(r";\s*(\w+)=(\w+)", field))
