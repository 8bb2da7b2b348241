"""Copies a model's weights from one sharding to another, with one `Exchange` for all of them."""

import contextlib
import numbers
from datetime import timedelta
from typing import Any, NamedTuple

import torch
from torch._compile import _disable_dynamo

from .._core import Exchange, redistribute
from .._error import TimeoutError
from .._process_group import Group
from .._torch import increment_versions
from ._agreement import all_equal, all_gather_json, raise_on_all_ranks, raising_on_all_ranks
from ._comms import comm_of
from ._memory import with_values
from ._state_boxes import (
    Box,
    Entry,
    State,
    Statement,
    copy_of,
    read_entries,
    require_one_device_type,
    require_one_shape,
)

_CALL = "reshard"
_CONVERTED_IN_TRANSIT = {torch.float64, torch.float32, torch.float16, torch.bfloat16}

_Timeout = float | timedelta | None
_Items = dict[str, list[Any]]
_Boxes = dict[str, list[Box]]


class _Tensors(NamedTuple):
    """This rank's two sides, as they are at one moment."""

    held: list[Entry]
    wanted: list[Entry]

    def layouts(self) -> list[Any]:
        """All that a plan depends on. Of the addresses, that is only which are equal."""
        addresses: dict[int, int] = {}

        def layout(tensor: torch.Tensor) -> tuple[Any, ...]:
            number = addresses.setdefault(tensor.data_ptr(), len(addresses))
            flags = type(tensor), tensor.is_conj(), tensor.is_neg()
            return number, tensor.shape, tensor.stride(), tensor.dtype, tensor.device, flags

        return [
            [(e.key, e.global_shape, [(layout(t), origin) for t, origin in e.boxes]) for e in side]
            for side in self
        ]


class _Run(NamedTuple):
    """What the Exchange is given for one run, and what is left to do after it."""

    held: _Boxes
    wanted: _Boxes
    #: Each is a buffer that stands in `wanted` for a tensor of another dtype, and that tensor.
    casts: list[tuple[torch.Tensor, torch.Tensor]]
    #: The destinations, as the user gave them.
    written: list[torch.Tensor]


class _Schema(NamedTuple):
    """What all ranks' tensors have in common."""

    wanted_keys: set[str]
    held_dtypes: dict[str, torch.dtype]

    def run_on(self, tensors: _Tensors) -> _Run:
        result = _Run({}, {}, [], [entry.given for entry in tensors.wanted])
        for entry in tensors.held:
            boxes = [Box(with_values(t), origin) for t, origin in entry.boxes if t.numel() > 0]
            result.held.setdefault(entry.key, []).extend(boxes)
        for key, (tensor, origin) in self._distinct_boxes(tensors.wanted):
            dtype = self.held_dtypes[key]
            if dtype != tensor.dtype and not {dtype, tensor.dtype} <= _CONVERTED_IN_TRANSIT:
                if torch._debug_has_internal_overlap(tensor) == 1:  # The Exchange cannot see it.
                    raise ValueError(f"{_CALL}: destination[{key!r}] overlaps itself")
                result.casts.append((tensor.new_empty(tensor.shape, dtype=dtype), tensor))
                tensor = result.casts[-1][0]
            result.wanted.setdefault(key, []).append(Box(tensor, origin))
        return result

    def _distinct_boxes(self, wanted: list[Entry]) -> list[tuple[str, Box]]:
        """Tied weights are filled once, from the first of their keys that some rank holds."""
        keys: dict[tuple[Any, ...], tuple[str, Box]] = {}
        for entry in sorted(wanted, key=lambda entry: entry.key not in self.held_dtypes):
            is_held = entry.key in self.held_dtypes
            if not is_held and entry.is_here and 0 in (entry.global_shape or ()):
                raise self._missing(entry.key)
            for box in entry.boxes:
                tensor = box.tensor
                place = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, box.origin
                if place not in keys and not is_held:
                    raise self._missing(entry.key)
                keys.setdefault(place, (entry.key, box))
        return [(key, box) for key, box in keys.values() if box.tensor.numel() > 0]

    def _missing(self, key: str) -> ValueError:
        return ValueError(f"{_CALL}: the destination has {key!r}, but no rank's source holds it")


