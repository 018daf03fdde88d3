"""The envelope: what a way in knows of a delivery besides the message (RFC 5321 2.3.1)."""

from msgspec import Struct


class Envelope(Struct, frozen=True):
    """What the way in was not told is empty. All but `way` is the client's text, so treat it as mail."""

    way: str
    """The way in, such as smtp, lmtp, milter, spamc, web, maildir or filter."""
    client: str = ""
    """The IP address of the host that gave the message to the mail server."""
    helo: str = ""
    mail_from: str | None = None
    """Without its brackets. Empty for a bounce, and None if it is not known."""
    recipients: tuple[str, ...] = ()
    login: str = ""
    """The name under which the client authenticated."""
    queue_id: str = ""


class Findings(Struct, frozen=True):
    """What checks found out about one delivery."""

    facts: tuple[str, ...] = ()
    """These are kept with the verdict, and are the message's `findings` whenever it is read again."""
    add: tuple[tuple[str, str], ...] = ()
    """Header fields to put on top. A value may be folded, with a line feed and a tab."""
    drop: tuple[tuple[str, int], ...] = ()
    """Incoming header fields to remove: a name, and which field of that name, counting from 1."""


class Proof(Struct, frozen=True):
    """What is known of who sent a message. Domains are as the DNS spells them."""

    domain: str = ""
    """The domain of the From address, if the message is proven to come from there."""
    signers: tuple[str, ...] = ()
    """The domains whose DKIM signatures passed."""
    spf: str = ""
    """The result for the envelope's sender, such as pass or softfail. Empty if it is not known."""
    spf_domain: str = ""
    dkim: str = ""
    """pass if any signature passed, or else the first one's result, or none. Empty if it is not known."""
    dmarc: str = ""
    ours: bool = False
    """It came from a login, or from one of the site's own hosts."""
    client: str = ""
    """The address of the outside host that sent it, if that is known."""
