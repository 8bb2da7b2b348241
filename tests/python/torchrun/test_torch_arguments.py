"""PyTorch's own ops and tensor subclasses, as arguments of the plain calls."""

import functools
import operator
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp, _functional_collectives
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate

import dtpack

COMBINE = {
    "SUM": operator.add,
    "PRODUCT": operator.mul,
    "MIN": torch.minimum,
    "MAX": torch.maximum,
    "BAND": operator.and_,
    "BOR": operator.or_,
    "BXOR": operator.xor,
}


@pytest.fixture(scope="module")
def comm():
    return dtpack.Comm.from_torch()


@pytest.fixture(params=["value", "instance"])
def op_named(request):
    wrap = ReduceOp if request.param == "instance" else lambda value: value
    return lambda name: wrap(getattr(ReduceOp, name))


def terms_of(rank):
    return torch.tensor([3, 5, 6, 14]) + 3 * rank


@pytest.mark.parametrize("name", COMBINE)
def test_moves_take_a_reduce_op(name, op_named):
    expected = COMBINE[name](terms_of(0), terms_of(1))
    for move in dtpack.accumulate, dtpack.unpack:
        y = terms_of(0)
        move(terms_of(1), y, op_named(name))
        assert y.equal(expected)


@pytest.mark.parametrize("name", COMBINE)
def test_reductions_take_a_reduce_op(comm, name, op_named):
    op, expected = op_named(name), functools.reduce(COMBINE[name], map(terms_of, range(4)))
    x, y, shard = terms_of(comm.rank), terms_of(comm.rank), torch.zeros(1, dtype=torch.int64)
    comm.reduce_scatter(x, shard, op)
    assert shard == expected[comm.rank]
    comm.all_reduce(x, op)
    assert x.equal(expected)
    comm.reduce(y, 2, op)
    assert y.equal(expected if comm.rank == 2 else terms_of(comm.rank))


def test_ranks_may_spell_an_op_differently(comm):
    x = torch.tensor([float(comm.rank)])
    comm.all_reduce(x, ["avg", "AVG", ReduceOp.AVG, ReduceOp(ReduceOp.AVG)][comm.rank])
    assert x == 1.5


def test_plans_take_a_reduce_op(comm, op_named):
    x, y = terms_of(comm.rank), terms_of(0)
    right, left = (comm.rank + 1) % 4, (comm.rank - 1) % 4
    shift = dtpack.Exchange(comm, [(x, right)], [(y, left)], op_named("SUM"))
    shift.run()
    assert y.equal(terms_of(0) + terms_of(left))
    shift.reversed(op_named("MAX")).run()
    assert x.equal(terms_of(0) + terms_of(comm.rank))
    y.fill_(100)
    dtpack.redistribute(comm, (terms_of(comm.rank), 0), (y, 0), op_named("MIN")).run()
    assert y.equal(terms_of(0))


@pytest.mark.parametrize("op", [ReduceOp.PREMUL_SUM, dist._make_nccl_premul_sum(0.5)])
def test_a_premultiplied_sum_is_refused_on_all_ranks(comm, op):
    x = torch.ones(2)
    with pytest.raises(ValueError, match=r"accumulate: .*PREMUL_SUM; multiply"):
        dtpack.accumulate(torch.ones(2), x, op)
    with pytest.raises(ValueError, match=r"all_reduce: .*PREMUL_SUM; multiply"):
        comm.all_reduce(x, op if comm.rank == 1 else ReduceOp.SUM)
    comm.all_reduce(x)
    assert x.tolist() == [4, 4]


@pytest.mark.parametrize("op", [None, 0, b"sum", ReduceOp, sum])
def test_any_other_op_is_refused(op):
    with pytest.raises(TypeError, match=r"unpack: op must be a string or a torch\.distributed"):
        dtpack.unpack(torch.ones(2), torch.ones(2), op)


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, torch.nn.Parameter])
def test_the_error_for_a_dtensor_names_to_local(comm, wrap):
    plain = torch.ones(4)
    x = wrap(DTensor.from_local(torch.ones(4), init_device_mesh("cpu", (4,)), [Replicate()]))
    for call in (
        lambda: dtpack.pack(x),
        lambda: dtpack.pack([plain, x]),
        lambda: dtpack.pack(dtpack.indexed(x, [0])),
        lambda: dtpack.pack(dtpack.View(x, "float32")),
        lambda: dtpack.copy(plain, x),
        lambda: dtpack.explain(x),
        lambda: comm.all_reduce(x),
        lambda: comm.all_gather(plain[:1], x),
        lambda: dtpack.redistribute(comm, (x, 0), (plain, 0)),
        lambda: dtpack.halo(comm, x, grid=4),
    ):
        with pytest.raises(BufferError, match=r"is a DTensor.*\.to_local\(\)"):
            call()
    with pytest.raises((BufferError, ValueError), match=r"\.to_local\(\)"):
        comm.all_reduce(x if comm.rank == 3 else plain)
    assert dtpack.pack(x.to_local()).equal(plain)


def test_the_error_for_a_pending_collective_names_wait():
    pending = _functional_collectives.all_reduce(torch.ones(2), "sum", dist.group.WORLD)
    with pytest.raises(BufferError, match=r"may still be running; pass its \.wait\(\)"):
        dtpack.pack(pending)
    assert dtpack.pack(pending.wait()).tolist() == [4, 4]


def test_files_are_refused_without_starting_mpi(comm, tmp_path):
    with pytest.raises(ValueError, match="write_all: it needs a Comm over MPI"):
        dtpack.write_all(comm, torch.ones(2), tmp_path / "state.bin")
    with pytest.raises(ValueError, match="read_all: it needs a Comm over MPI"):
        dtpack.read_all(comm, tmp_path / "state.bin", torch.ones(2))
    assert "mpi4py.MPI" not in sys.modules
    assert not any(tmp_path.iterdir())
