"""Who may use the page and the API: the token, and the guards against other sites. It does no I/O.

The token travels in a header and never in a cookie, so a browser does not send it for another site.
"""

import hmac
import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b

from spamd.settings.root import Settings

_ANY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def token(secret: bytes, settings: Settings) -> str:
    return settings.dashboard.token or blake2b(b"web token", key=secret, digest_size=16).hexdigest()


def link(secret: bytes, settings: Settings) -> str:
    """The page, with the token in the fragment, which a browser sends to no server and so to no log."""
    address, fragment = settings.web, f"#token={token(secret, settings)}"
    if "/" in address:
        return f"http://localhost/{fragment} (through {address})"
    host = _ANY_ADDRESS.get(_name(address), _name(address))
    shown = f"[{host}]" if ":" in host else host
    return f"http://{shown}:{address.rpartition(':')[2]}/{fragment}"


def has_token(headers: Mapping[str, str], secret: bytes, settings: Settings) -> bool:
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), token(secret, settings).encode())
    return matches and scheme.lower() == "bearer"


def is_our_host(host: str, settings: Settings) -> bool:
    """Another site can point a name of its own at us (DNS rebinding), but not an IP address."""
    name = _name(host)
    return is_address(name) or name in ("localhost", _name(settings.web)) or _is_listed(name, settings)


def is_cross_site(headers: Mapping[str, str], settings: Settings) -> bool:
    """By what browsers say of a request's source (Fetch Metadata; RFC 6454). Other clients say nothing."""
    if headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        return True
    if "Origin" not in headers:
        return False
    origin = headers["Origin"].partition("://")[2]
    return origin != headers.get("Host") and not _is_listed(_name(origin), settings)


def _is_listed(name: str, settings: Settings) -> bool:
    return name in map(_name, settings.dashboard.hosts)


def _name(host: str) -> str:
    """HOST, of HOST or HOST:PORT."""
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0].lower().rstrip(".")


@lru_cache(maxsize=64)
def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
