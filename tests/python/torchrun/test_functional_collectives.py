"""dtpack.torch's collectives, against one process that has every rank's tensor."""

import itertools
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support.functional import CASES, check, seeded
from torch.autograd import forward_ad
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.overrides import BaseTorchFunctionMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

from dtpack._frameworks import begins_on_cpu
from dtpack.torch import _operators, all_gather, all_reduce, all_to_all, reduce_scatter

VIEWS = {
    "dense": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1).contiguous().permute(1, 2, 0),
    "sliced": lambda x: torch.stack([-x, x, -x], 2)[:, :, 1],
    "expanded": lambda x: x[:, :1].expand_as(x),
    "empty": lambda x: x[:0],
    "conjugated": lambda x: torch.complex(x, 2 * x).conj(),
    "negated": lambda x: torch.complex(x, 2 * x).conj().imag,
}

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@pytest.fixture(scope="module")
def mesh():
    return init_device_mesh("cpu", (2, 2), mesh_dim_names=("rows", "columns"))


@pytest.fixture(params=["eager", "operator"])
def path(request):
    """Under any mode, calls go through PyTorch's dispatcher."""
    if request.param == "eager":
        yield
    else:
        with BaseTorchFunctionMode():
            yield


@each_case
@pytest.mark.usefixtures("path")
def test_any_view_and_its_gradient(case):
    for view in VIEWS.values():
        check(case, view=view)


@each_case
def test_each_form_of_group(case, mesh):
    for group in mesh.get_group(0), mesh["columns"], (mesh, 0), (mesh, "columns"):
        is_mesh = not isinstance(group, dist.ProcessGroup | tuple)
        ranks = group.get_group() if is_mesh else group
        ranks = mesh.get_group(group[1]) if isinstance(group, tuple) else ranks
        check(case, partial(case.call, group=group, ranks=ranks.size()), ranks)


def test_groups_of_three_and_of_one():
    group, _ = dist.new_subgroups_by_enumeration([[0, 1, 3], [2]])
    for case in CASES.values():
        check(case, partial(case.call, group=group, ranks=group.size()), group)


@pytest.mark.parametrize("length", [0, 1, 3, 5, 6, 9])
def test_the_default_cut_is_that_of_dtensor(length):
    whole = torch.arange(2.0 * length).view(2, length)
    shard = distribute_tensor(whole, init_device_mesh("cpu", (4,)), [Shard(1)], src_data_rank=None)
    assert torch.equal(reduce_scatter(whole, "avg", dim=1), shard.to_local())
    assert torch.equal(all_to_all(whole, 1, 0), shard.to_local().repeat(4, 1))


def test_all_to_all_with_sizes_for_each_pair():
    rank = dist.get_rank()
    table = torch.tensor([[0, 1, 2, 3], [2, 0, 0, 1], [0, 0, 0, 0], [4, 1, 0, 2]])
    x = (10.0 * rank + torch.arange(4)).repeat_interleave(table[rank]).requires_grad_()
    y = all_to_all(x, input_split_sizes=table[rank], output_split_sizes=table[:, rank].numpy())
    assert torch.equal(y, (10.0 * torch.arange(4) + rank).repeat_interleave(table[:, rank]))
    y.square().sum().backward()
    assert torch.equal(x.grad, 2 * x)


@pytest.mark.usefixtures("path")
def test_tensors_without_dimensions():
    x = torch.tensor(dist.get_rank() + 1.0, requires_grad=True)
    assert all_reduce(x).shape == ()
    assert all_gather(x, np.int64(-1)).tolist() == [1, 2, 3, 4]
    (all_reduce(x) + all_gather(x).sum()).backward()
    assert x.grad.tolist() == 8


@pytest.mark.usefixtures("path")
def test_gradients_whose_memory_lacks_their_values():
    x = torch.ones(4, requires_grad=True)
    assert torch.autograd.grad(all_to_all(x).sgn().sum(), x)[0].tolist() == [0] * 4
    z = torch.full((4,), 1j, requires_grad=True)
    (grad,) = torch.autograd.grad(all_to_all(z).conj(), z, torch.full((4,), 2j))
    assert grad.tolist() == [-2j] * 4


def test_subclasses_and_meta_tensors():
    x = torch.ones(3)
    assert all_reduce(torch.nn.Parameter(x)).tolist() == [4] * 3
    assert all_reduce(AsyncCollectiveTensor(x)).tolist() == [4] * 3
    assert all_gather(x.to("meta")).shape == (12,)
    with pytest.raises(ValueError, match="dim is 1"):
        all_gather(x.to("meta"), 1)


