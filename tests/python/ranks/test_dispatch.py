"""Dispatch on one rank and on two. tests/python/jobs runs the seeded cases on up to seven."""

import array
import gc
import weakref

import dispatch_cases
import numpy as np
import pytest
import torch
from mpi4py import MPI
from support.views import dense, of_kind, scattered
from test_autograd import is_stale, save
from test_nccl import GROUP, nccl  # noqa: F401 - It is a fixture.
from test_refusals import NoMemory, read_only
from test_requests import ended_by_ctrl_c

import dtpack

WORLD = MPI.COMM_WORLD


def to_peer(comm, rows):
    return dtpack.Dispatch(comm, [comm.size - 1 - comm.rank] * rows)


@pytest.mark.parametrize("world", [MPI.COMM_SELF, WORLD], ids=["one", "two"])
def test_seeded_cases(framework, world, request):
    quick, full = {"numpy": (200, 2000), "torch": (50, 500)}.get(framework.name, (15, 100))
    seeds = range(quick if request.config.option.quick else full)
    dispatch_cases.check_cases(world, seeds, framework=framework)


def test_seeded_cases_without_shared_memory(request):
    seeds = range(2000, 2100 if request.config.option.quick else 3000)
    dispatch_cases.check_cases(WORLD, seeds, dtpack.Comm(WORLD, shared_memory=False))


def test_seeded_cases_over_nccl(nccl, gpu, request):  # noqa: F811
    dispatch_cases.check_cases(GROUP, range(15 if request.config.option.quick else 100), nccl, gpu)


def test_rows_arrive_by_bin_then_source_then_row(comm):
    bins = [[[3, 0], [1, -1], [0, 0]], [[1, 0], [-1, -1], [3, 1]]][comm.rank]
    dispatch = dtpack.Dispatch(comm, bins, bins_per_rank=2)
    y = dispatch.forward(np.array([1.0, 2, 3]) + 10 * comm.rank)
    assert dispatch.counts == [[4, 3], [0, 2]][comm.rank]
    assert all(type(count) is int for count in dispatch.counts)
    assert y.tolist() == [[1, 3, 3, 11, 2, 11, 13], [1, 13]][comm.rank]
    out = np.full(3, 100.0)
    # The weight of an entry that sends nothing is not used.
    weights = [[1, 2], [[3, np.inf][comm.rank], np.nan], [0.5, 1]]
    assert dispatch.backward(y, out, weights) is out
    assert out.tolist() == [[103, 106, 104.5], [133, 100, 119.5]][comm.rank]


def test_every_kind_of_view_there_and_back(comm, peer, framework, kind):
    x, theirs = (of_kind(framework, kind, seed=rank) for rank in (comm.rank, peer))
    if kind == "zero_d":
        with pytest.raises(ValueError, match=r"shape \(\)"):
            to_peer(comm, 1).forward(x.view)
        return
    bins = framework.put(np.full(x.shape[0], peer))
    dispatch = dtpack.Dispatch(comm, bins)
    y = dispatch.forward(x.view)
    assert type(y) is type(x.view)
    np.testing.assert_array_equal(framework.get(y), theirs.model, strict=True)
    dispatch.backward(y, x.view)
    x.model *= 2
    x.check()


