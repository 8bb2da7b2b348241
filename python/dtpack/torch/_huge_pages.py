"""Huge pages for large results on the CPU.

PyTorch gives a large tensor's memory back to the system when it is freed. A new one then takes a
page fault for each 4 KiB, and those cost more than the collective that fills it.
"""

import ctypes
import mmap

from torch import Tensor

# From here on, a tensor holds a whole huge page of 2 MiB wherever it starts.
HUGE_PAGES_FROM_BYTES = 4 << 20

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def advise_huge_pages(new: Tensor) -> None:
    """The system may ignore it."""
    if new.is_cpu and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -new.data_ptr() % mmap.PAGESIZE
        _madvise(new.data_ptr() + skipped, new.nbytes - skipped, mmap.MADV_HUGEPAGE)
