"""Collectives and resharding for PyTorch, on any view and over its process groups."""

from ._collectives import (
    all_gather as all_gather,
    all_reduce as all_reduce,
    all_to_all as all_to_all,
    reduce_scatter as reduce_scatter,
)
from ._dispatch import combine as combine, dispatch as dispatch
from ._redistribute import redistribute as redistribute
from ._reshard import ReshardPlan as ReshardPlan, reshard as reshard
