"""Moves a request's pages of a KV cache from two prefill ranks to one decode rank.

torchrun --nproc-per-node 3 examples/pytorch/paged_kv_transfer.py
"""

import os

import torch
import torch.distributed as dist

import dtpack

device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.device_count() >= 3 else "cpu"
if device != "cpu":
    torch.cuda.set_device(device)
dist.init_process_group("gloo" if device == "cpu" else "nccl")
comm, decodes = dtpack.Comm.from_torch(), dist.get_rank() == 2

# Layers, K or V, pages, tokens, heads, width. Ranks 0 and 1 each hold four of the eight heads.
whole = torch.randn(4, 2, 32, 16, 8, 64, generator=torch.manual_seed(0)).to(device, torch.bfloat16)
cache = torch.zeros_like(whole) if decodes else whole.chunk(2, dim=4)[comm.rank].clone()

# The global array is one request's pages, in order. cache[:, :, table] would be a copy.
table = torch.zeros(4, dtype=torch.int64, device=device)
box = dtpack.indexed(cache, table, dim=2), (0, 0, 0, 0, 0 if decodes else 4 * comm.rank, 0)
plan = dtpack.redistribute(comm, held=None if decodes else box, wanted=box if decodes else None)

# Each run reads the page table anew, so one plan serves every request of four pages.
for used, free in ([17, 3, 30, 8], [0, 21, 5, 6]), ([1, 2, 9, 4], [31, 7, 8, 20]):
    table.copy_(torch.tensor(free if decodes else used))
    plan.run()
    assert not decodes or cache[:, :, free].equal(whole[:, :, used])
print(f"rank {comm.rank}: {'received' if decodes else 'sent'} two requests' pages on {device}")
dist.destroy_process_group()
