"""Process-wide memory settings. Only the command applies them, never the library."""

import atexit
import ctypes
import gc
import platform

M_ARENA_MAX = -8  # a parameter number of glibc's mallopt
GC_ALLOCATION_THRESHOLD = 10_000


def limit_malloc_arenas() -> None:
    """Make all threads allocate from a single glibc arena, to fit an address space limit such as a scheduler sets.

    glibc reserves 64 MB per thread, which totals a gigabyte or more with one thread pool per network.
    """
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def reduce_gc_frequency() -> None:
    """Raise the garbage collector's threshold, and skip the collections at interpreter shutdown.

    Otherwise a cold `locate --out` spends about 0.1 s traversing the objects of imported modules.
    """
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
