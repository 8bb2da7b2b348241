"""What DLPack leaves to each framework: its current stream, its lazy tensors and its allocator.

No framework is imported here. Whoever passes one's array has imported it.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from . import _cuda_interface
from ._views import Indexed, View

_DLPACK_VERSION = (1, 1)
_DLPACK_GPU_DEVICES = (2, 13)  # kDLCUDA and kDLCUDAManaged
_DLPACK_LEGACY_STREAM = 1  # Which CUDA also calls 0.

# Where a framework's name for a dtype is not dtpack's.
_DTYPE_NAMES = {
    "float8_e4m3": "float8_e4m3fn",
    "long_double": "longdouble",
    "complex_long_double": "clongdouble",
}
_NUMPY_DTYPES = {
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "long_double"),
    *("complex64", "complex128", "complex_long_double"),
}


class Framework:
    """Any producer of DLPack or, failing that, of `__cuda_array_interface__`."""

    #: Whether its arrays may be written, which DLPack before 1.0 cannot say.
    is_mutable = False

    def export(self, array: Any, stream: int | None) -> Any:
        if not hasattr(array, "__dlpack__"):
            if hasattr(array, "__cuda_array_interface__"):
                return None if stream is None else _cuda_interface.describe(array)
            raise TypeError(
                "it is not an array: it has neither DLPack nor the buffer protocol, "
                "nor __cuda_array_interface__"
            )
        if not self.is_on_gpu(array):
            return _call_dlpack(array, None)
        return None if stream is None else _call_dlpack(array, stream or _DLPACK_LEGACY_STREAM)

    def is_on_gpu(self, array: Any) -> bool:
        return array.__dlpack_device__()[0] in _DLPACK_GPU_DEVICES

    def current_stream(self, array: Any) -> int | None:
        """None for an array on the CPU, or where there is no such notion."""
        if hasattr(array, "__dlpack__"):
            return None
        return _cuda_interface.producer_stream(getattr(array, "__cuda_array_interface__", {}))

    def allocate(self, beside: Any, dtype: str | None, size: int) -> Any:
        """`size` bytes as `dtype` or, failing that, as uint8. Returning None leaves it to dtpack.

        The dtype None is that of `beside`.
        """
        return None

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        """A new array with the dtype and device of `array`, or None if it cannot make one."""
        return None


class NumPy(Framework):
    def allocate(self, beside: Any, dtype: str | None, size: int) -> Any:
        return _numpy_style_empty(sys.modules["numpy"], beside, dtype, size)

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        return sys.modules["numpy"].empty(shape, array.dtype)


class Jax(Framework):
    def allocate(self, beside: Any, dtype: str | None, size: int) -> Any:
        # Its own arrays are immutable.
        return None if self.is_on_gpu(beside) else NumPy().allocate(beside, dtype, size)

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        return None if self.is_on_gpu(array) else NumPy().empty_like(array, shape)


class CuPy(Framework):
    is_mutable = True

    def export(self, array: Any, stream: int | None) -> Any:
        with array.device:
            return super().export(array, stream)

    def current_stream(self, array: Any) -> int | None:
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)

    def allocate(self, beside: Any, dtype: str | None, size: int) -> Any:
        with beside.device:
            return _numpy_style_empty(sys.modules["cupy"], beside, dtype, size)

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        with array.device:
            return sys.modules["cupy"].empty(shape, array.dtype)


class Torch(Framework):
    is_mutable = True

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.plain_classes = (self.torch.Tensor, self.torch.nn.Parameter)
        self.to_dlpack = self.torch.utils.dlpack.to_dlpack

    def export(self, array: Any, stream: int | None) -> Any:
        if not isinstance(array, self.torch.Tensor):  # Such as a storage, or torch.fx's proxy.
            raise TypeError("it is of PyTorch, but no tensor")
        is_cuda = array.is_cuda
        if is_cuda and stream is None:
            return None
        try:
            if flaw := self.flaw_of(array):
                raise BufferError(
                    f"with shape {tuple(array.shape)} and strides {array.stride()}, it {flaw}"
                )
            # Where no stream has to wait, this is several times as fast as __dlpack__.
            if type(array) in self.plain_classes and (
                not is_cuda or stream == self.current_stream(array)
            ):
                return self.to_dlpack(array)
            if not is_cuda:
                return _call_dlpack(array.detach(), None)
            with self.torch.cuda.device(array.device):
                return _call_dlpack(array.detach(), stream or _DLPACK_LEGACY_STREAM)
        except RuntimeError as error:  # Such as for a sparse or nested tensor.
            raise BufferError(str(error).partition("\n")[0]) from error

    def flaw_of(self, array: Any) -> str | None:
        """PyTorch exports these, though their memory does not hold their values."""
        if type(array) not in self.plain_classes:
            if isinstance(array, self.torch.masked.MaskedTensor):
                return "has a mask, which would be lost; pass its data or its mask"
            if _is_instance(array, "torch.distributed.tensor", "DTensor"):
                return "is a DTensor, where a plain tensor is needed; pass its .to_local()"
            collectives = "torch.distributed._functional_collectives"
            if _is_instance(array, collectives, "AsyncCollectiveTensor"):
                return "is the result of a collective that may still be running; pass its .wait()"
            if type(array).__torch_dispatch__ is not self.torch.Tensor.__torch_dispatch__:
                return "has no memory that holds its values: its class has a __torch_dispatch__"
        if self.torch._C._functorch.is_functorch_wrapped_tensor(array):
            return "has no memory of its own inside vmap or another transform of torch.func"
        if array.is_conj():
            return "is a lazy conjugate; call resolve_conj() first"
        if array.is_neg():
            return "is a lazy negation; call resolve_neg() first"
        if array.numel() and array.data_ptr() in (0, array.storage_offset() * array.itemsize):
            return "has no memory: its storage is freed, or it is a meta tensor or a wrapper"
        return None

    def current_stream(self, array: Any) -> int | None:
        if not array.is_cuda:
            return None
        # What torch.cuda.current_stream wraps, at a cost of several microseconds.
        return int(self.torch._C._cuda_getCurrentRawStream(array.get_device()))

    def allocate(self, beside: Any, dtype: str | None, size: int) -> Any:
        element = (
            getattr(self.torch, _DTYPE_NAMES.get(dtype, dtype), None) if dtype else beside.dtype
        )
        if not isinstance(element, self.torch.dtype):
            element = self.torch.uint8
        return self.torch.empty(size // element.itemsize, dtype=element, device=beside.device)

    def empty_like(self, array: Any, shape: tuple[int, ...]) -> Any:
        return self.torch.empty(shape, dtype=array.dtype, device=array.device)


_BY_PACKAGE = {"numpy": NumPy, "torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}


@functools.lru_cache(maxsize=64)
def _framework_of(array_class: type) -> Framework:
    packages = (base.__module__.partition(".")[0] for base in array_class.__mro__)
    return next((_BY_PACKAGE[name] for name in packages if name in _BY_PACKAGE), Framework)()


def _framework(array: object) -> Framework:
    array_class: type = type(array)
    return _framework_of(array_class)


def _is_instance(array: object, module: str, class_name: str) -> bool:
    """A class has no instances until its module is imported, which may take a second."""
    return isinstance(array, getattr(sys.modules.get(module), class_name, ()))


def _call_dlpack(array: Any, stream: int | None) -> Any:
    try:
        return array.__dlpack__(stream=stream, max_version=_DLPACK_VERSION)
    except TypeError:  # A producer from before DLPack 1.0.
        return array.__dlpack__(stream=stream)


def _numpy_style_empty(module: Any, beside: Any, dtype: str | None, size: int) -> Any:
    if dtype is None:
        element = beside.dtype
    else:
        name = _DTYPE_NAMES.get(dtype, dtype) if dtype in _NUMPY_DTYPES else "uint8"
        element = module.dtype(name)
    return module.empty(size // element.itemsize, element)


def _arrays_in(argument: Any) -> Iterator[Any]:
    if isinstance(argument, list | tuple):
        for item in argument:
            yield from _arrays_in(item)
    elif isinstance(argument, dict):
        yield from _arrays_in(list(argument.values()))
    elif isinstance(argument, Indexed):
        yield from _arrays_in(argument.x)
    elif isinstance(argument, View):
        yield argument.buffer
    else:
        yield argument


def _stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:  # Older streams of PyTorch and of CuPy, or else the handle itself.
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 2**64:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return handle


# What the extension calls.


def export(array: Any, stream: int | None) -> Any:
    """The array's DLPack capsule, ready for use on `stream`; None if it needs one and has none.

    An array without DLPack gives a description of its `__cuda_array_interface__`.
    """
    return _framework(array).export(array, stream)


def is_tensor_class(array_class: type) -> bool:
    """Whether it is PyTorch's `Tensor`, or a subclass."""
    framework = _framework_of(array_class)
    return isinstance(framework, Torch) and issubclass(array_class, framework.torch.Tensor)


