"""Dtypes that dtpack only moves, between ranks."""

import numpy as np
import pytest
import torch

import dtpack


def test_times_travel(comm, peer):
    own, both = np.full(3, comm.rank + 1, "datetime64[s]"), np.zeros((3, 2), "datetime64[s]")
    comm.all_gather(own, both.T)
    assert both.astype("int64").tolist() == [[1, 2]] * 3
    comm.sendrecv(own, peer, both[:, comm.rank], peer)
    assert both.astype("int64").tolist() == [[peer + 1] * 2] * 3
    with pytest.raises(TypeError, match=r"datetime64\[s\] but the destination datetime64\[ms\]"):
        comm.all_gather(own, np.zeros(6, "datetime64[ms]"))


@pytest.mark.parametrize("op", ["sum", "bor"])
@pytest.mark.parametrize(
    "call",
    [
        lambda comm, x, op: comm.all_reduce(x, op),
        lambda comm, x, op: comm.reduce([x], 0, op),
        lambda comm, x, op: comm.reduce_scatter(x[:2], x[2:], op),
        lambda comm, x, op: dtpack.Exchange(comm, [(x[:1], comm.rank)], [(x[2:], comm.rank)], op),
    ],
)
def test_times_are_not_combined(comm, call, op):
    x = np.full(3, comm.rank + 1, "datetime64[s]")
    with pytest.raises(TypeError, match=rf"moves datetime64\[s\], but has no {op}"):
        call(comm, x, op)
    assert x.astype("int64").tolist() == [comm.rank + 1] * 3


def exchange(comm, x, y):
    peer = 1 - comm.rank
    regions = [(y[:1], peer), (y[1:], peer)]
    ring = dtpack.Exchange(comm, [(x, peer)], regions)
    ring.start()
    ring.wait()


@pytest.mark.parametrize(
    "call",
    [
        lambda comm, x, y: comm.broadcast([x, y][comm.rank], 0),
        lambda comm, x, y: comm.all_gather(x[:2], y),
        lambda comm, x, y: comm.gather(x[:2], y, 1),
        lambda comm, x, y: comm.scatter([x[:2], x[2:]], y[:2], 0),
        lambda comm, x, y: comm.all_to_all(x, y, async_op=True).wait(),
        exchange,
    ],
)
@pytest.mark.parametrize(
    "names", [("datetime64[s]", "datetime64[ms]"), ("float8_e4m3fnuz", "float8_e5m2fnuz")]
)
def test_ranks_must_agree_on_the_dtype(comm, call, names):
    def arrays(name):
        if name.startswith("float8"):
            data = torch.tensor([[1] * 4, [0] * 4], dtype=torch.uint8)
            return data[1], *data.view(getattr(torch, name))
        data = np.array([[1] * 4, [0] * 4])
        return data[1], *data.view(name)

    written, x, y = arrays(names[comm.rank])
    with pytest.raises(ValueError, match=" as ") as raised:
        call(comm, x, y)
    assert all(f"{name} as " in str(raised.value) for name in names)
    assert not written.any()
    written, x, y = arrays(names[0])
    call(comm, x, y)
    assert comm.rank == 0 or written.any()
