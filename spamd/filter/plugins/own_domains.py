"""The site's own domains, worked out from what it already knows."""

import os
from contextlib import suppress
from functools import cached_property, lru_cache

from spamd.mail.domains import DomainSet, canonical, domain_of, registered
from spamd.mail.message import Message
from spamd.settings.root import Settings
from spamd.terms.origin import is_free_mail

_MOST_RECIPIENTS = 20


class OwnDomains:
    """Those in the settings and in the tree. Where there are none, those that a message was delivered to."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        templates = (settings.mail_template, *(entry.login for entry in settings.imap))
        self._users_have_domains = any("{domain}" in template for template in templates)
        self._with = lru_cache(maxsize=64)(lambda more: DomainSet(self.known | self._of_hosts() | more))
        self._with_addresses = lru_cache(maxsize=256)(self._for)

    @cached_property
    def known(self) -> frozenset[str]:
        names = list(self._settings.site.domains)
        above, found, _ = self._settings.mail_template.partition("{domain}")
        if found and above.endswith("/") and "{" not in above:
            with suppress(OSError), os.scandir(above) as entries:
                names += [it.name for it in entries if _can_be_own(it.name) and it.is_dir()]
        return frozenset(canonical(name.strip()) for name in names)

    def _of_hosts(self) -> set[str]:
        """The servers whose results are trusted are the site's own, unless its mail is at a provider."""
        hosts = (
            () if self._settings.imap else self._settings.plugins.get("authentication", {}).get("hosts", ())
        )
        return set(filter(_can_be_own, (registered(host.strip()) for host in hosts)))

    def __call__(self, message: Message, user: str | None) -> DomainSet:
        users = (user,) if user and self._users_have_domains else ()
        recipients = message.envelope.recipients if message.envelope and not self.known else ()
        return self._with_addresses(users + recipients[:_MOST_RECIPIENTS])

    def _for(self, addresses: tuple[str, ...]) -> DomainSet:
        return self._with(frozenset(filter(_can_be_own, map(domain_of, addresses))) - self.known)


def _can_be_own(domain: str) -> bool:
    return "." in domain[1:] and not is_free_mail(domain)
