"""Making glibc give freed memory back. Left alone, it keeps a model's worth each time one is replaced."""

import ctypes

# From <malloc.h>; see mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def release_freed_memory() -> None:
    """Call this before the working threads start. With another C library it does nothing."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 2 << 20)
        mallopt(_TRIM_THRESHOLD, 4 << 20)
        mallopt(_ARENA_MAX, 2)
