"""Settings of the memory allocator and of OpenMP, for a process that trains."""

import ctypes
import os
import platform
import sys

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


def shorten_spin_waits() -> None:
    """An OpenMP thread that waits for another spins for up to 200 ms, on a core that the other may need.

    These limits still outlast the usual gap between two operations. OpenMP reads them when torch is imported.
    """
    # LLVM's runtime, on macOS, does not spin at all on Apple's processors.
    if "OMP_WAIT_POLICY" not in os.environ and sys.platform != "darwin":
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # GNU's runtime, on Linux: about 0.2 ms.
        os.environ.setdefault("KMP_BLOCKTIME", "1")  # Intel's, on Windows: in ms.
