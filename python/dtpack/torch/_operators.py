"""The collectives as `torch.library` operators, and a shorter way to them for plain eager calls.

An operator takes its result's shape as an argument. That shape depends on the rank and the group's
size, and PyTorch's caches of compiled code, which ranks and jobs share, go by the graph alone.
"""

import builtins
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch._C._distributed_c10d import ProcessGroup, _resolve_process_group
from torch._compile import _disable_dynamo
from torch._library.effects import EffectType
from torch._subclasses.fake_tensor import is_fake
from torch.compiler import is_dynamo_compiling
from torch.utils.checkpoint import CheckpointPolicy, _CachingTorchDispatchMode

from .._core import Comm, copy
from .._frameworks import begins_on_cpu
from .._torch import (
    dispatch_modes,
    forward_ad_variables,
    function_modes,
    is_fx_tracing,
    is_jit_tracing,
    plain_classes,
)
from ._agreement import raise_on_all_ranks
from ._comms import comm_of
from ._memory import new_result

Shape: TypeAlias = Sequence[int]
Sizes: TypeAlias = Sequence[int] | None

_library: Any = torch.library.Library("dtpack", "FRAGMENT")  # type: ignore[no-untyped-call]


def _save_in_compiled_checkpoint(mode: Any, *call: Any) -> Any:
    """PyTorch's compiler would recompute an operator that has an effect, and fail at run time."""
    policy = mode.policy_fn
    if is_fx_tracing():
        mode.policy_fn = lambda *args, **kwargs: CheckpointPolicy.MUST_SAVE
    try:
        return mode.__torch_dispatch__(*call)
    finally:
        mode.policy_fn = policy


