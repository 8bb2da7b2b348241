"""Waiting, timeouts, Ctrl-C, abort, and work that is dropped in flight."""

import contextlib
import os
import pickle
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from mpi4py import MPI
from support.views import dense

import dtpack

WORLD = MPI.COMM_WORLD
BIG = 2**18


@pytest.fixture
def own_comm():
    """For a test that leaves its Comm unusable, or messages that nobody receives."""
    comm = dtpack.Comm(WORLD.Dup())
    comm.barrier()
    yield comm
    WORLD.Barrier()


@contextlib.contextmanager
def after_a_moment(action, *arguments):
    timer = threading.Timer(0.02, action, arguments)
    timer.start()
    yield
    timer.join()


@contextlib.contextmanager
def ended_by_ctrl_c():
    # A launcher may start its ranks with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with after_a_moment(os.kill, os.getpid(), signal.SIGINT), pytest.raises(KeyboardInterrupt):
        yield
    signal.signal(signal.SIGINT, previous)


def drive_until(comm, is_done):
    deadline = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < deadline
        comm.iprobe(tag=99)


def test_ranks_wait_in_different_orders(comm):
    x = np.full((BIG, 4), comm.rank + 1.0)
    requests = [
        comm.all_reduce(x[:, 0], async_op=True),
        comm.broadcast(x[:, 1], 1, async_op=True),
        comm.barrier(async_op=True),
        comm.all_reduce(x[:, 2], "min", async_op=True),
    ]
    for request in requests[:: 1 - 2 * comm.rank]:
        request.wait()
    assert (x == [3, 2, 1, comm.rank + 1]).all()


def prepare_exchange(comm, x):
    peer = 1 - comm.rank
    exchange = dtpack.Exchange(comm, [(x.copy(), peer)], [(x, peer)], "sum")
    return lambda: exchange.start() or exchange


@pytest.fixture(params=["collective", "exchange"])
def prepare_sum(request):
    """Gives a function that starts to add up the ranks' `x`, and returns what can be waited for."""
    if request.param == "exchange":
        return prepare_exchange
    return lambda comm, x: lambda: comm.all_reduce(x, async_op=True)


def test_a_timeout_leaves_it_in_flight(comm, prepare_sum):
    x = np.full(4, comm.rank + 1.0)
    start = prepare_sum(comm, x)
    if comm.rank == 0:
        work = start()
        for timeout in 0, 0.01, timedelta(milliseconds=10):
            with pytest.raises(TimeoutError, match="still in flight") as raised:
                work.wait(timeout=timeout)
        error = pickle.loads(pickle.dumps(raised.value))
        assert isinstance(error, dtpack.Error)
        assert (type(error), error.code) == (dtpack.TimeoutError, "timeout")
        for timeout, kind in (-1, ValueError), (float("nan"), ValueError), ("1", TypeError):
            with pytest.raises(kind, match="timeout must be"):
                work.wait(timeout)
        assert not work.test()
    WORLD.Barrier()
    (work if comm.rank == 0 else start()).wait(timeout=float("inf"))
    assert x.tolist() == [3] * 4


def test_ctrl_c_in_a_wait_leaves_it_in_flight(comm, prepare_sum):
    x = np.full(4, comm.rank + 1.0)
    start = prepare_sum(comm, x)
    if comm.rank == 0:
        work = start()
        with ended_by_ctrl_c():
            work.wait()
    WORLD.Barrier()
    (work if comm.rank == 0 else start()).wait()
    assert x.tolist() == [3] * 4


@pytest.mark.parametrize(
    "call",
    [
        lambda comm: comm.recv(np.zeros(1), 1),
        lambda comm: comm.sendrecv(np.zeros(1), 1, np.zeros(1), 1),
        lambda comm: comm.group([], [(np.zeros(1), 1)]),
        lambda comm: comm.probe(),
        lambda comm: comm.barrier(),
        lambda comm: comm.all_reduce(np.zeros(1)),
        lambda comm: comm.all_reduce("a refused argument"),
        lambda comm: comm.split(0),
        lambda comm: dtpack.Exchange(comm, [], []),
    ],
)
def test_ctrl_c_ends_a_blocking_call(own_comm, call):
    if own_comm.rank == 0:
        with ended_by_ctrl_c():
            call(own_comm)


