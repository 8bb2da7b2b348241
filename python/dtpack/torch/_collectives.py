"""The functional collectives: their arguments, and their results' shapes.

`torch.compile` traces all of this, and any length here may be symbolic.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.distributed import ProcessGroup, ReduceOp
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from .._ops import op_name
from .._process_group import Group, resolve_group
from . import _operators
from ._operators import refuse
from ._placements import chunk_lengths

_Sizes: TypeAlias = Sequence[int] | Tensor | None
_Op: TypeAlias = str | ReduceOp | ReduceOp.RedOpType


def all_to_all(
    x: Tensor,
    split_dim: int = 0,
    concat_dim: int = 0,
    group: Group = None,
    *,
    input_split_sizes: _Sizes = None,
    output_split_sizes: _Sizes = None,
) -> Tensor:
    """Sends shard r of `x` along `split_dim` to rank r, and joins what arrives along `concat_dim`.

    Without `input_split_sizes`, `x` is cut as `torch.chunk` cuts it. Without `output_split_sizes`,
    all ranks must send this one equally much.
    """
    group = _process_group(group)
    ranks = group.size()
    try:
        shape = _shape_of("all_to_all", x)
        split_dim = _dimension("all_to_all", "split_dim", split_dim, shape)
        concat_dim = _dimension("all_to_all", "concat_dim", concat_dim, shape)
        sent = received = None
        if input_split_sizes is not None:
            sent = _sizes("all_to_all", "input_split_sizes", input_split_sizes, ranks)
        if output_split_sizes is not None:
            received = _sizes("all_to_all", "output_split_sizes", output_split_sizes, ranks)
    except Exception as error:
        return refuse(x, error, group)
    shape[split_dim], sent = _split(shape[split_dim], sent, group, ranks)
    shape[concat_dim] = shape[concat_dim] * ranks if received is None else sum(received)
    return _operators.all_to_all.run(x, shape, group, split_dim, concat_dim, sent, received)


def all_gather(x: Tensor, dim: int = 0, group: Group = None, *, sizes: _Sizes = None) -> Tensor:
    """Joins the ranks' tensors along `dim`. If their lengths there differ, `sizes` lists them.

    A tensor without dimensions counts as one of shape `(1,)`.
    """
    group = _process_group(group)
    try:
        shape = _shape_of("all_gather", x) or [1]
        dim = _dimension("all_gather", "dim", dim, shape)
        lengths = None if sizes is None else _sizes("all_gather", "sizes", sizes, group.size())
    except Exception as error:
        return refuse(x, error, group)
    shape[dim] = shape[dim] * group.size() if lengths is None else sum(lengths)
    return _operators.all_gather.run(x if x.ndim else x[None], shape, group, dim, lengths)


def reduce_scatter(
    x: Tensor, op: _Op = "sum", dim: int = 0, group: Group = None, *, sizes: _Sizes = None
) -> Tensor:
    """Combines the ranks' tensors, and gives this rank its shard of the result along `dim`.

    Without `sizes`, the result is cut as `torch.chunk` cuts it.
    """
    group = _process_group(group)
    ranks = group.size()
    try:
        shape = _shape_of("reduce_scatter", x)
        name = op_name(op, "reduce_scatter").lower()
        dim = _dimension("reduce_scatter", "dim", dim, shape)
        lengths = None if sizes is None else _sizes("reduce_scatter", "sizes", sizes, ranks)
    except Exception as error:
        return refuse(x, error, group)
    shape[dim], lengths = _split(shape[dim], lengths, group, ranks)
    return _operators.reduce_scatter.run(x, shape, group, name, dim, lengths)


def all_reduce(x: Tensor, op: _Op = "sum", group: Group = None) -> Tensor:
    """Combines the ranks' tensors into a new one, with the same bits on every rank."""
    group = _process_group(group)
    try:
        shape = _shape_of("all_reduce", x)
        name = op_name(op, "all_reduce").lower()
    except Exception as error:
        return refuse(x, error, group)
    return _operators.all_reduce.run(x, shape, group, name)


def require_plain_tensor(call: str, name: str, x: object) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{call}: {name} must be a tensor, not {type(x).__name__}")
    if isinstance(x, DTensor):
        raise TypeError(f"{call}: {name} is a DTensor; pass this rank's part, {name}.to_local()")
    if x.is_nested or x.layout != torch.strided:
        raise TypeError(f"{call}: {name} is sparse or nested, but must be a dense tensor")


def _process_group(group: Group) -> ProcessGroup:
    if group is not None:
        if isinstance(group, DeviceMesh) and group.ndim != 1:
            raise ValueError(f"the mesh has {group.ndim} dimensions; pass (mesh, dimension)")
        if is_dynamo_compiling():
            # Compiled code knows a group only by its name, which a later world uses again with
            # other ranks. To read this ties the code to the present world.
            _ = dist.group.WORLD
    return resolve_group(group)[0]


def _shape_of(call: str, x: Tensor) -> list[int]:
    require_plain_tensor(call, "x", x)
    return list(x.shape)


def _integer(call: str, name: str, value: Any) -> Any:
    if isinstance(value, int | torch.SymInt):  # `operator.index` would make a symbol a constant.
        return value
    if isinstance(value, Tensor) and (value.ndim > 0 or value.is_floating_point()):
        raise TypeError(
            f"{call}: {name} must be an integer, not a tensor; unlike in torch.distributed, the "
            "call takes one tensor and returns its result"
        )
    if not hasattr(value, "__index__"):
        raise TypeError(f"{call}: {name} must be an integer, not {type(value).__name__}")
    return operator.index(value)


def _dimension(call: str, name: str, dim: int, shape: list[int]) -> int:
    if type(dim) is not int:
        dim = _integer(call, name, dim)
    if not -len(shape) <= dim < len(shape):
        raise ValueError(f"{call}: {name} is {dim}, but x has {len(shape)} dimensions")
    return operator.index(dim) % len(shape)


def _sizes(call: str, name: str, given: Any, ranks: int) -> list[int]:
    """The Comm compares them with the tensor, and with the other ranks'."""
    if not isinstance(given, list | tuple | range) and hasattr(given, "tolist"):
        given = given.tolist()
    if not isinstance(given, list | tuple | range):
        raise TypeError(f"{call}: {name} must be a list of integers, not {type(given).__name__}")
    if len(given) != ranks:
        raise ValueError(f"{call}: {name} has {len(given)} entries, but there are {ranks} ranks")
    sizes = [_integer(call, "each of " + name, size) for size in given]
    for size in sizes:
        if guard_or_false(size < 0) or guard_or_false(size >= 2**63 // ranks):
            raise ValueError(f"{call}: {name} has {size}, which is no length of a shard")
    return sizes


def _split(
    length: int, sizes: list[int] | None, group: ProcessGroup, ranks: int
) -> tuple[int, list[int] | None]:
    """This rank's part of `length`, and the sizes of all, which are None for equal ones."""
    if sizes is None:
        if guard_or_false(length % ranks == 0):
            return length // ranks, None
        sizes = chunk_lengths(length, ranks)
    return sizes[group.rank()], sizes
