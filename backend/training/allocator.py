"""Settings of the memory allocators for a process that trains."""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 2**29
_LARGEST_BLOCK_BYTES = 2**25
"""The most that glibc will take from its heap at once."""
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def keep_freed_memory() -> None:
    """glibc returns a step's tensors to the system, and faulting them in again can take a fifth of a step.

    It holds for the whole process, so only the command asks for it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK_BYTES)


def collect_garbage_seldom() -> None:
    """Importing torch makes many lasting objects, which Python searches for cycles again and again.

    It does so once more as it exits. This too holds for the whole process.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
