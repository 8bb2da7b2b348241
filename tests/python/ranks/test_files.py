import os
import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from support.views import of_kind, scattered

import dtpack

WORLD = MPI.COMM_WORLD
WHOLE = np.arange(24.0).reshape(4, 6)


@pytest.fixture
def path(tmp_path):
    return WORLD.bcast(tmp_path) / "state.bin"


def create(path, array):
    WORLD.barrier()
    if WORLD.rank == 0:
        array.tofile(path)
    WORLD.barrier()


def own_rows():
    """This rank's half of WHOLE, as the arguments of a write."""
    origin = 2 * WORLD.rank
    return {"x": WHOLE[origin : origin + 2], "shape": (4, 6), "origin": (origin, 0)}


def check_usable(comm, path):
    dtpack.write_all(comm, file=path, **own_rows())
    assert np.fromfile(path, count=24).tolist() == WHOLE.ravel().tolist()


def test_any_view_is_saved_and_loaded(comm, path, framework, source_kind):
    x = of_kind(framework, source_kind, seed=comm.rank)
    if x.shape == ():
        place = {"offset_bytes": 4 * comm.rank}
        expected = np.array(WORLD.allgather(x.model))
    else:
        expected = np.concatenate(WORLD.allgather(x.model), axis=-1)
        origin = (*[0] * (len(x.shape) - 1), comm.rank * x.shape[-1])
        place = {"shape": expected.shape, "origin": origin}
    dtpack.write_all(comm, x.view, path, **place)
    assert path.read_bytes() == expected.tobytes()
    y = scattered(framework, x.shape)
    dtpack.read_all(comm, path, y.view, **place, max_scratch_bytes=4096)
    y.model[...] = x.model
    y.check()


def test_it_is_loaded_in_other_parts(comm, path):
    dtpack.write_all(comm, file=str(path), **own_rows())
    overlapping, whole = np.zeros((4, 4)), np.zeros((4, 6))
    dtpack.read_all(comm, bytes(path), overlapping, shape=(4, 6), origin=(0, 2 * comm.rank))
    assert np.array_equal(overlapping, WHOLE[:, 2 * comm.rank :][:, :4])
    dtpack.read_all(comm, path, whole)
    assert np.array_equal(whole, WHOLE)


@pytest.mark.parametrize("nothing", [None, np.empty(0, "int8")], ids=["None", "empty"])
def test_a_rank_may_have_nothing(comm, path, nothing):
    dtpack.write_all(comm, WHOLE if comm.rank == 1 else nothing, path, shape=(4, 6))
    out = np.zeros((4, 6))
    dtpack.read_all(comm, path, out if comm.rank == 0 else nothing)
    assert np.array_equal(out, WHOLE * (comm.rank == 0))


def test_a_header_and_the_rest_of_the_file_are_kept(comm, path):
    create(path, np.full(28, -1.0))
    dtpack.write_all(comm, file=path, **own_rows(), offset_bytes=16)
    assert np.fromfile(path).tolist() == [-1, -1, *range(24), -1, -1]


def test_indexed_arrays_and_typed_views(comm, path):
    rows = dtpack.indexed(WHOLE, [[3, 2], [1, 0]][comm.rank])
    dtpack.write_all(comm, rows, path, shape=(4, 6), origin=(2 * comm.rank, 0))
    assert np.array_equal(np.fromfile(path).reshape(4, 6), WHOLE[::-1])
    out = np.zeros(6)
    pairs = dtpack.View(out, dtpack.Type.vector(2, 1, 2, "float64"), 2)
    dtpack.read_all(comm, path, pairs, shape=12, origin=2 * comm.rank)
    assert out.tolist() == [[18, 0, 19, 20, 0, 21], [22, 0, 23, 12, 0, 13]][comm.rank]


def test_a_layout_is_any_type(comm, path):
    cyclic = dtpack.Type.vector(3, 1, 2, "int32")
    x, out = np.arange(comm.rank, 6, 2, "int32"), np.zeros(3, "int32")
    dtpack.write_all(comm, x, path, cyclic, offset_bytes=4 * comm.rank)
    assert np.fromfile(path, "int32").tolist() == list(range(6))
    dtpack.read_all(comm, path, out, cyclic)
    assert out.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    "dtype", ["M8[s]", "S3", "i1, f8", np.dtype("i1, f8, i2", align=True)], ids=str
)
def test_numpy_reads_any_dtype_back(comm, path, dtype):
    whole, out = np.arange(1, 7).astype(dtype), np.zeros(6, dtype)
    dtpack.write_all(comm, whole[3 * comm.rank :][:3], path, shape=6, origin=3 * comm.rank)
    assert np.array_equal(np.fromfile(path, dtype), whole)
    dtpack.read_all(comm, path, out)
    assert np.array_equal(out, whole)


