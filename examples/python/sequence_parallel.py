"""Trades a part of the sequence with all heads for the whole sequence with some heads, and back.

Run it with: mpiexec -n 2 python sequence_parallel.py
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

# Neither the tokens nor the heads need to divide evenly among the ranks.
batch, tokens, heads, width = 2, 61, 7, 16
my_tokens, my_heads = (
    slice(comm.rank * total // comm.size, (comm.rank + 1) * total // comm.size)
    for total in (tokens, heads)
)
generator = torch.Generator().manual_seed(0)
whole = torch.randn(batch, tokens, 3, heads, width, generator=generator).to(device)
qkv = whole[:, my_tokens]  # What this rank's fused projection gives.


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Takes and gives (batch, heads, tokens, width)."""
    return (q @ k.mT / width**0.5).softmax(-1) @ v


# q, k and v travel together, and arrive in the layout that attention reads.
mine = torch.empty(3, batch, my_heads.stop - my_heads.start, tokens, width, device=device)
dtpack.redistribute(
    comm,
    held=(qkv, (0, my_tokens.start, 0, 0, 0)),
    wanted=(mine.permute(1, 3, 0, 2, 4), (0, 0, 0, my_heads.start, 0)),
).run()

result = torch.empty(batch, qkv.size(1), heads, width, device=device)
dtpack.redistribute(
    comm,
    held=(attend(*mine).transpose(1, 2), (0, 0, my_heads.start, 0)),
    wanted=(result, (0, my_tokens.start, 0, 0)),
).run()  # A model would keep both plans, and call plan.run(held, wanted) in each layer.

expected = attend(*whole.permute(2, 0, 3, 1, 4)).transpose(1, 2)
assert torch.allclose(result, expected[:, my_tokens], atol=1e-5)
print(f"rank {comm.rank}: attended to {tokens} tokens with {mine.size(2)} of {heads} heads")
