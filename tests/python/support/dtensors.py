"""Seeded pairs of placements, and a model of DTensor that cuts a whole tensor with torch.chunk.

As a program under torchrun, on eight ranks: dtensors.py PAIRS
"""

import random
import sys
from dataclasses import dataclass
from math import prod

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

import dtpack.torch

DTYPES = [torch.float32, torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64]
# No product of a mesh's lengths, so DTensor cannot read it as an order of the mesh's dimensions.
LITERAL_SPLIT_FACTOR = 5


@dataclass
class Sharding:
    placements: list
    #: The mesh dimensions in the order in which they cut.
    order: list[int]

    @property
    def is_literal(self):
        return any(getattr(p, "split_factor", 1) == LITERAL_SPLIT_FACTOR for p in self.placements)

    def shard(self, whole, mesh):
        for d in self.order:
            placement = self.placements[d]
            if isinstance(placement, (Shard, _StridedShard)):
                factor = getattr(placement, "split_factor", 1) if self.is_literal else 1
                parts = chunks(whole, factor, placement.dim)
                index = mesh.get_coordinate()[d]
                own = [chunks(part, mesh.size(d), placement.dim)[index] for part in parts]
                whole = torch.cat(own, placement.dim)
        return whole


def chunks(tensor, count, dim):
    parts = list(tensor.chunk(count, dim))
    return parts + [tensor.narrow(dim, 0, 0)] * (count - len(parts))


def random_sharding(rng, mesh, dimensions, partials):
    """`partials` has what each mesh dimension may be, beside Replicate and Shard."""
    placements = []
    for partial in partials:
        shards = [Shard(rng.randrange(dimensions))] * 3 if dimensions else []
        placements.append(rng.choice([Replicate(), *shards, *partial]))
    order = list(range(mesh.ndim))
    sharded = [d for d in order if placements[d].is_shard()]
    kind = rng.random()
    if sharded and kind < 0.12:
        d = rng.choice(sharded)
        placements[d] = _StridedShard(placements[d].dim, split_factor=LITERAL_SPLIT_FACTOR)
    elif kind < 0.6:  # As FSDP does over tensor parallelism.
        rng.shuffle(order)
        for d in sharded:
            dim = placements[d].dim
            earlier = [e for e in order[: order.index(d)] if e > d and e in sharded]
            factor = prod(mesh.size(e) for e in earlier if placements[e].dim == dim)
            if factor > 1:
                placements[d] = _StridedShard(dim, split_factor=factor)
    return Sharding(placements, order)


def terms_of(generator, shape, dtype, placements, mesh):
    """One whole tensor for each place along the Partial dimensions. Their sums are exact."""
    counts = [mesh.size(d) if each.is_partial() else 1 for d, each in enumerate(placements)]
    terms = torch.randint(-3, 4, (*counts, *shape), generator=generator)
    return (terms * prod(counts)).to(dtype)


def expected_local(terms, source, target, mesh):
    """Reduces the Partial dimensions that `target` lacks, and takes this rank's shard."""
    reductions = {"sum": torch.sum, "avg": torch.mean, "max": torch.amax, "min": torch.amin}
    for d, placement in enumerate(source.placements):
        if not placement.is_partial():
            terms = terms[0]
        elif target.placements[d].is_partial():
            terms = terms[mesh.get_coordinate()[d]]
        else:
            terms = reductions[placement.reduce_op](terms, 0)
    return target.shard(terms, mesh)


def with_random_strides(rng, tensor):
    order = rng.sample(range(tensor.dim()), tensor.dim())
    step = rng.choice([1, 1, 2])
    parent = tensor.new_zeros([*(tensor.size(d) for d in order), step])
    view = parent[..., -1].permute([order.index(d) for d in range(tensor.dim())])
    return view.copy_(tensor)


def dtensor_of(local, mesh, placements, shape):
    whole = torch.empty(shape, device="meta")
    sizes = {"shape": whole.shape, "stride": whole.stride()} if shape else {}
    return DTensor.from_local(local, mesh, placements, **sizes)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}[actual.element_size()]
    assert torch.equal(actual.detach().view(bits), expected.detach().view(bits))


