"""Times the patterns on two ranks, with one thread each: a Dispatch and back beside PyTorch's
indexing around mpi4py, and a pencil transpose beside dtFFT, if that can be imported.

It takes the options of pack_bench.py. Run it with: mpiexec -n 2 python patterns_bench.py
"""

import importlib.util
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import mpi4py
import numpy as np
import torch
from pack_bench import Race, Seconds, best_seconds, run_races

import dtpack

mpi4py.rc.thread_level = "funneled"  # The default would make MPI take locks, and slow the peers.
from mpi4py import MPI  # noqa: E402

WORLD = MPI.COMM_WORLD
COMM = dtpack.Comm(WORLD)
DTFFT: Any = importlib.import_module("dtfft") if importlib.util.find_spec("dtfft") else None

ROWS = (16, 2048)
# The bins of each row, a row's length, its dtype, and the bins of each rank.
DISPATCHES = [
    (1, 16, "float32", 1),
    (2, 16, "float32", 4),
    (1, 256, "float32", 4),
    (2, 256, "bfloat16", 8),
    (1, 1024, "float32", 1),
    (2, 1024, "float32", 4),
    (2, 1024, "bfloat16", 4),
]
PENCIL_SIDES = (32, 128)


def slowest(seconds: float) -> float:
    return WORLD.allreduce(seconds, MPI.MAX)


def time_calls(calls: dict[str, Callable[[], object]]) -> Seconds:
    return best_seconds({name: timeit.Timer(call) for name, call in calls.items()}, slowest)


def with_dtpack(x, bins, bins_per_rank, weights, out):
    dispatch = dtpack.Dispatch(COMM, bins, bins_per_rank)
    y = dispatch.forward(x)
    dispatch.backward(y, out, weights)
    return y, dispatch.counts


def memory_of(tensor: torch.Tensor) -> MPI.buffer:
    """This is quicker than DLPack or NumPy, and takes bfloat16."""
    return MPI.buffer.fromaddress(tensor.data_ptr(), tensor.nbytes)


def trade_rows(rows: torch.Tensor, sent: list[int], received: list[int]) -> torch.Tensor:
    result = rows.new_empty(sum(received), rows.shape[1])
    row_bytes = rows.shape[1] * rows.itemsize
    WORLD.Alltoallv(
        [memory_of(rows), [count * row_bytes for count in sent], MPI.BYTE],
        [memory_of(result), [count * row_bytes for count in received], MPI.BYTE],
    )
    return result


def combine_by_index_add(returned, order, origins, weights, out):
    out.index_add_(0, origins, returned.mul_(weights.view(-1, 1).index_select(0, order)))


def combine_by_addcmul(returned, order, origins, weights, out):
    places = torch.empty_like(order).index_copy_(0, order, torch.arange(len(order)))
    for column, factors in zip(places.view(weights.shape).T, weights.T, strict=True):
        out.addcmul_(returned.index_select(0, column), factors.unsqueeze(1))


def with_torch(combine, x, bins, bins_per_rank, weights, out):
    """It checks nothing, knows no -1, and leaves out each step that the shapes make needless."""
    flat = bins.view(-1)
    order = flat.argsort(stable=True)
    origins = order // bins.shape[1] if bins.shape[1] > 1 else order
    outgoing = flat.bincount(minlength=WORLD.size * bins_per_rank).numpy()
    incoming = np.empty_like(outgoing)
    WORLD.Alltoall(outgoing, incoming)
    sent = outgoing.reshape(WORLD.size, -1).sum(1).tolist()
    by_source = incoming.reshape(WORLD.size, -1)
    received = by_source.sum(1).tolist()

    y = by_rank = trade_rows(x.index_select(0, origins), sent, received)
    if bins_per_rank > 1:
        arrived_bins = (np.arange(len(incoming), dtype="i2") % bins_per_rank).repeat(incoming)
        by_bin = torch.from_numpy(arrived_bins.argsort(kind="stable"))
        y = by_rank.index_select(0, by_bin)
        # The way back starts from y, as it would from the experts' results.
        by_rank.index_copy_(0, by_bin, y)
    combine(trade_rows(by_rank, received, sent), order, origins, weights, out)
    return y, by_source.sum(0).tolist()


def race_dispatch(rows: int, k: int, hidden: int, dtype: str, bins_per_rank: int):
    """The numbers are small integers, so that every order of the sums gives the same bits."""
    torch.manual_seed(WORLD.rank)
    x = torch.randint(1, 16, (rows, hidden)).to(getattr(torch, dtype))
    bins = torch.rand(rows, WORLD.size * bins_per_rank).topk(k).indices
    weights = torch.randint(1, 4, (rows, k)).to(x.dtype)
    out = torch.empty_like(x)
    calls = {
        name: partial(call, x, bins, bins_per_rank, weights, out)
        for name, call in {
            "dtpack": with_dtpack,
            "torch_index_add": partial(with_torch, combine_by_index_add),
            "torch_addcmul": partial(with_torch, combine_by_addcmul),
        }.items()
    }

    all_rows = np.concatenate(WORLD.allgather(x.float().numpy())).repeat(k, axis=0)
    all_bins = np.concatenate(WORLD.allgather(bins.numpy()), axis=None)
    own_bins = range(WORLD.rank * bins_per_rank, (WORLD.rank + 1) * bins_per_rank)
    expected = [all_rows[all_bins == each] for each in own_bins]
    for name, call in calls.items():
        out.fill_(1)
        y, counts = call()
        assert counts == [len(part) for part in expected], name
        assert np.array_equal(y.float().numpy(), np.concatenate(expected)), name
        assert torch.equal(out, 1 + x * weights.sum(1, keepdim=True)), name
    return 2 * k * x.nbytes, time_calls(calls)


