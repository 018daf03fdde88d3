"""The error that a person is meant to read."""


class SpamdError(Exception):
    """A failure whose text names the cause and, where there is one, the cure, in one line."""


class NoModelError(SpamdError):
    """The model has not been loaded, so there can be no verdict."""
