"""A spam filter that users train by dragging mail between Junk and Inbox."""

__version__ = "0.2.0"
