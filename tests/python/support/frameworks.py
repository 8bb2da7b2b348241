"""The same few operations on each framework's arrays, so that one test body serves them all."""

import ctypes
import os
import sys

import numpy as np
import pytest
import torch

EMULATED = "DTPACK_TEST_EMULATOR" in os.environ
if EMULATED:
    from . import emulated_cupy

    sys.modules["cupy"] = emulated_cupy


def model_dtype(dtype):
    """The tests' values are small integers, which bfloat16 holds exactly."""
    return "float32" if dtype == "bfloat16" else dtype


class NumPy:
    name = "numpy"
    has_negative_strides = True

    def put(self, values, dtype=None):
        if dtype == "bfloat16":
            dtype = pytest.importorskip("ml_dtypes").bfloat16
        return np.array(values, dtype)

    def get(self, array):
        return np.array(array, model_dtype(array.dtype.name))


class Torch:
    name = "torch"
    device = "cpu"
    has_negative_strides = False

    def put(self, values, dtype=None):
        array = torch.from_numpy(np.array(values))
        return array.to(self.device, getattr(torch, dtype) if dtype else None)

    def get(self, array):
        return (array.float() if array.dtype == torch.bfloat16 else array).detach().cpu().numpy()


class TorchCuda(Torch):
    name = "cuda"
    device = "cuda"

    def new_stream(self):
        return torch.cuda.Stream()

    def using(self, stream):
        return torch.cuda.stream(stream)

    def handle_of(self, stream):
        return stream.cuda_stream

    def copy_late(self, destination, source):
        torch.cuda._sleep(200_000_000)
        destination.copy_(source)

    def bytes_in_use(self):
        return torch.cuda.memory_allocated()

    def capture(self, work):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return graph.replay


class Emulated:
    name = "emulated"
    has_negative_strides = True

    def put(self, values, dtype=None):
        values = np.array(values, model_dtype(dtype), order="C")
        if dtype == "bfloat16":
            values = np.array(values.view("uint32") >> 16, "uint16")
        array = emulated_cupy.empty(values.shape, values.dtype)
        array.is_bfloat16 = dtype == "bfloat16"
        emulated_cupy.copy_async(array.layout, values)
        emulated_cupy.cuda.get_current_stream().synchronize()
        return array

    def get(self, array):
        assert array.layout.flags.c_contiguous
        values = np.empty_like(array.layout)
        emulated_cupy.copy_async(values, array.layout)
        emulated_cupy.cuda.get_current_stream().synchronize()
        return np.array(values.astype("uint32") << 16).view("f4") if array.is_bfloat16 else values

    def new_stream(self):
        return emulated_cupy.Stream()

    def using(self, stream):
        return stream

    def handle_of(self, stream):
        return stream.ptr

    def copy_late(self, destination, source):
        emulated_cupy.copy_async(destination.layout, source.layout)

    def bytes_in_use(self):
        return emulated_cupy.Block.bytes_in_use

    def capture(self, work):
        stream, graph = self.new_stream(), ctypes.c_size_t()
        with stream:
            emulated_cupy.call("cudaStreamBeginCapture", stream.ptr, 0)
            work()
            emulated_cupy.call("cudaStreamEndCapture", stream.ptr, ctypes.byref(graph))
        runnable = emulated_cupy.create("cudaGraphInstantiate", graph, 0)
        return lambda: emulated_cupy.call("cudaGraphLaunch", runnable, 0)


_needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CPU = [pytest.param(framework(), id=framework.name) for framework in (NumPy, Torch)]
GPU = [
    pytest.param(Emulated(), id="emulated", marks=pytest.mark.gpu)
    if EMULATED
    else pytest.param(TorchCuda(), id="cuda", marks=[pytest.mark.gpu, _needs_gpu])
]