def _define(
    name: str, arguments: str, kernel: Callable[..., Tensor], fake: Callable[..., Tensor]
) -> Any:
    # With a flexible layout, Inductor makes no copy to give the source any particular strides.
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout)
    _library.define(f"{name}(Tensor x, SymInt[] shape, {arguments}) -> Tensor", tags=tags)
    _library.impl(name, _disable_dynamo(kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(f"dtpack::{name}", fake, lib=_library)
    # Each rank compiles on its own. With an effect, none drops, merges or reorders its calls.
    _library._register_effectful_op(f"dtpack::{name}", EffectType.ORDERED)
    torch.library.register_torch_dispatch(
        f"dtpack::{name}", _CachingTorchDispatchMode, _save_in_compiled_checkpoint, lib=_library
    )
    return getattr(torch.ops.dtpack, name).default


def _refusal_kernel(
    x: Tensor, shape: Shape, kind: str, text: str, group: Any, has_device: bool
) -> NoReturn:
    error = getattr(builtins, kind)(text)
    if group is None:
        raise error
    comm = comm_of(_resolve_process_group(group))
    raise_on_all_ranks(comm, error, x.device if has_device else None)


def _refusal_fake(
    x: Tensor, shape: Shape, kind: str, text: str, group: str | None, has_device: bool
) -> Tensor:
    if group is not None:  # What follows may fail to compile on this result, and hide the cause.
        warnings.warn(f"the compiled function will raise {kind}: {text}", stacklevel=1)
    return x.new_empty(shape)


# To raise while compiling would leave the other ranks waiting, so this raises when it is run.
_refusal = _define(
    "refuse", "str kind, str text, str? group, bool has_device", _refusal_kernel, _refusal_fake
)


def refuse(x: object, error: Exception, group: ProcessGroup) -> Tensor:
    """Takes this rank's place in a collective on `x`, and raises there on all ranks."""
    if not isinstance(x, Tensor):
        # A guess of the CPU would make this rank wait for ranks whose call has gone to NCCL.
        has_device = not is_dynamo_compiling() and begins_on_cpu(x) is True
        x = torch.empty(0, device="cpu")
    elif not is_dynamo_compiling() and (x.is_meta or is_fake(x)):
        raise error
    else:
        has_device = True
    kind = "TypeError" if isinstance(error, TypeError) else "ValueError"
    like = torch.empty(0, dtype=x.dtype, device=x.device)
    shape = x.shape if is_dynamo_compiling() else ()
    result: Tensor = _refusal(like, shape, kind, str(error), group.group_name, has_device)
    return result


class Collective:
    """One collective. Its `options` are the operator's arguments between `shape` and `group`.

    `fill(comm, x, out, *options)` writes the result, and `gradient(grad, shape, group, *options)`
    gives the gradient of a source of that shape.
    """

    def __init__(
        self, name: str, options: str, fill: Callable[..., None], gradient: Callable[..., Tensor]
    ) -> None:
        self.fill, self.gradient = fill, gradient

        def kernel(x: Tensor, shape: Shape, *rest: Any) -> Tensor:
            return self.compute(x, shape, _resolve_process_group(rest[-1]), rest[:-1])

        def keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
            ctx.shape, ctx.options, ctx.group = inputs[0].shape, inputs[2:-1], inputs[-1]

        def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
            result = gradient(grad, ctx.shape, _resolve_process_group(ctx.group), *ctx.options)
            return result, *[None] * (len(ctx.options) + 2)

        self.operator = _define(
            name, f"{options}, str group", kernel, lambda x, shape, *rest: x.new_empty(shape)
        )
        torch.library.register_autograd(self.operator, backward, setup_context=keep, lib=_library)

    def compute(
        self, x: Tensor, shape: Shape, group: ProcessGroup, options: tuple[Any, ...]
    ) -> Tensor:
        comm = comm_of(group)
        try:
            out = new_result(x, shape)
        except RuntimeError as error:  # Such as a lack of memory.
            raise_on_all_ranks(comm, error, x.device)
        self.fill(comm, x, out, *options)
        return out

    def run(self, x: Tensor, shape: Shape, group: ProcessGroup, *options: Any) -> Tensor:
        result: Tensor
        if is_dynamo_compiling():
            result = self.operator(x, shape, *options, group.group_name)
        elif _are_functorch_transforms_active() or forward_ad_variables["_current_level"] >= 0:
            result = _Transformable.apply(x, (self, shape, group, options))  # type: ignore[no-untyped-call]
        elif _needs_dispatcher(x):
            result = self.operator(x, shape, *options, group.group_name)
        elif x.requires_grad and torch.is_grad_enabled():
            result = _apply_eager(x, (self, shape, group, options))
        else:
            result = self.compute(x, shape, group, options)
        return result


def _needs_dispatcher(x: Tensor) -> bool:
    """If not, PyTorch's dispatcher would only cost several times as much as a small collective."""
    return bool(
        type(x) not in plain_classes
        or dispatch_modes()
        or function_modes()
        or is_jit_tracing()
        # The memory of these does not hold their values.
        or x.is_conj()
        or x.is_neg()
        or x.is_meta
        or x._is_zerotensor()
    )


_Call: TypeAlias = tuple[Collective, Shape, ProcessGroup, tuple[Any, ...]]


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, call: _Call) -> Tensor:
        collective, shape, group, options = ctx.call = call
        ctx.shape = x.shape
        return collective.compute(x, shape, group, options)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        collective, _, group, options = ctx.call
        return collective.gradient(grad, ctx.shape, group, *options), None


# `Function.apply` first spends microseconds on `torch.func`, which `run` has ruled out.
_apply_eager: Any = super(torch.autograd.Function, _Eager).apply


class _Transformable(torch.autograd.Function):
    """For `torch.func` and forward mode, in which an operator alone would lose the derivative."""

    generate_vmap_rule = True
    backward = staticmethod(_Eager.backward)

    @staticmethod
    def forward(x: Tensor, call: _Call) -> Any:
        collective, shape, group, options = call
        return collective.operator(x, shape, *options, group.group_name)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, _Call], output: Tensor) -> None:
        ctx.shape, ctx.call = inputs[0].shape, inputs[1]

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
        collective, shape, group, options = ctx.call
        is_reduction = collective in (reduce_scatter, all_reduce)
        if is_reduction and options[0] not in _LINEAR_OPS:
            return _lack_derivative(tangent, shape, options[0])
        result: Tensor = collective.run(tangent, shape, group, *options)
        return result


_LINEAR_OPS = ("sum", "avg")


