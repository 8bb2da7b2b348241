"""Lets ranks compare what Python code has made of their arguments, so that all raise or none."""

import json
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import accumulate, pairwise
from typing import Any, NoReturn

import torch

from .._core import Comm


class _RaisingSizes:
    """A Comm tells the other ranks of whatever is raised while it reads a call's arguments."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def tolist(self) -> NoReturn:
        raise self.error


def raise_on_all_ranks(
    comm: Comm, error: Exception, device: torch.device | str | None = "cpu"
) -> NoReturn:
    """Takes this rank's place in the others' next collective, which raises a ValueError.

    Their arrays are on that kind of `device`, or None if this rank cannot tell. Over NCCL only this
    rank raises, and it waits for no other.
    """
    nothing: Any = [] if device is None else torch.empty(0, device=device)
    sizes: Any = _RaisingSizes(error)
    comm.all_to_all(nothing, nothing, input_split_sizes=sizes)
    raise AssertionError("the call was not refused")


@contextmanager
def raising_on_all_ranks(comm: Comm) -> Iterator[None]:
    """No rank goes on from the block unless all do."""
    try:
        yield
    except Exception as error:
        raise_on_all_ranks(comm, error)
    all_equal(comm, 0)


def all_equal(comm: Comm, number: int, timeout: float | timedelta | None = None) -> bool:
    extremes = array("q", (number, -number))
    if timeout is None:
        comm.all_reduce(extremes, "max")
    else:
        comm.all_reduce(extremes, "max", async_op=True).wait(timeout)
    return extremes[0] == -extremes[1]


def all_gather_json(comm: Comm, own: Any) -> list[Any]:
    text = json.dumps(own).encode()
    lengths = array("q", [0] * comm.size)
    comm.all_gather(array("q", [len(text)]), lengths)
    texts = bytearray(sum(lengths))
    comm.all_gather(text, texts, sizes=list(lengths))
    return [json.loads(texts[a:b]) for a, b in pairwise(accumulate(lengths, initial=0))]
