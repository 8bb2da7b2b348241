"""Dtypes that dtpack only moves, and arithmetic on booleans."""

import numpy as np
import pytest
import torch
from support.capsules import Altered
from support.frameworks import EMULATED

import dtpack
from dtpack import indexed

NUMPY = ["datetime64[s]", "timedelta64[ns]", "U3", "U1"]
ML_DTYPES = ["float8_e4m3", "float8_e4m3fnuz", "float8_e8m0fnu", "float4_e2m1fn", "int4"]
TORCH = ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"]


def raw(array):
    return array.view(torch.uint8).numpy() if torch.is_tensor(array) else array.view("uint8")


@pytest.fixture(
    params=[*NUMPY, *ML_DTYPES, *(getattr(torch, name, None) for name in TORCH)], ids=str
)
def filled(request):
    """Makes arrays of the dtype, with each byte different from its neighbours."""
    if request.param is None:
        pytest.skip("this PyTorch lacks the dtype")
    if request.param in ML_DTYPES:
        pytest.importorskip("ml_dtypes")

    def make(*shape):
        is_torch = isinstance(request.param, torch.dtype)
        x = (torch.empty if is_torch else np.empty)(shape, dtype=request.param)
        raw(x).flat = np.arange(1, 252)
        return x

    return make


def test_any_dtype_moves(filled):
    x, y = filled(3, 4), filled(4, 3)
    elements = raw(x).reshape(3, 4, -1)
    buf = dtpack.pack(x.T)
    assert (type(buf), buf.dtype, buf.shape) == (type(x), x.dtype, (12,))
    assert raw(buf).tobytes() == elements.swapaxes(0, 1).tobytes()
    for packed in buf, raw(buf):
        raw(y)[...] = 0
        dtpack.unpack(packed, y)
        assert raw(y).tobytes() == raw(buf).tobytes()
    dtpack.copy(indexed(x, [2, 0]), y.T[:2])
    assert raw(y).reshape(4, 3, -1).swapaxes(0, 1)[:2].tobytes() == elements[[2, 0]].tobytes()
    assert dtpack.pack([x, x[0]]).dtype == x.dtype
    assert raw(dtpack.pack([x, np.zeros(1, "uint8")])).tobytes() == elements.tobytes() + b"\0"


def test_what_only_moves_is_not_combined_or_converted(filled):
    x, y = filled(4), filled(8)[4:]
    before = raw(y).tobytes()
    for op in "sum", "max", "bor":
        for move in dtpack.accumulate, dtpack.unpack:
            with pytest.raises(TypeError, match=f"but has no {op} for it"):
                move(x, y, op)
    with pytest.raises(ValueError, match="does not convert"):
        dtpack.pack(x, wire_dtype="float16")
    with pytest.raises(TypeError, match="no type for the dtype"):
        dtpack.pack(np.ones(4), wire_dtype=x.dtype)
    assert raw(y).tobytes() == before


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.ones(4, "datetime64[s]"), np.zeros(4, "datetime64[ms]")),
        (np.ones(4, "datetime64[s]"), np.zeros(4, "timedelta64[s]")),
        (np.ones(4, "int64"), np.zeros(4, "datetime64[s]")),
        (np.ones(4, "U3"), np.zeros(3, "U4")),
        (torch.ones(4).to(torch.float8_e4m3fnuz), torch.zeros(4, dtype=torch.float8_e5m2fnuz)),
        (torch.ones(4).to(torch.float8_e4m3fnuz), torch.zeros(4, dtype=torch.float8_e4m3fn)),
    ],
    ids=lambda array: str(array.dtype),
)
def test_dtypes_of_one_size_are_told_apart(x, y):
    name = str(y.dtype).removeprefix("torch.").removeprefix("<").removesuffix("fn")
    for move in dtpack.copy, dtpack.pack, dtpack.unpack:
        with pytest.raises(TypeError, match=name.replace("[", r"\[")):
            move(x, y)
    with pytest.raises((TypeError, ValueError)):
        dtpack.copy(x, y, convert=True)
    assert not raw(y).any()


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.ones(4, "S3"), np.zeros(3, "S4")),
        (np.ones(4, [("at", "M8[s]"), ("n", "i4")]), np.zeros(4, [("at", "M8[D]"), ("n", "i4")])),
        (torch.ones(4, dtype=torch.uint8), torch.zeros(4, dtype=torch.float8_e4m3fnuz)),
    ],
    ids=["strings", "records", "uint8"],
)
def test_a_copy_takes_no_bytes_for_another_dtype(x, y):
    with pytest.raises(TypeError, match="the source holds"):
        dtpack.copy(x, y)
    assert not raw(y).any()


def test_frameworks_agree_on_a_dtype_that_only_moves():
    y = np.zeros(2, pytest.importorskip("ml_dtypes").float8_e4m3fnuz)
    dtpack.copy(torch.tensor([1.5, -3]).to(torch.float8_e4m3fnuz), y)
    assert y.astype("float32").tolist() == [1.5, -3]


@pytest.mark.gpu
@pytest.mark.skipif(not EMULATED, reason="relabels the emulator's arrays")
def test_a_dtype_that_only_moves_on_a_gpu(gpu):
    x, y = gpu.put(np.arange(6, dtype="uint8")), gpu.put(np.zeros(3, "uint8"))
    source, destination = (Altered(a, device_type=2, code=14) for a in (x.layout[::-2], y.layout))
    dtpack.copy(source, destination)
    with pytest.raises(TypeError, match=r"float8_e8m0fnu, but has no sum(?s:.*)on GPU 0"):
        dtpack.accumulate(source, destination)
    assert gpu.get(y).tolist() == [5, 3, 1]


def test_records_with_times_and_text():
    fields = [("flag", "u1"), ("at", "M8[s]"), ("name", "U2")]
    x = np.array([(1, 5, "ab"), (2, 6, "é")], np.dtype(fields, align=True))
    y = np.zeros(2, fields)
    dtpack.copy(x[::-1], y)
    assert y.tolist() == x[::-1].tolist()
    assert dtpack.pack(x[::-1]).tolist() == list(y.tobytes())


def test_a_window_that_splits_an_element_gives_bytes():
    x = np.array(["ab", "cd", "ef"])
    assert dtpack.pack(x, window=(8, 16)).tolist() == ["cd", "ef"]
    assert dtpack.pack(x, window=(4, 8)).tolist() == list(x.tobytes()[4:12])


@pytest.mark.parametrize(
    ("op", "reference"),
    [("sum", torch.add), ("prod", torch.mul), ("max", torch.maximum), ("min", torch.minimum)],
)
def test_arithmetic_on_booleans_is_pytorchs(framework, op, reference):
    a, b = np.tile([False, False, True, True], 50), np.tile([False, True], 100)
    y = framework.put(b)
    dtpack.accumulate(framework.put(a), y, op)
    expected = reference(torch.from_numpy(a), torch.from_numpy(b)).numpy()
    assert framework.get(y).tobytes() == expected.tobytes()


@pytest.mark.parametrize("window", [None, (0, 0)])
def test_strings_of_no_characters_pack_to_nothing(window):
    assert dtpack.pack(np.ndarray(3, "U0"), window=window).nbytes == 0
