"""The two directions of a `Dispatch`, with their derivatives.

They are no operators. A `Dispatch` is an object that a graph cannot hold, and its number of rows
changes with every step, so `torch.compile` breaks its graph here.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch._compile import _disable_dynamo

from .._core import Dispatch
from ._collectives import require_plain_tensor
from ._memory import with_values


@_disable_dynamo
def dispatch(x: Tensor, plan: Dispatch) -> Tensor:
    """Sends the rows of `x` to their bins, and gives the `plan.rows` rows that arrive."""
    _require_arguments("dispatch", plan, x=x)
    result: Tensor = _Send.apply(x, plan)  # type: ignore[no-untyped-call]
    return result


@_disable_dynamo
def combine(y: Tensor, plan: Dispatch, weights: Tensor | None = None) -> Tensor:
    """Sends the rows of `y` back, and gives the sum of those for each row of the bins.

    `weights` has the shape of the bins, and gives each term a factor.
    """
    _require_arguments("combine", plan, y=y, **({} if weights is None else {"weights": weights}))
    if y.ndim > 0 and len(y) > plan.rows:  # Spare rows then get a gradient of zero.
        y = y[: plan.rows]
    result: Tensor = _Return.apply(y, plan, weights)  # type: ignore[no-untyped-call]
    return result


def _require_arguments(call: str, plan: Dispatch, **tensors: Tensor) -> None:
    if not isinstance(plan, Dispatch):
        raise TypeError(f"{call}: plan must be a dtpack.Dispatch, not {type(plan).__name__}")
    try:
        for name, tensor in tensors.items():
            require_plain_tensor(call, name, tensor)
    except TypeError as error:
        plan._refuse(error)


class _Send(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, plan: Dispatch) -> Any:
        ctx.plan = plan
        return plan.forward(with_values(x))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return combine(grad, ctx.plan), None


class _Return(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, plan: Dispatch, weights: Tensor | None) -> Tensor:
        ctx.plan = plan
        ctx.save_for_backward(None if weights is None else y, weights)
        try:
            out = y.new_zeros(plan._source_rows, *y.shape[1:])
        except RuntimeError as error:  # Such as a lack of memory.
            plan._refuse(error)
        factors = None if weights is None else with_values(weights)
        return plan.backward(with_values(y), out, factors)

    @staticmethod
    @_disable_dynamo
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, Tensor | None]:
        y, weights = ctx.saved_tensors
        if weights is None:
            return dispatch(grad, ctx.plan), None, None
        # The weights go to the rows and only a number for each comes back, so that no rank needs
        # room for a row of each entry of its bins.
        by_entry = ctx.plan._flattened()
        factors = dispatch(weights.reshape(-1).to(grad.dtype), by_entry)
        arrived = dispatch(grad, ctx.plan)
        y_grad = None
        if ctx.needs_input_grad[0]:
            y_grad = arrived * factors.view(-1, *[1] * (arrived.ndim - 1))
        # Even if this rank's weights need no gradient, another's may, and its rows are here.
        products = (arrived * y).reshape(len(y), math.prod(y.shape[1:]))
        dots = products.sum(1, dtype=torch.promote_types(y.dtype, torch.float32))
        return y_grad, None, combine(dots, by_entry).view(weights.shape)
