import gc
import weakref

import pytest
import torch
import torch.distributed as dist
from support.dtensors import assert_same_dtensor, check_pairs, dtensor_of
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils.checkpoint import checkpoint

from dtpack.torch import redistribute

WHOLE = torch.arange(96.0).view(8, 12)


@pytest.fixture(scope="module")
def line():
    return init_device_mesh("cpu", (4,))


@pytest.fixture(scope="module")
def square():
    return init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))


def spread(whole, mesh, *placements):
    return distribute_tensor(whole, mesh, placements, src_data_rank=None)


def assert_usable(mesh):
    y = redistribute(spread(WHOLE, mesh, Shard(0)), [Shard(1)])
    assert y.to_local().equal(WHOLE.chunk(4, 1)[dist.get_rank()])


def test_seeded_pairs_and_their_gradients(request):
    square = torch.arange(4).view(2, 2)
    meshes = [range(4), [0, 2, 3], [1, 3], [2, 0, 3, 1], square, square, square, square.T]
    meshes += [[[3, 0], [1, 2]], square.view(2, 1, 2), square.view(1, 2, 2), [[[1], [2], [3]]]]
    check_pairs(200 if request.config.option.quick else 2000, meshes)


def test_a_dimension_of_a_larger_mesh(square):
    whole = WHOLE + square.get_coordinate()[0]
    y = redistribute(spread(whole, square["tp"], Shard(0)), [Replicate()])
    assert y.to_local().equal(whole)


def test_a_rank_outside_the_mesh_gets_the_new_placements():
    x = spread(WHOLE, DeviceMesh("cpu", [1, 2]), Shard(0))
    assert_same_dtensor(redistribute(x, [Shard(1)]), x.redistribute(placements=[Shard(1)]))


def test_one_ranks_strides_may_change_between_calls(line):
    rows = WHOLE.chunk(4)[dist.get_rank()]
    for step in range(8):
        local = rows.T.contiguous().T if step == 2 * dist.get_rank() else rows
        y = redistribute(DTensor.from_local(local, line, [Shard(0)]), [Shard(1)])
        assert y.to_local().equal(WHOLE.chunk(4, 1)[dist.get_rank()])


def test_it_keeps_no_tensor_and_no_mesh():
    mesh = init_device_mesh("cpu", (4,))
    x = spread(WHOLE, mesh, Shard(0))
    y = redistribute(x, [Shard(1)])
    references = [weakref.ref(each._local_tensor.untyped_storage()) for each in (x, y)]
    references.append(weakref.ref(mesh))
    del x, y, mesh
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.parametrize("ranks", [[0, 1, 2, 3], [2, 0, 3, 1]])
@pytest.mark.parametrize("shape", [(3000,), (5, 60_000), (1, 300_000)])
def test_replicas_of_an_inexact_sum_have_the_same_bits(shape, ranks):
    terms = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    x = DTensor.from_local(terms[dist.get_rank()], DeviceMesh("cpu", ranks), [Partial()])
    total = redistribute(x, [Replicate()]).to_local()
    torch.testing.assert_close(total, terms.sum(0))
    first = total.clone()
    dist.broadcast(first, 0)
    assert total.equal(first)


def test_what_dtensors_own_operations_give(line, square):
    table = spread(WHOLE, line, Shard(0))
    tokens = torch.tensor([7, 0, 3, 3, 5])
    for placement in (Replicate(), Shard(0)):
        rows = torch.nn.functional.embedding(spread(tokens, line, Replicate()), table)
        assert redistribute(rows, [placement]).full_tensor().equal(WHOLE[tokens])
    norm = torch.linalg.vector_norm(spread(WHOLE, square, Shard(0), Shard(1)), 3)
    expected = torch.linalg.vector_norm(WHOLE, 3)
    torch.testing.assert_close(redistribute(norm, [Replicate()] * 2).to_local(), expected)
    # Flattening gives split factors that do not stand for an order of the mesh's dimensions.
    flat = spread(WHOLE.view(2, 48), square, Shard(1), Shard(1)).view(-1)
    assert isinstance(flat.placements[0], _StridedShard)
    assert redistribute(flat, [Replicate()] * 2).to_local().equal(WHOLE.view(-1))
    pending = table.redistribute(placements=[Replicate()], async_op=True)
    assert redistribute(pending, [Shard(1)]).full_tensor().equal(WHOLE)


@pytest.mark.parametrize("op", ["product", "bor"])
def test_other_ops(line, op):
    x = DTensor.from_local(torch.arange(6) + dist.get_rank(), line, [Partial(op)])
    assert_same_dtensor(redistribute(x, [Replicate()]), x.redistribute(placements=[Replicate()]))


@pytest.mark.parametrize("dtype", [torch.bool, torch.complex64, torch.float8_e4m3fn])
def test_other_dtypes(line, dtype):
    whole = (WHOLE % 3).to(dtype)
    x = DTensor.from_local(whole.chunk(4)[dist.get_rank()].conj(), line, [Shard(0)])
    y = redistribute(x, [Shard(1)]).to_local()
    assert y.tolist() == whole.chunk(4, 1)[dist.get_rank()].tolist()


