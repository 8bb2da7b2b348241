"""What rank 0 gets wrong in a pattern raises on both ranks, writes nothing and spoils nothing."""

import re

import numpy as np
import pytest
import torch
from mpi4py import MPI

import dtpack


def read_only(shape):
    return np.broadcast_to(np.zeros(shape), shape)


def raises(comm, error, message):
    """The rank that did nothing wrong raises ValueError, with the other's text."""
    return pytest.raises([error, ValueError][comm.rank], match=message)


def on_rank_0(comm, arguments, changes):
    return arguments | changes if comm.rank == 0 else arguments


@pytest.fixture
def swap(comm, peer):
    held = {"w": [(np.full((2, 3), comm.rank + 1.0), (2 * comm.rank, 0))]}
    return {"held": held, "wanted": {"w": [(np.zeros((2, 3)), (2 * peer, 0))]}}


def check_swap(plan, swap, peer):
    y = swap["wanted"]["w"][0][0]
    assert not y.any()
    plan.run()
    assert (y == peer + 1).all()


X = np.zeros((2, 3))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"held": X}, TypeError, r"held must be \(array, origin\)"),
        ({"held": {"w": [X]}}, TypeError, r"held\['w'\]\[0\] must be \(array, origin\)"),
        ({"held": {"w": [(X, 0, 0)]}}, TypeError, r"held\['w'\]\[0\] must be \(array, origin\)"),
        ({"held": {"w": (X, (0.0, 0))}}, TypeError, r"origin of held\['w'\] must be integers"),
        ({"held": {"w": (X, (2**63, 0))}}, TypeError, "integers of 64 bits"),
        ({"held": {"w": [("text", (0, 0))]}}, TypeError, r"held\['w'\]\[0\] \(str\)"),
        ({"held": {1: None, "1": None}}, ValueError, "two keys that read 1"),
        ({"held": {"w": (X, 0)}}, ValueError, "'w'.*origin|origin.*'w'"),
        ({"held": {"w": (X[:1], (0, 0))}}, ValueError, r"'w'.*\(1, 0\)|\(1, 0\).*'w'"),
        ({"held": {"w": (X[0], 0)}}, ValueError, "'w'.*dimension|dimension.*'w'"),
        ({"held": {"w": (X.astype("f4"), (0, 0))}}, ValueError, "'w'.*float32|float32.*'w'"),
        ({"wanted": {"v": (X, (0, 0))}}, ValueError, "'v'"),
        ({"wanted": {"w": (read_only((2, 3)), (2, 0))}}, BufferError, r"wanted\['w'\].*read-only"),
        ({"wanted": {"w": [(X, (2, 0)), (X, (0, 0))]}}, ValueError, "overlap|share"),
        ({"op": "summ"}, ValueError, "op is 'summ'"),
        ({"op": "sum"}, ValueError, "op|sum"),
        ({"periods": (True, False)}, TypeError, "periods must be each dimension's global length"),
        ({"periods": (4, 0)}, ValueError, "period"),
        ({"convert": "yes"}, TypeError, "convert must be True or False"),
        ({"max_scratch_bytes": 1.5}, TypeError, "max_scratch_bytes must be an integer"),
        ({"period": 4}, TypeError, "redistribute: unknown keyword 'period'"),
    ],
)
def test_planning_a_redistribution(comm, peer, swap, changes, error, message):
    with raises(comm, error, message):
        dtpack.redistribute(comm, **on_rank_0(comm, swap, changes))
    check_swap(dtpack.redistribute(comm, **swap), swap, peer)


