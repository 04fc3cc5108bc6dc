"""What glibc does with the memory that the gate frees. Other C libraries keep their own ways."""

import ctypes

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "gnu_get_libc_version")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune() -> None:
    """A usual request's buffers are used again, and larger ones go straight back to the kernel.

    Left alone, glibc comes to keep blocks of up to 32 MiB, whose gaps raise the peak.
    """
    if _IS_GLIBC:
        _LIBC.mallopt(_MMAP_THRESHOLD, 8 * 2**20)
        _LIBC.mallopt(_TRIM_THRESHOLD, 16 * 2**20)


def give_back() -> None:
    """The small blocks that a burst has freed, which a burst of larger requests could not use."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
