"""DNS lookups for the plugins that ask for them: cached, and shared by the messages that wait for one name.

Any thread may read the cache. Queries are made, and the cache is filled, only on the plugins' event loop.
"""

import asyncio
import re
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.nameserver
import dns.rdatatype
import dns.resolver

from spamd.plugin import Dns, domains, troubles

_CACHE_BYTES = 4_000_000
_ENTRY_BYTES = 400
"""What an answer takes in memory besides its text."""
_MOST_PENDING = 256
"""Each holds a socket."""
_MOST_RECORDS = 100
_MOST_BYTES = 8192
"""Of the TXT records of one name that are of any use to us."""
_LONGEST_TTL, _NEGATIVE_TTL, _FAILURE_TTL = 3600.0, 300.0, 2.0
_PROBE_SECONDS = 5.0
_FAILING_DOMAINS = 5
"""If lookups fail under so many domains in a row, it is not the senders' fault."""
_EDNS_BYTES = 1232
_OF_USE = re.compile(rb"(?:^|;)\s*+[vp]\s*+=", re.IGNORECASE)

Question = tuple[str, str]
"""A name and a type."""
Records = tuple[Any, ...]
"""Bytes for TXT, a preference and a name for MX, and otherwise text."""

_resolvers: weakref.WeakValueDictionary[Dns, Resolver] = weakref.WeakValueDictionary()


class UnansweredError(Exception):
    """The DNS failed or was too slow. That says nothing of the sender."""


class Resolver:
    def __init__(self, settings: Dns) -> None:
        self.settings = settings
        self._cache: OrderedDict[Question, tuple[float, Records | None]] = OrderedDict()
        self._cached_bytes = 0
        self._failing: set[str] = set()
        self._pending: dict[Question, asyncio.Task[Records | None]] = {}
        self._probe: asyncio.Task[None] | None = None

    @classmethod
    def shared(cls, settings: Dns) -> Resolver:
        """Plugins share one cache, which outlasts a reload."""
        return _resolvers.setdefault(settings, cls(settings))

    def lookups(self) -> Lookups:
        return Lookups(self, time.monotonic() + self.settings.seconds)

    def cached(self, question: Question) -> Records | None:
        """Raises KeyError if it must be asked. None is a recent failure."""
        expiry, records = self._cache[question]
        if expiry < time.monotonic():
            raise KeyError(question)
        self._cache.move_to_end(question)
        return records

    async def ask(self, question: Question, seconds: float) -> Records | None:
        """None if there is no answer in time. The query goes on, for the sake of the next message."""
        if question not in self._pending:
            if len(self._pending) >= _MOST_PENDING or seconds <= 0:
                return None
            self._pending[question] = asyncio.create_task(self._fetch(question))
        task = self._pending[question]
        await asyncio.wait([task], timeout=max(seconds, 0))
        records = task.result() if task.done() else None
        if records is None and (self._probe is None or self._probe.done()):
            self._probe = asyncio.create_task(_watch(weakref.ref(self)))
        return records

    async def trouble(self) -> str:
        """Why the resolver itself is of no use, or "". Every working one knows the root's servers."""
        seconds = self.settings.seconds / 2  # Most SPF records take two lookups, one after the other.
        try:
            await self._query(".", "NS", seconds)
            how = "fails for every domain" if len(self._failing) >= _FAILING_DOMAINS else ""
        except dns.exception.Timeout:
            how = f"gives no answer in {seconds:g} s"
        except dns.exception.DNSException, OSError:
            how = "fails or refuses our queries"
        servers = ", ".join(self.settings.servers) or "the system's"
        return how and f"The DNS resolver ({servers}) {how}, so senders cannot be checked."

    async def _fetch(self, question: Question) -> Records | None:
        records: Records | None
        try:
            records, ttl = await self._query(*question, 2 * self.settings.seconds)
        except dns.exception.DNSException, OSError:
            records, ttl = None, _FAILURE_TTL
        finally:
            del self._pending[question]
        if records is not None:
            self._failing.clear()
        elif len(self._failing) < _FAILING_DOMAINS:
            self._failing.add(domains.registered(question[0]))
        self._remember(question, records, ttl)
        return records

    def _remember(self, question: Question, records: Records | None, ttl: float) -> None:
        if question in self._cache:
            self._cached_bytes -= _size(self._cache.pop(question)[1])
        self._cache[question] = time.monotonic() + ttl, records
        self._cached_bytes += _size(records)
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= _size(self._cache.popitem(last=False)[1][1])

    async def _query(self, name: str, kind: str, seconds: float) -> tuple[Records, float]:
        """The records, and for how long they hold."""
        try:
            # Label by label, so that no character in a sender's name has a meaning of its own.
            absolute = dns.name.Name([*(name.encode().split(b".") if name != "." else ()), b""])
        except dns.exception.DNSException, UnicodeError:
            return (), _NEGATIVE_TTL
        try:
            answer = await self._client.resolve(absolute, kind, raise_on_no_answer=False, lifetime=seconds)
        except dns.resolver.NXDOMAIN as absent:
            return (), min(absent.kwargs["responses"][absolute].resolve_chaining().minimum_ttl, _NEGATIVE_TTL)
        records = [_plain(record) for record in answer.rrset or ()]
        if kind == "TXT":
            records = _of_use(records)
        longest = _LONGEST_TTL if records else _NEGATIVE_TTL
        return tuple(records[:_MOST_RECORDS]), min(answer.chaining_result.minimum_ttl, longest)

    @cached_property
    def _client(self) -> dns.asyncresolver.Resolver:
        client = dns.asyncresolver.Resolver(configure=not self.settings.servers)
        if self.settings.servers:
            client.nameservers = [dns.nameserver.Do53Nameserver(*it) for it in self.settings.addresses()]
        # Each server gets its turn before the deadline.
        client.timeout = self.settings.seconds / len(client.nameservers)
        client.use_edns(0, payload=_EDNS_BYTES)
        return client


