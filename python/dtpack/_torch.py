"""Autograd, tracing and storages, for the extension. It imports this at the first tensor."""

import ctypes
import importlib
from typing import Any

_torch: Any = importlib.import_module("torch")

plain_classes = (_torch.Tensor, _torch.nn.Parameter)

storage_of = _torch.Tensor.untyped_storage
storage_offset = _torch.Tensor.storage_offset
storage_bytes = _torch.UntypedStorage.nbytes

is_jit_tracing = _torch._C._is_tracing
# make_fx and torch.export work through modes, which are far quicker to count than to look at.
dispatch_modes = _torch._C._len_torch_dispatch_stack
function_modes = _torch._C._len_torch_function_stack
# Its `_current_level` is -1 outside a dual level.
forward_ad_variables = vars(_torch.autograd.forward_ad)


# Through Python, these questions would cost more for each tensor than all of torch.cat does. The
# first two are of PyTorch's stable ABI. The others' names spell out their parameters.
_C_FUNCTIONS = (
    "aoti_torch_get_storage_size",
    "aoti_torch_get_storage_offset",
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN2at6native7is_conjERKNS_6TensorE",
    "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor",
)


def find_functions() -> list[int | None]:
    """The addresses of those functions, or none unless PyTorch has them all."""
    try:
        library = ctypes.CDLL(_torch._C.__file__)
        return [ctypes.cast(library[name], ctypes.c_void_p).value for name in _C_FUNCTIONS]
    except (AttributeError, OSError):
        return []


def is_fx_tracing() -> bool:
    keys = _torch._C._TorchDispatchModeKey
    return (
        _torch._C._get_dispatch_mode(keys.PROXY) is not None
        or _torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY) is not None
    )


def _increment_each_version(tensors: list[Any]) -> None:
    for tensor in tensors:
        if not tensor.is_inference():
            _torch.autograd.graph.increment_version(tensor)


# From 2.5 on, what that public function wraps does the same, in half the time.
increment_versions = (
    _torch._C._increment_version if _torch.__version__ >= "2.5" else _increment_each_version
)


class OverwrittenByDtpack(_torch.autograd.Function):  # type: ignore[misc]
    """An in-place operation without a derivative."""

    @staticmethod
    def forward(context: Any, tensor: Any) -> Any:
        context.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        raise RuntimeError(
            "dtpack has written to a tensor that this gradient passes through, and has no "
            "derivative. Make the call in a torch.autograd.Function of your own or, if the "
            "gradient is to ignore the write, under torch.no_grad() or on tensor.detach()"
        )


def invalidate_history(tensor: Any) -> None:
    """A leaf, such as a parameter, has no history that a write could falsify."""
    base = tensor if tensor._base is None else tensor._base
    if (
        _torch.is_grad_enabled()
        and base.grad_fn is not None
        and not isinstance(base.grad_fn, OverwrittenByDtpack._backward_cls)
    ):
        OverwrittenByDtpack.apply(base)


def has_tangent(tensor: Any) -> bool:
    return _torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def stand_in_for(tensor: Any, storage: Any) -> Any:
    """A storage over the same memory that does not own it, or None if it is not to be locked.

    CUDA's allocators, also that of pinned memory, know a block by its owner. They would lose track
    of the streams that use a locked one.
    """
    if not (hasattr(storage, "_swap_data_ptr_") and tensor.is_cpu and storage.resizable()):
        return None
    if tensor.is_pinned():
        return None
    # A storage made from the bare pointer would lack the allocator, on which `new()` crashes.
    return storage[:]
