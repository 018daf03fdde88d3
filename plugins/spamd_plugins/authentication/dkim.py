"""DKIM (RFC 6376) and ARC (RFC 8617), by dkimpy and cryptography.

Several of dkimpy's patterns take quadratic time, so it is given only signatures of a sane size, and the
fields that they name. For the same reason it is not given the body.
"""

import base64
import logging
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import dkim
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from dkim.canonicalization import CanonicalizationPolicy, InvalidCanonicalizationPolicyError
from dkim.util import InvalidTagValueList, parse_tag_value

from spamd.plugin import Message, domains
from spamd_plugins.authentication.body import Body
from spamd_plugins.authentication.results import Result, read
from spamd_plugins.resolver import Lookups, Question, UnansweredError

_MOST_SIGNATURES = 5
_MOST_SEALS = 8
_MOST_FIELDS = 300
_LISTED_BYTES = 64 * 1024
"""`Message.first` has all the names in a header up to this size."""
_MOST_HEADER_BYTES = 256 * 1024
_MOST_SIGNATURE_BYTES = 4096
_KEY_BITS = range(1024, 8193)
_RSA_HASHES = {b"rsa-sha256": SHA256(), b"rsa-sha1": SHA1()}
_SIGNATURES = (b"dkim-signature", b"arc-message-signature", b"arc-seal")
_FIELD = re.compile(rb"^([!-9;-~]++)([ \t]*+):(.*+(?>\n[ \t].*+)*+)", re.MULTILINE)
_SIGNATURE_DATA = re.compile(rb"(;\s*+b\s*+=)[^;]*+")
_LONG_SPACE = re.compile(rb"\s{80}")
_MALFORMED = (
    *(dkim.DKIMException, InvalidTagValueList, InvalidCanonicalizationPolicyError, UnsupportedAlgorithm),
    *(ValueError, LookupError, TypeError, AssertionError),
)
"""The libraries raise all of these on a malformed signature or key."""

_quiet = logging.Logger("dkimpy", logging.CRITICAL)


class Signature(NamedTuple):
    name: bytes
    value: bytes
    tags: dict[bytes, bytes]
    """Empty if it cannot be read."""

    @property
    def domain(self) -> str:
        return domains.canonical(self.tags.get(b"d", b"").decode(errors="replace"))

    @property
    def signed(self) -> list[bytes]:
        return [name.strip().lower() for name in self.tags.get(b"h", b"").split(b":")]


class Signatures:
    """Those of one message. Look up their `keys`, and then `verify` them."""

    def __init__(self, message: Message, authors: Collection[str]) -> None:
        self._message = message
        self._fields = []
        if message.body_start > _LISTED_BYTES or any(name in message.first for name in _SIGNATURES):
            header = message.raw[: min(message.body_start, _MOST_HEADER_BYTES)].replace(b"\r\n", b"\n")
            self._fields = [(name.lower(), name + gap, value) for name, gap, value in _FIELD.findall(header)]
        found: dict[bytes, list[Signature]] = {name: [] for name in _SIGNATURES}
        for name, written, value in [it for it in self._fields if it[0] in found][:_MOST_FIELDS]:
            found[name].append(Signature(written, _line(value), _tags(value)))
        own, messages, self._seals = found.values()
        # The author's come first, so that a crowd of others cannot push them out.
        registered = set(map(domains.registered, authors))
        self._dkim = sorted(own, key=lambda it: domains.registered(it.domain) not in registered)[
            :_MOST_SIGNATURES
        ]
        self._arc = messages + self._seals
        self._is_sane = len(self._arc) <= 2 * _MOST_SEALS and all(it.tags for it in self._arc)
        self._body = Body(message)

    @property
    def keys(self) -> list[Question]:
        signatures = self._dkim + (self._arc if self._is_sane else [])
        return [(_key_name(it.tags), "TXT") for it in signatures if it.tags]

    def verify(self, lookups: Lookups) -> list[Result]:
        results = [Result("dkim", self._verify(it, lookups), it.domain) for it in self._dkim]
        return (results or [Result("dkim", "none")]) + ([self._verify_chain(lookups)] if self._arc else [])

    def _verify(self, signature: Signature, lookups: Lookups) -> str:
        if b"from" not in signature.signed:
            return "permerror"
        verifier = self._prepared(_Dkim(logger=_quiet), signature.signed, lookups)
        try:
            dkim.validate_signature_fields(signature.tags)
            if not verifier.verify_sig(signature.tags, signature.signed, signature[:2], None):
                return "fail"
        except UnansweredError:
            return "temperror"
        except _MALFORMED:
            return "permerror"
        # Anyone can add to a body of which only the start is signed.
        return "pass" if self._body.hashed(signature.tags).is_whole else "policy"

    def _verify_chain(self, lookups: Lookups) -> Result:
        if not self._is_sane:
            return Result("arc", "fail")
        names = [*dkim.ARC.ARC_HEADERS, *(name for it in self._arc for name in it.signed)]
        try:
            outcome, sets, _ = self._prepared(_Arc(logger=_quiet), names, lookups).verify()
        except UnansweredError:
            return Result("arc", "temperror")
        except _MALFORMED:
            return Result("arc", "fail")
        if outcome != dkim.CV_Pass:
            return Result("arc", "fail")
        seen = {it.outcome for one in sets for it in read(one["aar-value"]) if it.method == "dmarc"}
        sealer = domains.canonical(sets[0]["as-domain"].decode(errors="replace"))
        return Result("arc", "pass", sealer, "fail" if seen == {"fail"} else "")

    def _prepared(self, verifier: Any, names: list[bytes], lookups: Lookups) -> Any:
        wanted = {b"from", *names[:_MOST_FIELDS]}
        fields = [(written, _line(value)) for name, written, value in self._fields if name in wanted]
        if len(fields) > _MOST_FIELDS:
            fields = []  # So no signature passes. To leave some out could let one pass that should not.
        verifier.headers, verifier.body, verifier.lookups = fields, self._body, lookups
        return verifier


