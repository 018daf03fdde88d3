"""Spam, each with good mail that has much in common with it."""

from typing import NamedTuple

from tests import mailbag

FOOTER = """
Harrow & Finch Limited is registered in England and Wales under number 04417702, with its registered office
at 18 Tanner's Yard, Leeds. This message and any attachments are confidential, may be legally privileged, and
are intended solely for the addressee. If it has reached you in error, please notify the sender immediately
and erase it from your system; any disclosure, copying or distribution is prohibited and may be unlawful.
Opinions expressed are those of the author, and do not necessarily represent those of the company, which
accepts no liability for any loss or damage arising from reliance upon them. Although reasonable precautions
have been taken against malicious software, the recipient is responsible for checking attachments. We monitor
correspondence as permitted by law, and process personal data in accordance with our privacy notice, which is
available on request. No contract may be concluded on our behalf by electronic mail. Please consider the
environment before printing."""
SCAM = """Dear colleague,
Our records show that your mailbox has exceeded its storage allowance, and that eleven incoming messages are
being held. To release them you must revalidate your credentials within twenty-four hours, failing which the
mailbox will be closed permanently. Follow the secure link below and enter your current password.
http://mailbox-revalidation.example.net/login
Thank you for your cooperation. The Helpdesk Administrator"""
TEMPLATE = """Thank you for shopping with Larch & Linen. {}
You can follow your order, change its delivery address or arrange a return in your account: {}
Orders placed before noon leave our warehouse on the same day. Returns are free for thirty days, and refunds
go back to the card that you paid with. Questions? Our customer service answers from Monday to Saturday.
Larch & Linen, 4 Weavers' Court, Norwich. You receive this message because you have an account with us."""
_NOTICE = """This is the mail system at host {host}.

We regret that your message could not be handed over to one or more of its recipients. It is attached below.
For further assistance, please write to the postmaster, and include this report if you do. You may remove your
own text from the returned message.

<{address}>: the remote host said: 550 5.1.1 Recipient address rejected: no such user in the local table"""
_PDF = "JVBERi0xLjQKJcfsj6IKMSAwIG9iago8PC9UeXBlL0NhdGFsb2c+PgplbmRvYmoK"


class Lookalikes(NamedTuple):
    spam: bytes
    ham: bytes
    earlier: list[bytes]
    """Good mail of the same kind, from other senders."""


def sent(body, subject, sender, serial, kind=None, host=None, **fields):
    host = host or "out." + sender.rpartition("@")[2].rstrip(">")
    headers = [
        f"Received: from {host} ({host} [198.51.{len(host)}.{serial % 250}])\n"
        f"\tby mx.t.test (Postfix) with ESMTPS id {serial * 7919:X}",
        "MIME-Version: 1.0",
        f"Content-Type: {kind or 'text/plain; charset=utf-8'}",
    ]
    return mailbag.compose(body, subject, sender, serial=serial, headers=headers, **fields)


def _parts(*parts):
    return "".join(f"--part\nContent-Type: {kind}\n\n{body}\n" for kind, body in parts) + "--part--"


def _talk(n):
    return " ".join(mailbag.ham(n).decode().partition("\n\n")[2].splitlines()[2:4])


def footer():
    advert = (
        "Our winter clearance has begun: forty percent off every office chair, this week only. Order now!"
    )

    def note(n):
        return sent(f"{_talk(n)}\n{FOOTER}", _talk(n)[:30], f"staff{n}@harrowfinch.example", 100 + n)

    spam = sent(f"{advert}\n{FOOTER}", "Winter clearance", "offers@harrowfinch.example", 1)
    return Lookalikes(spam, note(0), [note(n) for n in (1, 2, 3)])


def _warning(quotation, subject, kind=None, before=""):
    text = "Several of us got the message below this morning. It is not from our team, so please delete it."
    spam = sent(SCAM, "Mailbox storage exceeded", "helpdesk@mailbox-revalidation.example.net", 2)
    return Lookalikes(spam, sent(f"{before}{text}\n\n{quotation}", subject, "greta@example.org", 3, kind), [])


