"""Checking a delivery: all lookups at once, under one deadline."""

import asyncio
import re
from collections.abc import Collection, Sequence

from spamd.plugin import Dns, Message, Origin, Perimeter
from spamd_plugins.authentication.dkim import Signatures
from spamd_plugins.authentication.dmarc import check_dmarc, policy_names
from spamd_plugins.authentication.results import Result
from spamd_plugins.authentication.spf import check_spf
from spamd_plugins.resolver import Lookups, Resolver, UnansweredError

_SRS = re.compile(r"srs0[=+-][^=]++=[^=]++=([^=@]++)=([^@]++)@", re.IGNORECASE)
_INLINE_BYTES = 256 * 1024
"""A larger message is hashed in a thread, so that it holds up no other's lookups."""
_INLINE_HEADER_BYTES = 16 * 1024


class Verifier:
    def __init__(self, dns: Dns, perimeter: Perimeter, hosts: Collection[str]) -> None:
        self._resolver = Resolver.shared(dns)
        self._perimeter = perimeter
        self._hosts = hosts

    async def verify(self, message: Message, authors: Sequence[str]) -> tuple[Origin, list[Result]]:
        lookups, is_large = self._resolver.lookups(), len(message.raw) > _INLINE_BYTES
        if is_large or message.body_start > _INLINE_HEADER_BYTES:
            await asyncio.sleep(0)  # This may take a while, so it leaves the caller's thread.
        signatures = Signatures(message, authors)
        questions = [*signatures.keys, *(name for author in authors for name in policy_names(author))]
        if lookups.unknown(questions):
            await asyncio.sleep(0)
            (origin, results), _ = await asyncio.gather(
                self._check_client(message, lookups), lookups.fetch(*questions)
            )
        else:
            origin, results = await self._check_client(message, lookups)
        if is_large:
            results += await asyncio.to_thread(signatures.verify, lookups)
        else:
            results += signatures.verify(lookups)
        return origin, results + [it for author in authors if (it := check_dmarc(author, results, lookups))]

    async def _check_client(self, message: Message, lookups: Lookups) -> tuple[Origin, list[Result]]:
        origin = self._perimeter.origin(message, self._hosts)
        try:
            for hop in origin.unconfirmed:
                kind = "AAAA" if ":" in hop.client else "A"
                if not hop.is_private and hop.client not in await lookups.get(hop.helo, kind):
                    origin = self._perimeter.origin(message)
                    break
        except UnansweredError:
            return self._perimeter.origin(message), []
        border = origin.border
        if origin.ours or not (border and border.client) or origin.mail_from is None:
            return origin, []
        result = await check_spf(border.client, origin.mail_from, border.helo, lookups)
        # Postfix with postsrsd rewrites the sender even of mail that stays here.
        if result.outcome != "pass" and (rewritten := _SRS.match(origin.mail_from)):
            original = await check_spf(border.client, f"{rewritten[2]}@{rewritten[1]}", border.helo, lookups)
            result = original if original.outcome in ("pass", "temperror") else result
        return origin, [] if border.hides_sender and result.outcome != "pass" else [result]
