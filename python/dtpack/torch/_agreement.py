"""Lets ranks compare what Python code has made of their arguments, so that all raise or none."""

import json
from array import array
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from .._core import Comm


def _all_gather_json(comm: Comm, own: Any) -> list[Any]:
    text = json.dumps(own).encode()
    lengths = array("q", [0] * comm.size)
    comm.all_gather(array("q", [len(text)]), lengths)
    texts = bytearray(sum(lengths))
    comm.all_gather(text, texts, sizes=list(lengths))
    return [json.loads(texts[a:b]) for a, b in pairwise(accumulate(lengths, initial=0))]


def gather_or_raise(comm: Comm, call: str, describe: Callable[[], Any]) -> list[Any]:
    """Each rank's result of `describe`, as JSON carries it.

    If that raises on any rank, the others raise a ValueError with its text, as `Comm`'s calls do.
    """
    try:
        own = describe()
    except Exception as error:
        _all_gather_json(comm, {"error": str(error).removeprefix(f"{call}: ")})
        raise
    records = _all_gather_json(comm, {"result": own})
    for rank, record in enumerate(records):
        if "error" in record:
            raise ValueError(f"{call}: rank {rank} refused its arguments: {record['error']}")
    return [record["result"] for record in records]


def all_equal(comm: Comm, number: int) -> bool:
    """Whether all ranks give this number. It is the quick test before `gather_or_raise`."""
    extremes = array("q", (number, -number))
    comm.all_reduce(extremes, "max")
    return extremes[0] == -extremes[1]
