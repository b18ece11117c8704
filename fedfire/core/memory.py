"""Gives memory that the process has freed back to the system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps it in each thread's own heap, where no other thread can use it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
