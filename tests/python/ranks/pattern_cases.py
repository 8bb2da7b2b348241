"""Seeded cases of redistribute and halo, for any number of ranks.

All ranks draw the same geometry from a case's seed, and each draws its own strides and values. The
reference is worked out with NumPy from what mpi4py gathers.
"""

import math
import random
from dataclasses import dataclass

import numpy as np

import dtpack

FLOATS = ("float16", "float32", "float64")
DTYPES = (*FLOATS, "uint8", "int16", "int32", "int64")
OPS = {"sum": np.add, "max": np.maximum, "min": np.minimum}
GUARD = 111


class Host:
    """The part of support.frameworks that is needed here, since that imports PyTorch."""

    has_negative_strides = True
    put = get = staticmethod(np.array)


def permuted(array, axes):
    if hasattr(array, "layout") and hasattr(array, "viewed"):
        return array.viewed(array.layout.transpose(axes))
    return array.permute(axes) if hasattr(array, "permute") else array.transpose(axes)


class Layout:
    """How a box lies in a larger array: permuted, with gaps, backwards, or through indices."""

    def __init__(self, own, shape, dtype, framework, may_index):
        self.shape, self.dtype, self.framework = tuple(shape), dtype, framework
        pool = list(shape)
        self.indexed_dim = None
        if may_index and shape and own.random() < 0.25:
            self.indexed_dim = own.randrange(len(shape))
            pool[self.indexed_dim] += own.randint(1, 3)
        self.pool = pool
        self.index_dtype = own.choice(["int32", "int64"])
        is_dense = own.random() < 0.3
        steps = [1, 1, 2, -1, -2] if framework.has_negative_strides else [1, 1, 2]
        order = list(range(len(shape)))
        if not is_dense:
            own.shuffle(order)
        # The first dimension only puts guards before and after the rest.
        self.parent_shape, key = [3], [1]
        for d in order:
            step = 1 if is_dense or len(shape) > 3 else own.choice(steps)
            self.parent_shape.append(pool[d] * abs(step))
            key.append(slice(None, None, step))
        self.key, self.axes = (*key, ...), [order.index(d) for d in range(len(shape))]

    def select(self, parent):
        return permuted(parent[self.key], self.axes)


class Array:
    """`view` is for dtpack. The model says what all of its parent should hold."""

    def __init__(self, layout):
        self.layout, self.framework = layout, layout.framework
        self.model = np.full(layout.parent_shape, GUARD, layout.dtype)
        self.parent = self.framework.put(self.model)
        self.view = layout.select(self.parent)
        self.key = ...
        if (dim := layout.indexed_dim) is not None:
            self.indices = self.framework.put(np.zeros(layout.shape[dim], layout.index_dtype))
            self.view = dtpack.indexed(self.view, self.indices, dim)

    def fill(self, own, values):
        """It also chooses new indices, in the same memory."""
        if (dim := self.layout.indexed_dim) is not None:
            chosen = own.sample(range(self.layout.pool[dim]), self.layout.shape[dim])
            indices = np.array(chosen, self.layout.index_dtype)
            dtpack.copy(self.framework.put(indices), self.indices)
            self.key = (*[slice(None)] * dim, indices)
        self.expect(values)
        dtpack.copy(self.framework.put(self.model), self.parent)

    def expect(self, values):
        # Going through int64 makes a sum of narrow integers wrap, as dtpack's does.
        self.layout.select(self.model)[self.key] = np.asarray(values, "int64")

    def read(self):
        return self.layout.select(self.framework.get(self.parent))[self.key].astype("int64")

    def check(self):
        actual = self.framework.get(self.parent)
        assert np.array_equal(actual, self.model), f"\n{actual}\nis not\n{self.model}"


def small_values(generator, shape, dtypes):
    """Their sums are exact."""
    return generator.integers(0, 8 if "float16" in dtypes else 100, shape)


def run(own, plan, *arrays):
    if own.random() < 0.7:
        return plan.run(*arrays)
    plan.start(*arrays)
    return plan.wait()


@dataclass
class Box:
    rank: int
    origin: tuple
    shape: tuple
    dtype: str


