"""What one rank gets wrong raises on both, writes nothing and leaves the Comm usable."""

import weakref

import numpy as np
import pytest
import torch
from mpi4py import MPI

import dtpack


class NoMemory:
    def __dlpack__(self, **options):
        raise MemoryError("the producer has no memory")

    def __dlpack_device__(self):
        return 1, 0


def read_only(y):
    view = y.view()
    view.flags.writeable = False
    return view


def good_arguments(name, y, rank):
    """`y` has four elements. The root is `rank`, so that it uses all its arguments."""
    return {
        "barrier": {},
        "broadcast": {"tensor": y, "src": 1 - rank},
        "all_reduce": {"tensor": y},
        "reduce": {"tensor": y, "dst": rank},
        "reduce_scatter": {"tensor": np.ones(8), "out": y},
        "all_gather": {"tensor": np.ones(2), "out": y},
        "gather": {"tensor": np.ones(2), "out": y, "dst": rank},
        "scatter": {"tensor": np.ones(8), "out": y, "src": rank},
        "all_to_all": {"tensor": np.ones(4), "out": y},
    }[name]


IN_PLACE = ["broadcast", "all_reduce", "reduce"]
WITH_OUT = ["reduce_scatter", "all_gather", "gather", "scatter", "all_to_all"]
REDUCING = ["all_reduce", "reduce", "reduce_scatter"]
SHARDED = WITH_OUT[:-1]
ALL = ["barrier", *IN_PLACE, *WITH_OUT]

MISTAKES = [
    (IN_PLACE, {"tensor": read_only(np.ones(4))}, BufferError, "is read-only"),
    (WITH_OUT, {"out": read_only(np.ones(4))}, BufferError, "is read-only"),
    (ALL[1:], {"tensor": "text"}, TypeError, r"tensor \(str\) cannot be used"),
    (ALL[1:], {"tensor": None}, TypeError, "None"),
    (WITH_OUT, {"out": None}, TypeError, "None"),
    (ALL[1:], {"tensor": NoMemory()}, MemoryError, "the producer has no memory"),
    (WITH_OUT, {"out": np.ones(4, "f4")}, TypeError, "float64 but the destination float32"),
    (REDUCING, {"op": "summ"}, ValueError, "op is 'summ'"),
    (REDUCING, {"op": 3}, TypeError, "op must be a string or .*, not 3"),
    (REDUCING, {"wire_dtype": 1.5}, TypeError, "not 1.5"),
    (REDUCING, {"reproducible": "yes"}, TypeError, "reproducible must be True or False"),
    (SHARDED, {"dim": "0"}, TypeError, "dim must be an integer"),
    (SHARDED, {"dim": 3}, ValueError, "dimension 3"),
    (SHARDED, {"sizes": 2}, TypeError, "sizes must be a list of integers"),
    (["broadcast", "scatter"], {"src": None}, TypeError, "src must be an integer"),
    (["reduce", "gather"], {"dst": 2**40}, TypeError, "dst must be an integer"),
    (["all_gather", "gather"], {"out": [np.ones(2)]}, ValueError, "1"),
    (["all_gather"], {"out": [np.ones(2), np.ones(2)], "dim": 1}, TypeError, "nothing for dim"),
    (["all_to_all"], {"out": [np.ones(2), np.ones(2)]}, TypeError, "both be lists"),
    (ALL, {"checked": None}, TypeError, "checked must be True or False"),
    (ALL, {"group": 0}, TypeError, "unknown keyword 'group'"),
    (
        REDUCING,
        {"op": "mean"},
        ValueError,
        r"reduce\w*: op is 'mean'; it must be one of: sum .* avg",
    ),
    (
        IN_PLACE[1:],
        {"tensor": [np.ones(2), np.ones(2, "f4")]},
        TypeError,
        r"tensor\[0\] holds float64 but tensor\[1\] float32",
    ),
    (IN_PLACE, {"tensor": (x for x in [np.ones(4)])}, TypeError, "pass a list"),
    (IN_PLACE, {"tensor": {"x": np.ones(4)}.values()}, TypeError, "pass a list"),
    (["all_gather", "gather"], {"tensor": [np.ones(2)] * 2}, TypeError, "source comes first"),
    (["reduce_scatter", "scatter"], {"out": [np.ones(2)] * 2}, TypeError, "source comes first"),
    (SHARDED, {"sizes": torch.tensor([2.0, 2.0])}, TypeError, "sizes must be a list of integers"),
]


