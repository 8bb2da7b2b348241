"""Gives dtpack tensors whose memory it can read or fill."""

import ctypes
import mmap
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed._functional_collectives import AsyncCollectiveTensor

# From here on, a tensor holds a whole huge page of 2 MiB wherever it starts.
_HUGE_PAGES_FROM_BYTES = 4 << 20

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def new_result(like: Tensor, shape: Sequence[int]) -> Tensor:
    """A large one on the CPU asks for huge pages, which the system may ignore.

    PyTorch gives a large tensor's memory back to the system when it is freed. A new one then takes
    a page fault for each 4 KiB, and those cost more than the collective that fills it.
    """
    new = like.new_empty(size=shape)  # PyTorch parses the keyword sooner than a positional list.
    if new.nbytes < _HUGE_PAGES_FROM_BYTES:
        return new
    if new.is_cpu and type(new) is Tensor and hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -new.data_ptr() % mmap.PAGESIZE
        _madvise(new.data_ptr() + skipped, new.nbytes - skipped, mmap.MADV_HUGEPAGE)
    return new


def awaited(x: Tensor) -> Tensor:
    """The result of one of PyTorch's functional collectives may still be on its way."""
    return x.wait() if isinstance(x, AsyncCollectiveTensor) else x


def with_values(x: Tensor) -> Tensor:
    """`x`, or a copy if its memory lacks its values: PyTorch conjugates and negates lazily, and
    autograd makes zeros without any memory."""
    x = awaited(x)
    if x._is_zerotensor():
        return torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    return x.resolve_conj().resolve_neg()


def require_storage(tensor: Tensor, name: str) -> None:
    """FSDP frees a tensor's memory and leaves its shape."""
    if tensor.numel() == 0:
        return
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    needed_bytes = (int(tensor.storage_offset()) + last + 1) * tensor.element_size()
    if (held_bytes := tensor.untyped_storage().nbytes()) < needed_bytes:
        raise BufferError(
            f"{name} needs {needed_bytes} bytes of storage, but has {held_bytes}; "
            "it has been freed, as FSDP does to an unsharded parameter"
        )
