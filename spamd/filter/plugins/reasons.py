"""What the bundled plugins' reasons mean, for those who look into a verdict."""

MEANINGS = {
    "GTUBE": "It holds the GTUBE test string.",
    "BLOCK_LIST": "The sender is on a block list.",
    "ALLOW_LIST": "The sender is on an allow list.",
    "ALLOW_UNPROVEN": "An allow entry did not apply: neither SPF nor DKIM proved the sender, or the DNS "
    "did not answer. If the message is genuine, allow the sender by its route.",
    "ALLOW_OTHER_ROUTE": "An allow entry did not apply: the sender was not proven, and it came by another "
    "route than the entry names.",
    "ALLOW_NO_AUTHENTICATION": "An allow entry did not apply: [plugins.authentication] is off, so no sender "
    "is proven. Turn on `verify` there, or allow the sender by its route.",
    "ALLOW_SHARED_VERDICT": "A user's allow entry did not apply: one verdict had to serve several "
    "recipients. An entry for the whole site would.",
    "DMARC_FAIL": "It failed DMARC, and the From domain asks for such mail to be junked or refused.",
    "FORGED_OWN_DOMAIN": "It came from outside with one of the site's own domains in From, and no proof.",
    "KNOWN_FORWARDER": "It failed authentication, but came through a list or forwarder that the user reads "
    "or the site trusts.",
    "FROM_LOOK_ALIKE": "The From domain imitates a protected one.",
    "FROM_ONE_LETTER_OFF": "The sender's domain differs from one of yours by a letter.",
    "PROTECTED_NAME": "An outside address uses a protected display name.",
    "OWN_ADDRESS_AS_NAME": "An outside address shows one of the site's addresses as its name.",
    "CLIENT_LISTED": "The host that sent it is on a DNS blocklist.",
    "DOMAIN_LISTED": "Its sender or a link is in a domain on a DNS blocklist.",
    "REPLY_TO_OWN_MAIL": "It answers a message that the user sent.",
    "CORRESPONDENT": "The user has written to this sender, who is proven.",
    "LINK_LOOK_ALIKE": "A link leads to a domain that imitates another.",
    "LINK_RAW_ADDRESS": "A link leads to an IP address.",
    "LINK_MISMATCH": "A link shows one domain and leads to another.",
    "ATTACHMENT_EXECUTABLE": "A program or a script is attached.",
    "ATTACHMENT_DISGUISED": "An attachment is named to look like a document, and is none.",
}
