"""Making glibc give back the memory that the daemon has freed. With another C library this does nothing."""

import ctypes

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
"""See mallopt(3)."""
_LIBC = ctypes.CDLL(None)


def limit_heap() -> None:
    """Left alone, glibc keeps a model's worth each time one is replaced. Call this before threads start."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 2 << 20)
        mallopt(_TRIM_THRESHOLD, 4 << 20)
        mallopt(_ARENA_MAX, 2)


def release_freed_memory() -> None:
    """By itself, glibc gives back only what lies at the top of the heap."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
