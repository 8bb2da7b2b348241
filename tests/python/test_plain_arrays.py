"""Ordinary arrays and tensors are read without Python code. A subclass of either is not, so each
test compares the two, or looks at one side of the line between them."""

import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import torch

import dtpack


class Array(np.ndarray):
    pass


class Tensor(torch.Tensor):
    pass


def general(x):
    return x.view(Array) if isinstance(x, np.ndarray) else x.as_subclass(Tensor)


@pytest.fixture(autouse=True)
def _known_frameworks():
    """The first array of each framework goes the general way."""
    dtpack.copy(np.zeros(1, "float32"), torch.zeros(1))


@pytest.fixture(params=[np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def convert(request):
    return request.param


def python_calls(work):
    """The functions of the package that `work` runs."""
    called = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals["__name__"].startswith("dtpack"):
            called.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return called


def test_they_need_no_python_code(convert):
    if convert is torch.from_numpy and torch.__version__ < "2.13":
        pytest.skip("this PyTorch may lack the functions")
    x, y = convert(np.ones((4, 4)))[:, 1], convert(np.zeros(4))
    assert not python_calls(lambda: dtpack.unpack(dtpack.pack([x[:1], x[:0], x[1:]]), y))
    assert y.tolist() == [1] * 4
    assert python_calls(lambda: dtpack.pack(general(x)))


def check_same_element(x):
    results = dtpack.pack(x), dtpack.pack(general(x))
    assert results[0].dtype == results[1].dtype
    assert np.array_equal(*map(as_bytes, results))
    messages = set()
    for each in x, general(x):
        with pytest.raises(TypeError, match="the source holds") as error:
            dtpack.copy(each, np.zeros(3, "datetime64[s]"))
        messages.add(str(error.value))
    assert len(messages) == 1


def as_bytes(flat):
    return flat.view("uint8") if isinstance(flat, np.ndarray) else flat.view(torch.uint8).numpy()


@pytest.mark.parametrize("code", "?bBhHiIlLqQefdgFDG")
def test_numpys_numbers(code):
    check_same_element(np.arange(6).astype(code)[::2])


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    "name",
    [
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
        *("complex32", "complex64", "complex128"),
    ],
)
def test_pytorchs_numbers(name):
    check_same_element(torch.arange(6.0).to(getattr(torch, name))[::2])


@pytest.mark.parametrize("rank", [0, 1, 8, 9])
def test_ranks(convert, rank):
    values = np.arange(2.0**rank).reshape((2,) * rank).T
    assert dtpack.pack(convert(values)).tolist() == values.ravel().tolist()


@pytest.mark.parametrize("bytes_each", [8, 4096, 4104])
@pytest.mark.parametrize("container", [list, tuple])
def test_lists_with_and_without_the_gil(convert, container, bytes_each):
    values = np.arange(3.0 * bytes_each // 8).reshape(-1, 3)
    buf = dtpack.pack(container(convert(column) for column in values.T))
    assert buf.tolist() == values.T.ravel().tolist()
    grid = np.ones((len(values), 4))
    dtpack.unpack(buf, container(convert(column) for column in grid.T[:3]), "sum")
    assert np.array_equal(grid[:, :3], values + 1)
    assert (grid[:, 3] == 1).all()


@pytest.mark.parametrize("length", [2, 2000])
def test_each_tensor_of_a_list_is_marked_once(length):
    weight = torch.ones(length, requires_grad=True)
    ys = [torch.zeros(length), np.zeros(length, "f4"), torch.nn.Parameter(weight + 0), weight + 1]
    buf = torch.full((4 * length,), 7.0)
    dtpack.unpack(buf, ys)
    assert all(y.tolist() == [7] * length for y in ys)
    assert (buf._version, ys[0]._version, ys[2]._version) == (0, 1, 1)
    with pytest.raises(RuntimeError, match="dtpack has written"):
        ys[3].sum().backward()


def shrunk(elements):
    x = torch.ones(8)[2::3]
    x.untyped_storage().resize_(4 * elements)
    return x


def test_a_storage_may_end_with_the_last_element():
    assert dtpack.pack([torch.zeros(1), shrunk(6)]).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: shrunk(5), "byte 24 of a storage that has been resized to 20"),
        (lambda: shrunk(0), "no memory"),
        (lambda: torch.ones(2)._neg_view(), "lazy negation"),
        (lambda: torch.ones(1, dtype=torch.complex64).conj(), "lazy conjugate"),
        (lambda: torch.ones(2, device="meta"), "no memory"),
        (lambda: torch.ones(2).to_sparse(), ""),
    ],
)
def test_one_bad_tensor_refuses_its_list(make, cause):
    good, buf = torch.zeros(2), torch.full((16,), 7, dtype=torch.uint8)
    with pytest.raises(BufferError, match=rf"pack: x\[1\] .*{cause}"):
        dtpack.pack([good, make()], buf)
    with pytest.raises(BufferError, match=rf"unpack: y\[1\] .*{cause}"):
        dtpack.unpack(buf, [good, make()])
    assert (good.tolist(), good._version, buf.tolist()) == ([0, 0], 0, [7] * 16)


