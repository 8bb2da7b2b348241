"""Calls of dtpack.torch's collectives, and what one process with all ranks' tensors gets."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

from dtpack.torch import all_gather, all_reduce, all_to_all, reduce_scatter


@dataclass
class Case:
    collective: Callable
    """Takes this rank's tensor, the group, and sizes for the uneven cases."""
    reference: Callable
    """Takes every rank's tensor, and gives every rank's result."""
    shape: Callable = lambda rank, ranks: (2, 2 * ranks, 3 * ranks)

    def call(self, x, group=None, ranks=4):
        return self.collective(x, group, uneven(ranks))


def uneven(ranks):
    return [3, 0, 1, 2][:ranks]


def ragged(rank, ranks):
    return 2, uneven(ranks)[rank], 5


def chunks(x, count, dim):
    parts = x.chunk(count, dim)
    return [*parts, *[x.narrow(dim, 0, 0)] * (count - len(parts))]


def traded(xs, split_dim, concat_dim):
    shards = [chunks(x, len(xs), split_dim) for x in xs]
    return [torch.cat(arrived, concat_dim) for arrived in zip(*shards, strict=True)]


CASES = {
    "all_to_all": Case(
        lambda x, group, _: all_to_all(x, split_dim=2, concat_dim=1, group=group),
        lambda xs: traded(xs, 2, 1),
    ),
    "all_to_all_one_dim": Case(
        lambda x, group, _: all_to_all(x, -1, 2, group),
        lambda xs: traded(xs, 2, 2),
        lambda rank, ranks: (2, 3, 5),
    ),
    "all_to_all_uneven": Case(
        lambda x, group, sizes: all_to_all(x, -1, -2, group, output_split_sizes=sizes),
        lambda xs: traded(xs, 2, 1),
        ragged,
    ),
    "all_gather": Case(
        lambda x, group, _: all_gather(x, dim=-1, group=group),
        lambda xs: [torch.cat(xs, -1)] * len(xs),
    ),
    "all_gather_uneven": Case(
        lambda x, group, sizes: all_gather(x, 1, group, sizes=sizes),
        lambda xs: [torch.cat(xs, 1)] * len(xs),
        ragged,
    ),
    "reduce_scatter": Case(
        lambda x, group, _: reduce_scatter(x, dim=2, group=group),
        lambda xs: chunks(sum(xs), len(xs), 2),
        lambda rank, ranks: (2, 3, 5),
    ),
    "reduce_scatter_uneven": Case(
        lambda x, group, sizes: reduce_scatter(x, dist.ReduceOp.AVG, 1, group, sizes=sizes),
        lambda xs: (sum(xs) / len(xs)).split(uneven(len(xs)), 1),
        lambda rank, ranks: (2, sum(uneven(ranks)), 3),
    ),
    "all_reduce": Case(
        lambda x, group, _: all_reduce(x, group=group), lambda xs: [sum(xs)] * len(xs)
    ),
    "all_reduce_avg": Case(
        lambda x, group, _: all_reduce(x, "avg", group), lambda xs: [sum(xs) / len(xs)] * len(xs)
    ),
}


def seeded(shape, seed):
    """Small integers, so that every order of a sum gives the same bits."""
    return torch.randint(-8, 8, shape, generator=torch.Generator().manual_seed(seed)).double()


def check(case, call=None, group=None, view=lambda x: x, shape=None):
    """Checks the result, and the gradient of a loss that is summed over the ranks."""
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    members = dist.get_process_group_ranks(group or dist.group.WORLD)
    xs = [
        view(seeded(shape or case.shape(each, ranks), member)).requires_grad_()
        for each, member in enumerate(members)
    ]
    expected = case.reference(xs)
    # Expanded, as the gradient of a sum is.
    grads = [seeded(y.shape[1:], 9 + r).to(y.dtype).expand_as(y) for r, y in enumerate(expected)]
    x = xs[rank]
    before = x.clone()
    y = (call or case.call)(x)
    assert y.is_contiguous()
    assert y.numel() == 0 or y.data_ptr() != x.data_ptr()
    torch.testing.assert_close(
        [y, x, torch.autograd.grad(y, x, grads[rank])[0]],
        [expected[rank], before, torch.autograd.grad(expected, x, grads)[0]],
    )