def test_an_open_file_keeps_its_view_and_position(comm, path):
    file, out = MPI.File.Open(WORLD, str(path), MPI.MODE_RDWR | MPI.MODE_CREATE), np.zeros((4, 6))
    file.Set_view(8, MPI.DOUBLE)
    file.Seek(2)
    dtpack.write_all(comm, file=file, **own_rows())
    dtpack.read_all(comm, file, out)
    assert np.array_equal(out, WHOLE)
    file.Read(out[0, :1])
    assert out[0, 0] == 3
    file.Close()
    with pytest.raises(ValueError, match="File is null"):
        dtpack.read_all(comm, file, out)


MISTAKES = [
    ({"x": "text"}, TypeError, "cannot be used"),
    ({"x": (WHOLE, (0, 0))}, TypeError, "give its place as shape= and origin="),
    ({"x": np.zeros((2, 6), "int64")}, ValueError, "disagree on the global array.*int64"),
    ({"file": sys.stdout}, TypeError, "file must be a path or an mpi4py.MPI.File"),
    ({"shape": (4, 7)}, ValueError, r"disagree on the global array.*\(4, 7\)"),
    ({"shape": None, "origin": None}, ValueError, "disagree on the global array.*no shape"),
    ({"shape": (4, 6, 1)}, ValueError, "one number for each dimension"),
    ({"shape": (4.0, 6)}, TypeError, "shape must be integers"),
    ({"shape": (2**40, 2**40)}, OverflowError, "64"),
    ({"shape": None}, TypeError, "origin needs shape"),
    ({"origin": None}, TypeError, "give origin"),
    ({"origin": (3, 0)}, ValueError, r"reaches outside the global shape \(4, 6\)"),
    ({"origin": (-1, 0)}, ValueError, "reaches outside"),
    ({"layout": "float64"}, TypeError, "either a layout, or shape and origin"),
    ({"offset_bytes": 8}, ValueError, "disagree on the global array.*from byte 8"),
    ({"offset_bytes": None}, TypeError, "offset_bytes must be an integer"),
    ({"order": "F"}, TypeError, "unknown keyword 'order'"),
]


@pytest.mark.parametrize("writes", [True, False], ids=["write", "read"])
@pytest.mark.parametrize(("changes", "error", "message"), MISTAKES)
def test_one_ranks_mistake_raises_on_both(comm, path, writes, changes, error, message):
    create(path, np.ones(24))
    for culprit in range(2):
        x = np.zeros((2, 6))
        arguments = own_rows() | {"x": x, "file": path} | (changes if comm.rank == culprit else {})
        if not writes:
            arguments["out"] = arguments.pop("x")
        expected = error if comm.rank == culprit or error is OverflowError else ValueError
        with pytest.raises(expected, match=message):
            (dtpack.write_all if writes else dtpack.read_all)(comm, **arguments)
        assert not x.any()
        assert np.fromfile(path).tolist() == [1] * 24
    check_usable(comm, path)


def test_a_refused_write_makes_no_file(comm, path):
    with pytest.raises(ValueError, match="ranks 0 and 1 both write byte"):
        dtpack.write_all(comm, WHOLE, path)
    with pytest.raises(ValueError, match="name different files"):
        dtpack.write_all(comm, file=f"{path}{comm.rank}", **own_rows())
    assert not any(path.parent.iterdir())
    WORLD.barrier()


def test_a_missing_or_short_file_fills_nothing(comm, path):
    arguments = own_rows()
    out = np.zeros_like(arguments.pop("x"))
    with pytest.raises(dtpack.Error, match=r"could not open .*state\.bin") as caught:
        dtpack.read_all(comm, path, out, **arguments)
    assert caught.value.code == "io"
    assert not path.exists()
    create(path, np.ones(23))
    with pytest.raises(dtpack.Error, match="holds 184 bytes, but the layout reaches to byte 192"):
        dtpack.read_all(comm, path, out, **arguments)
    assert not out.any()
    for unusable in path.parent, Path(path.parent, "missing", "state.bin"):
        with pytest.raises(dtpack.Error, match="could not open"):
            dtpack.write_all(comm, file=unusable, **own_rows())
    check_usable(comm, path)


def test_a_file_that_is_open_for_reading_is_not_written(comm, path):
    create(path, np.ones(24))
    file = MPI.File.Open(WORLD, str(path), MPI.MODE_RDONLY)
    with pytest.raises(dtpack.Error, match="opened read-only"):
        dtpack.write_all(comm, file=file, **own_rows())
    file.Close()
    assert np.fromfile(path).tolist() == [1] * 24


def test_a_protected_file_is_read_but_not_written(comm, path):
    create(path, np.ones(24))
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write any file")
    with pytest.raises(dtpack.Error, match=r"could not open .*state\.bin"):
        dtpack.write_all(comm, file=path, **own_rows())
    out = np.zeros(24)
    dtpack.read_all(comm, path, out)
    assert out.tolist() == [1] * 24


def test_a_destination_is_writable_and_no_requests(comm, path, peer):
    create(path, np.ones(4))
    out = np.zeros(4)
    with pytest.raises(BufferError, match="read-only"):
        dtpack.read_all(comm, path, np.broadcast_to(out, 4))
    request = comm.irecv(out, peer)
    with pytest.raises(ValueError, match=r"read_all: .*in flight"):
        dtpack.read_all(comm, path, out)
    assert request.cancel()