def test_a_sum_that_is_refused_adds_nothing(convert):
    y = convert(np.zeros(6))
    with pytest.raises(ValueError, match=r"y\[1\] .* shares memory with y\[2\]"):
        dtpack.unpack(convert(np.ones(7)), [y[:2], y[2:5], y[4:]], "sum")
    assert not y.any()


def test_a_broadcast_result_is_read_only_though_its_flag_says_otherwise():
    y = np.broadcast_arrays(np.zeros(3), np.zeros((1, 3)))[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not memoryview(y).readonly:
            pytest.skip("this NumPy lends it for writing")
    with pytest.raises(BufferError, match="read-only"):
        dtpack.copy(np.ones(3), y)


def test_a_dtype_that_only_resembles_a_number():
    halves = np.dtype((np.int32, {"low": (np.int16, 0), "high": (np.int16, 2)}))
    x = np.arange(3, dtype="int32").view(halves)
    assert dtpack.pack(x).dtype == dtpack.pack(general(x)).dtype
    with pytest.raises(TypeError, match="byte order"):
        dtpack.pack(np.zeros(3, np.dtype("int32").newbyteorder()))


def test_a_new_buffer_is_an_ordinary_tensor():
    buf = dtpack.pack([torch.nn.Parameter(torch.ones(2)), np.zeros(1, "float32")])
    assert (type(buf), buf.requires_grad, buf.tolist()) == (torch.Tensor, False, [1, 1, 0])


def test_empty_arrays_take_no_room(convert):
    x = convert(np.arange(4.0))
    assert dtpack.pack([x[4:], x[:2], convert(np.zeros((2, 0))), x[3:]]).tolist() == [0, 1, 3]
    assert dtpack.pack(x[:0]).shape == (0,)


def test_a_long_move_keeps_the_storage_that_another_thread_lets_go_of():
    """The other thread runs only during a move. So large a block is unmapped once it is freed."""
    x, out = torch.ones(10_000_000), np.zeros(10_000_000, "float32")
    small, may_start = torch.zeros(1), threading.Event()
    other = threading.Thread(target=lambda: may_start.wait() and setattr(x, "data", small))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_start.set()
        deadline = time.monotonic() + 20
        while len(x) > 1 and time.monotonic() < deadline:
            dtpack.pack([x], out)
        assert len(x) == 1
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert (out == 1).all()


def test_a_pytorch_without_the_functions_is_served_the_general_way():
    program = """
import torch, dtpack, dtpack._torch
dtpack._torch._C_FUNCTIONS += ("no_such_function",)
y = torch.zeros(2)
for _ in range(2):
    dtpack.unpack(dtpack.pack([torch.arange(4.0)[1::2]]), y, "sum")
assert (y.tolist(), y._version) == ([2, 6], 2)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