def numpy_numbers() -> list[Any]:
    """NumPy's dtypes of numbers, the commonest first; none if its arrays' layout is not known."""
    numpy = sys.modules["numpy"]
    if numpy.__version__.partition(".")[0] not in ("1", "2"):
        return []
    return [numpy.dtype(code) for code in "dflBieDF?bhHILqQgG"]


def is_mutable(array: Any) -> bool:
    return _framework(array).is_mutable


def allocate_beside(array: Any, dtype: str | None, size: int) -> Any:
    return _framework(array).allocate(array, dtype, size)


def empty_like(array: Any, shape: tuple[int, ...]) -> Any:
    while isinstance(array, Indexed):
        array = array.x
    return _framework(array).empty_like(array, shape)


def choose_stream(given: Any, *arguments: Any) -> int:
    """`given`, or else the current stream of the first array that has one, or else the default."""
    if given is not None:
        handle = _stream_handle(given)
    else:
        streams = (_framework(array).current_stream(array) for array in _arrays_in(arguments))
        handle = next((stream for stream in streams if stream is not None), 0)
    return 0 if handle == _DLPACK_LEGACY_STREAM else handle


def current_stream(gpu: int) -> int:
    """For a call without arrays: the current stream of PyTorch if it uses CUDA, or else of CuPy."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return int(torch.cuda.current_stream(gpu).cuda_stream)
    if cupy := sys.modules.get("cupy"):
        return int(cupy.cuda.get_current_stream(gpu).ptr)
    return 0


def begins_on_cpu(*arguments: Any) -> bool | None:
    """Whether the first array among them is on the CPU, or None if there is none."""
    for array in _arrays_in(arguments):
        if hasattr(array, "__dlpack_device__"):
            with contextlib.suppress(Exception):  # Such as a tensor on the device "meta".
                return not _framework(array).is_on_gpu(array)
        elif hasattr(array, "__cuda_array_interface__"):
            return False
        else:
            with contextlib.suppress(TypeError, ValueError), memoryview(array):
                return True
    return None


def stream_owner(given: Any, array: Any) -> Any:
    """What keeps a call's stream alive. CuPy destroys a stream with its object."""
    if given is not None or not isinstance(_framework(array), CuPy):
        return given
    with array.device:
        return sys.modules["cupy"].cuda.get_current_stream()
