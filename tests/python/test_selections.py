"""Run-time indices, Types over buffers, and NumPy's records."""

import numpy as np
import pytest
from support.views import dense, of_kind, scattered

import dtpack
from dtpack import Type, View, indexed


@pytest.mark.parametrize("dim", [0, -1])
@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_indexed_as_source_and_destination(framework, kind, dim, index_dtype):
    y = of_kind(framework, kind, "bfloat16")
    if not y.shape:
        with pytest.raises(ValueError, match="no dimension"):
            dtpack.pack(indexed(y.view, framework.put([0]), dim))
        return
    chosen = np.arange(y.shape[dim], dtype=index_dtype)[::-2]
    selection = indexed(y.view, framework.put(chosen), dim)
    expected = dense(framework, np.take(y.model, chosen, dim).shape, "bfloat16")
    dtpack.pack(selection, expected.view)
    expected.model[...] = np.take(y.model, chosen, dim)
    expected.check()

    x = scattered(framework, expected.shape, "bfloat16")
    dtpack.copy(x.view, selection)
    np.moveaxis(y.model, dim, 0)[chosen] = np.moveaxis(x.model, dim, 0)
    y.check()


def test_indices_and_their_count_are_read_at_each_call(framework):
    x, indices, count = dense(framework, (6, 3)), framework.put([5, 0, 2]), framework.put([3])
    selection = indexed(x.view, indices, count=count)
    dtpack.copy(framework.put([1, 4, 3]), indices)
    dtpack.copy(framework.put([2]), count)
    dtpack.unpack(framework.put(np.zeros(9, "float32")), selection)
    x.model[[1, 4]] = 0
    x.check()


def test_repeated_indices_add_up_with_atomics(framework):
    x = dense(framework, (4,))
    ones = framework.put(np.ones(3, "float32"))
    dtpack.accumulate(ones, indexed(x.view, framework.put([2, 0, 2])), atomic=True)
    x.model += [1, 0, 2, 0]
    x.check()


def test_rows_swap_within_one_array(framework):
    x = dense(framework, (3, 4096))
    dtpack.copy(indexed(x.view, framework.put([0, 1])), indexed(x.view, framework.put([1, 0])))
    x.model[[1, 0]] = x.model[[0, 1]]
    x.check()
    dtpack.copy(indexed(x.view, framework.put([2, 0, 1])), x.view)
    x.model[...] = x.model[[2, 0, 1]]
    x.check()
    first, last = (indexed(x.view, framework.put([row]), unique=True) for row in (0, 2))
    dtpack.copy(first, last, disjoint=True)
    x.model[2] = x.model[0]
    x.check()


def test_a_buffer_that_pack_makes_has_zeros_past_the_count(framework):
    x = framework.put(np.ones((4, 3), "float32"))
    rows = framework.put([1, 2])
    dtpack.pack(indexed(x, rows))  # Its memory is likely to be used again.
    packed = dtpack.pack(indexed(x, rows, count=framework.put([1])))
    assert framework.get(packed).tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"indices": [0], "skip": False}, "not a flag"),
        ({"indices": [0], "skip": [-1]}, "skip must be an integer, not list"),
        ({"indices": [1.0]}, "an index must be an integer, not float"),
        ({"indices": np.nonzero([0, 1])}, "as from nonzero"),
        ({"indices": list(np.array([True, False]))}, "holds booleans"),
    ],
)
def test_indexed_names_an_argument_of_the_wrong_type(arguments, message):
    with pytest.raises(TypeError, match=message):
        indexed(np.zeros(2), **arguments)


def test_synchronize_raises_an_index_that_a_kernel_found_out_of_range(framework):
    rows = indexed(framework.put([1.0, 2.0]), framework.put([0, 7]))
    with pytest.raises(ValueError, match="index 7"):  # noqa: PT012
        dtpack.pack(rows, out=framework.put([0.0, 0.0]))
        dtpack.synchronize(1)


def test_repeated_indices_all_count_with_their_weights(framework):
    x = dense(framework, (4,))
    ones, rows = framework.put(np.ones(3, "float32")), framework.put([2, 0, 2])
    dtpack.accumulate(ones, indexed(x.view, rows))
    dtpack.accumulate(ones, indexed(x.view, rows), weights=framework.put([8.0, 4.0, 0.5]))
    x.model += [1 + 4, 0, 2 + 8.5, 0]
    with pytest.raises(ValueError, match="index 2 more than once"):
        dtpack.accumulate(ones, indexed(x.view, rows, unique=True), checked=True)
    with pytest.raises(ValueError, match="2 weights for 3 indices"):
        dtpack.accumulate(ones, indexed(x.view, rows), weights=ones[:2])
    x.check()