def assert_same_dtensor(actual, expected):
    for name in ("placements", "shape", "device_mesh", "requires_grad"):
        assert getattr(actual, name) == getattr(expected, name), name
    assert actual.stride() == expected.stride()
    assert_same_bits(actual._local_tensor, expected._local_tensor)


def is_right_in_pytorch(mesh, *shardings):
    """Elsewhere PyTorch 2.13 gives wrong elements, or raises."""
    ranks = mesh.mesh
    if not all((ranks.diff(dim=d) > 0).all() for d in range(mesh.ndim)):
        return False
    return mesh.ndim == 1 or not any(each.is_literal for each in shardings)


def check_pair(seed, meshes):
    """Compares with the model, and says whether it has compared with DTensor too."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    own_rng = random.Random(f"{seed} {dist.get_rank()}")
    mesh, dtype = rng.choice(meshes), rng.choice(DTYPES)
    lengths = [1, 2, 3, 4, 5, 7, 8, 12, 16, 23, 40] * 3 + [0]
    shape = tuple(rng.choices(lengths, k=rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 3])))
    ops = rng.choice([["sum"], ["max"], ["min"], ["avg"], ["sum", "avg"]])
    if not dtype.is_floating_point and "avg" in ops:
        ops = ["sum"]
    partials = [[Partial(rng.choice(ops))] for _ in range(mesh.ndim)]
    source = random_sharding(rng, mesh, len(shape), partials)
    kept = [[each] * each.is_partial() for each in source.placements]
    target = random_sharding(rng, mesh, len(shape), kept)
    upstream = random_sharding(rng, mesh, len(shape), partials)
    spelled = [
        Shard(each.dim - len(shape)) if each.is_shard() and rng.random() < 0.3 else each
        for each in target.placements
    ]
    is_right = is_right_in_pytorch(mesh, source, target)
    if mesh.get_coordinate() is None:
        return is_right

    def make(sharding):
        terms = terms_of(generator, shape, dtype, sharding.placements, mesh)
        local = with_random_strides(own_rng, expected_local(terms, sharding, sharding, mesh))
        return terms, dtensor_of(local, mesh, sharding.placements, shape)

    terms, x = make(source)
    before = x._local_tensor.clone()
    y = dtpack.torch.redistribute(x.requires_grad_(dtype.is_floating_point), spelled)
    assert y.placements == tuple(target.placements)
    assert_same_bits(y._local_tensor, expected_local(terms, source, target, mesh))
    assert_same_bits(x._local_tensor, before)
    if is_right:
        theirs = x.redistribute(placements=spelled)
        assert_same_dtensor(y, theirs)
    if x.requires_grad:
        terms, gradient = make(upstream)
        (ours,) = torch.autograd.grad(y, x, gradient)
        back = Sharding(list(ours.placements), source.order)
        assert_same_bits(ours._local_tensor, expected_local(terms, upstream, back, mesh))
        if is_right and is_right_in_pytorch(mesh, upstream, source):
            assert_same_dtensor(ours, torch.autograd.grad(theirs, x, gradient)[0])
    return is_right


def check_pairs(count, rank_lists):
    """Goes on until DTensor itself has confirmed `count` pairs."""
    meshes = [DeviceMesh("cpu", ranks) for ranks in rank_lists]
    seed = confirmed = 0
    while confirmed < count:
        try:
            confirmed += check_pair(seed, meshes)
        except Exception as error:
            raise AssertionError(f"the pair of seed {seed}") from error
        seed += 1
    return seed


if __name__ == "__main__":
    dist.init_process_group("gloo")
    cube = torch.arange(8).view(2, 2, 2)
    shuffled = torch.tensor([5, 2, 7, 0, 3, 6, 1, 4]).view(2, 2, 2)
    meshes = [
        cube,
        cube,
        cube.permute(2, 0, 1),
        shuffled,
        cube.view(2, 4),
        [[1, 2], [3, 5], [6, 7]],
    ]
    pairs = check_pairs(int(sys.argv[1]), meshes)
    print(f"rank {dist.get_rank()} has checked {pairs} pairs", flush=True)
    dist.barrier()
    dist.destroy_process_group()