def test_a_list_gives_a_list_of_each_arrays_own_framework_and_dtype(comm, peer):
    def arrays(rank):
        records = np.zeros(3, np.dtype([("id", "i2"), ("at", "f8", 2), ("name", "S3")], align=True))
        records["id"], records["at"], records["name"] = range(3), rank, b"abc"
        return [
            records[::-1],
            np.arange(rank, rank + 3).astype("datetime64[s]"),
            np.array(["a", "bc", str(rank)]),
            np.arange(3) > rank,
            torch.arange(6, dtype=torch.bfloat16).view(2, 3).T + rank,
            torch.nn.Parameter(torch.full((3, 0, 2), 1.0)),
        ]

    results = to_peer(comm, 3).forward(tuple(arrays(comm.rank)))
    assert isinstance(results, list)
    for result, expected in zip(results, arrays(peer), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        assert (result == expected).all()
    assert not results[-1].requires_grad


def test_float32_weights_on_bfloat16_rows(comm, peer):
    x, out = torch.arange(6, dtype=torch.bfloat16).view(3, 2), torch.ones(3, 2).bfloat16()
    dispatch = dtpack.Dispatch(comm, torch.tensor([[peer, comm.rank]] * 3))
    dispatch.backward(dispatch.forward(x), out, torch.tensor([[0.5, 2]] * 3))
    assert torch.equal(out, 1 + 2.5 * x)


def test_bins_on_the_cpu_serve_rows_on_a_gpu(comm, peer, gpu):
    x, theirs = (scattered(gpu, (3, 2), seed=rank) for rank in (comm.rank, peer))
    y = dtpack.Dispatch(comm, [peer, -1, peer]).forward(x.view)
    np.testing.assert_array_equal(gpu.get(y), theirs.model[::2])


def test_nothing_to_send(comm):
    dispatch = dtpack.Dispatch(comm, [], 3)
    assert (dispatch.counts, dispatch.rows, dispatch.forward([])) == ([0, 0, 0], 0, [])
    y = dispatch.forward(torch.empty(0, 5))
    assert y.shape == dispatch.backward(y, torch.empty(0, 5), []).shape == (0, 5)


@pytest.mark.parametrize("bins", [np.array([]), np.empty((0, 2), int), torch.tensor([]), range(0)])
@pytest.mark.parametrize("weights", [[], np.empty((0, 3), int)])
def test_a_rank_without_rows_may_give_any_empty_bins_and_weights(comm, bins, weights):
    if comm.rank == 0:
        bins, weights = range(1, -1, -1), [2, 3]
    dispatch, x = dtpack.Dispatch(comm, bins), np.array([[1.0, 2], []][comm.rank])
    y = dispatch.forward(x)
    assert y.tolist() == [[2], [1]][comm.rank]
    assert dispatch.backward(y, x, weights).tolist() == [[3, 8], []][comm.rank]


def test_messages_speak_of_pythons_call_and_arguments(comm):
    with pytest.raises(ValueError, match=r"Dispatch\.forward: the source has 3 rows"):
        to_peer(comm, 2).forward(np.ones(3))
    with pytest.raises(ValueError, match=r"shape \(1,\), on the CPU"):
        dtpack.Dispatch(comm, [2])


def test_an_array_of_no_framework_needs_out(comm, peer):
    dispatch, x = to_peer(comm, 2), array.array("i", [comm.rank, 5])
    with pytest.raises(TypeError, match=r"cannot make a result of the class array\.array"):
        dispatch.forward(x)
    out = array.array("i", [7, 7, 7])
    assert dispatch.forward(x, out) is out
    assert out.tolist() == [peer, 5, 7]


def test_it_keeps_its_comm_but_no_array(peer):
    bins, x = np.array([peer, -1]), np.array([1.0, 2])
    dispatch = dtpack.Dispatch(dtpack.Comm(WORLD), bins)
    bins[:] = 99
    gc.collect()
    y = dispatch.forward(x)
    assert dispatch.backward(y, x).tolist() == [2, 2]
    alive = [weakref.ref(each) for each in (bins, x, y)]
    del bins, x, y
    assert [each() for each in alive] == [None] * 3


def test_dropping_it_waits_for_no_rank(comm):
    held = [to_peer(comm, 2)]
    held[0].forward(np.ones(2))
    for rank in range(2):
        if rank == comm.rank:
            held.clear()
        WORLD.Barrier()
    assert not held


def on_one_rank(comm, culprit, error, message):
    """The others raise ValueError, unless memory or a size was the cause."""
    is_own_kind = comm.rank == culprit or error in (MemoryError, OverflowError)
    return pytest.raises(error if is_own_kind else ValueError, match=message)


@pytest.mark.parametrize("culprit", [0, 1])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"bins": [0, 2]}, ValueError, r"\b2\b"),
        ({"bins": np.array([0, -2])}, ValueError, "-2"),
        ({"bins": np.array([0, 2**64 - 1], "u8")}, ValueError, "bin"),
        ({"bins": np.zeros(2)}, ValueError, "integer"),
        ({"bins": np.zeros(2, bool)}, ValueError, "integer"),
        ({"bins": np.zeros((2, 1, 1), int)}, ValueError, "dimension"),
        ({"bins": None}, TypeError, r"bins \(NoneType\) cannot be used"),
        ({"bins": NoMemory()}, MemoryError, "the producer has no memory"),
        ({"bins": [0, 1.0]}, TypeError, "bins: an entry must be an integer, not float"),
        ({"bins": [True, False]}, TypeError, "bins holds booleans"),
        ({"bins": [0, 2**63]}, OverflowError, "does not fit in 64 bits"),
        ({"bins": [[0, 1], [0]]}, ValueError, r"bins\[1\] is \[0\], but the first row has 2"),
        ({"bins_per_rank": 0}, ValueError, "bins_per_rank"),
        ({"bins_per_rank": 2}, ValueError, "bins"),
        ({"bins_per_rank": 1.5}, TypeError, "bins_per_rank must be an integer"),
        ({"checked": None}, TypeError, "checked must be True or False"),
        ({"experts": 2}, TypeError, "unknown keyword 'experts'"),
    ],
)
def test_one_ranks_mistake_in_making_it_raises_on_both(comm, culprit, change, error, message):
    with on_one_rank(comm, culprit, error, message):
        dtpack.Dispatch(comm, **{"bins": [0, 1]} | (change if comm.rank == culprit else {}))
    assert dtpack.Dispatch(comm, [0, 1]).counts == [2]


