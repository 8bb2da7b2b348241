"""Whole programs, of which test_jobs.py runs one on each rank: python programs.py NAME"""

import contextlib
import importlib
import os
import signal
import sys
import tempfile
import time
import traceback
import types
import unittest.mock
from collections.abc import Callable
from pathlib import Path

import mpi4py
import numpy as np

import dtpack

signal.alarm(60)  # It ends a rank that hangs, also inside MPI_Finalize.
NAME = sys.argv[1]
if NAME == "one_thread":
    mpi4py.rc.thread_level = "single"
from mpi4py import MPI  # noqa: E402

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
BIG = 2**19
held: list[object] = []


def passed() -> None:
    print(f"rank {RANK} of {SIZE} passed", flush=True)


def drop_work() -> None:
    """Rank 1 comes late, when rank 0 has only MPI_Finalize left in which to do its part."""
    comm = dtpack.Comm(WORLD)
    halo = np.full((BIG, 4), RANK + 1.0)
    exchange = dtpack.Exchange(comm, [(halo[:, 0], 1 - RANK)], [(halo[:, 2], 1 - RANK)])
    if RANK == 0:
        dtpack.Comm(WORLD).isend(np.arange(BIG), 1, tag=1)
        held.append(comm.isend(np.arange(2 * BIG)[::2], 1, tag=2))
        comm.all_reduce(np.ones(2 * BIG)[::2], async_op=True)
        exchange.start()
        return
    time.sleep(0.5)
    y, total = np.zeros(BIG, int), np.ones(BIG)
    for tag in 1, 2:
        comm.recv(y, 0, tag)
        assert np.array_equal(y, tag * np.arange(BIG))
    comm.all_reduce(total)
    exchange.start()
    exchange.wait()
    assert (total == 2).all()
    assert (halo[:, 2] == 1).all()


def dropped_at_exit() -> None:
    drop_work()
    passed()


def dropped_before_finalize() -> None:
    drop_work()
    held.clear()
    MPI.Finalize()
    passed()


def receives_at_exit() -> None:
    """Rank 0 sends late, and would wait for ever if rank 1 cancelled its receives at exit."""
    comm = dtpack.Comm(WORLD)
    if RANK == 0:
        time.sleep(0.3)
        for _ in range(2):
            comm.send(np.ones(BIG), 1)
    else:
        dtpack.Comm(WORLD).irecv(np.zeros(BIG), 0)
        held.append(comm.irecv(np.zeros(2 * BIG)[::2], 0))
    passed()


def receives_before_finalize() -> None:
    y = np.zeros((BIG, 2))
    dtpack.Comm(WORLD).irecv(y[:, 0], 1 - RANK, route="packed")
    time.sleep(0.3 * RANK)
    dtpack.Comm(WORLD).isend(np.ones(BIG), 1 - RANK)
    MPI.Finalize()
    assert (y == [1, 0]).all()
    passed()


def failures_at_exit() -> None:
    """No call is left that could raise them."""
    comm = own_comm()
    if RANK == 0:
        comm.irecv(np.zeros(3), 1, tag=1)
    else:
        comm.irecv(np.zeros(3), 0)
    WORLD.Barrier()
    if RANK == 0:
        comm.send(np.ones(2), 1)
    passed()


def own_comm() -> dtpack.Comm:
    """MPICH's MPI_Finalize may crash on a large message that nobody has received on the world."""
    return dtpack.Comm(WORLD.Dup())


def fail_with_work_in_flight(kind: type[BaseException], argument: object = None) -> None:
    """Rank 1 never does its part of any of it."""
    comm = own_comm()
    x = np.zeros((BIG, 4))
    exchange = dtpack.Exchange(comm, [(x[:, 0], 1 - RANK)], [(x[:, 1], 1 - RANK)])
    if RANK == 1:
        return
    exchange.start()
    in_flight = [comm.isend(x[:, 2], 1), comm.irecv(x[:, 3], 1), comm.barrier(async_op=True)]
    assert not any(request.test() for request in in_flight)
    raise kind(argument)


