"""Comm.from_torch on real NCCL, with a rank for each GPU. As a program, this is one rank."""

import os
import sys

import pytest
import torch
import torch.distributed as dist

import dtpack


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("backend", ["nccl", "cpu:gloo,cuda:nccl", "gloo"])
def test_cuda_tensors_follow_the_current_stream(backend):
    from support.torchrun import torchrun

    job = torchrun(torch.cuda.device_count(), __file__, backend)
    assert job.returncode == 0, job.stdout


def main(backend):
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(backend)
    comm = dtpack.Comm.from_torch()
    x, y = torch.zeros(1000, 3, device="cuda"), torch.ones(1000, 3)
    assert ("NCCL" in comm.explain(x).route) == ("nccl" in backend)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x += 1
        comm.all_reduce(x[:, 1])
        right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
        comm.sendrecv(x[:, 1], right, x[:, 2], left)
        assert x.unique(dim=0).tolist() == [[1, comm.size, comm.size]]
    comm.all_reduce(y[:, 1])
    assert y.unique(dim=0).tolist() == [[1, comm.size, 1]]
    comm.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
