"""Random messages, collectives and exchanges, about half of which have a mistake on one rank.

All ranks draw the same case from one seed, so each knows what NumPy would give it. A case returns
whether it was refused, and must leave the Comm usable for the next.
"""

import collections
import itertools
import os

import numpy as np
from mpi4py import MPI

import dtpack

WORLD = MPI.COMM_WORLD
# Those of src/comm/tuning.hpp, src/mpi/policy.hpp and MPI's own eager limits, in bytes.
THRESHOLDS = [64, 256, 512, 4 << 10, 32 << 10, 64 << 10, 256 << 10, 512 << 10, 4 << 20]
SHARES = np.array([12, 12, 12, 12, 10, 8, 6, 4, 1]) / 77
OF_EQUAL_WIDTH = {"int16": "float16", "int32": "float32", "float32": "int32", "float64": "int64"}
REFUSALS = ValueError, TypeError, BufferError


class Array:
    """`values` in a random layout, inside a larger array of which the rest must never change."""

    def __init__(self, framework, values, random):
        signs = [1, 1, -1] if framework.has_negative_strides else [1]
        is_dense = random.random() < 0.3
        steps = [1 if is_dense else int(random.integers(1, 3) * random.choice(signs)) for _ in "ab"]
        margin = 0 if is_dense else int(random.integers(0, 3))
        is_transposed = random.random() < 0.3
        rows, columns = values.T.shape if is_transposed else values.shape

        def select(parent):
            view = parent[1:-1, margin:][:: steps[0], :: steps[1]]
            if not is_transposed:
                return view
            return view.viewed(view.layout.T) if hasattr(view, "viewed") else view.T

        shape = rows * abs(steps[0]) + 2, columns * abs(steps[1]) + margin
        self.framework, self.parent_model = framework, np.full(shape, 77, values.dtype)
        self.model = select(self.parent_model)
        self.model[...] = values
        self.parent = framework.put(self.parent_model)
        self.view = select(self.parent)
        self.select = select

    def forgive_own_elements(self):
        """MPI may have written them before the message's length was known."""
        self.model[...] = self.select(self.framework.get(self.parent))

    def check(self):
        assert np.array_equal(self.framework.get(self.parent), self.parent_model)


class Case:
    def __init__(self, comm, framework, seed, has_wildcards):
        self.comm, self.framework, self.has_wildcards = comm, framework, has_wildcards
        self.random = np.random.default_rng(seed)
        self.own_random = np.random.default_rng([*seed, comm.rank])
        self.dtype = self.choose(list(OF_EQUAL_WIDTH))
        self.arrays = []

    def choose(self, items):
        return items[self.random.integers(len(items))]

    def mistake(self, kinds):
        return self.choose(kinds) if self.random.random() < 0.5 else None

    def shape(self, parts=1):
        """A threshold falls near either one part or all of them together."""
        columns = self.choose([1, 2, 3, 16, 256])
        size = self.random.choice(THRESHOLDS, p=SHARES) // self.choose([1, parts])
        rows = size // (columns * np.dtype(self.dtype).itemsize) + self.random.integers(-1, 2)
        return max(int(rows), 2), columns

    def values(self, shape):
        """Their sums are exact in any order."""
        return self.random.integers(1, 50, shape).astype(self.dtype)

    def array(self, values):
        self.arrays.append(Array(self.framework, values, self.own_random))
        return self.arrays[-1]

    def zeros(self, shape, dtype=None):
        return self.array(np.zeros(shape, dtype or self.dtype))

    def check(self):
        for array in self.arrays:
            array.check()


def is_refused(call):
    try:
        call()
    except REFUSALS:
        return True
    return False


