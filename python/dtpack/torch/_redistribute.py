"""`DTensor.redistribute`, with dtpack's collectives on views of the local tensors."""

import copy
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch._compile import _disable_dynamo
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor.placement_types import _StridedShard

from .._core import Comm
from ._agreement import all_equal, all_gather_json, raise_on_all_ranks
from ._memory import new_result, require_storage, with_values
from ._mesh import Mesh, mesh_of
from ._placements import Cut, Cuts, chunks, cuts_of, local_tensor_of, shards_of, sorted_cuts
from ._shard_moves import as_shards, move_shards

_CALL = "redistribute"
# From here on, reduce_scatter and all_gather beat a copy and all_reduce, on two ranks of a Xeon.
_MIN_BYTES_IN_TWO_STEPS = 1 << 20


class _Change(NamedTuple):
    """A call whose arguments have been checked."""

    local: torch.Tensor
    source: Cuts
    target: Cuts
    #: By mesh dimension, the placements that are to be reduced.
    partials: dict[int, Any]


@_disable_dynamo
def redistribute(dtensor: DTensor, placements: Sequence[Placement]) -> DTensor:
    """Gives what `dtensor.redistribute(placements=placements)` gives, and has its gradient.

    It is collective over the DTensor's mesh. A rank outside that mesh need not call it.
    """
    if not isinstance(dtensor, DTensor):
        raise TypeError(f"{_CALL}: dtensor must be a DTensor, not {type(dtensor).__name__}")
    return cast(DTensor, _apply(dtensor, placements))


def _apply(dtensor: DTensor, target: Sequence[Placement] | DTensorSpec) -> Any:
    if dtensor.requires_grad and torch.is_grad_enabled():
        return _Redistribute.apply(dtensor, target)  # type: ignore[no-untyped-call]
    return _redistributed(dtensor, target)


class _Redistribute(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dtensor: DTensor, target: Any) -> DTensor:
        context.source = dtensor._spec
        return _redistributed(dtensor, target)

    @staticmethod
    @_disable_dynamo  # A compiled function may call `backward`.
    def backward(context: Any, gradient: DTensor) -> tuple[DTensor, None]:
        # As in DTensor, a whole gradient is not cut into terms, only to be summed again later.
        spec = copy.copy(context.source)
        spec.placements = tuple(
            Replicate() if wanted.is_partial() and wanted != held else wanted
            for held, wanted in zip(gradient.placements, spec.placements, strict=True)
        )
        spec.tensor_meta = gradient._spec.tensor_meta
        return _apply(gradient, spec), None


def _normalized(placement: Any, current: Placement, dimensions: int) -> Placement:
    placement = getattr(placement, "real_obj", placement)  # Dynamo wraps one that it has made.
    if isinstance(placement, (Shard, _StridedShard)):
        if not -dimensions <= placement.dim < dimensions:
            raise ValueError(f"{_CALL}: a tensor of {dimensions} dimensions has no {placement!r}")
        dim = placement.dim % dimensions
        if not isinstance(placement, _StridedShard):
            return placement if dim == placement.dim else Shard(dim)
        if placement.split_factor < 1:
            raise ValueError(f"{_CALL}: the split factor of {placement!r} must be positive")
        return _StridedShard(dim, split_factor=placement.split_factor)
    if not isinstance(placement, (Replicate, Partial)):
        raise TypeError(f"{_CALL}: {placement!r} is not a Shard, a Replicate or a Partial")
    if isinstance(placement, Partial) and placement != current:
        raise ValueError(
            f"{_CALL}: {current!r} cannot become {placement!r}; a Partial can only stay as it is"
        )
    return placement


def _target_spec(source: DTensorSpec, placements: Any) -> DTensorSpec:
    if not isinstance(placements, Sequence):
        raise TypeError(f"{_CALL}: placements must be a list, not {placements!r}")
    if len(placements) != len(source.placements):
        raise ValueError(
            f"{_CALL}: the mesh has {len(source.placements)} dimensions, "
            f"but there are {len(placements)} placements"
        )
    normalized = tuple(
        _normalized(placement, current, source.ndim)
        for placement, current in zip(placements, source.placements, strict=True)
    )
    if normalized == source.placements:
        return source
    return DTensorSpec(source.mesh, normalized, tensor_meta=source.tensor_meta)


