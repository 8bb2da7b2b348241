"""Takes a rank's local tensor from one sharding to another, in at most one collective.

An `Exchange` would have to be planned by all ranks for each shape and each rank's strides, and
would keep its scratch. A collective takes any views, so only arithmetic is cached, by each rank.
"""

from functools import lru_cache
from itertools import product, zip_longest
from math import prod
from typing import NamedTuple

import torch

from .._core import copy, pack, unpack
from ._memory import new_result
from ._mesh import Mesh, MeshGroup
from ._placements import Cut, Cuts, Run, Shards, Sizes, chunks, overlaps, shards_of


class Span(NamedTuple):
    """Along one dimension of a local tensor: `count` stretches of `length`, `step` apart."""

    start: int
    length: int
    count_: int = 1
    step: int = 0


#: A strided view of a local tensor, as a span for each dimension.
Block = tuple[Span, ...]


class Route(NamedTuple):
    """For each rank of a group, the blocks that go to it and those that come from it."""

    sends: list[list[Block]]
    receives: list[list[Block]]


def _common_spans(held: tuple[Run, ...], wanted: tuple[Run, ...]) -> list[tuple[Span, Span]]:
    """Each pair is the same indices, at the two ends. Evenly spaced stretches make one pair."""
    pairs: list[tuple[Span, Span]] = []
    for held_start, wanted_start, length in overlaps(held, wanted):
        if pairs and pairs[-1][0].length == length:
            a, b = pairs[-1]
            distances = held_start - a.start, wanted_start - b.start
            steps = distances if a.count_ == 1 else (a.step, b.step)
            if distances == (a.count_ * steps[0], a.count_ * steps[1]):
                a, b = (
                    Span(span.start, length, span.count_ + 1, step)
                    for span, step in zip((a, b), steps, strict=True)
                )
                pairs[-1] = a, b
                continue
        pairs.append((Span(held_start, length), Span(wanted_start, length)))
    return pairs


def _common_blocks(held: Shards, wanted: Shards, end: int) -> list[Block]:
    """What both have, as blocks of the held tensor if `end` is 0, and else of the wanted one."""
    by_dim = map(_common_spans, held.runs, wanted.runs)
    return list(product(*([pair[end] for pair in pairs] for pairs in by_dim)))


@lru_cache(maxsize=1024)
def _undone_cuts(source: Cuts, target: Cuts) -> Cuts:
    """The source's cuts but for those with which the target's also begin. Only they move data."""
    undone: list[Cut] = []
    for dim in sorted({cut.dim for cut in source}):
        ours, theirs = ([cut for cut in cuts if cut.dim == dim] for cuts in (source, target))
        differ = [a != b for a, b in zip_longest(ours, theirs)]
        undone += ours[[*differ, True].index(True) :]
    return tuple(undone)


@lru_cache(maxsize=1024)
def _route(
    shape: Sizes,
    source: Cuts,
    target: Cuts,
    mesh_shape: Sizes,
    own: Sizes,
    peers: tuple[Sizes, ...],
) -> Route:
    moving = {cut.mesh_dim for cut in _undone_cuts(source, target)}
    held, wanted = (shards_of(shape, cuts, mesh_shape, own) for cuts in (source, target))
    route = Route([[] for _ in peers], [[] for _ in peers])
    for rank, peer in enumerate(peers):
        # Along the other dimensions lie replicas, other terms of a sum, or other elements.
        if all(peer[d] == own[d] or d in moving for d in range(len(own))):
            route.sends[rank] = _common_blocks(held, shards_of(shape, target, mesh_shape, peer), 0)
            route.receives[rank] = _common_blocks(
                shards_of(shape, source, mesh_shape, peer), wanted, 1
            )
    return route


def _view(tensor: torch.Tensor, block: Block) -> torch.Tensor:
    shape, strides, offset = [], [], tensor.storage_offset()
    for (start, length, count, step), stride in zip(block, tensor.stride(), strict=True):
        if count > 1:
            shape.append(count)
            strides.append(step * stride)
        shape.append(length)
        strides.append(stride)
        offset += start * stride
    return tensor.as_strided(shape, strides, offset)


def _size(blocks: list[Block]) -> int:
    return sum(prod(span.length * span.count_ for span in block) for block in blocks)


def _all_to_all(group: MeshGroup, route: Route, local: torch.Tensor, out: torch.Tensor) -> None:
    """A peer's data is one view, unless uneven strided shards break it up. Then it is packed."""
    nothing = local.new_empty(0)
    sends, receives, packed = [], [], []
    for sent, received in zip(route.sends, route.receives, strict=True):
        if len(sent) > 1:
            sends.append(local.new_empty(_size(sent)))
            pack([_view(local, block) for block in sent], sends[-1])
        else:
            sends.append(_view(local, sent[0]) if sent else nothing)
        if len(received) > 1:
            receives.append(out.new_empty(_size(received)))
            packed.append((receives[-1], received))
        else:
            receives.append(_view(out, received[0]) if received else nothing)
    group.comm.all_to_all(sends, receives)
    for buffer, blocks in packed:
        unpack(buffer, [_view(out, block) for block in blocks])


def as_shards(
    tensor: torch.Tensor, cut: Cut, group: MeshGroup
) -> tuple[torch.Tensor | list[torch.Tensor], int, list[int] | None]:
    """The array, `dim` and `sizes` with which a collective of `group` makes a plain cut."""
    parts = chunks(tensor.size(cut.dim), len(group.coordinates))
    order = [peer[cut.mesh_dim] for peer in group.coordinates]
    if order != sorted(order):
        return [tensor.narrow(cut.dim, *parts[index]) for index in order], 0, None
    is_even = parts[0][1] == parts[-1][1]
    return tensor, cut.dim, None if is_even else [length for _, length in parts]


def move_shards(
    local: torch.Tensor, shape: Sizes, source: Cuts, target: Cuts, mesh: Mesh
) -> torch.Tensor:
    """The result is `local` itself if the cuts are the same, and else new and contiguous."""
    if source == target:
        return local
    own = mesh.coordinate
    out = new_result(local, shards_of(shape, target, mesh.shape, own).local_shape)
    undone = _undone_cuts(source, target)
    if not undone:
        route = _route(shape, source, target, mesh.shape, own, (own,))
        for sent, received in zip(route.sends[0], route.receives[0], strict=True):
            copy(_view(local, sent), _view(out, received))
        return out
    group = mesh.group(undone[0].mesh_dim if len(undone) == 1 else None)
    only_gathers = len(undone) == 1 and tuple(c for c in source if c not in undone) == target
    if only_gathers and undone[0].split_factor == 1:
        group.comm.all_gather(local, *as_shards(out, undone[0], group))
    else:
        route = _route(shape, source, target, mesh.shape, own, group.coordinates)
        _all_to_all(group, route, local, out)
    return out
