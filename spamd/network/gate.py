"""The former name of `listener`."""

from spamd.network.listener import STOP_SECONDS

__all__ = ["STOP_SECONDS"]
