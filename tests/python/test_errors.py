"""Bad arguments raise, name the argument with its shape and strides, and write nothing."""

import pickle
import re

import numpy as np
import pytest
import torch
from support.views import dense, of_kind

import dtpack

WRITERS = {
    "out": lambda source, destination: dtpack.pack(source, destination),
    "y": lambda source, destination: dtpack.unpack(source, destination),
    "y[0]": lambda source, destination: dtpack.unpack(source, [destination]),
    "dst": lambda source, destination: dtpack.copy(source, destination),
    "dst ": lambda source, destination: dtpack.accumulate(source, destination, "sum"),
}


@pytest.fixture(params=WRITERS)
def writer(request):
    return request.param.strip(), WRITERS[request.param]


def raises(error, *parts):
    return pytest.raises(error, match="(?s)" + "".join(f"(?=.*{re.escape(p)})" for p in parts))


def test_a_read_only_destination(writer):
    name, write = writer
    y = np.zeros((2, 3))
    y.flags.writeable = False
    with raises(BufferError, f"{name} (float64, shape (2, 3), strides (24, 8)", "read-only"):
        write(np.ones(6), y)
    assert not y.any()


@pytest.mark.parametrize(
    "destination", [bytes(8), np.broadcast_to(np.uint8(0), 8), np.zeros(2)[0]], ids=type
)
def test_other_read_only_destinations(destination):
    with raises(BufferError, "read-only"):
        dtpack.unpack(bytes(8), destination)


@pytest.mark.parametrize(
    ("select", "strides"),
    [(lambda y: y[:3].expand(2, 3), "(0, 1)"), (lambda y: y[:4].unfold(0, 3, 1), "(1, 1)")],
)
def test_a_destination_that_overlaps_itself(writer, select, strides):
    name, write = writer
    y = torch.zeros(6)
    cause = "not one contiguous block" if name == "out" else "overlaps itself"
    with raises(ValueError, f"{name} (float32, shape (2, 3), strides {strides}", cause):
        write(torch.ones(6), select(y))
    assert not y.any()


def test_a_dtype_mismatch(framework, writer):
    name, write = writer
    y = dense(framework, (2, 3), "int32")
    with raises(TypeError, f"{name} (int32, shape (2, 3), strides", "(float32, shape (6,)"):
        write(dense(framework, (6,)).view, y.view)
    y.check()


@pytest.mark.parametrize("length", [0, 5, 7])
def test_a_size_mismatch(framework, writer, length):
    name, write = writer
    y = dense(framework, (2, 3))
    with raises(ValueError, f"{name} (float32, shape (2, 3), strides", f"shape ({length},)"):
        write(dense(framework, (length,), seed=9).view, y.view)
    y.check()


def test_mixed_devices(gpu, writer):
    name, write = writer
    on_gpu, on_cpu = dense(gpu, (6,)), np.zeros(6, "float32")
    for source, destination in (on_gpu.view, on_cpu), (on_cpu, on_gpu.view):
        with raises(ValueError, f"{name} (float32, shape (6,), strides", "on GPU 0", "on the CPU"):
            write(source, destination)
    on_gpu.check()
    assert not on_cpu.any()


@pytest.mark.parametrize(
    ("make", "message"),
    [(lambda z: z.conj(), "lazy conjugate"), (lambda z: z.conj().imag, "lazy negation")],
)
def test_lazy_tensors(make, message):
    lazy = make(torch.ones(2, 3, dtype=torch.complex64))
    parts = message, "shape (2, 3)", f"strides {lazy.stride()}"
    with raises(BufferError, "pack: x ", *parts):
        dtpack.pack(lazy)
    with raises(BufferError, "copy: dst ", *parts):
        dtpack.copy(torch.zeros_like(lazy), lazy)


def test_a_view_of_freed_storage():
    parameters = torch.ones(10_000)
    view = parameters[5000::2]
    parameters.untyped_storage().resize_(0)  # As FSDP does between steps.
    with raises(BufferError, "pack: x ", "shape (2500,) and strides (2,)", "has no memory"):
        dtpack.pack(view)


def test_a_packed_buffer_must_be_contiguous(framework):
    x, buf = dense(framework, (4,)), of_kind(framework, "column")
    with raises(ValueError, "not one contiguous block", "out (float32, shape (4,)"):
        dtpack.pack(x.view, buf.view)
    with raises(ValueError, "not one contiguous block", "buf (float32, shape (4,)"):
        dtpack.unpack(buf.view, x.view)
    x.check()
    buf.check()