class ReshardPlan:
    """What `reshard` returns. It keeps the tensors, and looks up their memory anew for each run."""

    def __init__(self, source: State | None, destination: State | None, group: Group) -> None:
        self._comm = comm_of(group)
        self._running: _Run | None = None
        with raising_on_all_ranks(self._comm):
            self._source = copy_of(source, "source")
            self._destination = copy_of(destination, "destination")
        self._plan(self._source, self._destination)

    @_disable_dynamo
    def run(
        self,
        source: State | None = None,
        destination: State | None = None,
        *,
        timeout: _Timeout = None,
    ) -> None:
        """Copies the weights. It is collective.

        A side that is given takes the place of the planned one, for this run. `timeout` bounds the
        wait for the other ranks to call it, and then that for the data.
        """
        self.start(source, destination, timeout=timeout)
        self.wait(timeout)

    @_disable_dynamo
    def start(
        self,
        source: State | None = None,
        destination: State | None = None,
        *,
        timeout: _Timeout = None,
    ) -> None:
        """Begins a run, once all ranks have called it. Leave the tensors alone until `wait`."""
        try:
            _require_timeout(timeout)
            if self._running:
                raise ValueError(f"{_CALL}: the plan is running already; call wait")
            held = self._source if source is None else copy_of(source, "source")
            wanted = (
                self._destination if destination is None else copy_of(destination, "destination")
            )
        except Exception as error:
            raise_on_all_ranks(self._comm, error)
        run = self._planned_run(held, wanted)
        # An Exchange tells only its receivers of a refusal, and after it has written other data.
        try:
            ranks_agree = all_equal(self._comm, run is not None, timeout)
        except TimeoutError as error:
            text = f"{_CALL}: some rank has not started this run in time"
            raise TimeoutError(text, error.code) from error
        if run is None or not ranks_agree:
            run = self._plan(held, wanted)
        self._exchange.start(run.held, run.wanted)
        self._running = run

    @_disable_dynamo
    def wait(self, timeout: _Timeout = None) -> None:
        """Ends the run, if there is one. A TimeoutError leaves it in flight."""
        _require_timeout(timeout)
        if self._running is None:
            return
        run, self._running = self._running, None
        try:
            self._exchange.wait(timeout)
        except (TimeoutError, KeyboardInterrupt):
            self._running = run
            raise
        with torch.inference_mode():  # A server's weights may have been made in that mode.
            for buffer, tensor in run.casts:
                tensor.copy_(buffer)
                if buffer.is_cuda:  # `start` may have made it on another stream.
                    buffer.record_stream(torch.cuda.current_stream(buffer.device))
        # A DTensor counts its writes apart from its local tensor.
        increment_versions(run.written)

    def _planned_run(self, source: _Items, destination: _Items) -> _Run | None:
        """None if the tensors do not fit the plan. A new one then says what is wrong, if any."""
        with contextlib.suppress(Exception):
            tensors = _read(source, destination, self._schema.wanted_keys)
            if tensors.layouts() == self._layouts:
                return self._schema.run_on(tensors)
        return None

    def _plan(self, source: _Items, destination: _Items) -> _Run:
        """If it raises, it does so on all ranks, and leaves the earlier plan."""
        comm = self._comm
        wanted_keys = set().union(*all_gather_json(comm, list(destination)))
        with raising_on_all_ranks(comm):
            tensors = _read(source, destination, wanted_keys)
            layouts = tensors.layouts()
            own = [Statement.of(entry, comm.rank, "source") for entry in tensors.held]
            own += [Statement.of(entry, comm.rank, "destination") for entry in tensors.wanted]
        statements = [Statement(*one) for ranks in all_gather_json(comm, own) for one in ranks]
        require_one_shape(statements)
        require_one_device_type(statements)
        # The dtype of a tensor with elements comes last, and so counts.
        held_dtypes = {
            each.key: getattr(torch, each.dtype)
            for each in sorted(statements, key=lambda each: each.device_type is not None)
            if each.side == "source" and each.is_here
        }
        schema = _Schema(wanted_keys, held_dtypes)
        with raising_on_all_ranks(comm):
            run = schema.run_on(tensors)
            held, wanted = _without_owning(run.held), _without_owning(run.wanted)
        self._exchange: Exchange = redistribute(comm, held, wanted, convert=True)
        self._schema, self._layouts = schema, layouts
        return run


def _require_timeout(timeout: _Timeout) -> None:
    """A wait's own error for a bad one could not be told from an error that ends the run."""
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is not None and not (isinstance(seconds, numbers.Real) and float(seconds) >= 0):
        raise ValueError(f"{_CALL}: timeout must be 0 or more seconds, not {timeout!r}")


def _without_owning(boxes: _Boxes) -> _Boxes:
    """An Exchange keeps the memory that it is planned on, even once the user has replaced it.

    So it is planned on tensors that only point there. Every run gives it the real ones.
    """

    def alias(tensor: torch.Tensor) -> torch.Tensor:
        if type(tensor) is not torch.Tensor or tensor.is_conj() or tensor.is_neg():
            return tensor  # An alias would hide what the Exchange may have to refuse.
        memory = tensor.untyped_storage()
        pointer = torch._C._construct_storage_from_data_pointer(
            memory.data_ptr(), memory.device, memory.nbytes()
        )
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return tensor.new_empty(0).set_(pointer, *layout)

    return {key: [Box(alias(t), origin) for t, origin in each] for key, each in boxes.items()}


def _read(source: _Items, destination: _Items, wanted_keys: set[str]) -> _Tensors:
    needed = {key: items for key, items in source.items() if key in wanted_keys}
    return _Tensors(
        list(read_entries(needed, "source")), list(read_entries(destination, "destination"))
    )


@_disable_dynamo
def reshard(source: State | None, destination: State | None, group: Group = None) -> ReshardPlan:
    """Plans to fill each tensor of `destination` from those that the ranks' `source` has under
    its key. It is collective over `group`, and the plan's `run` makes the copy.

    A value is a DTensor, a plain tensor that is the whole, a (tensor, origin) box, or a list of
    those. The meshes may differ, dtypes are cast, and a rank may give None for either side.
    """
    return ReshardPlan(source, destination, group)