def cut(shared, origin, shape, cuts):
    """Boxes that tile this one, of which some may be empty."""
    if cuts == 0 or not shape:
        return [(origin, shape)]
    d = shared.randrange(len(shape))
    at, first = shared.randint(0, shape[d]), shared.randint(0, cuts - 1)

    def changed(values, value):
        return (*values[:d], value, *values[d + 1 :])

    rest = changed(origin, origin[d] + at), changed(shape, shape[d] - at)
    return cut(shared, origin, changed(shape, at), first) + cut(shared, *rest, cuts - 1 - first)


class GlobalArray:
    def __init__(self, shared, size, shape, periods, convert):
        self.shape, self.periods = shape, periods
        self.dtypes = FLOATS if convert and shared.random() < 0.8 else [shared.choice(DTYPES)]
        holders = shared.sample(range(size), shared.randint(1, size))
        wanters = shared.sample(range(size), shared.randint(1, size))
        tiles = [
            (self.shifted(shared, origin), part)
            for _ in range(shared.choice([1, 1, 2]))
            for origin, part in cut(shared, (0,) * len(shape), shape, shared.randint(0, size + 2))
        ]
        replicas = [self.any_box(shared) for _ in range(shared.choice([0, 0, 1, 3]))]
        wanted = [self.any_box(shared) for _ in range(shared.randint(0, size + 2))]
        if shared.random() < 0.5:
            wanted += cut(shared, (0,) * len(shape), shape, shared.randint(0, size))
        self.held, self.wanted = (
            [Box(shared.choice(ranks), *box, shared.choice(self.dtypes)) for box in boxes]
            for ranks, boxes in ((holders, tiles + replicas), (wanters, wanted))
        )

    def shifted(self, shared, origin):
        pairs = zip(origin, self.periods, strict=True)
        return tuple(start + period * shared.choice([0, 0, -1, 2]) for start, period in pairs)

    def any_box(self, shared):
        origin, shape, may_be_wide = [], [], True
        for length, period in zip(self.shape, self.periods, strict=True):
            start = (
                shared.randrange(-2 * period, 2 * period) if period else shared.randrange(length)
            )
            longest = length - start if not period else 2 * period + 1 if may_be_wide else period
            origin.append(start)
            shape.append(0 if shared.random() < 0.03 else shared.randint(1, longest))
            may_be_wide = may_be_wide and shape[-1] <= length
        return tuple(origin), tuple(shape)

    def places(self, box):
        """The flat global index of each of the box's elements."""
        flat = np.zeros((), "int64")
        for start, count, length in zip(box.origin, box.shape, self.shape, strict=True):
            flat = flat[..., None] * length + np.arange(start, start + count) % length
        return flat

    def combined(self, op, parts):
        result = np.full(math.prod(self.shape), 1000 if op == "min" else 0)
        for box, values in parts:
            OPS[op].at(result, self.places(box).ravel(), np.ravel(values))
        return result


