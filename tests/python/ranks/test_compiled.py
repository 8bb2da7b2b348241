"""Transfers inside a function that torch.compile has been given."""

import pytest
import torch


@pytest.mark.filterwarnings("ignore:Dynamo (does not know|detected)")
def test_transfers_are_graph_breaks(comm, peer):
    def step(x):
        doubled, theirs = x * 2, torch.zeros(3)
        request = comm.irecv(theirs, peer)
        comm.send(doubled, peer)
        request.wait()
        comm.all_reduce(doubled)
        return doubled + theirs

    compiled = torch.compile(step, backend="aot_eager")
    for first in 1.0, 5.0:
        expected = 2 * (2 * first + 1) + 2 * (first + peer)
        assert compiled(torch.full((3,), first + comm.rank)).tolist() == [expected] * 3
