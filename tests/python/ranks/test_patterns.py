"""redistribute and halo on two ranks. tests/python/jobs runs the seeded cases on 1 to 7."""

import gc
import signal
import weakref

import numpy as np
import pattern_cases
import pytest
import torch
from mpi4py import MPI
from support.views import dense

import dtpack

WORLD = MPI.COMM_WORLD
WHOLE = np.arange(24.0).reshape(4, 6)


@pytest.fixture
def rows(comm):
    return WHOLE[2 * comm.rank :][:2].copy(), (2 * comm.rank, 0)


@pytest.fixture
def columns(comm):
    return np.zeros((4, 3)), (0, 3 * comm.rank)


def my_columns(comm):
    return WHOLE[:, 3 * comm.rank :][:, :3].tolist()


@pytest.mark.parametrize("check", [pattern_cases.check_redistribute, pattern_cases.check_halo])
def test_seeded_cases(comm, framework, check):
    for seed in range(25):
        check(WORLD, comm, seed, framework)


@pytest.mark.parametrize(
    "form",
    [
        lambda x, origin: (x, origin),
        lambda x, origin: [x, list(origin)],
        lambda x, origin: (x, np.array(origin)),
        lambda x, origin: ((x, torch.tensor(origin)),),
        lambda x, origin: [(x, [np.int32(index) for index in origin])],
        lambda x, origin: [(x, torch.Size(origin))],
        lambda x, origin: {"w": (x, origin), "nothing": None},
        lambda x, origin: {(3, "k"): [(x, origin)]},
    ],
)
def test_the_forms_of_a_box(comm, rows, columns, form):
    plan = dtpack.redistribute(comm, held=form(*rows), wanted=form(*columns))
    assert isinstance(plan, dtpack.Exchange)
    plan.run()
    assert columns[0].tolist() == my_columns(comm)
    other = np.zeros((4, 3))
    plan.run(form(*rows), form(other, columns[1]))
    assert other.tolist() == my_columns(comm)


@pytest.mark.parametrize("nothing", [None, [], {}, ()])
def test_one_rank_feeds_the_other(comm, nothing):
    x, y = np.arange(5), np.zeros(3, int)
    sides = [((x, 10), nothing), (nothing, (y, np.int64(11)))][comm.rank]
    plan = dtpack.redistribute(comm, *sides)
    plan.run()
    assert y.tolist() == [[0, 0, 0], [1, 2, 3]][comm.rank]
    plan.run(*[(2 * x, nothing), (nothing, y)][comm.rank])
    assert y.tolist() == [[0, 0, 0], [2, 4, 6]][comm.rank]


def test_a_side_that_a_run_leaves_out_is_the_planned_one(comm, rows, columns):
    plan = dtpack.redistribute(comm, rows, columns)
    plan.run(-rows[0])
    assert (-columns[0]).tolist() == my_columns(comm)
    other = np.zeros((4, 3))
    plan.run(wanted=other)
    assert other.tolist() == my_columns(comm)


def test_a_reversed_plan_holds_what_was_wanted(comm, rows, columns):
    back = dtpack.redistribute(comm, rows, columns).reversed()
    y = np.zeros((2, 6))
    back.run(held=np.array(my_columns(comm)), wanted=y)
    assert y.tolist() == rows[0].tolist()
    back.reversed().run()
    assert columns[0].tolist() == my_columns(comm)


def test_a_held_box_may_lie_inside_its_wanted_box(comm):
    x = np.zeros(5)
    x[1:4] = np.arange(3) + 3 * comm.rank
    dtpack.redistribute(comm, (x[1:4], 3 * comm.rank), (x, 3 * comm.rank - 1), periods=6).run()
    assert x.tolist() == [[5, 0, 1, 2, 3], [2, 3, 4, 5, 0]][comm.rank]


def test_a_rank_serves_itself(comm):
    y = np.zeros(4)
    dtpack.redistribute(comm, (np.full(4, comm.rank + 1.0), 0), (y, 0)).run()
    assert y.tolist() == [comm.rank + 1] * 4


