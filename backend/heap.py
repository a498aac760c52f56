"""Keeps a process from holding on to memory that it has freed."""

import ctypes
import platform

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """glibc gives threads heaps of their own, and cached features would keep each from shrinking."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """glibc keeps the free pages that lie between lasting objects until it is asked for them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