@pytest.mark.parametrize(("dtype", "padding"), [("int8", -1), ("uint8", 255), ("int64", -1)])
def test_padding_slots_in_strided_indices(framework, dtype, padding):
    x = dense(framework, (4,))
    slots = framework.put(np.array([3, 9, padding, 9, 1], dtype))[::2]
    selection = indexed(x.view, slots, skip=padding)
    assert framework.get(dtpack.pack(selection)).tolist() == [x.model[3], 0, x.model[1]]
    dtpack.unpack(framework.put(np.array([7, 8, 9], "float32")), selection)
    x.model[[3, 1]] = 7, 9
    x.check()


def test_a_gpu_reports_a_bad_index_in_status(gpu):
    x, status = dense(gpu, (4,)), gpu.put(np.zeros(1, "int32"))
    buf = dtpack.pack(indexed(x.view, gpu.put([1, 4]), status=status))
    assert gpu.get(buf).tolist() == [x.model[1], 0]
    assert gpu.get(status).tolist() == [1]


def test_a_list_of_indices():
    x = np.arange(10) * 10
    assert dtpack.pack(indexed(x, [7, 2])).tolist() == [70, 20]
    assert dtpack.pack(indexed(x, [])).tolist() == []


def test_a_range_of_indices():
    x = np.arange(100_000)
    np.testing.assert_array_equal(dtpack.pack(indexed(x, range(99_999, -1, -1))), x[::-1])
    assert dtpack.pack(indexed(x[1:3], range(-1, 2), skip=-1)).tolist() == [0, 1, 2]
    assert dtpack.pack(indexed(x, range(0))).tolist() == []
    for array in x[:4], bytes(4), View(x, "int8", 4):
        for indices in range(2**40), range(2**70), range(3, -(2**40), -1):
            with pytest.raises(ValueError, match="reaches outside a dimension of length 4"):
                indexed(array, indices)
    with pytest.raises(MemoryError):
        indexed(np.broadcast_to(np.int8(0), 2**61), range(2**61))


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        ([0, 4], ValueError, "index 4 is outside dimension 0"),
        ([0, -1], ValueError, "index -1 is outside"),
        ([True, False], TypeError, "booleans"),
        (np.array([True, False]), ValueError, "bool, not integers"),
        (np.array([[0, 1, 9], [2, 3, 9]])[:, :2], ValueError, "not evenly spaced"),
    ],
)
def test_bad_indices_write_nothing(indices, error, message):
    y = np.zeros(4)
    with pytest.raises(error, match=message):
        dtpack.unpack(np.ones(2), indexed(y, indices))
    assert not y.any()


def test_a_type_over_a_buffer(framework):
    grid = dense(framework, (4, 5), "int32")
    backwards = View(grid.view, Type.vector(3, 2, -5, "int32"), offset_bytes=4 * 16)
    np.testing.assert_array_equal(
        framework.get(dtpack.pack(backwards)), grid.model[:0:-1, 1:3].ravel()
    )
    columns = View(grid.view, Type.resized(Type.vector(4, 1, 5, "int32"), 0, 8), 3)
    dtpack.unpack(framework.put(np.arange(12, dtype="int32")), columns)
    grid.model.T[::2] = np.arange(12).reshape(3, 4)
    grid.check()


def test_a_type_must_stay_inside_a_contiguous_buffer():
    x = np.zeros(8, "int32")
    with pytest.raises(ValueError, match="from byte 4 to byte 36 of a buffer that holds 32"):
        dtpack.pack(View(x, "int32", 8, offset_bytes=4))
    with pytest.raises(ValueError, match="from byte -4"):
        dtpack.pack(View(x, "vector(2,1,-1,int32)"))
    with pytest.raises(ValueError, match=r"strides \(8,\).* must be contiguous"):
        dtpack.pack(View(x[::2], "int32"))
    with pytest.raises(ValueError, match="a buffer that holds 0"):
        dtpack.pack(View(x[:0], "int32"))


PARTICLE = np.dtype([("position", "f8", 3), ("name", "S3"), ("tag", "i4")], align=True)


def particles():
    array = np.zeros(5, PARTICLE)
    array["position"], array["name"], array["tag"] = np.arange(15).reshape(5, 3), b"abc", range(5)
    return array


def test_records_are_packed_without_padding():
    unpadded = np.dtype([(name, PARTICLE[name]) for name in PARTICLE.names])
    assert dtpack.pack(particles()[::-2]).tobytes() == particles()[::-2].astype(unpadded).tobytes()


def test_some_fields_leave_the_others_alone():
    y = np.zeros(5, PARTICLE)
    y["name"] = b"xyz"
    dtpack.copy(particles()[["position", "tag"]], y[["position", "tag"]])
    expected = particles()
    expected["name"] = b"xyz"
    np.testing.assert_array_equal(y, expected)


def test_a_field_whose_stride_is_no_multiple_of_its_size():
    y = np.zeros(4, [("flag", "u1"), ("value", "f8")])
    dtpack.accumulate(np.arange(4.0), y["value"])
    assert y.tolist() == [(0, 0.0), (0, 1.0), (0, 2.0), (0, 3.0)]
