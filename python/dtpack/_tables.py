"""Plain lists of numbers, or of lists of them, as buffers. The extension imports this on demand."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from ._views import _int64, _is_boolean


def integers(name: str, table: Sequence[Any]) -> Any:
    def integer(value: Any) -> int:
        if _is_boolean(value):
            raise TypeError(f"{name} holds booleans, not integers")
        return _int64(f"{name}: an entry", value)

    return _buffer_of(name, table, ctypes.c_int64, integer)


def floats(name: str, table: Sequence[Any]) -> Any:
    def number(value: Any) -> float:
        if not hasattr(value, "__float__"):
            raise TypeError(f"{name}: an entry must be a number, not {type(value).__name__}")
        return float(value)

    return _buffer_of(name, table, ctypes.c_double, number)


def _buffer_of(name: str, table: Sequence[Any], element: Any, convert: Callable[[Any], Any]) -> Any:
    """Unlike a memoryview, an array of ctypes may have two dimensions and yet be empty."""
    if not table or not isinstance(table[0], list | tuple):
        return (element * len(table))(*map(convert, table))
    length = len(table[0])
    for position, row in enumerate(table):
        if not isinstance(row, list | tuple) or len(row) != length:
            raise ValueError(
                f"{name}[{position}] is {row!r}, but the first row has {length} entries"
            )
    return (element * length * len(table))(*(tuple(map(convert, row)) for row in table))
