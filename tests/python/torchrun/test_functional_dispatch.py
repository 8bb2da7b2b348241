"""dtpack.torch's dispatch and combine, against experts that every rank has."""

import pytest
import torch
import torch.distributed as dist
from support.functional import seeded
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate
from torch.utils.checkpoint import checkpoint

import dtpack
from dtpack.torch import combine, dispatch

BINS_PER_RANK = 2
# The shapes of the four ranks' bins.
SHAPES = {
    "one_column": [(5,), (3,), (0,), (7,)],
    "three_columns": [(5, 3), (1, 3), (0, 3), (6, 3)],
    "mixed": [(4, 2), (3,), (2, 0), (5, 1)],
}


@pytest.fixture(scope="module")
def comm():
    return dtpack.Comm.from_torch()


def inputs(shape, row=(2, 3)):
    rank = dist.get_rank()
    generator = torch.Generator().manual_seed(rank)
    bins = torch.randint(-1, 3 * BINS_PER_RANK, shape, generator=generator)  # Rank 3 gets none.
    x = seeded((*row, shape[0]), rank).movedim(-1, 0)
    return bins, x.requires_grad_(), seeded(shape, 4 + rank).requires_grad_()


def layer(comm, bins, x, weights):
    """Expert e squares a row and multiplies it by e + 1."""
    plan = dtpack.Dispatch(comm, bins, BINS_PER_RANK)
    experts = comm.rank * BINS_PER_RANK + torch.repeat_interleave(torch.tensor(plan.counts))
    factors = (experts + 1).view(-1, *[1] * (x.ndim - 1))
    return combine(factors * dispatch(x, plan).square(), plan, weights)


def reference(bins, x, weights):
    factors = (bins + 1) * (1 if weights is None else weights)
    factors = factors if bins.ndim == 1 else factors.sum(1)
    return factors.view(-1, *[1] * (x.ndim - 1)) * x.square()


def derivatives(y, leaves):
    firsts = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
    return y, firsts, torch.autograd.grad(sum(each.square().sum() for each in firsts), leaves)


@pytest.mark.parametrize("row", [(), (2, 3)])
@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_first_and_second_derivatives(comm, shapes, row):
    bins, x, weights = inputs(shapes[comm.rank], row)
    for rows, factors in (x, None), (x, weights), (x, weights.detach()), (x.detach(), weights):
        leaves = [each for each in (rows, factors) if each is not None and each.requires_grad]
        torch.testing.assert_close(
            derivatives(layer(comm, bins, rows, factors), leaves),
            derivatives(reference(bins, rows, factors), leaves),
        )


@pytest.mark.filterwarnings("ignore:Dynamo", "ignore:The .grad attr")
@pytest.mark.parametrize("how", ["compile", "checkpoint", "reentrant"])
def test_compiled_and_checkpointed(comm, how):
    def call(*arguments):
        if how == "compile":
            return torch.compile(layer, backend="aot_eager")(*arguments)
        return checkpoint(layer, *arguments, use_reentrant=how == "reentrant")

    for shapes in SHAPES["three_columns"], SHAPES["three_columns"][::-1]:
        bins, x, weights = inputs(shapes[comm.rank])
        y, expected = call(comm, bins, x, weights), reference(bins, x, weights)
        y.sum().backward()
        grads = torch.autograd.grad(expected.sum(), [x, weights])
        torch.testing.assert_close([y, x.grad, weights.grad], [expected, *grads])


def test_only_some_ranks_weights_need_a_gradient(comm):
    bins, x, weights = inputs(SHAPES["three_columns"][comm.rank])
    leaves = [x, weights] if comm.rank % 2 else [x]
    weights.requires_grad_(len(leaves) == 2)
    torch.testing.assert_close(
        torch.autograd.grad(layer(comm, bins, x, weights).sum(), leaves),
        torch.autograd.grad(reference(bins, x, weights).sum(), leaves),
    )


def test_narrow_rows_with_wide_weights_and_spare_rows(comm):
    plan = dtpack.Dispatch(comm, torch.tensor([[0, 1], [2, 3]]))
    y = torch.ones(plan.rows + 1, 257, dtype=torch.bfloat16, requires_grad=True)
    weights = torch.full((2, 2), comm.rank + 1.0, requires_grad=True)
    out = combine(y, plan, weights)
    assert torch.equal(out, torch.full((2, 257), 2 * comm.rank + 2, dtype=torch.bfloat16))
    out.sum().backward()
    assert y.grad[:, 0].tolist() == [1, 2, 3, 4, 0]
    assert weights.grad.tolist() == [[257, 257]] * 2  # Which bfloat16 cannot hold.


def test_tensors_whose_memory_lacks_their_values(comm):
    plan = dtpack.Dispatch(comm, [(comm.rank + 1) % 4])
    z = torch.tensor([1j], requires_grad=True)
    assert combine(dispatch(z.conj(), plan).conj(), plan).tolist() == [1j]
    assert torch.autograd.grad(dispatch(z.conj().imag, plan).sgn().sum(), z)[0].tolist() == [0]
    pending = dispatch(AsyncCollectiveTensor(torch.ones(1)), plan)
    assert combine(AsyncCollectiveTensor(pending), plan).tolist() == [1]


def test_one_ranks_mistake_raises_on_all(comm):
    plan = dtpack.Dispatch(comm, [comm.rank])
    x = torch.ones(1)
    dtensor = DTensor.from_local(x, init_device_mesh("cpu", (4,)), [Replicate()])
    for call, wrong, kind, text in [
        (dispatch, {"x": x.numpy()}, TypeError, "x must be a tensor, not ndarray"),
        (dispatch, {"x": dtensor}, TypeError, r"\.to_local\(\)"),
        (dispatch, {"x": torch.ones(2)}, ValueError, "2 rows, but the bins have 1"),
        (combine, {"y": x[0]}, ValueError, "no dimensions"),
        (combine, {"weights": [1.0]}, TypeError, "weights must be a tensor, not list"),
        (combine, {"weights": torch.ones(2)}, ValueError, "the weights have shape"),
    ]:
        right = {"plan": plan, "x" if call is dispatch else "y": x}
        with pytest.raises(kind if comm.rank == 1 else ValueError, match=text):
            call(**right | (wrong if comm.rank == 1 else {}))
        assert call(**right).tolist() == [1]
    with pytest.raises(TypeError, match=r"plan must be a dtpack\.Dispatch"):
        dispatch(x, comm)