def handled_exceptions() -> None:
    handled = []
    try:
        fail_with_work_in_flight(KeyError)
    except KeyError:
        handled.append("bare")
    try:
        fail_with_work_in_flight(KeyError, "named")
    except KeyError as error:
        handled.append(error.args[0])
    with contextlib.suppress(KeyError):
        fail_with_work_in_flight(KeyError)
    with contextlib.suppress(ZeroDivisionError):
        print(own_comm().isend(np.ones(BIG), 1 - RANK), 1 // 0)
    assert handled == (["bare", "named"] if RANK == 0 else [])
    passed()


def uncaught_exception() -> None:
    comm = own_comm()
    held.append(comm.isend(np.ones(BIG), 1) if RANK == 0 else None)
    fail_with_work_in_flight(KeyError, "nothing catches this")
    MPI.Finalize()
    passed()


def system_exit() -> None:
    passed()
    fail_with_work_in_flight(SystemExit, 0)


def overdue_at_exit() -> None:
    """Rank 1 never does its part, and no exception drops rank 0's work."""
    comm = own_comm()
    x = np.zeros((BIG, 3))
    exchanges = [dtpack.Exchange(comm, [(x[:, 0], 1 - RANK)], [(y, 1 - RANK)]) for y in x.T[1:]]
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    for exchange, timeout in zip(exchanges if RANK == 0 else [], [0.01, None], strict=False):
        exchange.start()
        for work in exchange, comm.barrier(async_op=True), comm.isend(np.ones(BIG), 1):
            held.append(work)
            if timeout is None:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            with contextlib.suppress(TimeoutError, KeyboardInterrupt):
                work.wait(timeout)
    assert len(held) == (6 if RANK == 0 else 0)
    passed()
    sys.exit(0)


def abandoned_first_collective() -> None:
    """Both ranks leave while the world is being duplicated, rank 1 when rank 0 is finalising."""
    comm = dtpack.Comm(WORLD)
    time.sleep(0.3 * RANK)
    passed()
    held.append(comm.all_reduce(np.ones(4), async_op=True))
    comm.abort()


def progress_thread_at_exit() -> None:
    """The thread must leave MPI before that ends, though its Comm and its work are still there."""
    comm = dtpack.Comm(WORLD, progress_thread=True)
    comm.barrier()
    held.extend([comm, comm.irecv(np.zeros(BIG), 1 - RANK)])
    MPI.Finalize()
    time.sleep(0.05)
    held.clear()
    passed()


def one_thread() -> None:
    try:
        dtpack.Comm(WORLD, progress_thread=True)
    except ValueError as error:
        message = str(error)
    assert "MPI_THREAD_MULTIPLE" in message
    # Here dtpack swaps a communicator's error handler, which it must not do to a freed one.
    duplicate, y = WORLD.Dup(), np.zeros(BIG, int)
    dtpack.Comm(duplicate).isend(np.arange(BIG), 1 - RANK)
    receive = duplicate.Irecv(y, 1 - RANK)
    duplicate.Free()
    dtpack.Comm(WORLD).barrier()
    receive.Wait()
    dtpack.Comm(WORLD).barrier()
    assert np.array_equal(y, np.arange(BIG))
    duplicate, y = WORLD.Dup(), np.zeros(BIG, int)
    duplicate.Set_errhandler(MPI.ERRORS_ARE_FATAL)
    dtpack.Comm(duplicate).irecv(y, 1 - RANK, route="packed")
    WORLD.Barrier()
    x = np.arange(BIG)
    send = duplicate.Isend(x, 1 - RANK)
    duplicate.Free()
    while not y[-1]:
        dtpack.Comm(WORLD).iprobe()
    send.Wait()
    assert np.array_equal(y, x)
    # And a call could block inside MPI, where no signal would end it.
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        dtpack.Comm(WORLD).recv(np.zeros(1), 1 - RANK)
    except KeyboardInterrupt:
        passed()


def many_ranks() -> None:
    """Roots, lists and groups that two ranks cannot tell apart."""
    comm = dtpack.Comm(WORLD)
    values = np.random.default_rng(0).integers(0, 99, (SIZE, SIZE, 3))
    mine = values[RANK]
    for root in range(SIZE):
        x = mine.copy()
        comm.reduce(x.T, root, "max")
        assert np.array_equal(x, values.max(0) if root == RANK else mine)
        parts = [np.zeros(rank + 1, int) for rank in range(SIZE)] if root == RANK else None
        comm.gather(mine[: RANK + 1, 0], parts, root)
        for rank, part in enumerate(parts or []):
            assert np.array_equal(part, values[rank, : rank + 1, 0])
        row = np.zeros(3, int)
        comm.scatter(mine if root == RANK else None, row, root)
        assert np.array_equal(row, values[root, RANK])
    x = mine.copy()
    comm.all_to_all(x, x)
    assert np.array_equal(x, values[:, RANK])

    part = comm.split(None if RANK == 1 else RANK % 2, key=-RANK)
    if part is None:
        assert RANK == 1
    else:
        members = np.zeros(part.size, int)
        part.all_gather(np.array([RANK]), members)
        assert members.tolist() == [r for r in range(SIZE) if r % 2 == RANK % 2 and r != 1][::-1]
    try:
        comm.all_reduce(mine.copy(), "summ" if RANK == 2 else "sum")
    except ValueError as error:
        message = str(error)
    assert "summ" in message
    comm.barrier()
    passed()


def random_mistakes() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "ranks"))
    mistakes = importlib.import_module("mistakes")
    numpy = types.SimpleNamespace(has_negative_strides=True, put=np.array, get=np.array)
    for case in mistakes.collective, mistakes.exchange:
        mistakes.check_cases(case, dtpack.Comm(WORLD), numpy, 30)
    passed()


