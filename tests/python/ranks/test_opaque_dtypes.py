"""Dtypes that dtpack only moves, between ranks."""

import numpy as np
import pytest


def test_times_travel_but_are_not_summed(comm, peer):
    own, both = np.full(3, comm.rank + 1, "datetime64[s]"), np.zeros((3, 2), "datetime64[s]")
    comm.all_gather(own, both.T)
    assert both.astype("int64").tolist() == [[1, 2]] * 3
    comm.sendrecv(own, peer, both[:, comm.rank], peer)
    assert both.astype("int64").tolist() == [[peer + 1] * 2] * 3
    with pytest.raises(TypeError, match=r"datetime64\[s\] but the destination datetime64\[ms\]"):
        comm.all_gather(own, np.zeros(6, "datetime64[ms]"))
    with pytest.raises(ValueError, match=r"sum is not defined(?s:.*)datetime64\[s\]"):
        comm.all_reduce(own)
    assert own.astype("int64").tolist() == [comm.rank + 1] * 3
