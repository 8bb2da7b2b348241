"""Random calls whose arguments all lie in one array, and are often wrong.

Each must do what NumPy does when it reads all of the source first, or raise and write nothing.
DTPACK_TEST_SEED draws other calls, and DTPACK_TEST_MISTAKES more of them.
"""

import collections
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from support.views import expand, permute

import dtpack

SEED = int(os.environ.get("DTPACK_TEST_SEED", 1))
# Rows from one element to 16 KiB, on both sides of a vector, of the 4 KiB up to which a call keeps
# the GIL, and of the size at which rows are moved one by one.
WIDTHS = [1, 2, 3, 8, 17, 64, 255, 257, 1023, 1025, 4096]
DTYPES = ["uint8", "int32", "float32", "float64"]
OPS = {"replace": None, "sum": np.add, "max": np.maximum}


@dataclass
class Part:
    """An argument, with the positions in the array of the elements that it names."""

    argument: Any
    places: np.ndarray
    #: What the places would be with each run-time index given once.
    distinct_places: np.ndarray
    is_indexed: bool = False
    flaw: str | None = None


class Case:
    def __init__(self, framework, random):
        self.framework, self.random = framework, random
        self.dtype = str(random.choice(DTYPES))
        self.shape = (int(random.choice([4, 12, 40])), int(random.choice(WIDTHS)))
        self.model = random.integers(0, 100, self.shape).astype(self.dtype)
        self.array = framework.put(self.model, self.dtype)
        self.places = np.arange(self.model.size).reshape(self.shape)

    def sometimes(self, chance):
        return self.random.random() < chance

    def slice_of(self, axis, length):
        room = self.shape[axis]
        step = int(self.random.choice([s for s in (1, 1, 2, 3) if (length - 1) * s < room]))
        first = int(self.random.integers(room - (length - 1) * step))
        last = first + (length - 1) * step
        if self.framework.has_negative_strides and self.sometimes(0.2):
            return slice(last, first - 1 if first else None, -step)
        return slice(first, last + 1, step)

    def sliced(self, rows, columns):
        key = self.slice_of(0, rows), self.slice_of(1, columns)
        view, places = self.array[key], self.places[key]
        if self.sometimes(0.2):
            view, places = permute(view, 1, 0), places.T
        return Part(view, places, places)

    def expanded(self, rows, columns):
        key = self.slice_of(0, 1), self.slice_of(1, columns)
        places = np.broadcast_to(self.places[key], (rows, columns))
        flaw = None if self.framework.name in ("torch", "cuda") else "read-only"
        return Part(expand(self.array[key], rows, columns), places, places, flaw=flaw)

    def indexed(self, rows, columns):
        key = slice(None), self.slice_of(1, columns)
        chosen = self.random.choice(self.shape[0], rows, replace=self.sometimes(0.3))
        places, distinct = self.places[key][chosen], self.places[key][np.unique(chosen)]
        flaw = None
        # A kernel cannot refuse, and reports a bad index later.
        if self.framework.name in ("numpy", "torch") and self.sometimes(0.1):
            chosen[self.random.integers(rows)] = self.random.choice([-1, self.shape[0]])
            flaw = "index"
        indices = self.framework.put(chosen.astype(self.random.choice(["int8", "int32", "int64"])))
        return Part(dtpack.indexed(self.array[key], indices), places, distinct, True, flaw)

    def typed(self, rows, columns):
        stride = int(self.random.choice([columns - 1, columns, -columns, self.shape[1]]))
        first = int(self.random.integers(self.model.size))
        places = first + stride * np.arange(rows)[:, None] + np.arange(columns)
        layout = dtpack.Type.vector(rows, columns, stride, self.dtype)
        view = dtpack.View(self.array, layout, offset_bytes=first * self.model.itemsize)
        is_inside = places.min() >= 0 and places.max() < self.model.size
        return Part(view, places, places, flaw=None if is_inside else "bounds")

    def part(self, rows, columns):
        kinds = [self.sliced, self.indexed, self.typed, self.expanded]
        return kinds[self.random.choice(4, p=[0.5, 0.3, 0.15, 0.05])](rows, columns)

    def any_shape(self):
        rows, width = self.shape
        columns = self.random.choice([1, max(width // 2, 1), width])
        return int(self.random.integers(1, rows // 2 + 1)), int(columns)

    def packed(self, size):
        """Most often a buffer of its own. Its part then has no places."""
        if size <= self.shape[1] and self.sometimes(0.4):
            first = int(self.random.integers(self.shape[1] - size + 1))
            key = int(self.random.integers(self.shape[0])), slice(first, first + size)
            return Part(self.array[key], self.places[key], self.places[key]), self.model[key].copy()
        flaw = self.random.choice([None, "size", "dtype"], p=[0.86, 0.07, 0.07])
        size += int(self.random.choice([-1, 1])) if flaw == "size" else 0
        values = self.random.integers(0, 100, size).astype(
            "int16" if flaw == "dtype" else self.dtype
        )
        nowhere = np.zeros(0, int)
        return Part(self.framework.put(values), nowhere, nowhere, flaw=flaw), values


def repeats(places):
    return np.unique(places).size < places.size


def joined(parts, field="places"):
    return np.concatenate([np.zeros(0, int), *(getattr(part, field).ravel() for part in parts)])


def reason_to_refuse(sources, destinations):
    for part in sources + destinations:
        if part.flaw and (part.flaw != "read-only" or any(part is d for d in destinations)):
            return part.flaw
    if any(repeats(part.distinct_places) for part in destinations):
        return "overlap"
    # What run-time indices select may meet anything, and the result is right all the same.
    written = joined([part for part in destinations if not part.is_indexed])
    read = joined([part for part in sources if not part.is_indexed])
    if repeats(written):
        return "overlap"
    if np.intersect1d(read, written).size:
        return "same" if np.array_equal(read, written) else "overlap"
    return None


def try_one_call(case):
    """Returns why it was refused, if it was."""
    framework, random = case.framework, case.random
    call = random.choice(["pack", "unpack", "copy", "accumulate"])
    op = random.choice(list(OPS)) if call in ("unpack", "accumulate") else "replace"
    buffer = None
    if call in ("pack", "unpack"):
        count = int(random.choice([1, 1, 2, 3, 9, 70] if case.shape[1] < 100 else [1, 2, 3]))
        shapes = [case.any_shape() if count < 9 else (1, 1) for _ in range(count)]
        parts = [case.part(*shape) for shape in shapes]
        argument = parts[0].argument if count == 1 else [part.argument for part in parts]
        buffer, held = case.packed(sum(map(math.prod, shapes)))
        sources, destinations = (parts, [buffer]) if call == "pack" else ([buffer], parts)
        arguments = (
            (argument, buffer.argument) if call == "pack" else (buffer.argument, argument, op)
        )
        reason = reason_to_refuse(sources, destinations)
    else:
        rows, columns = case.any_shape()
        is_longer = case.sometimes(0.07)
        sources, destinations = [case.part(rows, columns)], [case.part(rows + is_longer, columns)]
        arguments = sources[0].argument, destinations[0].argument, *[op] * (call == "accumulate")
        reason = "size" if is_longer else reason_to_refuse(sources, destinations)

    tensors = [case.array] if torch.is_tensor(case.array) else []
    versions = [tensor._version for tensor in tensors]
    expected = case.model.flatten()
    try:
        getattr(dtpack, call)(*arguments, threads=int(random.choice([1, 1, 3])))
    except (ValueError, TypeError, BufferError) as error:
        if reason is None:
            raise
        assert str(error)  # noqa: PT017
        assert [tensor._version for tensor in tensors] == versions
    else:
        assert reason in (None, "same")
        reason = None
        values = held if call == "unpack" else expected[joined(sources)]
        written = joined(destinations)
        if call == "pack":
            held = values
        if op != "replace":
            OPS[op].at(expected, written, values)
        elif written.size:
            expected[written] = values
            if framework.name not in ("numpy", "torch"):
                allow_any_winner(framework.get(case.array).ravel(), expected, written, values)
        assert all((t._version > v) == (written.size > 0) for t, v in zip(tensors, versions))  # noqa: B905
    np.testing.assert_array_equal(framework.get(case.array).ravel(), expected)
    if buffer is not None and not buffer.places.size:
        np.testing.assert_array_equal(framework.get(buffer.argument), held)
    return reason


def allow_any_winner(actual, expected, written, values):
    """Of the slices for an index that repeats, a GPU may keep any."""
    kept = written[actual[written] == values]
    expected[kept] = actual[kept]


def test_a_call_is_right_or_refused(framework, request):
    cases = int(
        os.environ.get("DTPACK_TEST_MISTAKES", 600 if request.config.option.quick else 2000)
    )
    outcomes = collections.Counter()
    for number in range(cases):
        try:
            outcomes[try_one_call(Case(framework, np.random.default_rng([SEED, number])))] += 1
        except Exception:
            pytest.fail(f"case {number} of DTPACK_TEST_SEED={SEED}")
    assert outcomes[None] > cases / 4
    assert outcomes["overlap"] > cases / 10
    assert min(outcomes[reason] for reason in ("size", "dtype", "bounds")) > cases / 100