def check_usable(comm):
    x = np.array([comm.rank + 1])
    comm.all_reduce(x)
    assert x[0] == 3


@pytest.mark.parametrize("async_op", [False, True])
@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [(name, *mistake) for names, *mistake in MISTAKES for name in names],
)
def test_one_ranks_mistake_raises_on_both(comm, name, changes, error, message, async_op):
    for culprit in range(2):
        y = np.arange(4.0)
        arguments = good_arguments(name, y, culprit) | (changes if comm.rank == culprit else {})
        expected = error if comm.rank == culprit or error is MemoryError else ValueError
        if async_op:
            request = getattr(comm, name)(**arguments, async_op=True)
            for ask in request.wait, request.wait, request.test:
                with pytest.raises(expected, match=message):
                    ask()
        else:
            with pytest.raises(expected, match=message) as raised:
                getattr(comm, name)(**arguments)
            assert comm.rank == culprit or f"rank {culprit}" in str(raised.value)
        assert y.tolist() == [0, 1, 2, 3]
    check_usable(comm)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {}, "missing argument 'dst'"),
        ((), {"root": 0}, "unknown keyword 'root'"),
        ((0,), {"dst": 0}, "'dst' is given both by position and as a keyword"),
        ((0, "sum", None), {}, "too many positional arguments: 4, where it takes 3"),
    ],
)
def test_arguments_that_do_not_fit_are_named_on_both(comm, arguments, keywords, message):
    if comm.rank == 0:
        with pytest.raises(TypeError, match=rf"^reduce: {message}\n  reduce\(.*async_op"):
            comm.reduce(np.ones(1), *arguments, **keywords)
    else:
        with pytest.raises(ValueError, match=rf"reduce: {message} \(found by rank 0\)"):
            comm.reduce(np.ones(1), 0)
    check_usable(comm)


def test_another_ranks_refusal_says_whose_arrays_it_lists(comm):
    with pytest.raises([TypeError, ValueError][comm.rank]) as raised:
        comm.gather(np.ones(2 + comm.rank), None, 0)
    lines = [line.partition(", strides")[0] for line in str(raised.value).splitlines()]
    on_root = ["gather: out is None on the root", "  tensor (float64, shape (2,)"]
    elsewhere = [
        "TypeError: gather: out is None on the root (found by rank 0)",
        "  on rank 0: tensor (float64, shape (2,)",
        "  on this rank: tensor (float64, shape (3,)",
    ]
    assert lines == [on_root, elsewhere][comm.rank]


def test_a_dropped_refusal_is_raised_once_by_the_next_call(comm):
    x = np.ones(1)
    if comm.rank == 0:
        comm.all_reduce(np.ones(1), opp="sum", async_op=True)
        with pytest.raises(ValueError, match=r"nobody waited for.*unknown keyword 'opp'"):
            comm.all_reduce(x)
    else:
        with pytest.raises(ValueError, match="opp"):
            comm.all_reduce(np.ones(1))
        comm.all_reduce(x)
    assert x[0] == 2
    check_usable(comm)


def test_a_dropped_mismatch_is_raised_by_a_later_call(comm):
    def drop_and_go_on():
        x = np.ones(1 + comm.rank)
        alive = weakref.ref(x)
        comm.all_reduce(x, async_op=True)
        del x
        while alive() is not None:
            comm.iprobe()
        comm.iprobe()

    with pytest.raises(ValueError, match=r"nobody waited for.*all_reduce"):
        drop_and_go_on()
    check_usable(comm)


