"""The base of every table of settings."""

from msgspec import Struct


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """Fields are `Annotated[type, Meta(description=...)]`, and each has a default."""