@pytest.mark.parametrize(
    "dtype", ["datetime64[s]", "S3", "bool", "complex64", [("a", "u1"), ("b", "f8", (2,))]]
)
def test_any_dtype_keeps_the_dimensions_of_its_array(comm, dtype):
    whole = np.arange(24).reshape(4, 1, 6).astype(dtype)
    y = np.zeros((4, 1, 3), dtype)
    held = whole[2 * comm.rank :][:2], (2 * comm.rank, 0, 0)
    dtpack.redistribute(comm, held, (y, (0, 0, 3 * comm.rank))).run()
    assert np.array_equal(y, whole[..., 3 * comm.rank :][..., :3])


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"])
def test_narrow_floats(comm, peer, dtype):
    x = torch.full((2, 3), comm.rank + 1.0).to(getattr(torch, dtype))
    y = torch.zeros(3, 2).to(x.dtype).T
    dtpack.redistribute(comm, (x, (2 * comm.rank, 0)), (y, (2 * peer, 0))).run()
    assert y.float().eq(peer + 1).all()


@pytest.mark.parametrize("is_planned", [True, False])
@pytest.mark.parametrize(("sent", "received"), [("float32", "bfloat16"), ("bfloat16", "float64")])
def test_convert_rounds_as_pytorch_does(comm, peer, is_planned, sent, received):
    values = [(torch.arange(9) / 7 + rank).to(getattr(torch, sent)) for rank in (0, 1)]
    x, y = values[comm.rank], torch.zeros(9, dtype=getattr(torch, received))
    if is_planned:
        dtpack.redistribute(comm, (x, 9 * comm.rank), (y, 9 * peer), convert=True).run()
    else:
        dtpack.Exchange(comm, [(x, peer)], [(y, peer)], convert=True).run()
    assert y.equal(values[peer].to(y.dtype))


def test_a_view_of_a_type_is_a_box_of_one_dimension(comm, peer):
    pair = dtpack.Type.resized(dtpack.Type.vector(2, 1, 2, "float64"), 0, 32)
    x, y = np.arange(8.0) + 10 * comm.rank, np.zeros(8)
    held, wanted = (dtpack.View(x, pair, 2), 2 * comm.rank), (dtpack.View(y, pair, 2), 2 * peer)
    dtpack.redistribute(comm, held, wanted).run()
    assert y[::2].tolist() == (np.arange(0, 8, 2) + 10 * peer).tolist()
    assert not y[1::2].any()


def test_other_indices_and_another_cache(comm, peer):
    cache, into = np.arange(12).reshape(6, 2) + 100 * comm.rank, np.zeros((6, 2), int)
    held = dtpack.indexed(cache, [0, 1]), (0, 2 * comm.rank)
    plan = dtpack.redistribute(comm, held, (dtpack.indexed(into, [0, 1]), (0, 2 * peer)))
    plan.run(dtpack.indexed(cache, [5, 2]), dtpack.indexed(into, [3, 4]))
    assert into[:, 0].tolist() == [0, 0, 0, 10 + 100 * peer, 4 + 100 * peer, 0]


def test_a_cartesian_communicator_gives_the_grid_and_the_periods(peer):
    cartesian = WORLD.Create_cart([1, 2], periods=[False, True])
    comm = dtpack.Comm(cartesian)
    for options, ghost in [({}, peer), ({"periodic": cartesian.periods}, peer)]:
        u = np.pad([[comm.rank]], 1, constant_values=9)
        dtpack.halo(comm, u, **options).run()
        assert u.tolist() == [[9, 9, 9], [ghost, comm.rank, ghost], [9, 9, 9]]
    u = np.pad([[comm.rank]], 1, constant_values=9)
    dtpack.halo(comm, u, periodic=False).run()
    assert u[1].tolist() == [[9, 0, 1], [0, 1, 9]][comm.rank]
    u = np.pad([[[comm.rank]]], 1, constant_values=9)
    dtpack.halo(comm, u, grid=(1, 2, 1)).run()
    assert u[1, :, 1].tolist() == [peer, comm.rank, peer]
    with pytest.raises(ValueError, match="not the periodic communicator's"):
        dtpack.halo(comm, u, grid=(2, 1))
    cartesian.Free()


def test_a_halo_has_walls_and_a_width_of_one_by_default(comm):
    u = np.array([9, comm.rank, 9])
    plan = dtpack.halo(comm, u, grid=2)
    plan.run()
    assert u.tolist() == [[9, 0, 1], [0, 1, 9]][comm.rank]
    v = np.array([7, comm.rank + 2, 7])
    plan.run(v)
    assert v.tolist() == [[7, 2, 3], [2, 3, 7]][comm.rank]


