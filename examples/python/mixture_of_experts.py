"""A mixture-of-experts layer whose experts are spread over the ranks, with its gradients.

Run it with: mpiexec -n 2 python mixture_of_experts.py
"""

import os

import torch

import dtpack.torch

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":  # Open MPI uses CUDA IPC only if the GPU is in use when MPI starts.
    local_rank = int(os.environ.get("OMPI_COMM_WORLD_LOCAL_RANK", "0"))
    torch.cuda.set_device(local_rank % torch.cuda.device_count())
    torch.cuda.synchronize()

from mpi4py import MPI  # noqa: E402 - This starts MPI.

comm = dtpack.Comm(MPI.COMM_WORLD)  # With a GPU for each rank: dtpack.Comm.nccl(MPI.COMM_WORLD)

tokens, hidden, experts_per_rank, top_k = 64, 32, 4, 2
torch.manual_seed(0)
router = torch.nn.Linear(hidden, experts_per_rank * comm.size).to(device)
experts = [
    torch.nn.Sequential(torch.nn.Linear(hidden, hidden), torch.nn.GELU()).to(device)
    for _ in range(experts_per_rank * comm.size)
]
own_experts = experts[comm.rank * experts_per_rank :][:experts_per_rank]
x = torch.randn(comm.size, tokens, hidden)[comm.rank].to(device).requires_grad_()
weights, choices = router(x).softmax(-1).topk(top_k)

plan = dtpack.Dispatch(comm, choices, bins_per_rank=experts_per_rank)
parts = dtpack.torch.dispatch(x, plan).split(plan.counts)
results = torch.cat([expert(part) for expert, part in zip(own_experts, parts, strict=True)])
out = dtpack.torch.combine(results, plan, weights)  # The router learns through the weights.

# One process with all the experts must get the same.
every_result = torch.stack([expert(x) for expert in experts], dim=1)
expected = (every_result.take_along_dim(choices[..., None], dim=1) * weights[..., None]).sum(1)
gradients = [
    torch.autograd.grad(y.square().sum(), [x, router.weight], retain_graph=True)
    for y in (out, expected)
]
torch.testing.assert_close(out, expected)
torch.testing.assert_close(*gradients)
print(f"rank {comm.rank}: its experts got {plan.counts} tokens")
