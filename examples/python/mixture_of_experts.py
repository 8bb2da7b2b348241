"""A mixture-of-experts layer whose experts are spread over the ranks, with its gradients.

Run it with: mpiexec -n 2 python mixture_of_experts.py
"""

import os
from typing import Any

import torch

import dtpack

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


def apply_experts(rows: torch.Tensor, counts: list[int]) -> torch.Tensor:
    parts = rows.split(counts)
    return torch.cat([expert(part) for expert, part in zip(own_experts, parts, strict=True)])


# For inference, this is the whole layer.
with torch.no_grad():
    dispatch = dtpack.Dispatch(comm, choices, bins_per_rank=experts_per_rank)
    results = apply_experts(dispatch.forward(x), dispatch.counts)
    inferred = dispatch.backward(results, torch.zeros_like(x), weights)


class Send(torch.autograd.Function):
    """For training: `forward` and `backward` are each other's derivative."""

    @staticmethod
    def forward(context: Any, dispatch: dtpack.Dispatch, rows: torch.Tensor) -> torch.Tensor:
        context.dispatch, context.shape = dispatch, rows.shape
        return dispatch.forward(rows)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, context.dispatch.backward(gradient, gradient.new_zeros(context.shape))


class Return(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dispatch: dtpack.Dispatch, rows: torch.Tensor, count: int) -> Any:
        context.dispatch = dispatch
        return dispatch.backward(rows, rows.new_zeros(count, *rows.shape[1:]))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor, None]:
        return None, context.dispatch.forward(gradient), None


# With a row for each choice, autograd applies the weights, and so the router learns too.
by_choice = dtpack.Dispatch(comm, choices.flatten(), bins_per_rank=experts_per_rank)
arrived = Send.apply(by_choice, x.repeat_interleave(top_k, dim=0))
returned = Return.apply(by_choice, apply_experts(arrived, by_choice.counts), tokens * top_k)
trained = (returned.view(tokens, top_k, hidden) * weights[..., None]).sum(1)

# One process with all the experts must get the same.
every_result = torch.stack([expert(x) for expert in experts], dim=1)
expected = (every_result.take_along_dim(choices[..., None], dim=1) * weights[..., None]).sum(1)
gradients = [
    torch.autograd.grad(y.square().sum(), [x, router.weight], retain_graph=True)
    for y in (trained, expected)
]
torch.testing.assert_close([inferred, trained], [expected, expected])
torch.testing.assert_close(*gradients)
print(f"rank {comm.rank}: its experts got {dispatch.counts} tokens")
