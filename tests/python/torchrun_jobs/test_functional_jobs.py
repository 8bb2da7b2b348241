"""dtpack.torch's collectives in jobs of their own. As a program, this is a rank of one."""

import os
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from support.torchrun import torchrun
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard

from dtpack.torch import redistribute, reduce_scatter

BENCHMARK = Path(__file__).parents[3] / "bench/python/sequence_parallel_bench.py"


def test_calls_follow_a_new_process_group(tmp_path):
    job = torchrun(2, __file__, tmp_path, seconds=200, PYTHONPATH=os.pathsep.join(sys.path))
    assert job.returncode == 0, job.stdout
    assert job.stdout.count("three worlds") == 2


def test_the_benchmark_checks_its_contenders(request):
    if request.config.option.quick:
        pytest.skip("it is slow")
    job = torchrun(2, BENCHMARK, "--quick", "--benchmark_filter=6KiB", seconds=200)
    assert job.returncode == 0, job.stdout
    assert job.stdout.count("gloo=") == 2


def run_in_three_worlds(folder):
    """The same compiled code meets groups whose names, ranks and sizes have changed."""

    def own_shard(x, group):
        return reduce_scatter(x, group=group)

    compiled = torch.compile(own_shard, fullgraph=True, backend="aot_eager")
    process = int(os.environ["RANK"])
    worlds = [("same", process, 2), ("swapped", 1 - process, 2), (f"alone{process}", 0, 1)]
    kept = []  # Programs often keep their old groups alive.
    for number, (name, rank, size) in enumerate(worlds):
        dist.init_process_group("gloo", f"file://{folder}/{name}", rank=rank, world_size=size)
        for _ in range(number):  # These take the names that the last world's groups had.
            dist.new_subgroups(1)
        mesh = init_device_mesh("cpu", (1, size))
        kept += [mesh, dist.group.WORLD]
        x = torch.arange(3.0)
        for group in None, mesh.get_group(1), (mesh, 1):
            for call in own_shard, compiled:
                assert torch.equal(call(x, group), (size * x).chunk(size)[rank]), (name, group)
        dist.barrier()
        dist.destroy_process_group()
    with pytest.raises(ValueError, match="init_process_group"):
        own_shard(x, None)
    print("three worlds")


def mix_equal_meshes_of_two_worlds(folder):
    """DTensor's caches may give one rank's tensor an equal mesh that an earlier world made."""
    rank, meshes = int(os.environ["RANK"]), []
    for name in "first", "second":
        store, timeout = f"file://{folder}/{name}", timedelta(seconds=60)
        dist.init_process_group("gloo", store, timeout, rank=rank, world_size=2)
        meshes.append(init_device_mesh("cpu", (2,)))
        x = DTensor.from_local(torch.tensor([rank]), meshes[-rank], [Shard(0)])
        assert redistribute(x, [Replicate()]).to_local().tolist() == [0, 1]
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    mix_equal_meshes_of_two_worlds(sys.argv[1])
    with torch._dynamo.config.patch(recompile_limit=16):
        run_in_three_worlds(sys.argv[1])