@pytest.mark.parametrize("earlier_runs", [0, 1])
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"held": {}}, ValueError, r"held\['w'\]\[0\] is missing"),
        ({"held": {"w": X, "v": X}}, ValueError, r"held\['v'\] is 1, but the plan has 0"),
        ({"held": {"w": [X, X, X]}}, ValueError, r"held\['w'\] is 3, but the plan has 1"),
        ({"held": {"w": (X, (1, 0))}}, ValueError, r"origin \(1, 0\), but the plan has \(0, 0\)"),
        ({"held": {"w": X[:1]}}, ValueError, r"held\['w'\] differs in its shape.*\(1, 3\)"),
        ({"held": {"w": X.T.copy().T}}, ValueError, r"strides \(8, 16\)"),
        ({"held": {"w": X.astype("int64")}}, ValueError, "int64"),
        ({"held": {"w": X.astype("M8[s]")}}, ValueError, "has datetime64.*the plan has float64"),
        ({"held": [X]}, TypeError, "held must be a dict"),
        ({"wanted": {"w": read_only((2, 3))}}, BufferError, r"wanted\['w'\].*read-only"),
        ({"fields": X}, TypeError, "only a plan from halo takes 'fields'"),
        ({"timeout": "soon"}, TypeError, "timeout must be seconds"),
        ({"timeout": -1}, ValueError, "timeout must be 0 or more"),
        ({"want": X}, TypeError, "Exchange.run: unknown keyword 'want'"),
    ],
)
def test_a_run_on_other_arrays(comm, peer, swap, earlier_runs, changes, error, message):
    plan = dtpack.redistribute(comm, **swap)
    for _ in range(earlier_runs):
        plan.run(wanted={"w": np.zeros((2, 3))})
    # After the first run, the other rank is told only that this one has refused.
    with raises(comm, error, message if comm.rank == 0 or not earlier_runs else "rank 0"):
        plan.run(**on_rank_0(comm, swap, changes))
    check_swap(plan, swap, peer)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"fields": None}, TypeError, r"fields \(NoneType\)"),
        ({"fields": [X, read_only((3, 3))]}, BufferError, r"fields\[1\].*read-only"),
        ({"fields": np.zeros((1, 3))}, ValueError, "ghost|width"),
        ({"fields": np.zeros((3, 3), "f4")}, ValueError, "float32"),
        ({"fields": np.zeros((3, 4))}, ValueError, "halo"),
        ({"fields": {1: X, "1": X}}, ValueError, "two keys that read 1"),
        ({"fields": {"u": read_only((3, 3))}}, BufferError, r"fields\['u'\].*read-only"),
        ({"grid": None}, ValueError, "grid"),
        ({"grid": (3,)}, ValueError, "grid"),
        ({"grid": "2"}, TypeError, "grid must be the number of ranks"),
        ({"width": 1.0}, TypeError, "width must be an integer"),
        ({"width": -1}, ValueError, "width"),
        ({"width": (1, 1)}, ValueError, "width"),
        ({"periodic": 4}, TypeError, "periodic must be True or False"),
        ({"periodic": True}, ValueError, "period"),
        ({"corners": None}, TypeError, "corners must be True or False"),
        ({"periods": True}, TypeError, "halo: unknown keyword 'periods'"),
    ],
)
def test_planning_a_halo(comm, changes, error, message):
    u = np.full((3, 3), comm.rank + 0.0)
    with raises(comm, error, message):
        dtpack.halo(comm, **on_rank_0(comm, {"fields": u, "grid": (2,)}, changes))
    dtpack.halo(comm, u, (2,)).run()
    assert u[:, 0].tolist() == [[0, 0, 1], [0, 1, 1]][comm.rank]


def test_arrays_that_a_run_does_not_take(comm, peer):
    u = np.zeros(3)
    halo = dtpack.halo(comm, u, 2)
    with raises(comm, TypeError, "a halo takes one argument"):
        halo.run(*[(u, u), ()][comm.rank])
    with raises(comm, ValueError, "fields is 2, but the plan has 1"):
        halo.run([[u, u], [u]][comm.rank])
    with raises(comm, TypeError, "fields must be an array or a list"):
        halo.run([{"u": u}, u][comm.rank])
    with raises(comm, TypeError, "'fields' is given both by position and as a keyword"):
        halo.run([u, None][comm.rank], fields=u)
    by_hand = dtpack.Exchange(comm, [(u[:1], peer)], [(u[1:2], peer)])
    with raises(comm, TypeError, "only a plan from redistribute or halo"):
        by_hand.run(*[(u[:1], u[1:2]), ()][comm.rank])