@pytest.mark.usefixtures("path")
def test_ops():
    x = torch.full((4,), dist.get_rank() + 1)
    ops = dist.ReduceOp
    for op, expected in {"max": 4, "SUM": 10, ops.MIN: 1, ops.PRODUCT: 24, ops.BOR: 7}.items():
        assert all_reduce(x, op).tolist() == [expected] * 4
        assert reduce_scatter(x, op).tolist() == [expected]
    assert all_reduce(x.float(), ops(ops.AVG)).tolist() == [2.5] * 4


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("call", [all_reduce, reduce_scatter])
def test_other_ops_raise_in_backward(call):
    y = call(torch.ones(4, requires_grad=True), "max")
    with pytest.raises(RuntimeError, match="'max' has no derivative"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="'max' has no derivative"):
        torch.func.jvp(partial(call, op="max"), (torch.ones(4),), (torch.ones(4),))


@each_case
@pytest.mark.usefixtures("path")
def test_double_backward(case):
    def second_gradients(ys, xs):
        firsts = torch.autograd.grad(sum(y.pow(3).sum() for y in ys), xs, create_graph=True)
        return torch.autograd.grad(sum(first.square().sum() for first in firsts), xs)

    xs = [seeded(case.shape(rank, 4), rank).requires_grad_() for rank in range(4)]
    own = xs[dist.get_rank()]
    expected = second_gradients(case.reference(xs), xs)[dist.get_rank()]
    torch.testing.assert_close(second_gradients([case.call(own)], [own])[0], expected)


@each_case
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_forward_mode_and_torch_func(case):
    x, tangent = (seeded(case.shape(dist.get_rank(), 4), seed) for seed in range(2))
    expected = case.call(tangent)
    with forward_ad.dual_level():
        dual = case.call(forward_ad.make_dual(x, tangent))
        assert torch.equal(forward_ad.unpack_dual(dual).tangent, expected)
    assert torch.equal(torch.func.jvp(case.call, (x,), (tangent,))[1], expected)
    assert torch.equal(torch.vmap(case.call)(torch.stack([x, tangent]))[1], expected)
    grad = torch.func.grad(lambda x: case.call(x).square().sum())(x)
    case.call(x.requires_grad_()).square().sum().backward()
    assert torch.equal(grad, x.grad)


@each_case
def test_checkpointing(case):
    def block(x):
        return case.call(x.clone()).square()

    saved = [getattr(torch.ops.dtpack, name).default for name in ("all_to_all", "all_reduce")]
    selective = partial(create_selective_checkpoint_contexts, saved)
    x = seeded(case.shape(dist.get_rank(), 4), dist.get_rank()).requires_grad_()
    (expected,) = torch.autograd.grad(block(x).sum(), x)
    for is_reentrant, more in (True, {}), (False, {}), (False, {"context_fn": selective}):
        x.grad = None
        checkpoint(block, x, use_reentrant=is_reentrant, **more).sum().backward()
        assert torch.equal(x.grad, expected)


@each_case
@pytest.mark.usefixtures("path")
def test_grad_modes_and_autocast(case):
    x = seeded(case.shape(dist.get_rank(), 4), dist.get_rank()).float().requires_grad_()
    expected = case.call(x)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            results = [case.call(x), case.call(x.clone())]
        assert all(torch.equal(y, expected) and not y.requires_grad for y in results)
    with torch.autocast("cpu"):
        assert case.call(x).dtype == torch.float32
        y = case.call(x @ torch.eye(x.shape[-1]))
    assert torch.equal(y, expected.bfloat16())
    assert torch.equal(*(torch.autograd.grad(each.sum(), x)[0] for each in (y, expected)))


@pytest.mark.parametrize(
    ("dtype", "op", "term", "expected"),
    [
        (torch.bool, "sum", True, True),
        (torch.int64, "sum", 2**60 + 1, 2**62 + 4),
        (torch.complex64, "avg", 1 + 2j, 1 + 2j),
        (torch.bfloat16, "avg", 255, 255),  # Three of these terms have no exact sum in bfloat16.
        (torch.float16, "avg", 60000, 60000),  # And two of these none at all in float16.
    ],
)
def test_reductions_of_other_dtypes(dtype, op, term, expected):
    x = torch.full((4,), term, dtype=dtype)
    assert all_reduce(x, op).tolist() == [expected] * 4
    assert reduce_scatter(x, op).tolist() == [expected]


def test_a_large_result():
    x = torch.arange(2**18 + 1.0)
    assert torch.equal(all_gather(x), x.repeat(4))


def test_a_result_may_be_written_in_place():
    x = torch.ones(4, requires_grad=True)
    all_to_all(x).mul_(3).sum().backward()
    assert x.grad.tolist() == [3] * 4


def replicated(x):
    return DTensor.from_local(x, init_device_mesh("cpu", (4,)), [Replicate()])


