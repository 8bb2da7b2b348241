"""Packs, sends and reduces any view of a NumPy, PyTorch, CuPy or JAX array, without a copy.

    buf = dtpack.pack(x.T)
    dtpack.unpack(buf, y[:, ::2], op="sum")
    dtpack.Comm(MPI.COMM_WORLD).all_reduce(b[:, 1])  # or Comm.from_torch(), under torchrun

`features` says which of "cuda", "mpi" and "nccl" this build has.
"""

import importlib as _importlib
import typing as _typing

from ._basic_types import *  # noqa: F403
from ._core import (
    Comm as Comm,
    Dispatch as Dispatch,
    Exchange as Exchange,
    Explanation as Explanation,
    Match as Match,
    Request as Request,
    Signature as Signature,
    Status as Status,
    Type as Type,
    Typemap as Typemap,
    __version__ as __version__,
    accumulate as accumulate,
    any_source as any_source,
    any_tag as any_tag,
    copy as copy,
    device_count as device_count,
    explain as explain,
    features as features,
    halo as halo,
    no_peer as no_peer,
    pack as pack,
    prepare as prepare,
    read_all as read_all,
    redistribute as redistribute,
    release_cached_memory as release_cached_memory,
    synchronize as synchronize,
    unpack as unpack,
    write_all as write_all,
)
from ._error import Error as Error, TimeoutError as TimeoutError
from ._views import Indexed as Indexed, View as View, indexed as indexed

if not _typing.TYPE_CHECKING:  # A checker would take every misspelt name for one of these.

    def __getattr__(name: str) -> object:
        """`dtpack.torch` loads at its first use, since it imports PyTorch."""
        if name != "torch":
            raise AttributeError(f"module 'dtpack' has no attribute {name!r}")
        return _importlib.import_module("dtpack.torch")
