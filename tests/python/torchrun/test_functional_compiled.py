"""dtpack.torch's collectives as operators: compiled, traced and exported."""

from functools import partial

import pytest
import torch
import torch.distributed as dist
from support.functional import CASES, check, seeded
from torch._dynamo.testing import CompileCounterWithBackend
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from dtpack.torch import all_gather, all_reduce, all_to_all, reduce_scatter

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
compiled = partial(torch.compile, fullgraph=True, backend="aot_eager")

IN_QUICK = ("all_to_all_uneven", "all_gather", "reduce_scatter_uneven", "all_reduce")


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


@pytest.fixture
def _not_quick(request):
    if request.config.option.quick:
        pytest.skip("it is slow")


@pytest.fixture(params=CASES)
def case(request):
    if request.param not in IN_QUICK:
        request.getfixturevalue("_not_quick")
    return CASES[request.param]


@pytest.fixture(params=["aot_eager", "inductor"])
def backend(request):
    if request.param == "inductor":
        request.getfixturevalue("_not_quick")
    return request.param


def example(case):
    return seeded(case.shape(dist.get_rank(), 4), dist.get_rank())


def calls_in(graph_module):
    return [n for n in graph_module.graph.nodes if getattr(n.target, "namespace", "") == "dtpack"]


@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_opcheck(case):
    x = example(case).mT.contiguous().mT.requires_grad_()
    (node,) = calls_in(make_fx(lambda x: case.call(x))(x))
    outcomes = torch.library.opcheck(node.target, (x, *node.args[1:]))
    assert set(outcomes.values()) == {"SUCCESS"}


def test_compile(case):
    check(case, compiled(case.call))


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_make_fx(case, mode):
    traced = make_fx(lambda x: case.call(x), tracing_mode=mode)(torch.zeros_like(example(case)))
    check(case, traced)


def test_make_fx_of_a_backward_pass():
    def gradient(x):
        return torch.autograd.grad(all_gather(x).square().sum(), x)[0]

    traced = make_fx(gradient)(torch.zeros(2, requires_grad=True))
    assert [node.target for node in calls_in(traced)] == [
        torch.ops.dtpack.all_gather.default,
        torch.ops.dtpack.reduce_scatter.default,
    ]
    assert traced(torch.ones(2)).tolist() == [8, 8]


def test_export():
    class Layer(torch.nn.Module):
        def forward(self, x):
            return CASES["all_to_all"].call(x)

    program = torch.export.export(Layer(), (example(CASES["all_to_all"]),))
    check(CASES["all_to_all"], program.module())


@pytest.mark.parametrize("name", ["all_to_all", "all_gather", "reduce_scatter"])
def test_dynamic_shapes(name, request):
    if name != "all_to_all":
        request.getfixturevalue("_not_quick")
    counter = CompileCounterWithBackend("aot_eager")
    call = compiled(CASES[name].call, backend=counter, dynamic=True)
    for length in 8, 12, 16, 11, 15, 19:
        check(CASES[name], call, shape=(2, length + 1, length))
    assert counter.frame_count <= 2  # Once for lengths that divide evenly, and once for others.
    check(CASES[name], call, shape=(2, 3, 5))


def test_sizes_that_change_or_are_in_a_tensor():
    counter = CompileCounterWithBackend("aot_eager")
    call = compiled(lambda x, sizes: all_gather(x, sizes=sizes), backend=counter, dynamic=True)
    for kind in list, torch.tensor:
        for sizes in [5, 6, 7, 8], [12, 9, 11, 10]:
            x = torch.full((sizes[dist.get_rank()],), 1.0 * dist.get_rank(), requires_grad=True)
            y = call(x, kind(sizes))
            assert torch.equal(y, torch.arange(4.0).repeat_interleave(torch.tensor(sizes)))
            assert torch.equal(torch.autograd.grad(y.sum(), x)[0], torch.full_like(x, 4))
    assert counter.frame_count == 2


