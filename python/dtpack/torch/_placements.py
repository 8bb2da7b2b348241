"""Which elements of a DTensor's global tensor each rank of its mesh holds."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from ._memory import awaited

Sizes = tuple[int, ...]


class Cut(NamedTuple):
    """Shares what a rank has of a tensor's dimension among the ranks of a mesh's dimension."""

    dim: int
    mesh_dim: int
    #: The dimension is first chunked into this many parts, and a rank gets a chunk of each.
    split_factor: int = 1


#: Sorted by the tensor's dimension, and then in the order in which they are made.
Cuts = tuple[Cut, ...]


class Run(NamedTuple):
    """Indices of one dimension that follow one another both globally and in the local tensor."""

    start: int
    local_start: int
    length: int


def sorted_cuts(cuts: Sequence[Cut]) -> Cuts:
    return tuple(sorted(cuts, key=lambda cut: cut.dim))


def _as_shard_order(cuts: list[Cut], mesh_shape: Sizes) -> list[Cut] | None:
    """Plain cuts in another order, if the split factors can be read as that.

    FSDP over tensor parallelism says "cut this last" with a split factor: the product of the later
    mesh dimensions that cut first. Taken literally, it gives other shards if the sizes are uneven.
    """
    ordered: list[Cut] = []
    for cut in reversed(cuts):
        factors = (mesh_shape[c.mesh_dim] if c.dim == cut.dim else 1 for c in ordered)
        products = list(accumulate(factors, int.__mul__, initial=1))
        if cut.split_factor not in products:
            return None
        ordered.insert(products.index(cut.split_factor), Cut(cut.dim, cut.mesh_dim))
    return ordered


def cuts_of(spec: Any, mesh_shape: Sizes) -> Cuts:
    """The cuts of a DTensorSpec, but for those into one shard."""
    cuts = [
        Cut(placement.dim % len(spec.shape), mesh_dim, getattr(placement, "split_factor", 1))
        for mesh_dim, placement in enumerate(spec.placements)
        if isinstance(placement, (Shard, _StridedShard))
    ]
    if shard_order := getattr(spec, "shard_order", None):
        order = [mesh_dim for entry in shard_order for mesh_dim in entry.mesh_dims]
        cuts.sort(key=lambda cut: order.index(cut.mesh_dim))
    elif getattr(spec, "use_strided_shard_as_shard_order", True):
        cuts = _as_shard_order(cuts, mesh_shape) or cuts
    return sorted_cuts([cut for cut in cuts if mesh_shape[cut.mesh_dim] > 1])


def chunk_lengths(length: int, count: int) -> list[int]:
    """Those of `torch.chunk`'s parts, of which the last may be short or empty."""
    # `min` and `max` would tie a trace of a symbolic length to the outcome, but are far quicker.
    is_plain = type(length) is int
    least: Any = min if is_plain else torch.sym_min
    most: Any = max if is_plain else torch.sym_max
    full = (length + count - 1) // count
    return [most(0, least(full, length - index * full)) for index in range(count)]


@lru_cache(maxsize=4096)
def chunks(length: int, count: int) -> tuple[tuple[int, int], ...]:
    """The start and the length of each of those parts."""
    lengths = chunk_lengths(length, count)
    return tuple(zip(accumulate(lengths, initial=0), lengths, strict=False))


def overlaps(first: Sequence[Run], second: Sequence[Run]) -> Iterator[tuple[int, int, int]]:
    """For each stretch of global indices that both have: its two local starts, and its length."""
    i = j = 0
    while i < len(first) and j < len(second):
        a, b = first[i], second[j]
        start, end = max(a.start, b.start), min(a.start + a.length, b.start + b.length)
        if start < end:
            yield a.local_start + start - a.start, b.local_start + start - b.start, end - start
        if end == a.start + a.length:
            i += 1
        else:
            j += 1


def _shard(runs: list[Run], split_factor: int, count: int, index: int) -> list[Run]:
    length = sum(run.length for run in runs)
    kept: list[Run] = []
    local_start = 0
    for part_start, part_length in chunks(length, split_factor):
        start, size = chunks(part_length, count)[index]
        kept.append(Run(part_start + start, local_start, size))
        local_start += size
    # `kept` counts in the local indices of `runs`, so those are turned round to meet it.
    inverse = [Run(run.local_start, run.start, run.length) for run in runs]
    return [Run(*overlap) for overlap in overlaps(inverse, kept)]


class Shards(NamedTuple):
    """What one rank holds: every combination of one run of each dimension."""

    runs: tuple[tuple[Run, ...], ...]
    local_shape: Sizes


@lru_cache(maxsize=4096)
def shards_of(shape: Sizes, cuts: Cuts, mesh_shape: Sizes, coordinate: Sizes) -> Shards:
    runs = [[Run(0, 0, length)] if length else [] for length in shape]
    for dim, mesh_dim, split_factor in cuts:
        runs[dim] = _shard(runs[dim], split_factor, mesh_shape[mesh_dim], coordinate[mesh_dim])
    local_shape = tuple(sum(run.length for run in each) for each in runs)
    return Shards(tuple(map(tuple, runs)), local_shape)


def local_tensor_of(dtensor: DTensor, shape: Sizes, name: str) -> torch.Tensor:
    """It must have `shape`. An error's text begins with `name`."""
    local = awaited(dtensor._local_tensor)
    if local.shape == shape:
        return local
    if 0 in shape and local.numel() == 0:  # PyTorch gives empty shards various shapes.
        return local.new_empty(shape)
    raise ValueError(
        f"{name} has a local tensor of shape {tuple(local.shape)}, but its global shape "
        f"{tuple(dtensor.shape)} and placements {dtensor.placements} give this rank {shape}; "
        "for uneven shards, give DTensor.from_local a shape and a stride"
    )