def message(case):
    comm = case.comm
    sender, receiver = (int(rank) for rank in case.random.permutation(comm.size)[:2])
    call = case.choose(["recv", "irecv", "sendrecv", "group", "dropped", "list"])
    mistake = case.mistake(["short", "long", "split", "repeat"])
    partial = mistake == "split" or (mistake != "short" and case.random.random() < 0.3)
    rows, columns = case.shape()
    difference = int(case.choose([1, 1, rows // 2, rows]))
    is_short = mistake in ("short", "split") or (partial and mistake is None)
    sent_rows = rows + difference if mistake == "long" else rows - difference * is_short
    values = case.values((sent_rows, columns))
    if mistake == "split":
        values = np.ones((1, values.nbytes + 1), "uint8")
    route = case.choose(["automatic", "packed"])
    source = case.choose([sender, None if case.has_wildcards else sender])

    if comm.rank == sender:
        comm.send(case.array(values).view, receiver)
        if call == "dropped":
            comm.send(b"", receiver)
    if comm.rank != receiver:
        return mistake is not None

    y = case.zeros((rows, columns))
    options = {"partial": partial, "route": route}

    def receive():
        if call == "recv":
            comm.recv(y.view, source, **options)
        elif call == "irecv":
            comm.irecv(y.view, source, **options).wait(60)
        elif call == "sendrecv":
            comm.sendrecv(y.view[:0], dtpack.no_peer, y.view, source, **options)
        elif call == "group":
            comm.group([], [(y.view, sender)], **options)
        elif call == "list":
            comm.recv([y.view[:1], y.view[1:]], source, **options)
        else:
            comm.irecv(y.view, source, **options)
            comm.recv(bytearray(), sender)

    if mistake == "repeat":
        assert is_refused(lambda: comm.recv([y.view[: rows // 2 + 1], y.view[rows // 2 :]], sender))
        y.check()
    is_wrong = mistake in ("short", "long", "split")
    assert is_refused(receive) == is_wrong
    if not is_wrong:  # A receive that was refused has left the message for this one.
        y.model[:sent_rows] = values
    elif route != "packed" and (partial or call in ("irecv", "dropped")):
        y.forgive_own_elements()
    return mistake is not None


def collective(case):
    comm, rank, size = case.comm, case.comm.rank, case.comm.size
    in_place = ["broadcast", "all_reduce", "reduce"]
    name = case.choose(
        [*in_place, "reduce_scatter", "all_gather", "gather", "scatter", "all_to_all"]
    )
    has_op = "reduce" in name
    has_root = name in ("broadcast", "reduce", "gather", "scatter")
    kinds = ["size", "shape", "dtype", "call", "keyword", "no array"]
    mistake = case.mistake(kinds + ["op"] * has_op + ["root"] * has_root + ["overlap"] * has_op)
    culprit, root = (int(case.random.integers(size)) for _ in range(2))
    op, dim, is_async = case.choose(["sum", "max"]), case.choose([0, 1]), case.choose([False, True])
    shard = case.shape(size)
    if mistake == "shape" and shard[0] == shard[1]:
        mistake = "size"
    own_mistake = mistake if rank == culprit else None

    def whole(shape):
        return tuple(n * size if d == dim else n for d, n in enumerate(shape))

    def shapes(part):
        is_source_cut = name in ("reduce_scatter", "scatter", "all_to_all")
        is_out_cut = name in ("all_gather", "gather", "all_to_all")
        return whole(part) if is_source_cut else part, whole(part) if is_out_cut else part

    values = case.values((size, *shapes(shard)[0]))
    total = values.sum(0, case.dtype) if op == "sum" else values.max(0)
    if own_mistake in ("size", "shape", "dtype"):
        wrong = {"size": (shard[0] + 1, shard[1]), "shape": shard[::-1]}.get(own_mistake, shard)
        dtype = OF_EQUAL_WIDTH[case.dtype] if own_mistake == "dtype" else case.dtype
        x, y = (case.array(np.ones(shape, dtype)) for shape in shapes(wrong))
    else:
        x, y = case.array(values[rank]), case.zeros(shapes(shard)[1])

    arguments = {"tensor": x.view}
    if name == "all_to_all":
        arguments |= {"out": y.view, "split_dim": dim, "concat_dim": dim}
    elif name not in in_place:
        arguments |= {"out": y.view, "dim": dim}
    if has_op:
        arguments["op"] = "min" if own_mistake == "op" else op
    if has_root:
        key = "src" if name in ("broadcast", "scatter") else "dst"
        arguments[key] = (root + (own_mistake == "root")) % size
    if own_mistake == "keyword":
        arguments["group"] = None
    elif own_mistake == "no array":
        arguments["out" if name == "scatter" else "tensor"] = 3.0
    elif own_mistake == "overlap":
        arguments["out" if "out" in arguments else "tensor"] = [x.view, x.view]

    def call():
        if own_mistake == "call":
            request = comm.barrier(async_op=is_async)
        else:
            request = getattr(comm, name)(**arguments, async_op=is_async)
        if is_async:
            request.wait(60)

    assert is_refused(call) == (mistake is not None)
    if mistake is not None:
        return True
    if name == "broadcast":
        x.model[...] = values[root]
    elif name == "all_reduce" or (name == "reduce" and rank == root):
        x.model[...] = total
    elif name == "reduce_scatter":
        y.model[...] = np.split(total, size, dim)[rank]
    elif name == "all_gather" or (name == "gather" and rank == root):
        y.model[...] = np.concatenate(values, dim)
    elif name == "scatter":
        y.model[...] = np.split(values[root], size, dim)[rank]
    elif name == "all_to_all":
        y.model[...] = np.concatenate([np.split(each, size, dim)[rank] for each in values], dim)
    return False


def exchange(case):
    """A ring, whose two ends cut their stream of elements into regions in different places."""
    comm, rank, size = case.comm, case.comm.rank, case.comm.size
    kinds = ["short", "long", "dtype", "missing", "peer", "repeat", "in place", "op"]
    mistake, culprit = case.mistake(kinds), case.random.integers(size)
    own_mistake = mistake if rank == culprit else None
    op = "replace" if mistake == "repeat" else case.choose(["replace", "sum"])
    rows, columns = case.shape()
    values, old = case.values((2, size, rows + 1, columns))
    left, right = (rank - 1) % size, (rank + 1) % size
    x = case.array(values[rank])
    y = case.array(
        old[rank].astype(OF_EQUAL_WIDTH[case.dtype] if own_mistake == "dtype" else case.dtype)
    )

    def regions(view, peer):
        cuts = sorted({0, view.shape[0], *case.own_random.integers(0, view.shape[0], 3).tolist()})
        return [(view[a:b], peer) for a, b in itertools.pairwise(cuts)]

    sends = regions(x.view[:rows], right)
    receives = {
        "short": [(y.view[: rows - 1], left)],
        "long": [(y.view, left)],
        "missing": [],
        "peer": [(y.view[:rows], rank)],
        "repeat": [(y.view[: rows - 1], left), (y.view[:1], left)],
        "in place": [(x.view[1:], left)],
    }.get(own_mistake, regions(y.view[:rows], left))

    def run_twice():
        ring = dtpack.Exchange(comm, sends, receives, "summ" if own_mistake == "op" else op)
        for _ in range(2):
            ring.start()
            ring.wait(60)

    assert is_refused(run_twice) == (mistake is not None)
    if mistake is None:
        y.model[:rows] = (
            values[left, :rows] if op == "replace" else (old[rank] + 2 * values[left])[:rows]
        )
    return mistake is not None


def check_cases(run_case, comm, framework, count, has_wildcards=True):
    """DTPACK_TEST_SEED chooses other cases, and DTPACK_TEST_MISTAKES how many."""
    seed = int(os.environ.get("DTPACK_TEST_SEED", "0"))
    count = int(os.environ.get("DTPACK_TEST_MISTAKES", count))
    outcomes = collections.Counter()
    for number in range(count):
        case = Case(comm, framework, (seed, number), has_wildcards)
        try:
            outcomes[run_case(case)] += 1
            case.check()
        except Exception as error:
            raise AssertionError(f"{run_case.__name__} {number} of seed {seed}") from error
        WORLD.Barrier()  # A receive from any rank must not meet the next case's message.
    assert min(outcomes[True], outcomes[False]) >= count // 4, outcomes