def test_each_form_of_group():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("rows", "columns"))
    rank = dist.get_rank()
    everyone, column, row = [0, 1, 2, 3], [rank % 2, rank % 2 + 2], [rank & 2, rank | 1]
    call = compiled(lambda x, group: all_gather(x, group=group))
    for group, expected in [
        (None, everyone),
        (mesh.get_group(0), column),
        (mesh.get_group(1), row),
        (dist.group.WORLD, everyone),
        (mesh["rows"], column),
        (mesh["columns"], row),
        ((mesh, 0), column),
        ((mesh, "columns"), row),
    ]:
        assert call(torch.tensor([rank]), group).tolist() == expected


def uses_results_unlike_other_ranks(x, rank):
    """One rank could drop a call, one merge two, and the others put them in another order."""
    unused = all_reduce(x.detach() + 1)
    first = all_to_all(x.T, 1, 0)
    second = all_to_all(x.T if rank == 1 else x.T * 1, 1, 0)
    third = reduce_scatter(x, "avg", 0).T.repeat(4, 1)
    result = third + second * first if rank % 2 else first * second + third
    return result.flatten() + (0 if rank == 2 else unused.sum())


def test_inductor():
    """There is no arithmetic here, for which it would take long to compile C++."""
    case = CASES["all_to_all_uneven"]
    call = compiled(case.call, backend="inductor")
    x = example(case).mT.contiguous().mT.requires_grad_()
    results = [case.call(x), call(x)]
    torch.testing.assert_close(*results, check_stride=True)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, results[0]) for y in results))


def test_the_compiler_keeps_every_call_and_their_order(backend):
    x = seeded((8, 4), dist.get_rank()).requires_grad_()
    call = partial(uses_results_unlike_other_ranks, rank=dist.get_rank())
    results = [each(x) for each in (call, compiled(call, backend=backend))]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_checkpointing_when_compiled(backend):
    def block(x):
        return all_to_all(all_to_all(x.sin(), 1, 0).sin(), 0, 1).sin()

    x = seeded((3, 8), dist.get_rank()).requires_grad_()
    call = compiled(lambda x: checkpoint(block, x, use_reentrant=False), backend=backend)
    results = [block(x), call(x)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


@pytest.mark.usefixtures("_not_quick")
def test_inductor_with_dynamic_shapes():
    case = CASES["all_to_all"]
    call = compiled(case.call, backend="inductor", dynamic=True)
    for length in 8, 12, 11, 5:
        check(case, call, shape=(2, length + 1, length))


def test_grad_modes_and_autocast():
    call = compiled(lambda x: all_reduce(x @ x, dist.ReduceOp.MAX))
    x = (torch.eye(2) * dist.get_rank()).requires_grad_()
    for mode in torch.no_grad(), torch.inference_mode(), torch.autocast("cpu"):
        with mode:
            y = call(x)
        assert y.tolist() == [[9, 0], [0, 9]]
    assert y.dtype == torch.bfloat16
    with pytest.raises(RuntimeError, match="'max' has no derivative"):
        y.sum().backward()


@pytest.mark.filterwarnings("ignore:the compiled function will raise")
def test_one_ranks_mistake_raises_on_all_when_it_is_run():
    x = torch.ones(2, requires_grad=True)
    dtensor = DTensor.from_local(x.detach(), init_device_mesh("cpu", (4,)), [Replicate()])
    call = compiled(lambda x, dim=0, sizes=None: all_gather(x, dim, sizes=sizes).sum())
    for wrong, kind, text in [
        ({"dim": 1}, ValueError, "dim is 1"),
        ({"sizes": [2, 2]}, ValueError, "2 entries"),
        ({"sizes": [2, 3, 2, 2]}, ValueError, "all_gather"),
        ({"x": dtensor}, TypeError, r"\.to_local\(\)"),
    ]:
        with pytest.raises(kind if dist.get_rank() == 1 else ValueError, match=text):
            call(**{"x": x} | (wrong if dist.get_rank() == 1 else {}))
        assert call(x) == 8
