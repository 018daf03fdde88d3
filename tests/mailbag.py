"""Mail written for the tests: seeded, so that a failure can be repeated."""

import random
from email.utils import formatdate

_HAM_SENTENCES = """
The minutes of the planning meeting are in the shared folder.
Could you review the patch for the scheduler before Thursday?
I moved our lunch to half past twelve, at the usual place.
The nightly build failed again on the integration step.
Grandmother arrives on Saturday and would like to see the garden.
Here is the draft of the quarterly report, with my comments in the margin.
We agreed to postpone the migration until the backups are verified.
Thanks for the photographs from the walk along the river.
The library has the two books that you asked me to reserve.
Please bring the projector cable to the seminar room.
My train is delayed, so start the discussion without me.
The choir rehearses in the small hall this week.
I have rewritten the second chapter and shortened the introduction.
The plumber can come on Monday morning if somebody is at home.
Our measurements differ by three percent, probably because of the thermometer.
Let me know which of the proposed dates suits your team.
""".strip().splitlines()
_SPAM_SENTENCES = """
Congratulations, you have been selected to receive a cash prize!
Buy cheap pills online with no prescription needed.
Claim your exclusive casino bonus before midnight tonight!
Luxury replica watches at ninety percent discount, limited stock.
Earn thousands of dollars a week from home, guaranteed.
Your account will be suspended unless you verify your password now.
Lose weight fast with this miracle formula that doctors hate.
Hot singles in your area are waiting to meet you.
Invest in this coin today and triple your money by Friday!
You are pre-approved for an instant loan with no credit check.
I am a barrister and need your help to transfer an inheritance of millions.
Act now, this incredible free offer expires in one hour!
""".strip().splitlines()
_PEOPLE = ("ada", "bruno", "chiara", "dmitri", "eszter", "farid", "greta", "hiro")


def compose(body, subject="A note", sender="ada@example.org", to="a@t.test", serial=0, headers=()):
    """A plain message with LF line ends. `serial` gives it its own Message-ID and Date."""
    lines = [
        *headers,
        f"From: {sender}",
        f"To: {to}",
        f"Subject: {subject}",
        f"Date: {formatdate(1_790_000_000 + serial * 61)}",
        f"Message-ID: <{serial}.{random.Random(serial).getrandbits(40):x}@{sender.partition('@')[2]}>",
    ]
    return ("\n".join(lines) + "\n\n" + body + "\n").encode()


def ham(n, **fields):
    """The nth of an endless run of different good messages."""
    chance = random.Random(f"ham {n}")
    sentences = chance.sample(_HAM_SENTENCES, 4)
    person = chance.choice(_PEOPLE)
    usual = {"subject": sentences[0][:40].strip(), "sender": f"{person}@example.org", "serial": 2 * n}
    return compose("Hello,\n\n" + "\n".join(sentences) + f"\n\n{person.title()} (note {n})", **usual | fields)


def spam(n, **fields):
    """The nth of an endless run of different spam."""
    chance = random.Random(f"spam {n}")
    sentences = chance.sample(_SPAM_SENTENCES, 4)
    domain = f"deals{chance.randrange(1000)}.example.net"
    usual = {"subject": sentences[0][:40].strip(), "sender": f"offer{n}@{domain}", "serial": 2 * n + 1}
    return compose("\n".join(sentences) + f"\n\nClick http://{domain}/win?id={n}", **usual | fields)