def test_a_meta_tensor(line):
    y = redistribute(spread(WHOLE.to("meta"), line, Shard(0)), [Shard(1)])
    assert (y.to_local().is_meta, y.to_local().shape) == (True, (8, 3))


def loss_of(x):
    return redistribute(redistribute(x * 2, [Shard(1)]) ** 3, [Replicate()]).sum()


# Dynamo looks at the gradient of each tensor that crosses a graph break.
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@pytest.mark.parametrize("way", ["eager", "checkpoint", "reentrant", "compile"])
def test_gradients_through_a_model(request, line, way):
    backend = "eager" if request.config.option.quick else "aot_eager"
    x = spread(WHOLE / 8, line, Shard(0)).requires_grad_()
    call = {
        "eager": lambda: loss_of,
        "checkpoint": lambda: lambda x: checkpoint(loss_of, x, use_reentrant=False),
        "reentrant": lambda: lambda x: checkpoint(loss_of, x, use_reentrant=True),
        "compile": lambda: torch.compile(loss_of, backend=backend),
    }[way]()
    for _ in range(2):
        x.grad = None
        loss = call(x)
        loss.backward()
        torch.testing.assert_close(loss.to_local(), ((WHOLE / 4) ** 3).sum())
        assert x.grad.full_tensor().equal(24 * (WHOLE / 8) ** 2)


@pytest.mark.filterwarnings("ignore:The .grad attribute", "error:Dynamo")
def test_the_compiler_stays_out_of_a_backward_pass(line):
    x = spread(WHOLE, line, Shard(0)).requires_grad_()
    y = redistribute(x, [Shard(1)])
    gradient = spread(-WHOLE, line, Shard(1))
    torch.compile(lambda: y.backward(gradient), backend="eager")()
    assert x.grad.full_tensor().equal(-WHOLE)


def test_a_gradient_of_zeros_without_memory(line):
    x = spread(WHOLE, line, Shard(0)).requires_grad_()
    redistribute(x, [Shard(1)]).to_local().sgn().sum().backward()
    assert x.grad.to_local().equal(torch.zeros(2, 12))


@pytest.mark.filterwarnings("error")
def test_the_same_placements_share_the_memory(line):
    x = spread(torch.nn.Parameter(WHOLE), line, Shard(0))
    y = redistribute(x, [Shard(0)])
    assert y._local_tensor.data_ptr() == x._local_tensor.data_ptr()
    y.backward(x.detach())
    assert x.grad.full_tensor().equal(WHOLE)


def test_a_second_derivative_and_no_grad(line):
    x = spread(WHOLE / 8, line, Shard(0)).requires_grad_()
    (first,) = torch.autograd.grad(loss_of(x), x, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), x)
    assert second.full_tensor().equal(6 * WHOLE)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            y = redistribute(x, [Replicate()])
        assert not y.requires_grad
        assert y._local_tensor.equal(WHOLE / 8)


@pytest.mark.parametrize(
    ("placements", "error", "text"),
    [
        ([Shard(2)], ValueError, r"2 dimensions has no Shard\(dim=2\)"),
        ([Shard(0), Shard(1)], ValueError, "the mesh has 1 dimensions, but there are 2"),
        ([Partial()], ValueError, "a Partial can only stay as it is"),
        ([_StridedShard(0, split_factor=0)], ValueError, "must be positive"),
        (["rows"], TypeError, "'rows' is not a Shard"),
        (Shard(1), TypeError, "placements must be a list"),
    ],
)
def test_one_ranks_bad_placements_raise_on_all(line, placements, error, text):
    x = spread(WHOLE, line, Shard(0))
    is_wrong = dist.get_rank() == 2
    with pytest.raises(error if is_wrong else ValueError, match=text):
        redistribute(x, placements if is_wrong else [Shard(1)])
    with pytest.raises(error, match=text):
        redistribute(x, placements)
    assert_usable(line)


@pytest.mark.parametrize("other", [Shard(0), Replicate()])
def test_ranks_that_disagree_all_raise(line, other):
    with pytest.raises(ValueError, match=r"the ranks disagree: rank 0 moves \(8, 12\).* rank 3"):
        redistribute(spread(WHOLE, line, Shard(0)), [other if dist.get_rank() == 3 else Shard(1)])
    assert_usable(line)


def test_bad_dtensors(line, square):
    with pytest.raises(TypeError, match="must be a DTensor, not Tensor"):
        redistribute(WHOLE, [Replicate()])
    local = torch.zeros(3 if dist.get_rank() == 1 else 2, 12)
    with pytest.raises(ValueError, match=r"local tensor of shape \(3, 12\).* this rank \(2, 12\)"):
        redistribute(dtensor_of(local, line, [Shard(0)], (8, 12)), [Replicate()])
    x = spread(WHOLE, line, Shard(0))
    if dist.get_rank() == 0:
        x._local_tensor = x._local_tensor.clone()
        x._local_tensor.untyped_storage().resize_(0)
    with pytest.raises((BufferError, ValueError), match="it has been freed"):
        redistribute(x, [Shard(1)])
    x = spread(WHOLE, square, Replicate(), Replicate())
    x._spec.placements = (Partial("max"), Partial("sum"))
    with pytest.raises(ValueError, match="depends on the order of its ops"):
        redistribute(x, [Replicate()] * 2)
    assert_usable(line)