def _lack_derivative(grad: Tensor, shape: Shape, op: str) -> Tensor:
    """A compiler traces a backward pass that may never run, so this too raises only when run."""
    text = (
        f"a reduction with the op '{op}' has no derivative; only 'sum' and 'avg' have. "
        "If no gradient is to pass through it, reduce x.detach()"
    )
    result: Tensor = _refusal(grad.detach(), shape, "RuntimeError", text, None, False)
    return result


def _suggest_sizes(error: ValueError, dim: int, keyword: str) -> None:
    """Only where the ranks are in one call with one dtype, and count their elements differently."""
    first, newline, arrays = str(error).partition("\n")
    calls = set(re.findall(r"calls (\w+)\(", first))
    dtypes = set(re.findall(r"(\w+) x \d+ \(", first))
    counts = set(re.findall(r" x \d+ \(|\bnothing\b", first))
    if len(calls) <= 1 and len(dtypes) == 1 and len(counts) == 2:
        advice = f"The tensors may differ only along dimension {dim}. If they do, give {keyword}"
        error.args = (f"{first}. {advice}{newline}{arrays}",)


def _fill_all_to_all(
    comm: Comm, x: Tensor, out: Tensor, split: int, concat: int, sent: Sizes, received: Sizes
) -> None:
    try:
        comm.all_to_all(
            x,
            out,
            split_dim=split,
            concat_dim=concat,
            input_split_sizes=sent,
            output_split_sizes=received,
        )
    except ValueError as error:
        if received is None:
            _suggest_sizes(error, concat, "output_split_sizes")
        raise


def _all_to_all_gradient(
    grad: Tensor,
    shape: Shape,
    group: ProcessGroup,
    split: int,
    concat: int,
    sent: Sizes,
    received: Sizes,
) -> Tensor:
    return all_to_all.run(grad, shape, group, concat, split, received, sent)


def _fill_all_gather(comm: Comm, x: Tensor, out: Tensor, dim: int, sizes: Sizes) -> None:
    try:
        comm.all_gather(x, out, dim, sizes)
    except ValueError as error:
        if sizes is None:
            _suggest_sizes(error, dim, "sizes")
        raise


def _all_gather_gradient(
    grad: Tensor, shape: Shape, group: ProcessGroup, dim: int, sizes: Sizes
) -> Tensor:
    return reduce_scatter.run(grad, shape, group, "sum", dim, sizes)


def _fill_reduce_scatter(
    comm: Comm, x: Tensor, out: Tensor, op: str, dim: int, sizes: Sizes
) -> None:
    comm.reduce_scatter(x, out, op, dim, sizes)


def _reduce_scatter_gradient(
    grad: Tensor, shape: Shape, group: ProcessGroup, op: str, dim: int, sizes: Sizes
) -> Tensor:
    if op not in _LINEAR_OPS:
        return _lack_derivative(grad, shape, op)
    return all_gather.run(grad / group.size() if op == "avg" else grad, shape, group, dim, sizes)


def _fill_all_reduce(comm: Comm, x: Tensor, out: Tensor, op: str) -> None:
    try:
        copy(x, out)
    except Exception as error:
        raise_on_all_ranks(comm, error, x.device)
    comm.all_reduce(out, op)


def _all_reduce_gradient(grad: Tensor, shape: Shape, group: ProcessGroup, op: str) -> Tensor:
    if op not in _LINEAR_OPS:
        return _lack_derivative(grad, shape, op)
    return all_reduce.run(grad, shape, group, op)


all_to_all = Collective(
    "all_to_all",
    "int split_dim, int concat_dim, SymInt[]? input_split_sizes, SymInt[]? output_split_sizes",
    _fill_all_to_all,
    _all_to_all_gradient,
)
all_gather = Collective(
    "all_gather", "int dim, SymInt[]? sizes", _fill_all_gather, _all_gather_gradient
)
reduce_scatter = Collective(
    "reduce_scatter",
    "str op, int dim, SymInt[]? sizes",
    _fill_reduce_scatter,
    _reduce_scatter_gradient,
)
all_reduce = Collective("all_reduce", "str op", _fill_all_reduce, _all_reduce_gradient)