def test_reversing_into_a_read_only_array(comm, peer, swap):
    swap["held"]["w"][0][0].flags.writeable = comm.rank == 1
    plan = dtpack.redistribute(comm, **swap)
    with raises(comm, BufferError, r"held\['w'\]\[0\].*read-only"):
        plan.reversed("sum")
    check_swap(plan, swap, peer)


def test_a_planned_tensor_with_new_memory_runs_only_as_another_array(comm, peer):
    y = torch.zeros(3)
    plan = dtpack.redistribute(comm, (torch.ones(3), 3 * comm.rank), (y, 3 * peer))
    if comm.rank == 0:
        y.data = torch.zeros(3)
    for call in plan.run, plan.reversed:
        with pytest.raises(ValueError, match=r"wanted \(float32.* other memory.*pass the arrays"):
            call()
    plan.run(wanted=y)
    assert y.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "plan",
    [
        lambda comm: dtpack.halo(comm, X, 2),
        lambda comm: dtpack.redistribute(comm=comm, held=(X, (0, 0))),
        lambda comm: dtpack.Exchange(comm, [], []),
        lambda comm: dtpack.Dispatch(comm, [0]),
    ],
)
@pytest.mark.parametrize("given", [MPI.COMM_WORLD, None])
def test_a_communicator_that_is_not_wrapped(plan, given):
    with pytest.raises(TypeError, match=rf"{type(given).__name__}; make one with dtpack\.Comm"):
        plan(given)


def test_of_many_named_arrays_only_the_wrong_one_is_listed(comm, peer):
    held = {f"l{i}": (np.ones(2), 2 * comm.rank) for i in range(20)}
    wanted = {f"l{i}": (np.zeros(2), 9 if i == 15 else 2 * peer) for i in range(20)}
    with pytest.raises(ValueError, match=r"wanted\['l15'\] \(float64") as error:
        dtpack.redistribute(comm, held, wanted)
    assert set(re.findall(r"'l\d+'", str(error.value))) == {"'l15'"}


def test_a_dimension_of_length_1_shows_no_made_up_stride(comm):
    halo = dtpack.halo(comm, np.zeros((4, 1)), 2)
    with pytest.raises(ValueError, match=r"strides \(16, any\).*strides \(8, any\)"):
        halo.run(np.zeros((4, 2))[:, :1])


def test_a_run_with_another_opaque_dtype(comm):
    halo = dtpack.halo(comm, np.zeros(3, "M8[s]"), 2)
    with pytest.raises(ValueError, match=r"datetime64\[ms\].*the plan has datetime64\[s\]"):
        halo.run(np.zeros(3, "M8[ms]"))


def test_an_index_out_of_range(comm, peer):
    indices, y = np.array([0, 1]), np.zeros(2)
    held = dtpack.indexed(np.ones(3), indices), 2 * comm.rank
    plan = dtpack.redistribute(comm, held, (y, 2 * peer))
    indices[0] = [3, 0][comm.rank]
    with pytest.raises(ValueError, match="index"):
        plan.run()
    assert not y.any()
    indices[0] = 2
    plan.run()
    assert y.all()


@pytest.mark.parametrize("is_local", [False, True])
def test_opaque_dtypes_that_differ(comm, peer, is_local):
    x = np.zeros(2, ["M8[s]", "M8[ms]"][comm.rank and not is_local])
    y = np.zeros(2, "M8[ms]" if is_local else x.dtype)
    wanted = y, 2 * (comm.rank if is_local else peer)
    with pytest.raises(ValueError, match=r"datetime64\[ms\]"):
        dtpack.redistribute(comm, (x, 2 * comm.rank), wanted)


def test_opaque_dtypes_are_not_combined(comm):
    u = np.zeros(3, "M8[s]")
    with pytest.raises(TypeError, match="has no sum"):
        dtpack.redistribute(comm, (u, 0), (u.copy(), 0), "sum")
    with pytest.raises(TypeError, match="has no sum"):
        dtpack.halo(comm, u, 2).reversed("sum")
