"""Who sent a message: SPF, DKIM, DMARC and ARC, checked here or read from what the site's own hosts wrote."""

from spamd_plugins.authentication.plugin import Authentication

__all__ = ["Authentication"]
