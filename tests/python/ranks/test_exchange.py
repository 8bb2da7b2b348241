import numpy as np
import pytest
import torch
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