def freed(x):
    x = x.clone()
    x.untyped_storage().resize_(0)
    return x


MISTAKES = [
    (all_to_all, {"split_dim": 2}, ValueError, "split_dim is 2, but x has 2 dimensions"),
    (all_to_all, {"concat_dim": 1.0}, TypeError, "concat_dim must be an integer, not float"),
    (all_to_all, {"input_split_sizes": [4]}, ValueError, "1 entries, but there are 4 ranks"),
    (all_to_all, {"input_split_sizes": [1, 1, 1, 2]}, ValueError, "add up to 5"),
    (all_to_all, {"output_split_sizes": 4}, TypeError, "must be a list of integers, not int"),
    (all_to_all, {"x": torch.tensor(1.0)}, ValueError, "x has 0 dimensions"),
    (all_gather, {"dim": torch.ones(4)}, TypeError, "all_gather: dim must be .* not a tensor"),
    (all_gather, {"dim": -3}, ValueError, "dim is -3"),
    (all_gather, {"sizes": [4, 4, 4, -20]}, ValueError, "has -20"),
    (all_gather, {"sizes": [4, 4, 4, 2**70]}, ValueError, "no length of a shard"),
    (all_gather, {"sizes": [4, 4, 4, 2**58]}, RuntimeError, "allocate"),
    (all_gather, {"sizes": [4, 4, 4, "4"]}, TypeError, "each of sizes must be an integer"),
    (all_gather, {"sizes": torch.ones(4, device="meta")}, ValueError, "meta tensor"),
    (all_gather, {"x": np.ones((4, 3))}, TypeError, "x must be a tensor, not ndarray"),
    (all_gather, {"x": freed}, BufferError, "storage"),
    (reduce_scatter, {"op": "mean"}, ValueError, "mean"),
    (reduce_scatter, {"op": 1.5}, TypeError, "op"),
    (all_reduce, {"x": None}, TypeError, "not NoneType"),
    (all_reduce, {"x": replicated}, TypeError, r"\.to_local\(\)"),
    (all_reduce, {"x": torch.Tensor.to_sparse}, TypeError, "sparse"),
    (all_reduce, {"x": freed}, BufferError, "storage"),
]


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize(("call", "wrong", "kind", "text"), MISTAKES)
def test_a_mistake_raises_on_all_ranks(call, wrong, kind, text):
    x = torch.ones(4, 3)
    wrong = {name: value(x) if callable(value) else value for name, value in wrong.items()}
    for culprits in {2}, {0, 1, 2, 3}:
        is_culprit = dist.get_rank() in culprits
        with pytest.raises(kind if is_culprit else ValueError, match=text):
            call(**{"x": x} | (wrong if is_culprit else {}))
        assert torch.equal(all_reduce(x), 4 * x)


@pytest.mark.usefixtures("path")
def test_unequal_lengths_ask_for_the_sizes():
    for other_length, split_dim in itertools.product([0, 3, 8], [0, 1]):
        x = torch.ones(4, other_length if dist.get_rank() == 1 else 4)
        with pytest.raises(ValueError, match=r"1\. If they do, give sizes"):
            all_gather(x, -1)
        with pytest.raises(ValueError, match=r"1\. If they do, give output_split_sizes"):
            all_to_all(x, split_dim, 1)


def test_other_disagreements_do_not_ask_for_sizes():
    x = torch.ones(4, 4)
    for odd in partial(all_gather, x, 1), partial(all_gather, x.half()), partial(all_reduce, x):
        with pytest.raises(ValueError, match="but rank") as caught:
            odd() if dist.get_rank() == 1 else all_gather(x)
        assert "give sizes" not in str(caught.value)


@pytest.mark.parametrize(
    ("x", "is_on_host"), [(torch.ones(1), True), (np.ones(1), True), (None, None)]
)
def test_only_a_refusal_of_host_data_takes_the_host(monkeypatch, x, is_on_host):
    """There it would wait for ranks that have gone to NCCL. A Comm chooses by `begins_on_cpu`."""
    comm, routes = _operators.comm_of(None), []

    class Spy:
        def all_to_all(self, *arrays, **options):
            routes.append(begins_on_cpu(*arrays))
            comm.all_to_all(*arrays, **options)

    monkeypatch.setattr(_operators, "comm_of", lambda group: Spy())
    with pytest.raises(TypeError, match="must be"):
        all_gather(x, dim="rows")
    assert routes == [is_on_host]


def test_a_bad_group(mesh):
    with pytest.raises(ValueError, match=r"pass \(mesh, dimension\)"):
        all_reduce(torch.ones(1), group=mesh)
    with pytest.raises(TypeError, match="group must be"):
        all_reduce(torch.ones(1), group="world")
