"""Every move, with every kind of view and dtype as its source and as its destination."""

import numpy as np
import pytest
from support.views import combining_op, dense, of_kind, scattered

import dtpack


def test_pack_into_out(framework, source_kind, dtype):
    x = of_kind(framework, source_kind, dtype)
    out = dense(framework, x.shape, dtype)
    assert dtpack.pack(x.view, out=out.view) is out.view
    out.model[...] = x.model
    out.check()
    x.check()


def test_unpack_what_pack_returns(framework, kind, dtype):
    y = of_kind(framework, kind, dtype)
    x = scattered(framework, y.shape, dtype)
    buf = dtpack.pack(x.view)
    dtpack.unpack(buf, y.view)
    y.model[...] = x.model
    y.check()
    dtpack.unpack(buf, y.view, op=combining_op(dtype))
    y.model += x.model
    y.check()


def test_copy_and_accumulate_from(framework, source_kind, dtype):
    src = of_kind(framework, source_kind, dtype)
    check_copy_and_accumulate(src, scattered(framework, src.shape, dtype), dtype)


def test_copy_and_accumulate_into(framework, kind, dtype):
    dst = of_kind(framework, kind, dtype)
    check_copy_and_accumulate(scattered(framework, dst.shape, dtype), dst, dtype)


def check_copy_and_accumulate(src, dst, dtype):
    dtpack.accumulate(src.view, dst.view, combining_op(dtype))
    dst.model += src.model
    dst.check()
    dtpack.copy(src.view, dst.view)
    dst.model[...] = src.model
    dst.check()
    src.check()


@pytest.mark.parametrize(
    ("op", "function"),
    {
        "replace": lambda old, new: new,
        "no_op": lambda old, new: old,
        "sum": np.add,
        "SUM": np.add,
        "prod": np.multiply,
        "min": np.minimum,
        "max": np.maximum,
        "land": np.logical_and,
        "lor": np.logical_or,
        "lxor": np.logical_xor,
        "band": np.bitwise_and,
        "bor": np.bitwise_or,
        "bxor": np.bitwise_xor,
    }.items(),
)
def test_ops(framework, op, function):
    dst = of_kind(framework, "permute", "int32")
    src = scattered(framework, dst.shape, "int32")
    dtpack.accumulate(src.view, dst.view, op)
    dst.model[...] = function(dst.model, src.model)
    dst.check()


def test_a_list_is_packed_end_to_end(framework, source_kind):
    parts = [of_kind(framework, kind) for kind in ("column", source_kind, "transpose")]
    buf = dtpack.pack([part.view for part in parts])
    expected = np.concatenate([part.model.ravel() for part in parts])
    np.testing.assert_array_equal(framework.get(buf), expected, strict=True)


def test_a_list_of_mixed_dtypes_travels_as_bytes(framework, kind):
    dtypes = ("uint8", "float64", "bfloat16")
    ys = [of_kind(framework, kind, dtype) for dtype in dtypes]
    xs = [scattered(framework, ys[0].shape, dtype) for dtype in dtypes]
    buf = dtpack.pack(tuple(x.view for x in xs))
    assert framework.get(buf).dtype == np.uint8
    assert buf.shape == (11 * ys[0].model.size,)
    dtpack.unpack(buf, [y.view for y in ys])
    for x, y in zip(xs, ys, strict=True):
        y.model[...] = x.model
        y.check()


@pytest.mark.parametrize(("wire", "size"), [("bfloat16", 2), (np.float16, 2), (dtpack.float64, 8)])
def test_wire_dtype(framework, kind, wire, size):
    y = of_kind(framework, kind)
    x = scattered(framework, y.shape)
    buf = dense(framework, (size * x.model.size,), "uint8").view
    dtpack.pack(x.view, buf, wire_dtype=wire)
    dtpack.unpack(buf, y.view, "sum", wire_dtype=wire)
    y.model += x.model
    y.check()


def test_wire_dtype_rounds_to_nearest_even(framework):
    x = np.array([1 + 2**-11, 1 + 3 * 2**-11, 1e6, -0.1], "float32")
    with np.errstate(over="ignore"):
        expected = x.astype("float16")
    buf = dtpack.pack(framework.put(x), wire_dtype="float16")
    np.testing.assert_array_equal(framework.get(buf), expected, strict=True)


def test_convert(framework):
    dst = of_kind(framework, "step", "float64")
    src = scattered(framework, dst.shape, "bfloat16")
    dtpack.copy(src.view, dst.view, convert=True)
    dtpack.accumulate(src.view, dst.view, convert=True)
    dst.model[...] = 2 * src.model
    dst.check()


@pytest.mark.parametrize(("step", "holds"), [(24, "float32"), (10, "uint8")])
def test_windows_add_up_to_the_whole(framework, step, holds):
    y = of_kind(framework, "transpose")
    x = scattered(framework, y.shape)
    for offset in range(0, x.model.nbytes, step):
        window = offset, step if offset + step < x.model.nbytes else None
        buf = dtpack.pack(x.view, window=window)
        assert framework.get(buf).dtype == holds
        assert framework.get(buf).tobytes() == x.model.tobytes()[offset : offset + step]
        dtpack.unpack(buf, y.view, window=window)
    y.model[...] = x.model
    y.check()


def test_a_window_of_a_copy_and_of_an_accumulate(framework):
    src, dst = scattered(framework, (6,)), dense(framework, (6,))
    dtpack.copy(src.view, dst.view, window=(0, 8))
    dtpack.accumulate(src.view, dst.view, window=(16, None))
    dst.model[:2] = src.model[:2]
    dst.model[4:] += src.model[4:]
    dst.check()


def test_threads_give_the_same_result():
    x = np.arange(2.0**20).reshape(1024, 1024).T
    y = np.zeros_like(x)
    dtpack.unpack(dtpack.pack(x, threads=2), y, threads=3)
    dtpack.accumulate(x, y, threads=2)
    dtpack.copy(y, x, threads=2)
    np.testing.assert_array_equal(x.T.ravel(), 2 * np.arange(2.0**20))


def test_views_of_one_array_may_interleave_or_be_the_same(framework):
    x = dense(framework, (8, 8))
    dtpack.copy(x.view[::2, ::4], x.view[1::4, 1::2])
    x.model[1::4, 1::2] = x.model[::2, ::4].reshape(2, 4)
    dtpack.accumulate(x.view[:, 1], x.view[:, 1])
    x.model[:, 1] *= 2
    x.check()
