"""Comm.from_torch under the cases that need MPI as a witness, or the emulator and NCCL's double."""

import ctypes
import os
import time
from datetime import timedelta
from pathlib import Path

import dispatch_cases
import mistakes
import numpy as np
import pattern_cases
import pytest
import torch.distributed as dist
from mpi4py import MPI
from support.frameworks import EMULATED
from support.views import dense

import dtpack

WORLD = MPI.COMM_WORLD
needs_double = pytest.mark.skipif(
    not EMULATED or "nccl" not in dtpack.features, reason="it needs NCCL's double"
)


@pytest.fixture(scope="module", autouse=True)
def _group(tmp_path_factory):
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    path = WORLD.bcast(tmp_path_factory.mktemp("group") / "store")
    dist.init_process_group("gloo", f"file://{path}", rank=WORLD.rank, world_size=WORLD.size)
    yield
    WORLD.Barrier()
    dist.destroy_process_group()


@pytest.fixture(scope="module", params=["shared_memory", "gloo"])
def comm(request):
    return dtpack.Comm.from_torch(shared_memory=request.param == "shared_memory")


@pytest.mark.parametrize("case", [mistakes.message, mistakes.collective, mistakes.exchange])
def test_numpys_result_or_an_error(comm, framework, case, request):
    count = 24 if request.config.option.quick else 200
    mistakes.check_cases(case, comm, framework, count, has_wildcards=False)


def test_patterns(comm, framework):
    if not framework.has_negative_strides:
        framework = pattern_cases.Host
    for seed in range(12):
        pattern_cases.check_redistribute(WORLD, comm, seed, framework)
        pattern_cases.check_halo(WORLD, comm, seed, framework)


def test_dispatch(comm):
    dispatch_cases.check_cases(WORLD, range(12), comm)


def with_nccl(group=None):
    ctypes.CDLL(Path(os.environ["DTPACK_TEST_EMULATOR"]).with_name("libnccl.so.2"))
    return dtpack.Comm.from_torch(group, nccl=True)


@needs_double
def test_each_call_goes_by_its_arrays(gpu, peer):
    whole = with_nccl()
    for comm in whole, whole.split(0, key=whole.rank):
        x, y, host = dense(gpu, (4, 3)), dense(gpu, (4, 3)), np.ones((4, 3))
        assert "NCCL" in comm.explain(x.view[:, 1]).route
        assert "fragments" in comm.explain(host[:, 1]).route
        with pytest.raises(ValueError, match="NCCL has no tags"):
            comm.send(x.view, peer, tag=1)
        comm.all_reduce(x.view[:, 1])
        comm.all_reduce(host[:, 1])
        comm.sendrecv(x.view, peer, y.view, peer)
        comm.sendrecv(host[:, 1], peer, host[:, 2], peer, tag=1)
        comm.barrier()
        x.model[:, 1] *= 2
        y.model[...] = x.model
        x.check()
        y.check()
        assert host[0].tolist() == [1, 2, 2]
    whole.abort()
    for array in x.view, host:
        with pytest.raises(dtpack.Error, match="aborted"):
            whole.all_reduce(array)


@needs_double
def test_a_rank_without_arrays_follows_the_others(gpu):
    comm = with_nccl()
    for put, get in (gpu.put, gpu.get), (np.array, np.array):
        held, wanted = put(np.arange(4.0)), put(np.zeros(2))
        boxes = [(held, (0,)), (wanted, (1,))] if comm.rank == 0 else []
        dtpack.redistribute(comm, *boxes).run()
        comm.barrier()
        assert get(wanted).tolist() == ([1, 2] if comm.rank == 0 else [0, 0])


@needs_double
def test_a_pattern_may_join_the_gpu_of_one_rank_to_the_cpu_of_another(gpu):
    comm = with_nccl()
    held, wanted = gpu.put(np.arange(4.0)), np.zeros(2)
    boxes = [(held, (0,)), None] if comm.rank == 0 else [None, (wanted, (1,))]
    dtpack.redistribute(comm, *boxes).run()
    assert wanted.tolist() == ([0, 0] if comm.rank == 0 else [1, 2])


@needs_double
def test_a_refusal_without_an_array_lets_no_later_call_meet_the_wrong_one(gpu):
    comm, x = with_nccl(), np.ones(2)
    comm.all_reduce([])
    request = comm.all_reduce(x, async_op=True) if comm.rank == 1 else None
    if comm.rank == 0:
        with pytest.raises(TypeError, match="not an array"):
            comm.all_reduce([1.0, 1.0])
        with pytest.raises(dtpack.Error, match="has left an earlier collective"):
            comm.all_reduce(100 * x)
    WORLD.Barrier()
    assert request is None or request.test() is None
    comm.abort()


@needs_double
def test_ranks_that_differ_in_nccl_all_raise(gpu):
    with_nccl()
    with pytest.raises(ValueError, match="ranks 0 and 1 differ in the option nccl"):
        dtpack.Comm.from_torch(nccl=WORLD.rank == 0)


@needs_double
def test_overdue_nccl_work_raises_in_a_program_that_makes_no_further_call(gpu):
    comm = with_nccl(dist.new_group(timeout=timedelta(seconds=5)))
    x = gpu.put(np.ones(4))
    comm.all_reduce(x)
    comm.barrier()
    if comm.rank == 0:
        comm.recv(x, 1)
        with pytest.raises(dtpack.TimeoutError, match="giving up an NCCL communicator"):
            any(time.sleep(0.05) for _ in range(2000))
        with pytest.raises(dtpack.TimeoutError, match="process group's timeout"):
            comm.all_reduce(x)
    comm.abort()
    WORLD.Barrier()