def test_views_that_share_memory():
    x = np.arange(16.0).reshape(4, 4)
    with raises(ValueError, "src (", "shares memory with dst ("):
        dtpack.copy(x.T, x)
    with raises(ValueError, "y[0] (", "y[2] (", "shares memory"):
        dtpack.unpack(np.zeros(12), [x[:, 0], np.zeros(4), x[2]])
    assert x.ravel().tolist() == list(range(16))


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (3.5, TypeError, "x (float) cannot be used: it is not an array"),
        ([np.zeros(1), "text"], TypeError, "x[1] (str)"),
        ([[np.zeros(1)]], TypeError, "x[0] (list)"),
        (np.array([None]), TypeError, "dtype object"),
        (np.array(["text"], "T"), TypeError, "holds pointers"),
        (np.zeros(2, [("a", "i4"), ("b", "O")]), TypeError, "holds pointers"),
        (np.zeros(2, ">M8[s]"), TypeError, "byte order"),
        (np.zeros(2, ">f4"), TypeError, "byte order"),
        (torch.zeros(2, device="meta"), BufferError, "meta"),
        (torch.eye(2).to_sparse(), BufferError, "pack: x "),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_a_plain_array_of_numbers(x, error, message):
    with raises(error, message):
        dtpack.pack(x)


def test_bad_ops_and_wire_dtypes():
    y = np.zeros(2)
    with raises(ValueError, "op is 'add'", "sum prod"):
        dtpack.accumulate(np.ones(2), y, "add")
    with raises(ValueError, "band is not defined for float64"):
        dtpack.accumulate(np.ones(2), y, "band")
    with raises(ValueError, "int64 does not convert"):
        dtpack.pack(np.arange(2), wire_dtype="float16")
    with raises(TypeError, "not 16"):
        dtpack.pack(y, wire_dtype=16)
    assert not y.any()


@pytest.mark.parametrize(
    ("window", "message"),
    [((8, 16), "reaches past the view's 16"), ((-8, 8), "offset is -8"), ((0, 8), "out has 16")],
)
def test_a_bad_window(window, message):
    out = np.zeros(2)
    with raises(ValueError, "pack: ", message, "x (float64, shape (2,)"):
        dtpack.pack(np.ones(2), out, window=window)
    assert not out.any()


def test_threads_reach_every_move():
    for move in dtpack.pack, dtpack.unpack, dtpack.copy, dtpack.accumulate:
        with raises(ValueError, "threads is 0"):
            move(np.ones(2), np.zeros(2), threads=0)


def test_a_failure_has_a_code_and_pickles(gpu):
    x, out, caught = dense(gpu, (4,)), dense(gpu, (2,)), []

    def work():
        with pytest.raises(dtpack.Error, match=r"^pack: checked mode cannot") as failure:
            dtpack.pack(x.view[::2], out.view, checked=True)
        caught.append(pickle.loads(pickle.dumps(failure.value)))
        dtpack.pack(x.view[::2], out.view)

    dtpack.prepare(x.view)
    gpu.capture(work)
    assert caught[0].code == "capture"
    assert str(caught[0]).startswith("pack: checked mode")


def test_a_dtype_that_borrows_one_of_numpys_characters_is_not_taken_for_numpys():
    fnuz = pytest.importorskip("ml_dtypes").float8_e4m3fnuz
    with pytest.raises(TypeError, match="float8_e4m3fnuz"):
        dtpack.accumulate(np.zeros(4, fnuz), np.zeros(4, fnuz))


def test_a_masked_array(writer):
    name, write = writer
    masked, plain = np.ma.array([1, 2], mask=[False, True]), np.array([1, 0])
    for source, destination in [
        (masked, plain),
        (dtpack.View(masked, masked.dtype, 2), plain),
        (dtpack.indexed(plain + 5, masked), plain),
    ]:
        with raises(BufferError, "MaskedArray", "has a mask"):
            write(source, destination)
    with raises(BufferError, f"{name} (", "has a mask"):
        write(plain, masked)
    assert (masked.data.tolist(), plain.tolist()) == ([1, 2], [1, 0])
    records = np.ones(2, [("mask", "u1")]).view(np.recarray)
    assert dtpack.pack(records).tolist() == [1, 1]


def test_the_two_that_share_memory_are_found_in_a_long_list():
    x = np.zeros((2, 10_000))
    columns = [*x.T, x[1, 7_777:7_778]]
    with raises(ValueError, "y[7777] (", "shares memory with y[10000] ("):
        dtpack.unpack(np.ones(20_001), columns)
    assert not x.any()


def test_slices_share_memory_however_they_are_spelled():
    x = np.arange(10_000, dtype="int32")
    by_type = dtpack.View(x, "vector(3333,1,3,int32)", offset_bytes=8)
    records = x.view([("low", "i2"), ("high", "i2")])
    for src, dst in [(x[:6666:2], by_type), (records[:6666:2], records[2::3])]:
        with pytest.raises(ValueError, match="share bytes"):
            dtpack.copy(src, dst)
    with pytest.raises(ValueError, match="share bytes"):
        dtpack.copy(x[:6666:2], x[2::3], disjoint=True, checked=True)
    assert x.tolist() == list(range(10_000))


def test_selections_may_share_a_status_word():
    status = np.zeros(1, "int32")
    parts = [dtpack.indexed(np.arange(3) + first, [2, 0], status=status) for first in (0, 10)]
    assert dtpack.pack(parts).tolist() == [2, 0, 12, 10]
