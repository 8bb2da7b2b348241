"""Autograd, tracing, transforms, subclasses and storages: the result is right, or an error."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

import dtpack
from dtpack import View, indexed


class Subclass(torch.Tensor):
    pass


def sevens(length=4):
    return np.full(length, 7, "float32")


# Each writes to a tensor of four float32.
WRITES = {
    "pack": lambda y: dtpack.pack(sevens(), out=y),
    "unpack": lambda y: dtpack.unpack(sevens(), y),
    "list": lambda y: dtpack.unpack(sevens(5), [np.zeros(1, "float32"), y]),
    "copy": lambda y: dtpack.copy(sevens(), y),
    "accumulate": lambda y: dtpack.accumulate(sevens(), y),
    "slice": lambda y: dtpack.copy(sevens(2), y[::2]),
    "indexed": lambda y: dtpack.copy(sevens(2), indexed(y, [3, 0])),
    "View": lambda y: dtpack.copy(sevens(2), View(y, "vector(2,1,2,float32)")),
    "subclass": lambda y: dtpack.copy(sevens(), y.as_subclass(Subclass)),
}


@pytest.fixture(params=WRITES)
def write(request):
    return WRITES[request.param]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_backward_refuses_a_saved_tensor_that_was_written(write, mode):
    weight, x = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * x).sum()
    with mode():
        write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_freed_parameter_may_be_filled_again_through_its_data():
    weight, x = torch.nn.Parameter(torch.full((4,), 7.0)), torch.ones(4, requires_grad=True)
    loss = (weight * x).sum()
    for size in 0, 16:
        weight.untyped_storage().resize_(size)
    dtpack.copy(sevens(), weight.data)
    loss.backward()
    assert x.grad.tolist() == [7] * 4


def test_only_what_is_written_has_a_new_version():
    x, y, rows, weights = torch.ones(4096), torch.ones(4096), torch.arange(4096), torch.ones(4096)
    count, status = torch.tensor([4096]), torch.zeros(1, dtype=torch.int32)
    dtpack.accumulate(x, indexed(y, rows, count=count, status=status), weights=weights)
    assert [t._version for t in (x, rows, weights, count, y, status)] == [0, 0, 0, 0, 1, 1]
    for refused in x[:3], y.flip(0)[1:], x.double():
        with pytest.raises((TypeError, ValueError)):
            dtpack.copy(refused, y)
    assert y._version == 1


def test_an_inference_tensor_has_no_version_and_is_written(write):
    with torch.inference_mode():
        inside, outside = torch.zeros(4), torch.zeros(4)
        write(inside)
    write(outside)
    assert inside[0] == outside[0] == 7


def test_no_gradient_passes_through_an_overwritten_result(write):
    weight = torch.ones(4, requires_grad=True)
    hidden = weight + 1
    before = (hidden * 3).sum()
    write(hidden)
    assert hidden[0] >= 7
    with pytest.raises(RuntimeError, match="dtpack has written to a tensor that this gradient"):
        hidden.sum().backward()
    before.backward()
    assert weight.grad.tolist() == [3, 3, 3, 3]


def test_a_write_may_be_hidden_from_the_gradient():
    class AddSeven(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor):
            dtpack.accumulate(sevens(), tensor)
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(context, gradient):
            return gradient

    weight = torch.ones(4, requires_grad=True)
    hidden = AddSeven.apply(weight * 2)
    dtpack.accumulate(sevens(), hidden.detach())
    with torch.no_grad():
        dtpack.accumulate(sevens(), hidden)
    hidden.sum().backward()
    assert (hidden.tolist(), weight.grad.tolist()) == ([23] * 4, [2] * 4)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_tensor_with_a_tangent_is_no_destination(write):
    class Write(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor):
            write(tensor)
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def jvp(context, tangent):
            return tangent.zero_()

    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(4), torch.ones(4)) * 2
        with pytest.raises(BufferError, match="has a forward-mode tangent"):
            write(dual)
        assert dtpack.pack(dual).tolist() == [2] * 4
        write(dual.detach())
        value, tangent = forward_ad.unpack_dual(Write.apply(dual))
        assert value[0] >= 7
        assert not tangent.any()


def transposed(x):
    return dtpack.pack(x.T) + 0


class Transposed(torch.nn.Module):
    def forward(self, x):
        return transposed(x)


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "make_fx_pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "make_fx_symbolic": lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
    "jit": lambda f, x: torch.jit.trace(f, x, check_trace=False),
}
X = torch.arange(6.0).reshape(2, 3)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_is_refused_unless_the_call_is_in_a_custom_op(tracer):
    with pytest.raises(BufferError, match=r"pack: x .* PyTorch is tracing.*custom_op"):
        TRACERS[tracer](transposed, X)
    y = torch.zeros(4)
    with pytest.raises(BufferError, match="PyTorch is tracing"):
        TRACERS[tracer](lambda x: dtpack.copy(sevens(), y) or x + y[0], X)
    assert not y.any()

    @torch.library.custom_op(f"dtpack_test::{tracer}", mutates_args=())
    def pack(x: torch.Tensor) -> torch.Tensor:
        return dtpack.pack(x)

    pack.register_fake(lambda x: x.new_empty(x.numel()))
    traced = TRACERS[tracer](lambda x: pack(x.T) + 0, X)
    assert traced(X + 1).tolist() == [1, 4, 2, 5, 3, 6]


def test_export_and_symbolic_tracing_are_refused():
    with pytest.raises(BufferError, match="PyTorch is tracing"):
        torch.export.export(Transposed(), (X,), strict=False)
    with pytest.raises(TypeError, match="no tensor"):
        torch.fx.symbolic_trace(transposed)


@pytest.mark.filterwarnings("ignore:Dynamo (does not know|detected)", "ignore:The .grad attr")
def test_compile_leaves_the_calls_out_of_its_graphs():
    def step(x, y):
        doubled = x * 2
        dtpack.accumulate(doubled[0], indexed(y, [2, 0, 1]))
        dtpack.copy(y, doubled[1])
        return transposed(doubled)

    compiled = torch.compile(step, backend="aot_eager")
    for x in X, X + 5:
        y, expected_y = torch.ones(3), torch.ones(3)
        assert compiled(x, y).equal(step(x, expected_y))
        assert y.equal(expected_y)
    result = compiled(X.clone().requires_grad_(), torch.ones(3))
    assert not result.requires_grad

    def overwrite(x):
        doubled = x * 2
        dtpack.copy(sevens(6), doubled)
        return doubled.sum()

    loss = torch.compile(overwrite, backend="aot_eager")(X.clone().requires_grad_())
    assert loss == 42
    with pytest.raises(RuntimeError, match="dtpack has written"):
        loss.backward()
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(transposed, backend="aot_eager", fullgraph=True)(X)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "transform",
    [
        torch.vmap,
        torch.func.functionalize,
        torch.func.jacrev,
        lambda f: lambda x: torch.func.jvp(f, (x,), (x,)),
    ],
)
def test_transforms_are_refused(transform):
    for function in (lambda x: dtpack.pack(x) + 0), (lambda x: dtpack.copy(x * 2, x) or x):
        x = X.clone()
        with pytest.raises(BufferError, match=r"inside vmap or another transform"):
            transform(function)(x)
        assert x.equal(X)


def test_modes_that_trace_nothing_are_no_obstacle():
    class Passing(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return function(*args, **kwargs or {})

    for mode in Passing(), torch.device("cpu"):
        with mode:
            assert transposed(X).tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.filterwarnings("ignore:.*(MaskedTensor|nested tensors)")
def test_tensors_whose_memory_is_not_their_values():
    class Scaled(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            raise NotImplementedError

    for tensor, cause in [
        (FakeTensorMode().from_tensor(X), "__torch_dispatch__"),
        (torch.Tensor._make_subclass(Scaled, X), "__torch_dispatch__"),
        (torch.masked.masked_tensor(X, X > 2), "has a mask"),
        (torch.nested.nested_tensor([X[0], X[1, :2]]), ""),
        (torch.nested.nested_tensor([X[0], X[1, :2]], layout=torch.jagged), ""),
        (torch._efficientzerotensor(6), "no memory"),
    ]:
        with pytest.raises(BufferError, match=f"pack: x .*{cause}"):
            dtpack.pack(tensor)
        with pytest.raises(BufferError, match=f"copy: dst .*{cause}"):
            dtpack.copy(sevens(6), tensor)


def test_a_lazy_clone_is_written_alone():
    original = torch.zeros(4)
    clone = original._lazy_clone()
    dtpack.copy(sevens(), clone)
    assert (original.tolist(), clone.tolist()) == ([0] * 4, [7] * 4)


@pytest.mark.parametrize("select", [lambda y: indexed(y, [3]), lambda y: View(y, "float32")])
def test_a_selection_follows_its_tensor(select):
    y = torch.zeros(4)
    selection = select(y)
    y.data = torch.zeros(8)
    dtpack.copy(sevens(1), selection)
    assert y.sum() == 7
    y.data = y.data.half()
    with pytest.raises((TypeError, ValueError), match="float16"):
        dtpack.copy(sevens(8), selection)
    y.data = torch.zeros(4)
    for size, cause in (12, "byte 16 of a storage that has been resized to 12"), (0, "no memory"):
        y.untyped_storage().resize_(size)
        with pytest.raises(BufferError, match=cause):
            dtpack.copy(sevens(1), selection)