def test_a_plan_keeps_its_arrays_but_not_those_of_another_run(comm, rows, columns):
    held, y = {"w": [[rows[0].copy(), rows[1]]]}, columns[0]
    plan = dtpack.redistribute(comm, held, {"w": columns})
    held["w"][0][0] = None
    held.clear()
    for finish in lambda x: plan.run({"w": x}), lambda x: plan.start({"w": x}) or plan.wait():
        other = np.zeros((2, 6))
        reference = weakref.ref(other)
        finish(other)
        del other
        assert reference() is None
        assert not y.any()
        plan.run()
        assert y.tolist() == my_columns(comm)


@pytest.mark.parametrize("is_other", [False, True])
def test_a_run_locks_and_marks_its_arrays(comm, peer, is_other):
    planned, other = ((np.ones(3, "float32"), torch.zeros(3)) for _ in range(2))
    plan = dtpack.redistribute(comm, (planned[0], 3 * comm.rank), (planned[1], 3 * peer), "sum")
    assert planned[1]._version == 0
    (x, y), arguments = (other, other) if is_other else (planned, ())
    plan.start(*arguments)
    with pytest.raises(ValueError, match="resize"):
        x.resize(100, refcheck=False)
    plan.wait()
    for step in 2, 3:
        version = y._version
        assert version > 0
        plan.run(*arguments)
        assert y._version > version
        assert y.tolist() == [step] * 3
    assert (planned[1]._version == 0) == is_other
    x.resize(100, refcheck=False)


def test_a_plan_that_is_dropped_in_flight_goes_on(comm, peer):
    size = 300_000
    y = np.zeros(size)
    plan = dtpack.redistribute(comm, (np.ones(size), size * comm.rank), (y, size * peer))
    plan.start(np.full(size, comm.rank + 2.0))
    if comm.rank == 1:
        plan.wait()
    del plan
    gc.collect()
    comm.barrier()
    while not (y == peer + 2).all():
        comm.iprobe()


def test_an_interrupted_run_stays_in_flight(comm, peer):
    x, y = np.full(3, comm.rank + 1.0), np.zeros(3)
    plan = dtpack.redistribute(comm, (x, 3 * comm.rank), (y, 3 * peer))
    if comm.rank == 0:
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            plan.run()
        signal.signal(signal.SIGALRM, previous)
        with pytest.raises(ValueError, match="resize"):
            y.resize(100, refcheck=False)
    WORLD.Barrier()
    plan.wait() if comm.rank == 0 else plan.run()
    assert y.tolist() == [peer + 1] * 3


def test_a_run_follows_the_current_stream(comm, peer, gpu):
    x, other, late, y = (dense(gpu, (4, 3), seed=seed) for seed in range(4))
    held, wanted = {"w": (x.view, (4 * comm.rank, 0))}, {"w": (y.view, (4 * peer, 0))}
    plan = dtpack.redistribute(comm, held, wanted)
    stream = gpu.new_stream()
    with gpu.using(stream):
        gpu.copy_late(other.view, late.view)
        plan.run({"w": other.view}, wanted)
    dtpack.synchronize(stream)
    y.model[...] = late.model
    y.check()


def test_a_halo_matches_a_dict_by_its_names(comm, peer):
    def make_fields():
        fields = {"u": np.full(3, 10.0 + comm.rank), "v": np.full(3, 20.0 + comm.rank)}
        return fields if comm.rank == 0 else dict(reversed(fields.items()))

    planned, others = make_fields(), make_fields()
    halo = dtpack.halo(comm, planned, 2, periodic=True)
    halo.run()
    halo.run(fields=others)
    for fields in planned, others:
        assert (fields["u"][0], fields["v"][0]) == (10 + peer, 20 + peer)
    with pytest.raises(ValueError, match=r"names 'u', 'v', but rank 1 .* names 'u', 'w'"):
        dtpack.halo(comm, {"u": np.zeros(3), "vw"[comm.rank]: np.zeros(3)}, 2)


def test_a_run_that_times_out_stays_in_flight(comm, peer):
    halo = dtpack.halo(comm, np.zeros(3), 2, periodic=True)
    u = np.full(3, comm.rank + 1.0)
    if comm.rank == 0:
        with pytest.raises(TimeoutError):
            halo.run(u, timeout=0.01)
    WORLD.Barrier()
    if comm.rank == 0:
        halo.wait()
    else:
        halo.run(u, timeout=60)
    assert u.tolist() == [peer + 1, comm.rank + 1, peer + 1]
