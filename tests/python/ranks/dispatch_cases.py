"""Seeded cases of Dispatch, against what NumPy makes of all the ranks' gathered arguments.

It needs no other framework, so that a job of many ranks starts quickly.
"""

import types

import numpy as np
from mistakes import Array

import dtpack

NUMPY = types.SimpleNamespace(name="numpy", has_negative_strides=True, put=np.array, get=np.array)
BIN_DTYPES = ["int64", "int64", "int32", "int16", "int8"]  # The last holds 7 ranks of 17 bins.
FLOATS = ["float16", "float32", "float64"]
OTHERS = ["uint8", "int32", "int64", "complex64"]
# With these and rows of small integers, every sum is exact in any order.
WEIGHTS = np.array([-1, 0, 0.5, 1, 2])


def choose(random, items):
    return items[random.integers(len(items))]


def draw_bins(random, rows, k, bin_count):
    """Spread evenly, in a few hot bins, or in order; and with none, some or all of them -1."""
    style = choose(random, ["even", "even", "hot", "sorted"])
    choices = random.integers(0, bin_count, 2) if style == "hot" else np.arange(bin_count)
    bins = choices[random.integers(0, len(choices), rows * k)]
    if style == "sorted":
        bins.sort()
    bins[random.random(bins.shape) < choose(random, [0, 0, 0, 0.3, 0.3, 0.9, 1])] = -1
    return bins.reshape(rows, k)


def results_on(rank, rows, columns, dtype):
    """What a rank sends back. It depends on the place, so that a row that strays is noticed."""
    return ((7 * np.arange(rows)[:, None] + np.arange(columns) + 3 * rank) % 13).astype(dtype)