class Lookups:
    """Those of one message. They have one deadline, and a question asked again has the same answer."""

    def __init__(self, resolver: Resolver, deadline: float) -> None:
        self._resolver = resolver
        self._deadline = deadline
        self._answers: dict[Question, Records | None] = {}

    def known(self, name: str, kind: str) -> Records:
        """Raises KeyError if that needs a query, and UnansweredError if one has failed."""
        question = name.lower(), kind
        if question not in self._answers:
            self._answers[question] = self._resolver.cached(question)
        if (records := self._answers[question]) is None:
            raise UnansweredError(name)
        return records

    async def get(self, name: str, kind: str) -> Records:
        await self.fetch((name, kind))
        return self.known(name, kind)

    def unknown(self, questions: Iterable[Question]) -> list[Question]:
        """Those that need a query."""
        unknown = []
        for name, kind in questions:
            try:
                self.known(name, kind)
            except KeyError:
                unknown.append((name.lower(), kind))
            except UnansweredError:
                pass
        return unknown

    async def fetch(self, *questions: Question) -> None:
        """Ask all of these at once, so that each is `known`."""
        if unknown := self.unknown(questions):
            await asyncio.sleep(0)  # An eager check moves to the plugins' loop here.
            left = self._deadline - time.monotonic()
            answers = await asyncio.gather(*(self._resolver.ask(question, left) for question in unknown))
            self._answers.update(zip(unknown, answers, strict=True))


async def _watch(reference: weakref.ref[Resolver]) -> None:
    """After a failed lookup, report whether the resolver is to blame, until it is mended or out of use."""
    while (resolver := reference()) and (trouble := await resolver.trouble()):
        troubles.report("dns", trouble)
        del resolver
        await asyncio.sleep(_PROBE_SECONDS)
    troubles.report("dns", "")


def _size(records: Records | None) -> int:
    return _ENTRY_BYTES + len(repr(records))


def _plain(record: Any) -> Any:
    if record.rdtype == dns.rdatatype.TXT:
        return b"".join(record.strings)
    if record.rdtype == dns.rdatatype.MX:
        return record.preference, record.exchange.to_text(omit_final_dot=True)
    return record.to_text().removesuffix(".")


def _of_use(texts: list[bytes]) -> list[bytes]:
    """SPF, DKIM and DMARC records. A large domain also has dozens of tokens for other services."""
    kept, room = [], _MOST_BYTES
    for text in texts:
        if len(text) <= room and _OF_USE.search(text):
            kept.append(text)
            room -= len(text)
    return kept
