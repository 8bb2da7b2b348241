"""Times the all-to-all of sequence-parallel attention with its backward pass, beside PyTorch's
permute and copy around its own all-to-all, and around mpi4py's.

It takes the options of pack_bench.py, and `--device cuda` for a GPU on each rank, beside NCCL.
Run it with: mpiexec -n 2 python sequence_parallel_bench.py
Under torchrun it leaves out mpi4py.
"""

import argparse
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import pack_bench
import torch
import torch.distributed as dist
from torch import Tensor

import dtpack.torch

# A rank's float32 tensor: batch, its tokens, q/k/v, heads, width. With a batch of one, the peers
# need one copy in each direction, and otherwise two.
SHAPES = {
    "6KiB_batch_1": (1, 4, 3, 8, 16),
    "6KiB_batch_2": (2, 2, 3, 8, 16),
    "24MiB_batch_1": (1, 2048, 3, 16, 64),
    "24MiB_batch_2": (2, 1024, 3, 16, 64),
}
TOKENS, HEADS = 1, 3

# Takes a destination and a source, both contiguous, with a part for each rank.
Transport = Callable[[Tensor, Tensor], object]


def with_copies(x: Tensor, split: int, concat: int, ranks: int, transport: Transport) -> Tensor:
    sent = x.unflatten(split, (ranks, -1)).movedim(split, 0).contiguous()
    received = torch.empty_like(sent)
    transport(received, sent)
    return received.movedim(0, concat).flatten(concat, concat + 1)


class WithCopies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, how: tuple[int, Transport]) -> Tensor:
        ctx.how = how
        return with_copies(x, HEADS, TOKENS, *how)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return with_copies(grad, TOKENS, HEADS, *ctx.how), None


class LocalCopy(torch.autograd.Function):
    """One dense copy each way and no other rank, which is the least that a contender could do."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad.clone()


class GpuTimer(timeit.Timer):
    def timeit(self, number: int = 1) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        super().timeit(number)
        torch.cuda.synchronize()
        return time.perf_counter() - start


def race(shape: tuple[int, ...], device: str, transports: dict[str, Transport]):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    whole = torch.rand(shape[0], ranks * shape[1], *shape[2:]).to(device)
    x = whole.chunk(ranks, TOKENS)[rank].contiguous().requires_grad_()
    expected = whole.chunk(ranks, HEADS)[rank].contiguous()

    def step(forward: Callable[[], Tensor], grad: Tensor = expected) -> tuple[Tensor, Tensor]:
        y = forward()
        return y, torch.autograd.grad(y, x, grad)[0]

    def slowest(seconds: float) -> float:
        most = torch.tensor(seconds, device=device)
        dist.all_reduce(most, dist.ReduceOp.MAX)
        return most.item()

    forwards = {"dtpack": partial(dtpack.torch.all_to_all, x, split_dim=HEADS, concat_dim=TOKENS)}
    for name, transport in transports.items():
        forwards[name] = partial(WithCopies.apply, x, (ranks, transport))
    for name, forward in forwards.items():
        assert all(map(torch.equal, step(forward), (expected, x))), name
    timer = GpuTimer if device == "cuda" else timeit.Timer
    timers = {name: timer(partial(step, forward)) for name, forward in forwards.items()}
    timers["local_copy"] = timer(partial(step, partial(LocalCopy.apply, x), expected.view_as(x)))
    return 2 * x.nbytes, pack_bench.best_seconds(timers, slowest)


def start_under_mpiexec(folder: str) -> Transport:
    """Makes a gloo group of MPI's ranks, which are on one machine."""
    import mpi4py

    mpi4py.rc.thread_level = "funneled"  # The default would make MPI take locks.
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    store = f"file://{world.bcast(folder)}/store"
    dist.init_process_group("gloo", store, rank=world.rank, world_size=world.size)

    def transport(received: Tensor, sent: Tensor) -> None:
        at = MPI.buffer.fromaddress  # This is quicker than DLPack or NumPy.
        world.Alltoall(at(sent.data_ptr(), sent.nbytes), at(received.data_ptr(), sent.nbytes))

    return transport


def main(folder: str) -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--quick", action="store_true")
    arguments, sys.argv[1:] = parser.parse_known_args()
    if arguments.quick:
        pack_bench.ROUNDS = 2
    backend = "nccl" if arguments.device == "cuda" else "gloo"
    transports: dict[str, Transport] = {backend: dist.all_to_all_single}
    if "RANK" in os.environ:
        if arguments.device == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group(backend)
    elif arguments.device == "cuda":
        parser.error("start --device cuda with torchrun")
    else:
        transports["mpi4py"] = start_under_mpiexec(folder)
    races = {
        f"sequence_parallel/{name}": partial(race, shape, arguments.device, transports)
        for name, shape in SHAPES.items()
    }
    pack_bench.run_races(races, __doc__, is_reporting=dist.get_rank() == 0)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
