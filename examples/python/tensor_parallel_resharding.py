"""Moves a model's weights from a trainer's shards to an inference engine's, with one plan.

Run it with: mpiexec -n 2 python tensor_parallel_resharding.py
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

generator = torch.Generator().manual_seed(0)
shapes = {"up": (250, 64), "down": (64, 250), "norm": (64,)}
model = {name: torch.randn(shape, generator=generator).to(device) for name, shape in shapes.items()}


def shard(weight: torch.Tensor, dim: int | None) -> tuple[torch.Tensor, list[int]]:
    """This rank's part along `dim`, or else all of it, and its origin. Parts may be uneven."""
    origin = [0] * weight.dim()
    if dim is None:
        return weight, origin
    origin[dim], end = (rank * weight.size(dim) // comm.size for rank in (comm.rank, comm.rank + 1))
    return weight.narrow(dim, origin[dim], end - origin[dim]), origin


# The trainer shards every weight by rows, in float32.
trainer = {name: shard(weight, 0) for name, weight in model.items()}

# The engine is tensor-parallel, in bfloat16, and every rank has the whole norm.
engine_dims = {"up": 0, "down": 1, "norm": None}
engine = {}
for name, dim in engine_dims.items():
    part, origin = shard(model[name], dim)
    engine[name] = torch.empty_like(part, dtype=torch.bfloat16), origin

plan = dtpack.redistribute(comm, held=trainer, wanted=engine, convert=True)
for _ in range(3):
    for weight in model.values():
        weight.mul_(0.9)  # It stands for a step of training.
    plan.run()
    for name, dim in engine_dims.items():
        assert engine[name][0].equal(shard(model[name], dim)[0].bfloat16())
print(f"rank {comm.rank}: updated {len(engine)} weights three times")
