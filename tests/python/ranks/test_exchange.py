import numpy as np
import pytest
import torch
from mpi4py import MPI
from support.pairs import pair
from support.views import combining_op, dense

import dtpack


def run(exchange):
    exchange.start()
    exchange.wait()


def test_there_and_back(comm, peer, framework, source_kind, dtype):
    x, models = pair(comm, framework, source_kind, dtype)
    regions = [(x.view, peer)]
    exchange = dtpack.Exchange(comm, *((regions, []) if comm.rank == 0 else ([], regions)))
    run(exchange)
    if comm.rank == 1:
        x.model[...] = models[0]
    x.check()
    if source_kind != "expand":
        run(exchange.reversed(combining_op(dtype)))
        if comm.rank == 0:
            x.model += models[0]
        x.check()


def test_a_halo_of_two_arrays_many_times(comm, peer, framework):
    fields = [dense(framework, (40, 6), dtype, comm.rank) for dtype in ("float64", "uint8")]
    exchange = dtpack.Exchange(
        comm,
        sends=[(field.view[:, 1], peer) for field in fields] + [(fields[0].view, dtpack.no_peer)],
        receives=[(field.view[:, -1], peer) for field in fields],
    )
    for step in range(3):
        for field in fields:
            field.model[:, 1] = np.arange(40) + step + 10 * comm.rank
            field.model[:, -1] = np.arange(40) + step + 10 * peer
            dtpack.copy(framework.put(field.model[:, 1]), field.view[:, 1])
        exchange.start()
        while not exchange.test():
            pass
        for field in fields:
            field.check()


def test_it_keeps_its_tensors_and_its_lists(comm, peer):
    y = np.zeros(3)
    sends = [[np.arange(6.0)[::2], peer]]
    exchange = dtpack.Exchange(comm, sends, [(y, peer)], "sum")
    sends[0][0] = None
    sends.clear()
    run(exchange)
    run(exchange)
    assert y.tolist() == [0, 4, 8]


def test_a_tensor_with_new_memory_is_refused(comm, peer):
    y = torch.zeros(3)
    exchange = dtpack.Exchange(comm, [(torch.ones(3), peer)], [(y, peer)])
    y.data = torch.zeros(3)
    with pytest.raises(ValueError, match=r"other memory.* since the set-up"):
        exchange.start()


def test_one_ranks_mistake_raises_on_both(comm, peer):
    y = np.zeros(3)
    y.flags.writeable = comm.rank == 1
    with pytest.raises(BufferError if comm.rank == 0 else ValueError):
        dtpack.Exchange(comm, [(np.ones(3), peer)], [(y, peer)])
    with pytest.raises(ValueError, match="float"):
        dtpack.Exchange(comm, [(np.ones(3), peer)], [(np.zeros(3, ["f8", "i8"][comm.rank]), peer)])


def with_other_memory(y):
    y.data = torch.zeros(3)


def with_other_strides(y):
    y.as_strided_((3,), (0,))


def with_another_dtype(y):
    y.data = y.data.view(torch.int32)


def with_less_storage(y):
    y.untyped_storage().resize_(4)


def read_only(y):
    y.flags.writeable = False


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (with_other_memory, ValueError),
        (with_other_strides, ValueError),
        (with_another_dtype, ValueError),
        (with_less_storage, BufferError),
        (read_only, BufferError),
    ],
)
def test_a_change_between_runs_is_refused(comm, peer, change, error):
    y = np.zeros(3, "float32") if change is read_only else torch.zeros(3)
    exchange = dtpack.Exchange(comm, [(torch.ones(3), peer)], [(y, peer)])
    run(exchange)
    run(exchange)
    change(y)
    with pytest.raises(error, match=r"Exchange.start: receives\[0\]"):
        exchange.start()


def test_every_run_locks_and_marks_its_arrays(comm, peer):
    x, y = np.ones(3, "float32"), torch.zeros(3)
    exchange = dtpack.Exchange(comm, [(x, peer)], [(y, peer)], "sum")
    for step in range(1, 4):
        version = y._version
        exchange.start()
        with pytest.raises(ValueError, match="resize"):
            x.resize(100, refcheck=False)
        exchange.wait()
        assert y._version > version
        assert y.tolist() == [step] * 3
    x.resize(100, refcheck=False)
    y.untyped_storage().resize_(400)


@pytest.mark.parametrize("shared_memory", [True, False])
def test_with_and_without_shared_memory(peer, shared_memory):
    comm = dtpack.Comm(MPI.COMM_WORLD, shared_memory=shared_memory)
    grid = np.full((5, 4), comm.rank + 1.0)
    run(dtpack.Exchange(comm, [(grid[:, 1], peer)], [(grid[:, 3], peer)]))
    comm.all_reduce(grid[:, 0])
    assert grid.tolist() == [[3, comm.rank + 1, comm.rank + 1, peer + 1]] * 5
    assert comm.explain(grid).shared_memory.startswith("not used") != shared_memory


def test_ranks_that_differ_in_shared_memory_raise():
    communicator = MPI.COMM_WORLD.Dup()
    x = np.ones(3)
    with pytest.raises(ValueError, match="shared_memory"):
        dtpack.Comm(communicator, shared_memory=communicator.rank == 0).all_reduce(x)
    assert x.tolist() == [1, 1, 1]
    communicator.Free()
