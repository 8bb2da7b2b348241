"""What PyTorch must be told of a transfer, and what it may do to a tensor meanwhile."""

import pytest
import torch
from mpi4py import MPI

import dtpack

WORLD = MPI.COMM_WORLD


def start_receive(comm, x):
    request = comm.irecv(x, 1 - comm.rank)
    comm.isend(torch.ones(4), 1 - comm.rank)
    return request


def start_exchange(comm, x):
    exchange = dtpack.Exchange(comm, [(torch.ones(4), 1 - comm.rank)], [(x, 1 - comm.rank)])
    exchange.start()
    return exchange


STARTS = [start_receive, start_exchange, lambda comm, x: comm.all_reduce(x, async_op=True)]


def save(x):
    return (torch.ones(4, requires_grad=True) * x).sum()


def is_stale(loss):
    try:
        loss.backward()
    except RuntimeError as error:
        return "modified by an inplace operation" in str(error)
    return False


@pytest.mark.parametrize(
    ("call", "writers"),
    [
        (lambda comm, x: comm.send(x, 1) if comm.rank == 0 else comm.recv([x], 0), [1]),
        (lambda comm, x: comm.sendrecv(torch.ones(4), 1 - comm.rank, x), [0, 1]),
        (lambda comm, x: comm.group([(x + 1, 1 - comm.rank)], [(x, 1 - comm.rank)]), [0, 1]),
        (lambda comm, x: comm.all_reduce(x), [0, 1]),
        (lambda comm, x: comm.broadcast(x, 0), [1]),
        (lambda comm, x: comm.reduce(x, 0), [0]),
        (lambda comm, x: comm.gather(x[:2] + 1, x, 1), [1]),
        (lambda comm, x: comm.all_gather(x, torch.ones(8)), []),
        (lambda comm, x: comm.all_to_all(x + 1, x), [0, 1]),
    ],
)
def test_backward_raises_where_a_saved_tensor_was_written(comm, call, writers):
    x = torch.ones(4)
    loss = save(x)
    call(comm, x)
    assert is_stale(loss) == (comm.rank in writers)


@pytest.mark.parametrize("start", STARTS)
def test_both_ends_of_a_transfer_count_as_writes(comm, start):
    x = torch.ones(4)
    before = save(x)
    work = start(comm, x)
    assert is_stale(before)
    meanwhile = save(x)
    work.wait()
    assert is_stale(meanwhile)
    after = save(x)
    work.wait()
    assert not is_stale(after)


def test_each_run_of_an_exchange_is_a_write_but_its_set_up_is_none(comm, peer):
    x, y = torch.ones(4), torch.ones(4)
    loss = save(y)
    exchange = dtpack.Exchange(comm, [(x, peer)], [(y, peer)])
    assert not is_stale(loss)
    for _ in range(2):
        of_source, of_destination = save(x), save(y)
        exchange.start()
        exchange.wait()
        assert (is_stale(of_source), is_stale(of_destination)) == (False, True)


def test_a_dropped_receive_is_a_write_when_it_arrives(comm, peer):
    x = torch.ones(4)
    comm.irecv(x, peer)
    loss = save(x)
    WORLD.Barrier()
    comm.isend(torch.zeros(4), peer)
    comm.sendrecv(b"", peer, bytearray(), peer)
    assert not x.any()
    assert is_stale(loss)


@pytest.mark.parametrize("start", STARTS)
def test_a_destination_that_is_given_other_memory_in_flight_is_an_error(comm, start):
    x = torch.ones(4)
    work = start(comm, x)
    x.data = torch.full((4,), 7.0)
    with pytest.raises(BufferError, match="was given other memory"):
        work.wait()
    assert x.tolist() == [7] * 4
    comm.barrier()


def test_the_same_under_a_dropped_receive_is_raised_by_a_later_call(comm, peer):
    x = torch.ones(4)
    comm.irecv(x, peer)
    x.data = torch.full((4,), 7.0)
    WORLD.Barrier()
    comm.isend(torch.zeros(4), peer)
    with pytest.raises(ValueError, match=r"nobody waited for.*was given other memory"):
        comm.sendrecv(b"", peer, bytearray(), peer)


@pytest.mark.parametrize(
    "change",
    [lambda y: y.resize_(2**20), lambda y: y.resize_(2), lambda y: y.as_strided_([4], [0])],
)
def test_a_tensor_may_change_between_runs_but_the_next_start_raises(comm, change):
    y = torch.ones(4)
    exchange = start_exchange(comm, y)
    exchange.wait()
    change(y)
    with pytest.raises(ValueError, match="since the set-up"):
        exchange.start()
