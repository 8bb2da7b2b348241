"""The little of CuPy that dtpack and the tests use, on the GPU emulator.

Its memory faults when the host touches it, and its streams run nothing until they are waited for.
"""

import collections
import contextlib
import ctypes
import os
import types

import numpy as np

from .capsules import altered_capsule, strides_in

# It has the name of the package's own library, so the loader then takes it for that.
_runtime = ctypes.CDLL(os.environ["DTPACK_TEST_EMULATOR"], os.RTLD_GLOBAL)
_INFER_DIRECTION = 4
_NON_BLOCKING = 1

dtype = np.dtype


def call(function, *arguments):
    words = [ctypes.c_size_t(value) if isinstance(value, int) else value for value in arguments]
    status = getattr(_runtime, function)(*words)
    assert status == 0, f"{function} returned {status}"


def create(function, *arguments):
    handle = ctypes.c_size_t()
    call(function, ctypes.byref(handle), *arguments)
    return handle.value


class Stream:
    def __init__(self, ptr=None):
        self.ptr = create("cudaStreamCreateWithFlags", _NON_BLOCKING) if ptr is None else ptr

    def __enter__(self):
        _current.append(self)

    def __exit__(self, *exception):
        _current.pop()

    def synchronize(self):
        call("cudaStreamSynchronize", self.ptr)


_current = [Stream(0)]
cuda = types.SimpleNamespace(get_current_stream=lambda device_id=-1: _current[-1])


class Block:
    """Pooled, as in the frameworks: freeing memory does not wait for the work that uses it."""

    idle = collections.defaultdict(list)  # noqa: RUF012
    bytes_in_use = 0

    def __init__(self, size):
        self.size = 1 << size.bit_length()
        idle = Block.idle[self.size]
        self.address = idle.pop() if idle else create("cudaMalloc", self.size)
        self.__array_interface__ = {
            "data": (self.address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }
        Block.bytes_in_use += self.size

    def __del__(self):
        type(self).bytes_in_use -= self.size
        self.idle[self.size].append(self.address)


class ndarray:
    """NumPy works out the views, which takes no look at the memory."""

    __module__ = "cupy"
    device = contextlib.nullcontext()

    def __init__(self, layout, is_bfloat16=False):
        self.layout = layout
        self.is_bfloat16 = is_bfloat16
        self.shape = layout.shape
        self.dtype = layout.dtype

    def __getitem__(self, key):
        return self.viewed(self.layout[key])

    def viewed(self, layout):
        return ndarray(layout, self.is_bfloat16)

    @property
    def __cuda_array_interface__(self):
        return self.layout.__array_interface__ | {"stream": _current[-1].ptr or 1}

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, max_version):
        assert stream not in (None, 0), "DLPack calls the legacy stream 1"
        consumer = 0 if stream == 1 else stream
        if consumer != _current[-1].ptr:
            event = create("cudaEventCreate")
            call("cudaEventRecord", event, _current[-1].ptr)
            call("cudaStreamWaitEvent", consumer, event, 0)
            call("cudaEventDestroy", event)
        bfloat16 = {"code": 4} if self.is_bfloat16 else {}
        capsule = altered_capsule(self.layout, device_type=2, **bfloat16)
        # CuPy divides by an unsigned size, so a float32 array's stride of -1 becomes 2**62 - 1.
        for d, stride in enumerate(self.layout.strides):
            if stride < 0:
                strides_in(capsule)[d] = stride % 2**64 // self.layout.itemsize
        return capsule


def empty(shape, element):
    size = int(np.prod(shape)) * np.dtype(element).itemsize
    return ndarray(np.asarray(Block(size)).view(element).reshape(shape))


def copy_async(destination, source):
    """Between dense NumPy arrays over memory of any kind."""
    if source.size:
        addresses = destination.ctypes.data, source.ctypes.data
        call("cudaMemcpyAsync", *addresses, source.nbytes, _INFER_DIRECTION, _current[-1].ptr)