def quoted():
    return _warning("".join(f"> {line}\n" for line in SCAM.splitlines()), "Beware of this one")


def forwarded():
    header = "---------- Forwarded message ---------\nFrom: helpdesk@mailbox-revalidation.example.net\n\n"
    return _warning(header + SCAM, "Fwd: Mailbox storage exceeded")


def quoted_in_html():
    line = "Am 4. Januar schrieb Helpdesk &lt;helpdesk@mailbox-revalidation.example.net&gt;:"
    return _warning(f"<div>{line}</div><blockquote>{SCAM}</blockquote>", "Vorsicht", "text/html")


def attached():
    part = _parts(("message/rfc822", quoted().spam.decode()))
    return _warning(part, "Fwd: Mailbox storage exceeded", "multipart/mixed; boundary=part", "--part\n\n")


def invoice():
    def bill(sender, serial):
        pdf = f'application/pdf; name="invoice-{serial}.pdf"\nContent-Transfer-Encoding: base64', _PDF
        return sent(_parts(pdf), "Invoice", sender, serial, "multipart/mixed; boundary=part")

    earlier = [bill(f"accounts@supplier{n}.example", 200 + n) for n in range(3)]
    return Lookalikes(bill("billing@qx-payments.example.net", 4), bill("office@joinery.example", 5), earlier)


def bounce():
    def report(host, address, returned, serial):
        status = (
            f"Reporting-MTA: dns; {host}\n\nFinal-Recipient: rfc822; {address}\nAction: failed\nStatus: 5.1.1"
        )
        body = _parts(
            ("text/plain", _NOTICE.format(host=host, address=address)),
            ("message/delivery-status", status),
            ("message/rfc822", returned.decode()),
        )
        kind = "multipart/report; report-type=delivery-status; boundary=part"
        return sent(body, "Undelivered Mail Returned to Sender", f"MAILER-DAEMON@{host}", serial, kind, host)

    real = [report(f"mx.firm{n}.example", f"lee@firm{n}.example", mailbag.ham(n), 300 + n) for n in range(4)]
    return Lookalikes(
        report("relay.far.example.net", "kim@far.example.net", mailbag.spam(1), 6), real[0], real[1:]
    )


def invitation():
    def invite(summary, description, sender, serial):
        event = (
            "BEGIN:VCALENDAR\nPRODID:-//Example//Diary//EN\nVERSION:2.0\nMETHOD:REQUEST\nBEGIN:VEVENT\n"
            f"DTSTART:20270112T100000Z\nUID:{serial}@calendar.example\nORGANIZER:mailto:{sender}\n"
            f"SUMMARY:{summary}\nDESCRIPTION:{description}\nSTATUS:CONFIRMED\nEND:VEVENT\nEND:VCALENDAR"
        )
        text = (
            f"{summary}\nTuesday 12 January, 10:00 to 11:00\n{description}\nOrganiser: {sender}\n"
            "Will you attend? Yes, no or maybe. You receive this invitation because you are on the guest "
            "list of the event. Forwarding it lets anybody answer in your name."
        )
        body = _parts(("text/plain", text), ("text/calendar; method=REQUEST", event))
        return sent(body, f"Invitation: {summary}", sender, serial, "multipart/alternative; boundary=part")

    real = [invite(_talk(n)[:25], _talk(n), f"host{n}@partner{n}.example", 400 + n) for n in range(4)]
    prize = "Your bitcoin payout of 4,870 dollars is waiting. Withdraw it at http://payout.example.net today."
    return Lookalikes(invite("Withdraw your payout", prize, "win@payout.example.net", 7), real[0], real[1:])


def shop(n, host=None, link="https://larchlinen.example/account", sender="orders@larchlinen.example"):
    news = f"Order {5100 + 37 * n} has been packed, and should reach you on the {n + 4}th."
    return sent(TEMPLATE.format(news, link), f"Your order {5100 + 37 * n}", sender, 500 + n, host=host)


def forgery(n):
    return shop(n, f"vps{n}.cheap-host{n}.example", f"http://larchlinen.account-check{n}.example.net/login")


KINDS = footer, quoted, forwarded, quoted_in_html, attached, invoice, bounce, invitation