EITHER_WAY = [
    ({"rows": "text"}, TypeError, r"\(str\) cannot be used"),
    ({"rows": NoMemory()}, MemoryError, "the producer has no memory"),
    ({"rows": np.ones((1, 3))}, ValueError, "row"),
    ({"rows": np.ones((2, 3), "f4")}, TypeError, "float32 but the destination float64"),
    ({"rows": [np.ones((2, 3))]}, TypeError, "must both be lists, or neither"),
    ({"rows": [np.ones((2, 3))], "out": []}, ValueError, "has 1 arrays, but out has 0"),
    ({"rows": np.ones((2, 4)), "out": np.ones((2, 4))}, ValueError, "rank"),
    ({"rows": np.ones((2, 3), "i8"), "out": np.ones((2, 3), "i8")}, ValueError, "rank"),
    ({"rows": dtpack.indexed(np.ones((2, 3)), [1, 0])}, ValueError, "no run-time indices"),
    ({"out": np.ones((1, 3))}, ValueError, "row"),
    ({"out": np.ones((2, 4))}, ValueError, "row"),
    ({"out": read_only(np.ones((2, 3)))}, BufferError, "is read-only"),
    ({"out": torch.ones(3, dtype=torch.float64).expand(2, 3)}, ValueError, "overlap"),
    ({"checked": 1}, TypeError, "checked must be True or False"),
    ({"op": "sum"}, TypeError, "unknown keyword 'op'"),
]
DATES = np.zeros((2, 3), "datetime64[s]")
BACKWARD_ONLY = [
    ({"out": None}, TypeError, r"out \(NoneType\) cannot be used"),
    ({"rows": DATES, "out": DATES.copy()}, TypeError, "has no sum for it"),
    ({"weights": np.ones(3)}, ValueError, "weights"),
    ({"weights": np.ones(2, int)}, ValueError, "weights"),
    ({"weights": [1, "2"]}, TypeError, "weights: an entry must be a number, not str"),
    ({"weights": 0.5}, TypeError, r"weights \(float\) cannot be used"),
]


@pytest.mark.parametrize("culprit", [0, 1])
@pytest.mark.parametrize(
    ("method", "change", "error", "message"),
    [("forward", *each) for each in EITHER_WAY]
    + [("backward", *each) for each in EITHER_WAY + BACKWARD_ONLY],
)
def test_one_ranks_mistake_in_a_call_raises_on_both(comm, culprit, method, change, error, message):
    call = getattr(dtpack.Dispatch(comm, [0, 1]), method)
    rows, out = np.ones((2, 3)), np.zeros((2, 3))
    arguments = {"rows": rows, "out": out} | (change if comm.rank == culprit else {})
    with on_one_rank(comm, culprit, error, message):
        call(arguments.pop("rows"), **arguments)
    assert not out.any()
    assert call(rows, out).all()


def test_ranks_that_make_different_calls_raise(comm):
    dispatch, out = dtpack.Dispatch(comm, [0, 1]), np.zeros(2)
    with pytest.raises(ValueError, match="rank"):
        [dispatch.forward, dispatch.backward][comm.rank](np.ones(2), out)
    assert not out.any()