@pytest.mark.parametrize(
    "call",
    [
        lambda c, y: c.all_reduce(y[: 2 + c.rank]),
        lambda c, y: c.all_reduce(y, ["sum", "max"][c.rank]),
        lambda c, y: c.all_reduce(y.view([torch.float16, torch.bfloat16][c.rank])),
        lambda c, y: c.broadcast(y.view([torch.uint8, torch.bool][c.rank]), 0),
        lambda c, y: c.broadcast(y.view([torch.float8_e4m3fn, torch.float8_e5m2][c.rank]), 0),
        lambda c, y: c.all_reduce(y.reshape([(2, 3), (3, 2)][c.rank])),
        lambda c, y: c.broadcast(y, c.rank),
        lambda c, y: c.all_gather(np.ones((2, 2)), np.ones([(4, 2), (2, 4)][c.rank]), dim=c.rank),
        lambda c, y: c.barrier() if c.rank else c.all_reduce(y),
    ],
)
def test_ranks_that_disagree_both_raise(comm, call):
    y = torch.full((6,), comm.rank + 1.0)
    with pytest.raises(ValueError, match="rank"):
        call(comm, y)
    assert y.tolist() == [comm.rank + 1] * 6
    check_usable(comm)


@pytest.mark.parametrize("async_op", [False, True])
def test_without_agreement_a_refusal_is_local(async_op):
    comm = dtpack.Comm(MPI.COMM_WORLD, agree=False)
    if comm.rank == 0:
        with pytest.raises(BufferError, match="read-only"):
            comm.all_reduce(read_only(np.ones(1)), async_op=async_op)
    check_usable(comm)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1,), ValueError, "^split: color is -1"),
        (("a",), TypeError, "color must be an integer"),
        ((0, None), TypeError, "key must be an integer"),
        ((), TypeError, "missing argument 'color'"),
    ],
)
def test_split(comm, arguments, error, message):
    with pytest.raises([error, ValueError][comm.rank], match=message):
        comm.split(*[arguments, (0,)][comm.rank])
    check_usable(comm)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"receives": [(read_only(np.ones(3)), 1)]}, BufferError, "is read-only"),
        ({"sends": None}, TypeError, "sends must be a list"),
        ({"op": None}, TypeError, "op must be a string"),
        ({"route": "fast"}, ValueError, "route is 'fast'"),
        ({"max_scratch_bytes": 1.5}, TypeError, "max_scratch_bytes must be an integer"),
        ({"tag": 1}, TypeError, "unknown keyword 'tag'"),
    ],
)
def test_the_set_up_of_an_exchange(comm, peer, changes, error, message):
    arguments = {"sends": [(np.ones(3), peer)], "receives": [(np.ones(3), peer)]}
    with pytest.raises([error, ValueError][comm.rank], match=message):
        dtpack.Exchange(comm, **arguments | [changes, {}][comm.rank])
    exchange = dtpack.Exchange(comm, **arguments)
    for mistake in ["summ"], ["sum", "max"]:
        with pytest.raises((TypeError, ValueError), match=r"summ|too many positional"):
            exchange.reversed(*[mistake, ["sum"]][comm.rank])
    check_usable(comm)


@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_the_start_of_an_exchange(comm, peer, earlier_runs):
    y = np.zeros(3)
    exchange = dtpack.Exchange(comm, [(np.ones(3), peer)], [(y, peer)], "sum")

    def run(*arguments):
        exchange.start(*arguments)
        exchange.wait()

    for _ in range(earlier_runs):
        run()
    y.flags.writeable = comm.rank == 1
    with pytest.raises([BufferError, ValueError][comm.rank]):
        run()
    y.flags.writeable = True
    with pytest.raises([TypeError, ValueError][comm.rank]):
        run(*[[y], []][comm.rank])
    assert y.tolist() == [earlier_runs] * 3
    run()
    assert y.tolist() == [earlier_runs + 1] * 3
