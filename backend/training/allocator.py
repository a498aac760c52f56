"""Keeps freed memory in the process while it trains."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 2**29
_LARGEST_BLOCK_BYTES = 2**25
"""The most that glibc will take from its heap at once."""


def keep_freed_memory() -> None:
    """glibc returns a step's tensors to the system, and faulting them in again can take a fifth of a step.

    It holds for the whole process, so only the command asks for it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK_BYTES)
