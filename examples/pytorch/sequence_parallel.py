"""Sequence-parallel attention with its backward pass, checked against the unsharded layer.

torchrun --nproc-per-node 2 examples/pytorch/sequence_parallel.py

Each rank holds a part of the sequence. For attention it trades that for the whole sequence of some
heads, and afterwards it trades back.
"""

import os

import torch
import torch.distributed as dist
from torch.nn.functional import scaled_dot_product_attention

import dtpack.torch

has_gpus = torch.cuda.device_count() >= int(os.environ["WORLD_SIZE"])
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpus else "cpu")
if has_gpus:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_gpus else "gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

batch, tokens, heads, width = 2, 61, 2 * ranks, 16
torch.manual_seed(0)
projection = torch.nn.Linear(heads * width, 3 * heads * width, device=device)
sequence = torch.randn(batch, tokens, heads * width, device=device, requires_grad=True)
parts = sequence.tensor_split(ranks, dim=1)  # The tokens need not divide evenly.
lengths = [part.size(1) for part in parts]


def project(x: torch.Tensor) -> torch.Tensor:
    """Gives a view of shape (q/k/v, batch, heads, tokens, width)."""
    return projection(x).unflatten(-1, (3, heads, width)).permute(2, 0, 3, 1, 4)


def parallel_attention(x: torch.Tensor) -> torch.Tensor:
    # q, k and v travel together, and arrive in the layout that attention reads.
    qkv = dtpack.torch.all_to_all(project(x), split_dim=2, concat_dim=3, output_split_sizes=lengths)
    result = scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2)
    return dtpack.torch.all_to_all(result, split_dim=1, concat_dim=2, input_split_sizes=lengths)


x = parts[rank].detach().requires_grad_()
y = parallel_attention(x)
y.square().sum().backward()  # The loss is the sum of this over the ranks.
weight_gradient = dtpack.torch.all_reduce(projection.weight.grad)

whole = scaled_dot_product_attention(*project(sequence), is_causal=True).transpose(1, 2)
gradients = torch.autograd.grad(whole.square().sum(), [sequence, projection.weight])
torch.testing.assert_close(
    [y, x.grad, weight_gradient],
    [whole.split(lengths, 1)[rank], gradients[0].split(lengths, 1)[rank], gradients[1]],
    rtol=1e-3,
    atol=1e-3,
)
print(f"rank {rank}: {x.size(1)} of {tokens} tokens, with the unsharded layer's gradients")
dist.destroy_process_group()