class Redistribution:
    def __init__(self, world, seed, framework):
        self.world, self.seed = world, seed
        shared = self.shared = random.Random(seed)
        self.own = random.Random(seed * 100 + world.rank + 1)
        self.op = shared.choice(["replace", "replace", "replace", "sum", "sum", "max", "min"])
        self.convert, wraps = shared.random() < 0.25, shared.random() < 0.4
        self.is_named = shared.random() < 0.5
        longest = [1, 40, 12, 6, 4, 3]
        if framework is Host and shared.random() < 0.03:  # Its messages take several chunks.
            longest = [1, 100_000, 400, 50, 16, 9]
        self.arrays, self.periods = {}, None
        for name in "abc"[: shared.randint(1, 3) if self.is_named else 1]:
            if self.periods is None:
                dims = shared.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 5])
                shape = tuple(shared.randint(1, longest[dims]) for _ in range(dims))
                periods = [length * (wraps and shared.random() < 0.7) for length in shape]
                self.periods = periods if wraps else None
            self.arrays[name] = GlobalArray(shared, world.size, shape, periods, self.convert)
        self.layouts = [
            (name, side, box, Layout(self.own, box.shape, box.dtype, framework, may_index=True))
            for name, array in self.arrays.items()
            for side, boxes in (("held", array.held), ("wanted", array.wanted))
            for box in boxes
            if box.rank == world.rank
        ]

    def new_arrays(self):
        return [(name, side, box, Array(layout)) for name, side, box, layout in self.layouts]

    def argument(self, arrays, side, with_origins=True):
        """Each rank has its own order of the names, and may leave out those it has nothing of."""
        boxes = {name: [] for name in self.own.sample(list(self.arrays), len(self.arrays))}
        for name, _, box, array in (item for item in arrays if item[1] == side):
            boxes[name].append((array.view, box.origin) if with_origins else array.view)
        if not self.is_named:
            return boxes["a"]
        return {name: items for name, items in boxes.items() if items or self.own.random() < 0.5}

    def gathered(self, arrays, side):
        mine = [(name, box, array.read()) for name, s, box, array in arrays if s == side]
        everyones = [part for parts in self.world.allgather(mine) for part in parts]
        return {name: [part[1:] for part in everyones if part[0] == name] for name in self.arrays}

    def fill(self, arrays, step):
        generator = np.random.default_rng([self.seed, step])
        wholes = {
            name: small_values(generator, math.prod(array.shape), array.dtypes)
            for name, array in self.arrays.items()
        }
        generator = np.random.default_rng([self.seed, step, self.world.rank + 1])
        for name, side, box, array in arrays:
            if side == "held" and self.op == "replace":  # Any replica may serve, so they are equal.
                array.fill(self.own, wholes[name][self.arrays[name].places(box)])
            else:
                array.fill(self.own, small_values(generator, box.shape, self.arrays[name].dtypes))

    def check_run(self, plan, arrays, step, *arguments):
        self.fill(arrays, step)
        op = "max" if self.op == "replace" else self.op
        held = self.gathered(arrays, "held")
        wholes = {name: array.combined(op, held[name]) for name, array in self.arrays.items()}
        for name, side, box, array in arrays:
            if side == "wanted":
                values = wholes[name][self.arrays[name].places(box)]
                array.expect(values if self.op == "replace" else OPS[op](array.read(), values))
        run(self.own, plan, *arguments)
        for *_, array in arrays:
            array.check()

    def check_reversed_sum(self, plan, arrays):
        """Without an op, an element goes back to the one replica that served it."""
        self.fill(arrays, 9)
        for _, side, box, array in arrays:
            if side == "held":
                array.fill(self.own, np.zeros(box.shape))
        wanted = self.gathered(arrays, "wanted")
        run(self.own, plan.reversed("sum"))
        # The emulator runs a stream only when it is waited for, so the sources are looked at first.
        for _, side, _, array in arrays:
            if side == "wanted":
                array.check()
        held = self.gathered(arrays, "held")
        totals = {name: array.combined("sum", wanted[name]) for name, array in self.arrays.items()}
        for name, side, box, array in arrays:
            if side == "held":
                everything = totals[name][self.arrays[name].places(box)]
                array.expect(array.read() if self.op == "replace" else everything)
                array.check()
        for name, array in self.arrays.items() if self.op == "replace" else ():
            difference = array.combined("sum", held[name]) - totals[name]
            assert not difference.astype(array.dtypes[-1]).any()


def check_redistribute(world, comm, seed, framework=Host):
    case = Redistribution(world, seed, framework)
    arrays = case.new_arrays()
    held, wanted = case.argument(arrays, "held"), case.argument(arrays, "wanted")
    cap = case.own.choice([2**17, 2**26])
    plan = dtpack.redistribute(
        comm, held, wanted, case.op, case.periods, case.convert, max_scratch_bytes=cap
    )
    case.check_run(plan, arrays, 0)
    more = case.shared.randrange(4)
    if more == 1:
        others, with_origins = case.new_arrays(), case.own.random() < 0.5
        arguments = (case.argument(others, side, with_origins) for side in ("held", "wanted"))
        case.check_run(plan, others, 1, *arguments)
        for *_, array in arrays:
            array.check()
    if more in (1, 2):
        case.check_run(plan, arrays, 2)
    if more == 3:
        case.check_reversed_sum(plan, arrays)


def any_grid(shared, size):
    grid = [1] * shared.choice([1, 2, 2, 3])
    for prime in 2, 2, 2, 3, 3, 5, 7:
        if size % prime == 0:
            size //= prime
            grid[shared.randrange(len(grid))] *= prime
    grid[0] *= size
    return grid