class _Verifier(dkim.DomainSigner):  # type: ignore[misc]
    body: Body
    lookups: Lookups

    def verify_sig(self, tags: dict[bytes, bytes], names: list[bytes], field: Any, _: object) -> bool:
        key = _key(self.lookups.known(_key_name(tags), "TXT"))
        form = CanonicalizationPolicy.from_c_value(tags.get(b"c"))
        hasher = dkim.HASH_ALGORITHMS[tags[b"a"]]()
        # One more From than was signed, so that one added later breaks the signature (section 8.15).
        names = [*names, b"from"] if b"from" in names else names
        wanted = set(names)
        fields = form.canonicalize_headers([it for it in self.headers if it[0].lower().rstrip() in wanted])
        # dkimpy would remove the signature itself too, but takes longer for that than RSA does.
        unsigned = field[0], _SIGNATURE_DATA.sub(rb"\1", field[1])
        dkim.hash_headers(hasher, form, fields, names, unsigned, tags)
        if not _is_signed(key, tags[b"a"], hasher.digest(), base64.b64decode(tags[b"b"])):
            return False
        return b"bh" not in tags or self.body.hashed(tags).digest == base64.b64decode(tags[b"bh"])


class _Dkim(_Verifier, dkim.DKIM):  # type: ignore[misc]
    pass


class _Arc(_Verifier, dkim.ARC):  # type: ignore[misc]
    pass


def _line(text: bytes) -> bytes:
    return text.replace(b"\n", b"\r\n") + b"\r\n"


def _tags(value: bytes) -> dict[bytes, bytes]:
    if len(value) <= _MOST_SIGNATURE_BYTES and not _LONG_SPACE.search(value):
        with suppress(InvalidTagValueList):
            return dict(parse_tag_value(value))
    return {}


def _key_name(tags: dict[bytes, bytes]) -> str:
    return domains.canonical(
        (tags.get(b"s", b"") + b"._domainkey." + tags.get(b"d", b"")).decode(errors="replace")
    )


@lru_cache(maxsize=512)
def _key(records: tuple[bytes, ...]) -> RSAPublicKey | Ed25519PublicKey:
    """Section 3.6.1. Raises ValueError for one that is missing, revoked, malformed or weak."""
    tags = parse_tag_value(next((it for it in records if b"p=" in it), b"p="))
    services = {it.strip() for it in tags.get(b"s", b"*").split(b":")}
    if tags.get(b"v", b"DKIM1") != b"DKIM1" or not services & {b"*", b"email"}:
        raise ValueError("not a key for mail")
    if tags.get(b"k") == b"ed25519":
        return Ed25519PublicKey.from_public_bytes(base64.b64decode(tags[b"p"]))
    key = load_der_public_key(base64.b64decode(tags[b"p"]))
    if not isinstance(key, RSAPublicKey) or key.key_size not in _KEY_BITS:
        raise ValueError("not an RSA key of a fit size")
    return key


def _is_signed(
    key: RSAPublicKey | Ed25519PublicKey, algorithm: bytes, digest: bytes, signature: bytes
) -> bool:
    """By OpenSSL, which takes a tenth of the time of dkimpy's own RSA."""
    try:
        if isinstance(key, RSAPublicKey):
            key.verify(signature, digest, PKCS1v15(), Prehashed(_RSA_HASHES[algorithm]))
        elif algorithm == b"ed25519-sha256":
            key.verify(signature, digest)
        else:
            return False
    except InvalidSignature:
        return False
    return True
