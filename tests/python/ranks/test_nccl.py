"""On two ranks with the double of NCCL. On a GPU each rank is alone, as NCCL wants a GPU each."""

import ctypes
import os
import types
from pathlib import Path

import numpy as np
import pattern_cases
import pytest
from mpi4py import MPI
from support.frameworks import EMULATED
from support.memory import loaded
from support.views import dense, of_kind, scattered

import dtpack

pytestmark = pytest.mark.skipif("nccl" not in dtpack.features, reason="built without NCCL")
needs_two_ranks = pytest.mark.skipif(not EMULATED, reason="it needs two ranks over NCCL")
GROUP = MPI.COMM_WORLD if EMULATED else MPI.COMM_SELF
_made = []


@pytest.fixture
def nccl(gpu, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    if not _made:
        if EMULATED:
            ctypes.CDLL(Path(os.environ["DTPACK_TEST_EMULATOR"]).with_name("libnccl.so.2"))
        _made.append(dtpack.Comm.nccl(GROUP))
    return _made[0]


def test_it_shares_the_nccl_that_is_loaded(nccl):
    assert len(loaded("libnccl")) == 1
    with pytest.raises(ValueError, match=r"tensor \(float64, shape \(2,\).*on the CPU"):
        nccl.all_reduce(np.ones(2))


def test_files_are_refused(nccl, gpu, tmp_path):
    with pytest.raises(ValueError, match="write_all: it needs a Comm over MPI"):
        dtpack.write_all(nccl, dense(gpu, (2,)).view, tmp_path / "state.bin")


def test_calls_queue_behind_their_producer(nccl, gpu, kind):
    peer, stream = nccl.size - 1 - nccl.rank, gpu.new_stream()
    y = of_kind(gpu, kind)
    x, late = scattered(gpu, y.shape), scattered(gpu, y.shape, seed=8)
    whole = dense(gpu, (nccl.size, *y.shape))
    exchange = dtpack.Exchange(nccl, [(x.view, peer)], [(whole.view[0, ...], peer)], "sum")
    with gpu.using(stream):
        gpu.copy_late(x.parent, late.parent)
        nccl.sendrecv(x.view, peer, y.view, peer)
        nccl.all_reduce(y.view)
        nccl.all_gather(y.view, whole.view)
        exchange.start()
        exchange.wait()
    nccl.synchronize(stream)
    y.model[...] = whole.model[...] = nccl.size * late.model
    whole.model[0] += late.model
    y.check()
    whole.check()


def test_a_tensor_lives_until_the_stream_has_passed(nccl, gpu):
    stream, x, late = gpu.new_stream(), dense(gpu, (4, 4)).view, dense(gpu, (4, 4)).view
    nccl.all_reduce(x[:, 1], stream=stream)  # Loading the kernels may wait for the device.
    nccl.synchronize(stream)
    with gpu.using(stream):
        gpu.copy_late(x, late)
        nccl.all_reduce(x[:, 1])
    held = gpu.bytes_in_use()
    del x
    assert gpu.bytes_in_use() == held
    nccl.synchronize(stream)
    assert gpu.bytes_in_use() < held


@needs_two_ranks
def test_a_comm_that_an_exception_drops_waits_for_no_rank(nccl):
    world = MPI.COMM_WORLD
    held = [dtpack.Comm.nccl(world)]
    for rank in range(nccl.size):
        if rank == nccl.rank:
            with pytest.raises(ValueError, match="on the CPU"):
                held.pop().all_reduce(np.ones(2))
        world.Barrier()


def bootstrap(**changes):
    members = {"rank": GROUP.rank, "size": GROUP.size, "all_gather": GROUP.allgather}
    return types.SimpleNamespace(**members | changes)


def test_any_object_with_an_all_gather_is_a_bootstrap(nccl, gpu):
    comm = dtpack.Comm.nccl(bootstrap(), agree=False, progress_thread=False)
    assert (comm.rank, comm.size) == (GROUP.rank, GROUP.size)
    x = dense(gpu, (4, 3))
    comm.all_reduce(x.view[:, 1], reproducible=True)
    x.model[:, 1] *= comm.size
    x.check()


@pytest.mark.parametrize(
    ("candidate", "error", "message"),
    [
        (object(), TypeError, "rank, size and all_gather"),
        (bootstrap(rank="0"), TypeError, "must be integers"),
        (bootstrap(rank=2), ValueError, "the rank 2"),
        (bootstrap(all_gather=lambda own: own), TypeError, "a list of bytes"),
        (bootstrap(all_gather=lambda own: [own] * 3), ValueError, "the lengths are"),
        (bootstrap(all_gather=lambda own: {}["store"]), KeyError, "store"),
    ],
)
def test_a_faulty_bootstrap(nccl, candidate, error, message):
    with pytest.raises(error, match=message):
        dtpack.Comm.nccl(candidate)


@needs_two_ranks
@pytest.mark.parametrize("ranks", [GROUP, bootstrap()], ids=["mpi4py", "own"])
def test_what_one_rank_refuses_in_making_a_comm_raises_on_both(nccl, ranks):
    with pytest.raises([TypeError, ValueError][GROUP.rank], match="agree must be True or False"):
        dtpack.Comm.nccl(ranks, agree=[None, True][GROUP.rank])


def test_rooted_collectives_and_split(nccl, gpu):
    comm = nccl.split(0, key=-nccl.rank)
    assert comm.rank == nccl.size - 1 - nccl.rank
    is_root = comm.rank == 0
    x, y = scattered(gpu, (1, 3), seed=comm.rank), scattered(gpu, (1, 3), seed=7)
    whole = scattered(gpu, (comm.size, 3), seed=8)
    rows = np.concatenate([scattered(gpu, (1, 3), seed=rank).model for rank in range(comm.size)])
    comm.gather(x.view, whole.view if is_root else None, 0)
    comm.scatter([whole.view[r] for r in range(comm.size)] if is_root else None, y.view, 0)
    comm.reduce(x.view, 0)
    comm.barrier()
    y.model[...] = rows[comm.rank]
    if is_root:
        whole.model[...], x.model[...] = rows, rows.sum(0)
    for sample in x, y, whole:
        sample.check()


@pytest.mark.parametrize("work", ["collective", "exchange"])
@pytest.mark.parametrize("is_given", [False, True])
def test_wait_makes_another_stream_follow(nccl, gpu, work, is_given):
    first, second, peer = gpu.new_stream(), gpu.new_stream(), nccl.size - 1 - nccl.rank
    x, y, late, copy = (dense(gpu, (4, 3), seed=seed) for seed in range(4))
    exchange = dtpack.Exchange(nccl, [(x.view, peer)], [(y.view, peer)])
    with gpu.using(first):
        gpu.copy_late(x.view, late.view)
        if work == "collective":
            pending, result = nccl.all_reduce(x.view, "max", async_op=True), x
        else:
            pending, result = exchange.start() or exchange, y
        if is_given:
            pending.wait(stream=second)
    with gpu.using(second):
        if not is_given:
            pending.wait()
        dtpack.copy(result.view, copy.view)
    nccl.synchronize(second)
    copy.model[...] = late.model
    copy.check()
    assert pending.test()


@needs_two_ranks
def test_a_request_knows_that_its_peer_has_not_come(nccl, gpu):
    x, stream = dense(gpu, (4,)), gpu.new_stream()
    if nccl.rank == 0:
        request = nccl.all_reduce(x.view, async_op=True, stream=stream)
        assert request.test() is None
        with pytest.raises(TimeoutError):
            request.wait(timeout=0.01, stream=stream)
    GROUP.Barrier()
    if nccl.rank == 1:
        request = nccl.all_reduce(x.view, async_op=True, stream=stream)
    request.wait(timeout=60)
    x.model *= 2
    x.check()


@needs_two_ranks
def test_abort_waits_for_no_rank(nccl, gpu):
    comm = dtpack.Comm.nccl(GROUP)
    if comm.rank == 0:
        request = comm.all_reduce(dense(gpu, (4,)).view, async_op=True, stream=gpu.new_stream())
        comm.abort()
        with pytest.raises(dtpack.Error, match="aborted"):
            request.wait(timeout=60)
    GROUP.Barrier()
    comm.abort()


@pytest.mark.parametrize("check", [pattern_cases.check_redistribute, pattern_cases.check_halo])
def test_seeded_patterns(nccl, gpu, check):
    for seed in range(100, 125):
        check(GROUP, nccl, seed, gpu)
