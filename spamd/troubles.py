"""What is wrong in this process just now, such as a next hop that fails or a login that is refused.

Any part may report here, from any thread and without waiting. The daemon stores the reports, for `status`,
`doctor`, the page and the health check.
"""

_current: dict[str, str] = {}


def report(topic: str, trouble: str) -> None:
    """Say what is wrong, in a sentence that holds no secret. An empty one says that it is mended."""
    if trouble:
        _current[topic] = trouble
    else:
        _current.pop(topic, None)


def current() -> dict[str, str]:
    return _current.copy()
