"""Parts of an array that slicing cannot name. They hold the array, and copy nothing."""

import array
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._core import Type

_RANGE_CHUNK = 2**16


@dataclass(frozen=True, slots=True, eq=False)
class Indexed:
    """What `indexed` returns."""

    x: Any
    indices: Any
    dim: int
    count: Any
    status: Any
    skip: int | None = None
    unique: bool = False


def indexed(
    x: Any,
    indices: Any,
    dim: int = 0,
    *,
    count: Any = None,
    status: Any = None,
    skip: int | None = None,
    unique: bool = False,
) -> Indexed:
    """The slices of `x` along `dim` that `indices` name: `x[indices]` as a view, not a copy.

    `indices` is an array of any integer type on the device of `x`, which each call reads anew.
    On the CPU it may be a list or a range, which is copied now. `count` is an array of one int32 or
    int64 beside it: how many of the indices are in use. `status` is one of an int32, where a GPU
    stores 1 when it meets an index that is out of range.

    `skip` is the index that marks a padding slot, such as -1: it reads as zeros and is never
    written. `unique` promises that no index repeats.
    """
    if isinstance(skip, bool):
        raise TypeError("indexed: skip is the index that marks padding, such as -1, not a flag")
    padding = None if skip is None else _int64("skip", skip)
    dim = _int64("dim", dim)
    if isinstance(indices, range):
        indices = _range_array(indices, _length_of(x, dim) if count is None else None)
    elif isinstance(indices, list | tuple):
        indices = _index_array(indices)
    return Indexed(x, indices, dim, count, status, padding, bool(unique))


def _length_of(x: Any, dim: int) -> int | None:
    if isinstance(x, View):
        return x.count
    try:
        return int((x.shape if hasattr(x, "shape") else memoryview(x).shape or ())[dim])
    except (IndexError, TypeError):  # The call that uses it says what is wrong.
        return None


def _range_array(indices: range, length: int | None) -> "array.array[int]":
    """A range may be far too long to write out, so this fails before it begins to."""
    # No index repeats, and only one can be padding.
    if length is not None and indices[length + 1 :]:
        raise ValueError(f"indexed: {indices} reaches outside a dimension of length {length}")
    if indices:
        _int64("an index", indices[0])
        _int64("an index", indices[-1])
    numbers = array.array("q", [0]) * len(indices)
    for start in range(0, len(indices), _RANGE_CHUNK):
        chunk = slice(start, start + _RANGE_CHUNK)
        numbers[chunk] = array.array("q", indices[chunk])
    return numbers


def _index_array(indices: Sequence[int]) -> "array.array[int]":
    if any(_is_boolean(index) for index in indices):
        raise TypeError("indexed: indices holds booleans; give the positions of a mask instead")
    if any(getattr(index, "ndim", 0) > 0 for index in indices):
        raise TypeError(
            "indexed: indices is a sequence of arrays, as from nonzero; give one dimension's array"
        )
    return array.array("q", (_int64("an index", index) for index in indices))


def _is_boolean(value: object) -> bool:
    return isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool")


def _int64(name: str, value: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not -(2**63) <= number < 2**63:
        raise OverflowError(f"{name} is {value}, which does not fit in 64 bits with a sign")
    return number


class View:
    """`count` repetitions of a Type in a contiguous array, from `offset_bytes` on, as in MPI."""

    __slots__ = ("buffer", "count", "offset_bytes", "type")

    def __init__(self, buffer: Any, type: Any, count: int = 1, *, offset_bytes: int = 0) -> None:
        self.buffer = buffer
        self.type = Type(type)
        self.count = _int64("count", count)
        self.offset_bytes = _int64("offset_bytes", offset_bytes)

    def __repr__(self) -> str:
        return f"View(..., {self.type!r}, {self.count}, offset_bytes={self.offset_bytes})"