class Reference:
    def __init__(self, all_bins, bins_per_rank, rank):
        self.rank, self.k = rank, all_bins[rank].shape[1]
        flat = np.concatenate(all_bins, axis=None)
        # All ranks' live entries, by bin, source rank and row, and then those of each rank.
        order = flat.argsort(kind="stable")[np.count_nonzero(flat < 0) :]
        counts = np.bincount(flat[order], minlength=len(all_bins) * bins_per_rank)
        counts = counts.reshape(len(all_bins), bins_per_rank)
        self.counts = counts[rank].tolist()
        self.arrivals = np.split(order, counts.sum(1).cumsum()[:-1])
        self.first_entry = sum(bins.size for bins in all_bins[:rank])

    def forward(self, all_rows):
        return np.concatenate(all_rows)[self.arrivals[self.rank] // self.k]

    def add_backward(self, out, weights):
        for rank, arrivals in enumerate(self.arrivals):
            entries = arrivals - self.first_entry
            is_own = (entries >= 0) & (entries < len(out) * self.k)
            terms = results_on(rank, len(entries), out.shape[1], out.dtype)[is_own]
            if weights is not None:
                terms = terms * weights.reshape(-1, 1)[entries[is_own]].astype(out.dtype)
            np.add.at(out, entries[is_own] // self.k, terms)


class Case:
    """What the ranks must agree on comes from `shared`, and the rest from `own`."""

    def __init__(self, world, comm, framework, seed):
        self.world, self.comm, self.framework, self.arrays = world, comm, framework, []
        shared = np.random.default_rng([seed, comm.size])
        self.own = own = np.random.default_rng([seed, comm.size, 1 + comm.rank])
        self.bins_per_rank = choose(shared, [1, 1, 2, 3, 8, 17])
        self.k = choose(shared, [1, 1, 2, 3, 8])
        self.is_weighted = shared.random() < 0.5
        self.is_refused = shared.random() < 0.1
        self.culprit = shared.integers(comm.size)
        # A few are large enough to travel in several chunks.
        is_large = shared.random() < 0.02
        self.fields = [
            (
                choose(shared, [64, 257] if is_large else [1, 1, 2, 3, 16, 33]),
                choose(shared, FLOATS if self.is_weighted else FLOATS + OTHERS),
            )
            for _ in range(choose(shared, [1, 1, 1, 2, 3]))
        ]
        self.is_list = len(self.fields) > 1 or own.random() < 0.2
        self.rows = int(own.integers(choose(own, [1, 2, 5, 20, 20, 70]) * (12 if is_large else 1)))
        self.bins = draw_bins(own, self.rows, self.k, comm.size * self.bins_per_rank)

    def array(self, values):
        self.arrays.append(Array(self.framework, values, self.own))
        return self.arrays[-1]

    def table(self, values, is_flat):
        """Bins or weights, with one dimension or two, and on the CPU sometimes as a list."""
        is_list = self.framework.name in ("numpy", "torch") and self.own.random() < 0.1
        if is_list and self.rows > 0:
            return (values[:, 0] if is_flat else values).tolist()
        view = self.array(values).view
        return view[:, 0] if is_flat else view

    def argument(self, arrays):
        return [each.view for each in arrays] if self.is_list else arrays[0].view

    def check_refusal(self):
        bins = self.bins
        if self.comm.rank == self.culprit:
            bins = np.concatenate([bins, np.zeros((1, self.k), int)])
            stray = choose(self.own, [-2, self.comm.size * self.bins_per_rank, 2**32, -(2**63)])
            bins.flat[self.own.integers(bins.size)] = stray
        try:
            dtpack.Dispatch(self.comm, self.array(bins).view, self.bins_per_rank)
        except ValueError:
            return
        raise AssertionError("a bin that is out of range was taken")

    def check_forward(self, dispatch, values, expected):
        x = self.argument([self.array(each) for each in values])
        if self.own.random() < 0.5:
            made = dispatch.forward(x)
            for result, rows in zip(made if self.is_list else [made], expected, strict=True):
                np.testing.assert_array_equal(self.framework.get(result), rows, strict=True)
            return
        spare = choose(self.own, [0, 0, 3])
        outs = [self.array(np.full((len(e) + spare, e.shape[1]), 99, e.dtype)) for e in expected]
        dispatch.forward(x, self.argument(outs))
        for out, rows in zip(outs, expected, strict=True):
            out.model[: len(rows)] = rows

    def check_backward(self, dispatch, reference, values, is_flat):
        rows = dispatch.rows + choose(self.own, [0, 0, 2])
        results = [self.array(results_on(self.comm.rank, rows, *field)) for field in self.fields]
        outs = [self.array(each) for each in values]
        weights = table = None
        if self.is_weighted:
            weights = WEIGHTS[self.own.integers(0, len(WEIGHTS), self.bins.shape)]
            table = self.table(weights.astype(choose(self.own, FLOATS)), is_flat)
        dispatch.backward(self.argument(results), self.argument(outs), table)
        for out in outs:
            reference.add_backward(out.model, weights)

    def check(self):
        if self.is_refused:
            self.check_refusal()
        values = [self.own.integers(0, 50, (self.rows, c)).astype(d) for c, d in self.fields]
        all_bins, *all_values = zip(*self.world.allgather([self.bins, *values]), strict=True)
        reference = Reference(all_bins, self.bins_per_rank, self.comm.rank)

        is_flat = self.k == 1 and self.own.random() < 0.7
        bins = self.table(self.bins.astype(choose(self.own, BIN_DTYPES)), is_flat)
        dispatch = dtpack.Dispatch(self.comm, bins, self.bins_per_rank)
        assert (dispatch.counts, dispatch.rows) == (reference.counts, sum(reference.counts))
        self.check_forward(dispatch, values, [reference.forward(each) for each in all_values])
        self.check_backward(dispatch, reference, values, is_flat)
        for array in self.arrays:
            array.check()


def check_cases(world, seeds, comm=None, framework=NUMPY):
    """`world` is mpi4py's communicator, and `comm` a Comm of the same ranks."""
    comm = comm or dtpack.Comm(world)
    for seed in seeds:
        try:
            Case(world, comm, framework, seed).check()
        except Exception as error:
            raise AssertionError(f"Dispatch: seed {seed} on {world.size} ranks") from error