def _check(dtensor: DTensor, spec: DTensorSpec, mesh: Mesh) -> _Change:
    held = dtensor._spec
    source = cuts_of(held, mesh.shape)
    shards = shards_of(held.shape, source, mesh.shape, mesh.coordinate)
    local = local_tensor_of(dtensor, shards.local_shape, f"{_CALL}: the DTensor")
    if not local._is_zerotensor():
        require_storage(local, f"{_CALL}: the DTensor")
    pending = {d: each for d, each in enumerate(held.placements) if isinstance(each, Partial)}
    ops = {each.reduce_op for each in pending.values()}
    if len(ops) > 1 and ops != {"sum", "avg"}:
        raise ValueError(f"{_CALL}: the value of {held.placements} depends on the order of its ops")
    partials = {d: each for d, each in pending.items() if not spec.placements[d].is_partial()}
    return _Change(local, source, cuts_of(spec, mesh.shape), partials)


def _agree(comm: Comm, dtensor: DTensor, spec: DTensorSpec) -> None:
    """Ranks that differ would choose different collectives, which could not tell each other."""
    held = dtensor._spec
    own = f"{tuple(held.shape)} {dtensor.dtype} from {held.placements} to {spec.placements}"
    if all_equal(comm, zlib.crc32(own.encode())):
        return
    calls = all_gather_json(comm, own)
    other = next(rank for rank, call in enumerate(calls) if call != calls[0])
    raise ValueError(
        f"{_CALL}: the ranks disagree: rank 0 moves {calls[0]}, but rank {other} {calls[other]}"
    )


def _redistributed(dtensor: DTensor, target: Any) -> DTensor:
    held, local = dtensor._spec, dtensor._local_tensor
    mesh = mesh_of(held.mesh)
    # On a GPU the host must not wait for the other ranks.
    agrees = mesh.is_member and local.is_cpu
    try:
        spec = target if isinstance(target, DTensorSpec) else _target_spec(held, target)
        change = _check(dtensor, spec, mesh) if mesh.is_member else None
    except Exception as error:
        if agrees:
            raise_on_all_ranks(mesh.group(None).comm, error)
        raise
    if agrees:
        _agree(mesh.group(None).comm, dtensor, spec)
    local = local.detach() if change is None else _changed_local(change, held.shape, mesh)
    return DTensor(local, spec, requires_grad=False)


def _changed_local(change: _Change, shape: torch.Size, mesh: Mesh) -> torch.Tensor:
    local, cuts, target, partials = change
    local = local.detach()
    if cuts == target and not partials:
        return local
    if local.is_meta:
        return local.new_empty(shards_of(shape, target, mesh.shape, mesh.coordinate).local_shape)
    local = with_values(local)
    if partials:
        local, cuts = _reduce_all(local, cuts, target, partials, mesh)
    return move_shards(local, shape, cuts, target, mesh)


def _reduce_all(
    local: torch.Tensor, cuts: Cuts, target: Cuts, partials: dict[int, Any], mesh: Mesh
) -> tuple[torch.Tensor, Cuts]:
    """Reductions that scatter come first, in the target's order, and leave less for the others."""
    for partial in partials.values():
        # A sharded embedding's result has rubbish in the rows of other ranks' tokens.
        if (mask := getattr(partial, "mask_buffer", None)) is not None:
            mask.apply_mask(local := local.clone())
            mask.release_mask()
    scatters = {cut.mesh_dim: Cut(cut.dim, cut.mesh_dim) for cut in target}
    for mesh_dim in scatters | partials:
        if mesh_dim not in partials or mesh.shape[mesh_dim] == 1:
            continue
        partial, cut = partials[mesh_dim], scatters.get(mesh_dim)
        power = getattr(partial, "norm_type", None)  # The terms are norms of shards.
        local = _reduce(local**power if power else local, partial.reduce_op, mesh_dim, cut, mesh)
        if power:
            local = local ** (1 / power)
        if cut:
            cuts = sorted_cuts([*cuts, cut])
    return local, cuts


def _reduce(
    local: torch.Tensor, op: str, mesh_dim: int, cut: Cut | None, mesh: Mesh
) -> torch.Tensor:
    group = mesh.group(mesh_dim)
    op = "prod" if op == "product" else op
    is_large = local.nbytes >= _MIN_BYTES_IN_TWO_STEPS and local.size(0) >= group.comm.size
    if cut is None and not (is_large and local.is_cpu):
        out = new_result(local, local.shape).copy_(local)
        group.comm.all_reduce(out, op)
        return out
    scatter = cut or Cut(0, mesh_dim)
    shape = list(local.shape)
    start, length = chunks(shape[scatter.dim], group.comm.size)[mesh.coordinate[mesh_dim]]
    if cut:
        shape[cut.dim] = length
    out = new_result(local, shape)
    own = out if cut else out.narrow(0, start, length)
    terms, dim, sizes = as_shards(local, scatter, group)
    group.comm.reduce_scatter(terms, own, op, dim, sizes)
    if cut is None:
        group.comm.all_gather(own, *as_shards(out, scatter, group))
    return out