def refusal_under(environment: dict[str, str], communicator: MPI.Comm = WORLD) -> str:
    """Stands in for a launcher, by putting its variables in the place of the real one's."""
    with unittest.mock.patch.dict(os.environ, environment, clear=True):
        try:
            assert dtpack.Comm(communicator).split(0).size == communicator.size
        except dtpack.Error as error:
            return str(error)
    return ""


def launchers() -> None:
    torchrun = {"WORLD_SIZE": "4", "RANK": "2"}
    srun = {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "2"}
    open_mpi = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "2"}
    hydra = {"PMI_SIZE": "4", "PMI_RANK": "2"}
    for name, environment in [
        ("torchrun", torchrun),
        ("torchrun", torchrun | srun | open_mpi | {"OMPI_COMM_WORLD_SIZE": "1"}),
        ("--mpi=pmix", srun),
        ("--mpi=pmix", srun | {"WORLD_SIZE": "1", "RANK": "0"}),
        ("Open MPI's mpiexec", open_mpi),
        ("MPICH", hydra | srun),
    ]:
        for communicator in WORLD, WORLD.Create_cart([SIZE]), WORLD.Split(RANK):
            refusal = refusal_under(environment, communicator)
            assert name in refusal if SIZE == 1 else not refusal, refusal
        assert not refusal_under(environment, MPI.COMM_SELF)
    for alone in [
        {},
        {"WORLD_SIZE": "4"},
        torchrun | {"WORLD_SIZE": "1"},
        {"SLURM_NTASKS": "4", "SLURM_PROCID": "0"},
        srun | {"SLURM_PTY_PORT": "1"},
        srun | hydra | {"PMI_SIZE": "1"},
        srun | open_mpi | {"OMPI_COMM_WORLD_SIZE": "1"},
    ]:
        assert not refusal_under(alone), alone
    passed()


def check_patterns(seeds: int) -> None:
    """Seven ranks split into groups of every size, which is cheaper than a job for each."""
    sys.path.append(str(Path(__file__).parents[1] / "ranks"))
    modules = [importlib.import_module(name) for name in ["pattern_cases", "dispatch_cases"]]
    for first_size in 7, 6, 5, 4:
        signal.alarm(60 + seeds // 4)
        group = WORLD.Split(first_size > RANK)
        try:
            for module in modules:
                module.check_cases(group, range(group.size * seeds, (group.size + 1) * seeds))
        except Exception:  # The other ranks would wait for this one.
            traceback.print_exc()
            WORLD.Abort(1)
    passed()


def patterns() -> None:
    check_patterns(150)


def saved_on_two_ranks() -> None:
    comm, whole = dtpack.Comm(WORLD), np.arange(42.0).reshape(6, 7)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(WORLD.bcast(folder), "state.bin")
        if two := comm.split(0 if RANK < 2 else None):
            columns = np.array_split(whole, 2, axis=1)[RANK]
            dtpack.write_all(two, columns, path, shape=(6, 7), origin=(0, 4 * RANK))
        comm.barrier()
        rows = np.zeros((2, 7))
        dtpack.read_all(comm, path, rows, shape=(6, 7), origin=(2 * RANK, 0))
    assert np.array_equal(rows, np.split(whole, 3)[RANK])
    passed()


def patterns_in_full() -> None:
    check_patterns(500)


program: Callable[[], None] = globals()[NAME]
program()
