"""Dtypes that dtpack only moves, between ranks."""

import numpy as np
import pytest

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
