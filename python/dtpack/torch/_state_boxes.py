"""Reads the values of `reshard`'s dicts as boxes, and compares the ranks' statements of them."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.distributed.tensor import DTensor

from ._memory import require_storage
from ._mesh import mesh_of
from ._placements import Sizes, cuts_of, local_tensor_of, shards_of

_Item: TypeAlias = torch.Tensor | tuple[torch.Tensor, Sequence[int] | int]
State: TypeAlias = Mapping[str, _Item | Sequence[_Item] | None]


class Box(NamedTuple):
    tensor: torch.Tensor
    origin: Sizes


class Entry(NamedTuple):
    """A DTensor, a plain tensor or a box of the user's, as this rank now has it."""

    key: str
    given: torch.Tensor
    boxes: list[Box]
    #: None for a box, which only shows where the global tensor reaches at least.
    global_shape: Sizes | None
    #: False for a DTensor of a mesh that lacks this rank.
    is_here: bool = True


def _is_box(value: Any) -> bool:
    if not isinstance(value, (tuple, list)) or len(value) != 2:
        return False
    tensor, origin = value
    holds_tensor = isinstance(origin, (tuple, list)) and any(map(torch.is_tensor, origin))
    is_item = isinstance(origin, torch.Tensor) or holds_tensor
    return isinstance(tensor, torch.Tensor) and (isinstance(value, tuple) or not is_item)


def copy_of(state: Any, side: str) -> dict[str, list[Any]]:
    """Each key's items, in the order of the keys, so that ranks need not list those alike."""
    if state is None:
        return {}
    if not isinstance(state, Mapping):
        raise TypeError(f"reshard: {side} must be a dict or None, not {type(state).__name__}")
    for key in state:
        if not isinstance(key, str):
            raise TypeError(f"reshard: the keys of {side} must be strings, but one is {key!r}")
    return {
        key: list(value) if isinstance(value, (tuple, list)) and not _is_box(value) else [value]
        for key, value in sorted(state.items(), key=operator.itemgetter(0))
        if value is not None
    }


def _require_data(tensor: torch.Tensor, name: str) -> None:
    if tensor.is_meta or tensor.layout != torch.strided:
        kind = "on the meta device" if tensor.is_meta else tensor.layout
        raise BufferError(f"{name} must be a dense tensor with memory, but is {kind}")
    require_storage(tensor, name)


def _read_dtensor(key: str, dtensor: DTensor, name: str) -> Entry:
    spec = dtensor._spec
    mesh, shape = mesh_of(spec.mesh), tuple(spec.shape)
    if not mesh.is_member:
        return Entry(key, dtensor, [], shape, is_here=False)
    if any(
        each.is_partial() and n > 1 for each, n in zip(spec.placements, mesh.shape, strict=True)
    ):
        raise ValueError(
            f"{name} has the placements {spec.placements}; redistribute it to ones without Partial"
        )
    shards = shards_of(shape, cuts_of(spec, mesh.shape), mesh.shape, mesh.coordinate)
    local = local_tensor_of(dtensor, shards.local_shape, name)
    _require_data(local, name)
    boxes = []
    for runs in product(*shards.runs):
        part = local.detach()
        for dim, run in enumerate(runs):
            if run.length < shards.local_shape[dim]:
                part = part.narrow(dim, run.local_start, run.length)
        boxes.append(Box(part, tuple(run.start for run in runs)))
    return Entry(key, dtensor, boxes, shape)


def _read_box(key: str, tensor: torch.Tensor, given: Any, name: str) -> Entry:
    if isinstance(tensor, DTensor):
        raise TypeError(
            f"{name} is a DTensor, which takes no origin; drop that, or use .to_local()"
        )
    indices = given.tolist() if hasattr(given, "tolist") else given
    try:
        origin = tuple(map(operator.index, [indices] if isinstance(indices, int) else indices))
    except TypeError:
        raise TypeError(f"{name} must have integers as its origin, not {given!r}") from None
    if len(origin) != tensor.dim() or any(index < 0 for index in origin):
        raise ValueError(
            f"{name} has the origin {origin}, but needs an index from 0 up for each dimension "
            f"of its shape {tuple(tensor.shape)}"
        )
    _require_data(tensor, name)
    return Entry(key, tensor, [Box(tensor.detach(), origin)], None)


def read_entries(state: dict[str, list[Any]], side: str) -> Iterator[Entry]:
    """Each box is a tensor object of its own, which shares the memory of the user's."""
    for key, items in state.items():
        name = f"reshard: {side}[{key!r}]"
        for item in items:
            if isinstance(item, DTensor):
                yield _read_dtensor(key, item, name)
            elif isinstance(item, torch.Tensor):
                _require_data(item, name)
                yield Entry(key, item, [Box(item.detach(), (0,) * item.dim())], tuple(item.shape))
            elif _is_box(item):
                yield _read_box(key, item[0], item[1], name)
            else:
                raise TypeError(
                    f"{name} must be a tensor, a DTensor, (tensor, origin) or a list of those, "
                    f"not {type(item).__name__}"
                )


class Statement(NamedTuple):
    """What the other ranks learn of an entry."""

    rank: int
    side: str
    key: str
    #: The global shape or, for a box, the indices at which it ends.
    extent: Sequence[int]
    is_box: bool
    is_here: bool
    dtype: str
    #: None if it has no elements here.
    device_type: str | None

    @staticmethod
    def of(entry: Entry, rank: int, side: str) -> "Statement":
        extent = entry.global_shape
        if extent is None:
            extent = tuple(map(operator.add, entry.boxes[0].origin, entry.given.shape))
        devices = (box.tensor.device.type for box in entry.boxes if box.tensor.numel() > 0)
        dtype = str(entry.given.dtype).removeprefix("torch.")
        is_box = entry.global_shape is None
        return Statement(
            rank, side, entry.key, extent, is_box, entry.is_here, dtype, next(devices, None)
        )

    def __str__(self) -> str:
        what = "a box that ends at" if self.is_box else "the global shape"
        return f"{what} {tuple(self.extent)} in rank {self.rank}'s {self.side}"


def require_one_shape(statements: list[Statement]) -> None:
    """Each key has one global shape, which its boxes lie in."""
    wholes = {each.key: each for each in reversed(statements) if not each.is_box}
    for each in statements:
        whole = wholes.get(each.key)
        if whole is None or (each.is_box and each.device_type is None):
            continue
        fits = operator.le if each.is_box else operator.eq
        if len(each.extent) != len(whole.extent) or not all(map(fits, each.extent, whole.extent)):
            raise ValueError(f"reshard: {each.key!r} has {whole}, but {each}")


def require_one_device_type(statements: list[Statement]) -> None:
    """On each rank. Some ranks' tensors may be on the CPU and others' on a GPU."""
    firsts: dict[int, Statement] = {}
    for each in statements:
        if each.device_type is None:
            continue
        first = firsts.setdefault(each.rank, each)
        if each.device_type != first.device_type:
            raise ValueError(
                f"reshard: a rank's tensors must be on one kind of device, but rank {each.rank}'s "
                f"{first.side}[{first.key!r}] is on {first.device_type}, and its "
                f"{each.side}[{each.key!r}] on {each.device_type}"
            )
