"""What dtpack takes from other libraries, and what they can do with its results."""

import array
import ctypes
import sys

import numpy as np
import pytest
import torch
from support.capsules import Altered, Foreign, Unversioned

import dtpack


def test_pack_returns_a_flat_array_of_the_sources_framework():
    x = np.arange(6.0).reshape(2, 3)
    for source in x.T, torch.from_numpy(x).T:
        buf = dtpack.pack(source)
        assert type(buf) is type(source)
        assert buf.dtype == source.dtype
        assert np.from_dlpack(buf).tolist() == torch.from_dlpack(buf).tolist() == [0, 3, 1, 4, 2, 5]


def test_a_wire_dtype_that_the_framework_lacks_gives_bytes():
    expected = torch.tensor([1.5, -3.0], dtype=torch.bfloat16)
    assert dtpack.pack(expected.float(), wire_dtype=torch.bfloat16).equal(expected)
    buf = dtpack.pack(np.array([1.5, -3.0]), wire_dtype="bfloat16")
    assert torch.from_dlpack(buf).equal(expected.view(torch.uint8))


@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "uint32", "uint64", "longlong", "longdouble", "clongdouble"]
)
def test_numpys_other_dtypes(dtype):
    x = np.arange(6).astype(dtype)[::-2]
    np.testing.assert_array_equal(dtpack.pack(x), x, strict=True)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8(dtype):
    buf = dtpack.pack(torch.arange(6.0).to(dtype)[::2])
    assert buf.dtype == dtype
    assert buf.float().tolist() == [0, 2, 4]


def test_python_buffers_need_no_framework():
    buf = dtpack.pack(memoryview(array.array("h", [1, 2, 3, 4]))[::-2])
    assert memoryview(buf).cast("h").tolist() == [4, 2]
    assert torch.from_dlpack(buf).view(torch.int16).tolist() == [4, 2]
    grid = (ctypes.c_int16 * 1 * 2)()
    dtpack.unpack(buf, grid)
    assert [row[0] for row in grid] == [4, 2]
    assert dtpack.pack(b"abc", bytearray(3)) == b"abc"
    assert bytes(dtpack.pack([])) == b""


def test_frameworks_mix_in_one_call():
    y = np.zeros((2, 2), "float32")
    dtpack.copy(torch.arange(4.0), y.T)
    assert y.tolist() == [[0, 2], [1, 3]]


def test_tensors_that_require_grad_are_moved_outside_autograd():
    weight = torch.nn.Parameter(torch.ones(2, 3))
    assert not dtpack.pack((weight * 2).T).requires_grad
    dtpack.accumulate(torch.tensor([1.0, 2.0]), weight[:, 1])
    assert weight.tolist() == [[1, 2, 1], [1, 3, 1]]
    assert weight.is_leaf
    weight.sum().backward()
    assert weight.grad.equal(torch.ones(2, 3))


def test_subclasses():
    class Tensor(torch.Tensor):
        pass

    y = torch.zeros(4, requires_grad=True).as_subclass(Tensor)
    dtpack.copy(np.ones(2, "float32").view(np.recarray), y[::2])
    assert y.tolist() == [1, 0, 1, 0]


def test_jax_is_a_source_only():
    jnp = pytest.importorskip("jax.numpy")
    assert dtpack.pack(jnp.arange(6).reshape(2, 3).T).tolist() == [0, 3, 1, 4, 2, 5]
    y = torch.zeros(6, dtype=torch.bfloat16)
    dtpack.copy(jnp.arange(3, dtype=jnp.bfloat16), y[::2])
    assert y.tolist() == [0, 0, 1, 0, 2, 0]
    for dtype in jnp.float32, jnp.bfloat16:
        with pytest.raises(BufferError, match="read-only"):
            dtpack.copy(jnp.ones(2, dtype), jnp.zeros(2, dtype))


@pytest.mark.parametrize("producer", [Foreign, Unversioned])
def test_a_capsule_is_consumed_and_deleted_once(producer):
    x = np.arange(6, dtype="uint8")[::-2]
    source = producer(x)
    references = sys.getrefcount(x)
    assert bytes(dtpack.pack(source)) == bytes([5, 3, 1])
    with pytest.raises(ValueError, match="has 1 bytes"):
        dtpack.pack(source, bytearray(1))
    assert sys.getrefcount(x) == references


def test_a_foreign_destination_on_the_cpu_gets_no_stream():
    y = Foreign(np.zeros(4)[::2])
    dtpack.copy(np.ones(2), y, stream=12345)
    assert y.array.base.tolist() == [1, 0, 1, 0]
    assert y.streams == [None]


def test_null_strides_byte_offset_and_pinned_memory():
    x = np.arange(8, dtype="uint8")
    source = Altered(x[:4].reshape(2, 2).T, strides=None, byte_offset=3, device_type=3)
    assert bytes(dtpack.pack(source)) == bytes([3, 4, 5, 6])


@pytest.mark.parametrize(
    ("wrap", "error", "message"),
    [
        (lambda y: Altered(y, flags=1), BufferError, "read-only"),
        (lambda y: Altered(y, flags=2), BufferError, "read-only"),
        (Unversioned, BufferError, "read-only"),
        (lambda y: Altered(y, major=2), BufferError, "DLPack 2"),
        (lambda y: Altered(y, device_type=10), TypeError, "neither the CPU nor CUDA"),
    ],
)
def test_capsules_that_cannot_be_written(wrap, error, message):
    y = np.zeros(2)
    references = sys.getrefcount(y)
    with pytest.raises(error, match=message):
        dtpack.copy(np.ones(2), wrap(y))
    assert not y.any()
    assert sys.getrefcount(y) == references