def test_an_interrupted_receive_writes_nothing_later(comm, peer):
    first, second = np.zeros(2), np.zeros(2)
    with ended_by_ctrl_c():
        comm.recv(first, peer)
    WORLD.Barrier()
    comm.sendrecv(np.ones(2), peer, second, peer)
    assert (first.tolist(), second.tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize("ending", ["ctrl_c", "abort"])
def test_an_abandoned_send_keeps_its_array_while_it_may_be_read(comm, ending):
    if comm.rank == 1:
        WORLD.Barrier()
        y = np.zeros(BIG, int)
        comm.recv(y, 0)
        np.testing.assert_array_equal(y, np.arange(BIG))
        return
    x = np.arange(BIG)
    alive, other = weakref.ref(x), dtpack.Comm(WORLD)
    if ending == "ctrl_c":
        with ended_by_ctrl_c():
            other.send(x, 1)
    else:
        request = other.isend(x, 1)
        other.abort()
        del request
    del x, other
    comm.iprobe()
    assert alive() is not None
    WORLD.Barrier()
    drive_until(comm, lambda: alive() is None)


def test_a_split_comm_may_end_before_its_peer_has_used_it(comm):
    part = comm.split(0)
    for rank in range(2):
        if rank == comm.rank:
            part.barrier(async_op=True)
            part.abort()
            del part
        comm.barrier()


def test_a_signal_handler_may_abort_the_comm_that_waits(own_comm):
    previous = signal.signal(signal.SIGUSR1, lambda *_: own_comm.abort())
    with (
        after_a_moment(os.kill, os.getpid(), signal.SIGUSR1),
        pytest.raises(dtpack.Error, match="aborted"),
    ):
        own_comm.irecv(np.zeros(1)).wait()
    signal.signal(signal.SIGUSR1, previous)


def test_abort_ends_only_this_ranks_comm(comm, own_comm):
    if comm.rank == 0:
        requests = [own_comm.irecv(np.zeros(1), 1), own_comm.barrier(async_op=True)]
        with after_a_moment(own_comm.abort), pytest.raises(dtpack.Error, match="aborted"):
            own_comm.recv(np.zeros(1), 1)
        for call in *(request.wait for request in requests), own_comm.barrier, own_comm.iprobe:
            with pytest.raises(dtpack.Error) as raised:
                call()
            assert raised.value.code == "aborted"
    x = np.ones(1)
    comm.all_reduce(x)
    assert x[0] == 2


def test_a_send_goes_on_without_its_comm_and_its_request(comm, peer):
    x, y = np.arange(BIG) + comm.rank, np.zeros(BIG, int)
    alive = weakref.ref(x)
    dtpack.Comm(WORLD).isend(x, peer)
    del x
    comm.recv(y, peer)
    np.testing.assert_array_equal(y, np.arange(BIG) + peer)
    drive_until(comm, lambda: alive() is None)


@pytest.mark.parametrize("length", [3, BIG // 8])
@pytest.mark.parametrize("last", ["wait", "test", "recv"])
def test_receives_in_a_loop_all_arrive(comm, framework, length, last):
    x, y = (dense(framework, (length, 6), seed=seed) for seed in (1, 2))
    if comm.rank == 0:
        WORLD.Barrier()
        # The last message is short, so it may be complete long before the others.
        requests = [comm.isend(x.view[:, column], 1) for column in range(5)]
        comm.send(x.view[:1, 5], 1)
        for request in requests:
            request.wait()
        return
    for column in range(5):
        source, tag = [0, None][column % 2], [0, dtpack.any_tag][column // 2 % 2]
        request = comm.irecv(y.view[:, column], source, tag, route="packed")
    request = None if last == "recv" else comm.irecv(y.view[:1, 5], 0)
    WORLD.Barrier()
    if last == "recv":
        comm.recv(y.view[:1, 5], 0)
    elif last == "wait":
        request.wait()
    while request is not None and request.test() is None:
        pass
    y.model[:, :5], y.model[0, 5] = x.model[:, :5], x.model[0, 5]
    y.check()


def test_a_receive_waits_for_no_dropped_one_that_may_have_no_message(comm, peer):
    other_tag, first, later = np.zeros((3, 1))
    comm.irecv(other_tag, peer, tag=1)
    request = comm.irecv(first, peer)
    comm.irecv(later, peer)
    comm.send(np.ones(1), peer)
    request.wait(60)
    WORLD.Barrier()
    for tag in 0, 1:
        comm.send(np.full(1, tag + 2.0), peer, tag)
    drive_until(comm, lambda: other_tag.all() and later.all())
    assert (first[0], later[0], other_tag[0]) == (1, 2, 3)


@pytest.mark.parametrize("frees", [False, True])
def test_a_receive_goes_on_without_its_comm_and_its_request(comm, peer, frees):
    duplicate, parent = WORLD.Dup(), np.zeros((BIG, 2), int)
    y = parent[:, 0]
    alive = weakref.ref(y)
    dtpack.Comm(duplicate).irecv(y, peer, route="packed")
    del y
    assert alive() is not None
    WORLD.Barrier()
    x = np.arange(BIG)
    send = duplicate.Isend(x, peer)
    if frees:
        duplicate.Free()
    drive_until(comm, lambda: alive() is None)
    send.Wait()
    assert np.array_equal(parent, np.stack([x, 0 * x], 1))


def test_dropped_receives_that_fail_are_raised_once_after_a_calls_own_work(comm):
    if comm.rank == 0:
        WORLD.Barrier()
        for length in 1, 3, 2:
            comm.send(np.ones(length), 1)
    else:
        *dropped, y = np.zeros((3, 2))
        for each in dropped:
            comm.irecv(each, 0)
        request = comm.irecv(y, 0)
        WORLD.Barrier()
        with pytest.raises(ValueError, match=r"2 transfers that nobody waited for.*own work"):
            request.wait()
        assert y.tolist() == [1, 1]
        assert request.wait().bytes == 16
    comm.barrier()


def test_a_cancelled_receive_leaves_the_message_for_the_next(comm, peer, framework):
    first, second = (dense(framework, (4, 2), seed=seed) for seed in (1, 2))
    column = first.view[:, 0]
    request, alive = comm.irecv(column, peer), weakref.ref(column)
    del column
    with pytest.raises(TimeoutError):
        request.wait(0)
    assert request.cancel()
    assert request.cancel()
    assert alive() is None
    assert (request.wait().peer, request.test().bytes) == (dtpack.no_peer, 0)
    WORLD.Barrier()
    comm.sendrecv(first.view[:, 1], peer, second.view[:, 0], peer)
    second.model[:, 0] = first.model[:, 1]
    first.check()
    second.check()


@pytest.mark.parametrize("length", [2, BIG])
def test_a_receive_that_has_met_its_message_is_completed_by_cancel(comm, peer, length):
    y = np.zeros((length, 2))
    send = comm.isend(np.ones(length), peer)
    comm.probe(peer)
    request = comm.irecv(y[:, 0], peer, route="packed")
    assert not request.cancel()
    assert (y == [1, 0]).all()
    assert request.wait().bytes == 8 * length
    send.wait()


def test_only_a_receive_can_be_cancelled(comm):
    x = np.ones(BIG)
    if comm.rank == 1:
        WORLD.Barrier()
    transfer = comm.isend(x, 1) if comm.rank == 0 else comm.irecv(np.zeros(BIG), 0)
    requests = [transfer, comm.barrier(async_op=True)]
    if comm.rank == 0:
        for request in requests:
            with pytest.raises(ValueError, match="only a receive"):
                request.cancel()
        WORLD.Barrier()
    for request in requests:
        request.wait()
        assert not request.cancel()


def test_an_array_in_flight_is_refused_by_other_transfers(comm, peer, framework):
    x = dense(framework, (6, 2), seed=comm.rank)
    request = comm.all_reduce(x.view[:, 0], async_op=True)
    for call in (
        lambda: comm.irecv(x.view[1], peer),
        lambda: comm.isend(x.view, peer),
        lambda: comm.broadcast(x.view[2:], 0),
    ):
        with pytest.raises(ValueError, match="in flight"):
            call()
    comm.all_reduce(x.view[:, 1])
    request.wait()
    x.model += dense(framework, (6, 2), seed=peer).model
    x.check()


def test_a_loop_cannot_post_two_receives_into_one_array(comm, peer):
    y = np.zeros(2)
    comm.irecv(y, peer)
    with pytest.raises(ValueError, match="in flight"):
        comm.irecv(y, peer)
    WORLD.Barrier()
    comm.isend(np.ones(2), peer)
    comm.sendrecv(b"", peer, bytearray(), peer)
    assert y.tolist() == [1, 1]


def test_the_arrays_of_dropped_sends_are_free_once_those_have_ended(comm):
    rows = np.ones((20, 2**14))
    if comm.rank == 0:
        for row in rows:
            comm.isend(row, 1)
        WORLD.Barrier()  # No call of dtpack's sees them end.
        WORLD.Barrier()
        comm.recv(rows, 1)
    else:
        WORLD.Barrier()
        for row in rows:
            comm.recv(row, 0)
        WORLD.Barrier()
        rows *= 2
        comm.send(rows, 0)
    assert (rows == 2).all()


def test_a_receive_that_an_exception_drops_is_cancelled(comm, peer):
    first, second = np.zeros((2, 2))

    def fail():
        request = comm.irecv(first, peer)
        raise KeyError(request is None)

    with contextlib.suppress(KeyError):
        fail()
    with contextlib.suppress(TimeoutError):
        comm.irecv(first, peer).wait(0)
    WORLD.Barrier()
    comm.sendrecv(np.ones(2), peer, second, peer)
    assert (first.tolist(), second.tolist()) == ([0, 0], [1, 1])


def test_dropped_work_on_a_gpu_goes_on(comm, peer, gpu):
    x, y, theirs = (dense(gpu, (4096, 4), seed=seed) for seed in (comm.rank, 7, peer))
    comm.isend(x.view[:, 0], peer)
    column = x.view[:, 1]
    alive = weakref.ref(column)
    comm.all_reduce(column, async_op=True)
    del column
    comm.recv(y.view[:, 0], peer)
    drive_until(comm, lambda: alive() is None)
    x.model[:, 1] += theirs.model[:, 1]
    y.model[:, 0] = theirs.model[:, 0]
    x.check()
    y.check()


def test_a_dropped_send_outlives_its_mpi4py_communicator(comm):
    duplicate, x = WORLD.Dup(), np.arange(BIG) * (comm.rank == 0)
    alive = weakref.ref(x)
    if comm.rank == 0:
        dtpack.Comm(duplicate).isend(x, 1)
        duplicate.Free()
        comm.iprobe()
    WORLD.Barrier()
    if comm.rank == 1:
        duplicate.Recv(x, 0)
        duplicate.Free()
        np.testing.assert_array_equal(x, np.arange(BIG))
    del x
    drive_until(comm, lambda: alive() is None)


@pytest.mark.parametrize("is_first_call", [False, True])
def test_dropped_work_outlives_its_mpi4py_communicator(comm, prepare_sum, is_first_call):
    duplicate, parent = WORLD.Dup(), np.full(2 * BIG, comm.rank + 1.0)
    x, other = parent[::2], dtpack.Comm(duplicate)
    if not is_first_call:
        other.barrier()
    start, alive = prepare_sum(other, x), weakref.ref(x)
    start()
    del start, other, x
    duplicate.Free()
    drive_until(comm, lambda: alive() is None)
    assert (parent[::2] == 3).all()


def test_dropped_work_goes_on_and_then_lets_go(comm, prepare_sum):
    parent = np.full(2 * BIG, comm.rank + 1.0)
    x = parent[::2]
    start, alive = prepare_sum(comm, x), weakref.ref(x)
    del x
    if comm.rank == 1:
        WORLD.Barrier()  # A destructor that waited would never let rank 0 get here.
    start()
    del start
    if comm.rank == 0:
        WORLD.Barrier()
    drive_until(comm, lambda: alive() is None)
    assert (parent.reshape(-1, 2) == [3, comm.rank + 1]).all()


def test_work_that_an_exception_drops_writes_nothing_later(own_comm, prepare_sum):
    x = np.ones(4)
    starts = [prepare_sum(own_comm, x)]

    def fail():
        work = starts.pop()()
        assert not work.test()
        raise KeyError

    if own_comm.rank == 0:
        with contextlib.suppress(KeyError):
            fail()
        x[:] = 100
    WORLD.Barrier()
    theirs = starts.pop()() if own_comm.rank == 1 else None
    for _ in range(100):
        own_comm.iprobe()
        if theirs is not None:
            theirs.test()
        WORLD.Barrier()
    if own_comm.rank == 0:
        assert x.tolist() == [100] * 4
    own_comm.abort()


@pytest.mark.parametrize("ending", ["exception", "abort"])
def test_collectives_go_on_over_a_duplicate(ending):
    def fail():
        request = own_comm.barrier(async_op=True)
        assert not request.test()
        if ending == "abort":
            own_comm.abort()
        raise KeyError

    communicator = WORLD.Dup()
    own_comm = dtpack.Comm(communicator)
    own_comm.barrier()
    if own_comm.rank == 0:
        with contextlib.suppress(KeyError):
            fail()
        with pytest.raises(dtpack.Error) as raised:
            own_comm.barrier()
        assert raised.value.code == "aborted"
    x = np.ones(1)
    dtpack.Comm(communicator.Dup()).all_reduce(x)
    assert x[0] == 2


def test_a_send_that_an_exception_drops_goes_on(comm, peer):
    def fail():
        request = comm.isend(np.arange(2 * BIG)[::2], peer)
        raise KeyError(request is None)

    with contextlib.suppress(KeyError):
        fail()
    y = np.zeros(BIG, int)
    comm.recv(y, peer)
    comm.barrier()
    np.testing.assert_array_equal(y, 2 * np.arange(BIG))


def test_one_send_that_does_not_end_holds_back_no_others(comm):
    count, x = 1000, np.arange(2**14)
    if comm.rank == 1:
        y = np.zeros_like(x)
        for tag in [0] * count + [1]:
            if tag == 1:
                WORLD.Barrier()
            comm.recv(y, 0, tag)
            assert np.array_equal(x, y)
        return
    comm.isend(x, 1, tag=1)
    views = [x[:] for _ in range(count)]
    alive = weakref.WeakValueDictionary(enumerate(views))
    while views:
        comm.isend(views.pop(), 1)
    drive_until(comm, lambda: not alive)
    WORLD.Barrier()


def test_the_progress_thread_needs_neither_a_call_nor_the_gil(comm):
    threaded = dtpack.Comm(WORLD, progress_thread=True)
    x = np.full((BIG, 2), comm.rank + 1.0)
    request = threaded.all_reduce(x[:, 0], async_op=True)
    deadline = time.monotonic() + 60
    while not (x[:, 0] == 3).all():
        assert time.monotonic() < deadline
    WORLD.Barrier()
    request.wait()
    assert (x[:, 1] == comm.rank + 1).all()


@pytest.mark.skipif(MPI.Query_thread() < MPI.THREAD_MULTIPLE, reason="MPI takes one thread")
def test_earlier_dropped_receives_are_complete_while_other_threads_move_them_on(comm, peer):
    def count_stale_rounds(tag):
        stale = 0
        for number in range(1, 101):
            rows = np.zeros((3, 20_000))[:, ::2]
            for row in rows:
                request = comm.irecv(row, peer, tag, route="packed")
            sends = [comm.isend(np.full(10_000, float(number)), peer, tag) for _ in rows]
            request.wait(60)
            stale += not (rows[:, -1] == number).all()
            for send in sends:
                send.wait(60)
        return stale

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_stale_rounds, range(4))) == [0] * 4