class Field:
    """One rank's part of a field, and where its cells lie in the whole."""

    def __init__(self, shared, coordinates, grid, widths, periodic, corners):
        lengths = [[shared.choice([1, 1, 2, 3, 5]) for _ in range(ranks)] for ranks in grid]
        trailing = shared.choice([(), (), (3,), (2, 2)])
        self.dtype = shared.choice(DTYPES)
        self.whole_shape = (math.prod(map(sum, lengths)), *trailing)
        places, ghost_dims, exists = np.zeros((), "int64"), np.zeros((), "int64"), np.array(True)
        for parts, at, width, wraps in zip(lengths, coordinates, widths, periodic, strict=True):
            local = np.arange(-width, parts[at] + width)
            index = local + sum(parts[:at])
            places = places[..., None] * sum(parts) + index % sum(parts)
            ghost_dims = ghost_dims[..., None] + ((local < 0) | (local >= parts[at]))
            exists = exists[..., None] & (wraps | ((index >= 0) & (index < sum(parts))))
        self.places, self.shape = places, places.shape + trailing
        self.interior = ghost_dims == 0
        self.ghosts = exists & (ghost_dims > 0 if corners else ghost_dims == 1)

    def gathered(self, parts):
        whole = np.zeros(self.whole_shape, "int64")
        for places, values in parts:
            np.add.at(whole, places, values)
        return whole


def check_halo(world, comm, seed, framework=Host):
    shared, own = random.Random(seed), random.Random(seed * 100 + world.rank + 1)
    generator = np.random.default_rng([seed, world.rank])
    grid = any_grid(shared, world.size)
    width = shared.choice([1, 2, [shared.randint(0, 3) for _ in grid]])
    periodic = shared.choice([False, True, *[[shared.random() < 0.5 for _ in grid]] * 2])
    corners = shared.random() < 0.6
    geometry = grid, np.broadcast_to(width, len(grid)), np.broadcast_to(periodic, len(grid))
    coordinates = np.unravel_index(world.rank, grid)
    fields = [Field(shared, coordinates, *geometry, corners) for _ in range(shared.randint(1, 3))]
    layouts = [Layout(own, field.shape, field.dtype, framework, False) for field in fields]

    def check_run(plan, arrays, is_reversed, *arguments):
        sent = []
        for field, array in zip(fields, arrays, strict=True):
            array.fill(own, small_values(generator, field.shape, [field.dtype]))
            cells = field.ghosts if is_reversed else field.interior
            sent.append((field.places[cells], array.read()[cells]))
        everyones = zip(*world.allgather(sent), strict=True)
        for field, array, parts in zip(fields, arrays, everyones, strict=True):
            values, whole = array.read(), field.gathered(parts)
            if is_reversed:
                values[field.interior] += whole[field.places[field.interior]]
            else:
                values[field.ghosts] = whole[field.places[field.ghosts]]
            array.expect(values)
        run(own, plan, *arguments)
        for array in arrays:
            array.check()

    arrays = [Array(layout) for layout in layouts]
    plan = dtpack.halo(comm, [array.view for array in arrays], grid, width, periodic, corners)
    check_run(plan, arrays, False)
    is_reversed = shared.random() < 0.4
    if is_reversed:
        plan = plan.reversed("sum")
    if shared.random() < 0.3:
        others = [Array(layout) for layout in layouts]
        check_run(plan, others, is_reversed, [array.view for array in others])
        for array in arrays:
            array.check()
    if is_reversed:
        check_run(plan, arrays, True)


def check_cases(world, seeds):
    """One case of each pattern for each seed. Every third goes without shared memory."""
    duplicates = world.Dup(), world.Dup()
    comms = dtpack.Comm(duplicates[0]), dtpack.Comm(duplicates[1], shared_memory=False)
    for seed in seeds:
        for check in check_redistribute, check_halo:
            try:
                check(world, comms[seed % 3 == 0], seed)
            except Exception as error:
                where = f"{check.__name__}, seed {seed}, rank {world.rank} of {world.size}"
                raise AssertionError(where) from error
