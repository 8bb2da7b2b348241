"""Moves pages of a KV cache from prefill to decode, which have different tensor-parallel sizes.

Run it with: mpiexec -n 2 python paged_kv_transfer.py
"""

import os

import torch

import dtpack

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":  # Open MPI uses CUDA IPC only if the GPU is in use when MPI starts.
    local_rank = int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", "0"))
    torch.cuda.set_device(local_rank % torch.cuda.device_count())
    torch.cuda.synchronize()

from mpi4py import MPI  # noqa: E402 - This starts MPI.

comm = dtpack.Comm(MPI.COMM_WORLD)  # With a GPU for each rank: dtpack.Comm.nccl(MPI.COMM_WORLD)

# Prefill shards the heads over all ranks, and decode over the second half of them.
decode_ranks = range(comm.size // 2, comm.size)
layers, pages, tokens_per_page, heads, width = 4, 32, 16, comm.size * len(decode_ranks), 8
shape = (layers, 2, pages, tokens_per_page, heads, width)
generator = torch.Generator().manual_seed(0)
whole = torch.randn(shape, generator=generator).to(device, torch.bfloat16)


def heads_of(position: int, ranks: int) -> slice:
    return slice(position * heads // ranks, (position + 1) * heads // ranks)


def box(cache: torch.Tensor, table: torch.Tensor, mine: slice) -> tuple[dtpack.Indexed, tuple]:
    """The global array is one request's pages, in order. cache[:, :, table] would be a copy."""
    return dtpack.indexed(cache, table, dim=2), (0, 0, 0, 0, mine.start, 0)


source_pages, free_pages = torch.zeros(2, 4, dtype=torch.int64, device=device)
prefill_heads = heads_of(comm.rank, comm.size)
held = box(whole[..., prefill_heads, :].clone(), source_pages, prefill_heads)
wanted = None
if comm.rank in decode_ranks:
    decode_heads = heads_of(decode_ranks.index(comm.rank), len(decode_ranks))
    decode_cache = torch.zeros_like(whole[..., decode_heads, :])
    wanted = box(decode_cache, free_pages, decode_heads)
plan = dtpack.redistribute(comm, held, wanted)

# Each run reads the page tables anew, so one plan serves every request of four pages.
for source, free in ([17, 3, 30, 8], [0, 21, 5, 6]), ([1, 2, 9, 4], [31, 7, 8, 20]):
    source_pages.copy_(torch.tensor(source))
    free_pages.copy_(torch.tensor(free))
    plan.run()
    if comm.rank in decode_ranks:
        assert decode_cache[:, :, free].equal(whole[:, :, source][..., decode_heads, :])
print(f"rank {comm.rank}: {'received' if wanted else 'sent'} the pages of two requests")
