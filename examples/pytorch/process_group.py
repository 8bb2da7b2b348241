"""A torch.distributed backend over dtpack that is just large enough to run DDP.

torchrun --nproc-per-node 2 examples/pytorch/process_group.py

It is a start for people who write backends: dtpack takes each tensor as the view that it is, so no
method copies. To make a model faster, call dtpack.torch instead. DDP, FSDP and DTensor have made
their tensors contiguous before any backend sees them.
"""

import copy
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

import dtpack


class Done(dist.Work):
    """A call that has ended or, on a GPU, is queued on the current stream."""

    def __init__(self, result: list[Tensor]) -> None:
        super().__init__()
        # A future that knows the devices makes other streams wait for this one.
        devices = {tensor.device for tensor in result if tensor.is_cuda}
        self.future = torch.futures.Future(devices=list(devices))
        self.future.set_result(result)

    def wait(self, timeout: timedelta | None = None) -> bool:
        self.future.wait()
        return True

    def get_future(self) -> torch.futures.Future:
        return self.future


class DtpackGroup(dist.ProcessGroup):
    """Its methods raise errors directly, since one that is set on a future never reaches C++."""

    def __init__(self, comm: dtpack.Comm) -> None:
        super().__init__(comm.rank, comm.size)
        self.comm = comm
        self._name = ""

    def getBackendName(self) -> str:
        return "dtpack"

    # The base class would look for the name in a Backend, which Python cannot subclass.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def allreduce(self, tensors: list[Tensor], opts: dist.AllreduceOptions) -> Done:
        self.comm.all_reduce(tensors, opts.reduceOp)
        return Done(tensors)

    def broadcast(self, tensors: list[Tensor], opts: dist.BroadcastOptions) -> Done:
        self.comm.broadcast(tensors, opts.rootRank)
        return Done(tensors)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> Done:
        self.comm.all_gather(inputs[0], outputs[0])
        return Done(outputs[0])

    def barrier(self, opts: dist.BarrierOptions) -> Done:
        self.comm.barrier()
        return Done([])


def create_group(store: dist.Store, rank: int, size: int, timeout: timedelta) -> DtpackGroup:
    """The ranks find each other through the default group."""
    if size != dist.get_world_size():
        raise ValueError("this backend makes only groups of all ranks")
    return DtpackGroup(dtpack.Comm.from_torch())


def train(model: nn.Module, batches: Tensor) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch), batch.flip(-1)).backward()
        optimizer.step()


rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.device_count() >= size else "cpu"
if device != "cpu":
    torch.cuda.set_device(device)
dist.init_process_group("gloo" if device == "cpu" else "nccl")
dist.Backend.register_backend("dtpack", create_group, devices=["cpu", "cuda"])
group = dist.new_group(backend="dtpack")

# Eager calls pass views on as they are.
table = torch.ones(4, 2, device=device)
dist.all_reduce(table[:, 1], group=group)
assert table.tolist() == [[1, size]] * 4

# DDP broadcasts rank 0's weights, and then averages the gradients of each rank's share of a batch.
torch.manual_seed(0)
batches = torch.randn(5, 8 * size, 16).to(device)
alone = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 16)).to(device)
replica = copy.deepcopy(alone)
if rank > 0:
    nn.init.zeros_(replica[0].weight)
train(nn.parallel.DistributedDataParallel(replica, process_group=group), batches[:, rank::size])
train(alone, batches)
torch.testing.assert_close(replica.state_dict(), alone.state_dict())
print(f"rank {rank}: DDP over dtpack on {device} matches training in one process")

dist.barrier(group)
dist.destroy_process_group()