def dtfft_plan(side: int, **options: Any) -> Any:
    return DTFFT.PlanC2C([side] * 3, WORLD, config=DTFFT.Config(enable_z_slab=False, **options))


def best_dtfft_plans(side: int, trial: Callable[[Any], float]) -> Iterator[tuple[str, Any]]:
    """For each backend of this build: its fastest way to transpose, with or without tuning."""
    ways = [
        {"transpose_mode": mode, "access_mode": access}
        for mode in DTFFT.TransposeMode.__members__.values()
        for access in DTFFT.AccessMode.__members__.values()
    ]
    for name, backend in DTFFT.Backend.__members__.items():
        if not name.startswith("MPI_"):
            continue
        make = partial(dtfft_plan, side, backend=backend)
        try:
            plans = [make(enable_kernel_autotune=False, **way) for way in ways]
        except DTFFT.dtfft_Exception:  # The build lacks that backend.
            continue
        seconds = [trial(plan) for plan in plans]
        plans.append(make(enable_kernel_autotune=True, **ways[np.argmin(seconds)]))
        yield name, plans.pop(np.argmin([*seconds, trial(plans[-1])]))
        for plan in plans:
            plan.destroy()


def race_pencil(side: int) -> tuple[int, Seconds]:
    """From Y pencils to Z pencils and back, in dtFFT's layouts and on the same arrays."""
    part = side // WORLD.size
    start = WORLD.rank * part
    x, y, z = np.ogrid[:side, :side, :side]
    whole = (x * side + y) * side + z + 1j
    by_y, by_z = np.empty((side, part, side), complex), np.empty((part, side, side), complex)
    y_box = by_y.transpose(0, 2, 1), (0, 0, start)
    z_box = by_z.transpose(1, 0, 2), (0, start, 0)

    def round_trip(there: Callable[[], None], back: Callable[[], None]) -> Callable[[], object]:
        y_box[0][...], by_z[...] = whole[:, :, start : start + part], 0
        there()
        assert np.array_equal(z_box[0], whole[:, start : start + part])
        by_y[...] = 0
        back()
        assert np.array_equal(y_box[0], whole[:, :, start : start + part])
        return lambda: (there(), back())

    def through(plan: Any) -> Callable[[], object]:
        scratch = np.empty(max(plan.alloc_size, plan.aux_size_transpose), complex)
        return round_trip(
            partial(plan.transpose, by_y, by_z, DTFFT.Transpose.Y_TO_Z, scratch),
            partial(plan.transpose, by_z, by_y, DTFFT.Transpose.Z_TO_Y, scratch),
        )

    def trial(plan: Any) -> float:
        return slowest(min(timeit.repeat(through(plan), number=1, repeat=max(3, 2**21 // side**3))))

    plans = dict(best_dtfft_plans(side, trial))
    own = round_trip(
        dtpack.redistribute(COMM, [y_box], [z_box]).run,
        dtpack.redistribute(COMM, [z_box], [y_box]).run,
    )
    seconds = time_calls({"dtpack": own} | {name: through(plan) for name, plan in plans.items()})
    for plan in plans.values():
        plan.destroy()
    best = min(plans, key=seconds.__getitem__)
    if WORLD.rank == 0:
        print(f"dtFFT's best of {len(plans)} backends at {side}^3 is {best}")
    return 2 * by_y.nbytes, {"dtpack": seconds["dtpack"], "dtFFT": seconds[best]}


RACES: dict[str, Race] = {
    f"python_dispatch/{rows}_rows/k{k}_{hidden}x{dtype}_{bins}_bins": partial(
        race_dispatch, rows, k, hidden, dtype, bins
    )
    for rows, (k, hidden, dtype, bins) in product(ROWS, DISPATCHES)
}
if DTFFT:
    RACES |= {f"python_pencil/{side}": partial(race_pencil, side) for side in PENCIL_SIDES}

if __name__ == "__main__":
    dtfft = f"dtFFT {DTFFT.__version__}" if DTFFT else "no dtFFT, and so no pencil transpose"
    run_races(
        RACES,
        __doc__,
        peers=f", mpi4py {mpi4py.__version__}, {dtfft}",
        context={"MPI": " ".join(MPI.Get_library_version().split(",")[0].split()[:3])},
        is_reporting=WORLD.rank == 0,
    )