def test_over_nccl_one_ranks_mistake_in_making_it_raises_on_all(nccl, gpu):  # noqa: F811
    good = {"bins": gpu.put(list(range(nccl.size)))}
    for change, error, message in [
        ({"bins": gpu.put([0.0, 1.0], "float32")}, ValueError, "not integers"),
        ({"bins": gpu.put([[[0]]])}, ValueError, "one dimension or two"),
        ({"bins": [0]}, ValueError, "NCCL"),
        ({"bins": None}, TypeError, "cannot be used"),
        ({"bins_per_rank": 0}, ValueError, "bins_per_rank is 0"),
        ({"bins_per_rank": "1"}, TypeError, "bins_per_rank must be an integer"),
        ({"stream": "text"}, TypeError, "stream"),
        ({"experts": 2}, TypeError, "unknown keyword 'experts'"),
    ]:
        with on_one_rank(nccl, 0, error, message):
            dtpack.Dispatch(nccl, **good | (change if nccl.rank == 0 else {}))
        assert dtpack.Dispatch(nccl, **good).counts == [nccl.size]
    nccl.barrier()


def test_over_nccl_a_checked_refusal_raises_on_all(nccl, gpu):  # noqa: F811
    is_culprit = nccl.rank == 0
    bins, x = gpu.put([nccl.size - 1 - nccl.rank] * 2), dense(gpu, (2, 3))
    with on_one_rank(nccl, 0, TypeError, "bins_per_rank must be an integer"):
        dtpack.Dispatch(nccl, bins, "1" if is_culprit else 1, checked=True)
    dispatch = dtpack.Dispatch(nccl, bins)
    with on_one_rank(nccl, 0, TypeError, "cannot be used"):
        dispatch.forward("text" if is_culprit else x.view, checked=True)
    np.testing.assert_array_equal(gpu.get(dispatch.forward(x.view)), x.model)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("library", ["mpi", "nccl"])
def test_each_call_queues_behind_its_producer(comm, nccl, gpu, library, is_given):  # noqa: F811
    chosen, stream = {"mpi": comm, "nccl": nccl}[library], gpu.new_stream()
    given = {"stream": gpu.new_stream()} if is_given else {}
    bins, late_bins = gpu.put([-1] * 4), gpu.put([chosen.size - 1 - chosen.rank] * 4)
    weights, late_weights = gpu.put([0.0] * 4, "float32"), gpu.put([2.0] * 4, "float32")
    x, late, out = (scattered(gpu, (4, 3), seed=seed) for seed in range(3))
    with gpu.using(stream):
        gpu.copy_late(bins, late_bins)
        dispatch = dtpack.Dispatch(chosen, bins, **given)
        gpu.copy_late(x.parent, late.parent)
        y = dispatch.forward(x.view, **given)
        gpu.copy_late(weights, late_weights)
        dispatch.backward(y, out.view, weights, **given)
    del dispatch, y, weights
    chosen.synchronize(given.get("stream", stream))
    out.model += 2 * late.model
    out.check()


def test_over_nccl_the_arrays_live_until_the_stream_has_passed(nccl, gpu):  # noqa: F811
    stream, x, late = gpu.new_stream(), dense(gpu, (4, 4)).view, dense(gpu, (4, 4)).view
    dispatch = dtpack.Dispatch(nccl, gpu.put([0] * 4))
    dispatch.forward(x, stream=stream)  # Loading the kernels may wait for the device.
    nccl.synchronize(stream)
    with gpu.using(stream):
        gpu.copy_late(x, late)
        y = dispatch.forward(x)
    held = gpu.bytes_in_use()
    del x, y
    assert gpu.bytes_in_use() == held
    nccl.synchronize(stream)
    assert gpu.bytes_in_use() < held


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_autograd_learns_of_the_write_to_out(comm, method):
    call = getattr(to_peer(comm, 4), method)
    x, out = torch.ones(4), torch.ones(4)
    of_source, of_destination = save(x), save(out)
    call(x, out)
    assert (is_stale(of_source), is_stale(of_destination)) == (False, True)

    result = 2 * torch.ones(4, requires_grad=True)
    call(x, result)
    with pytest.raises(RuntimeError, match="has no derivative"):
        result.sum().backward()


@pytest.mark.parametrize("step", ["making", "forward", "backward"])
def test_ctrl_c_ends_the_wait_for_a_rank(step):
    own_comm, out = dtpack.Comm(WORLD.Dup()), np.zeros(2)
    dispatch = to_peer(own_comm, 2)
    if own_comm.rank == 0:
        with ended_by_ctrl_c():
            to_peer(own_comm, 2) if step == "making" else getattr(dispatch, step)(np.ones(2), out)
        with pytest.raises(dtpack.Error, match="left an earlier collective halfway"):
            dispatch.forward(np.ones(2), out)
    WORLD.Barrier()
    assert not out.any()
