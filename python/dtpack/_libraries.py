"""The modules for MPI and NCCL, which load at their first use and never bring a second library."""

import ctypes
import functools
import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

from . import _core
from ._core import Type
from ._error import Error


def _require(feature: str) -> None:
    if feature not in _core.features:
        raise Error(
            f"dtpack was built without {feature.upper()}; install that, and then dtpack", feature
        )


def _mpi4py() -> Any:
    return importlib.import_module("mpi4py.MPI")


@functools.cache
def _mpi() -> Any:
    _require("mpi")
    mpi4py = _mpi4py()
    running = " ".join(re.split(r"[,\n\0]", mpi4py.Get_library_version())[0].split())
    mismatch = Error(
        f"dtpack was built with {_core.mpi_library}, but mpi4py runs on {running}; "
        "build both with the same MPI",
        "mpi",
    )
    # Open MPI's versions share their handles but not their faults, which dtpack steers around.
    is_open_mpi = "Open MPI" in running or "Open MPI" in _core.mpi_library
    if is_open_mpi and not running.startswith(f"{_core.mpi_library}."):
        raise mismatch
    # Lets the module find its MPI symbols in the library that mpi4py has loaded.
    ctypes.CDLL(mpi4py.__file__, os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    try:
        module = importlib.import_module("dtpack._mpi")
    except ImportError as error:
        raise mismatch from error
    if module.world != mpi4py.COMM_WORLD.handle:
        raise mismatch
    return module


def _load_pips_nccl() -> None:
    """The loader does not know pip's folder. And PyTorch, imported later, needs that very NCCL."""
    name = "libnccl.so.2"
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        candidates = (Path(folder, "nvidia", "nccl", "lib", name) for folder in sys.path)
        if library := next(filter(Path.exists, candidates), None):
            ctypes.CDLL(str(library))


def nccl() -> Any:
    _require("nccl")
    try:
        _load_pips_nccl()
        return importlib.import_module("dtpack._nccl")
    except (ImportError, OSError) as error:
        raise Error(f"NCCL could not be loaded: {error}", "nccl") from error


def is_of_mpi4py(candidate: Any, class_name: str) -> bool:
    # It goes by the name because importing mpi4py would start MPI.
    names = {(base.__module__, base.__name__) for base in type(candidate).__mro__}
    return ("mpi4py.MPI", class_name) in names


def _handle_of(mpi_object: Any, class_name: str) -> int:
    if not is_of_mpi4py(mpi_object, class_name):
        raise TypeError(f"expected an mpi4py.MPI.{class_name}, not {mpi_object!r}")
    if not hasattr(mpi_object, "handle"):
        raise Error("dtpack needs mpi4py 4 or later", "mpi")
    if not mpi_object:
        raise ValueError(f"the mpi4py.MPI.{class_name} is null, or has been freed")
    return int(mpi_object.handle)


def mpi_comm(communicator: Any, options: Any) -> Any:
    if type(communicator).__module__.startswith("torch."):
        raise TypeError("for a process group or a DeviceMesh, use dtpack.Comm.from_torch(group)")
    handle = _handle_of(communicator, "Comm")
    return _mpi().comm(handle, options)


def at_mpi_finalize(function: Any) -> bool:
    return bool(_mpi().at_finalize(function))


def file_functions() -> Any:
    """None if no Comm is over MPI yet. Loading the module to find that out would start MPI."""
    return getattr(sys.modules.get("dtpack._mpi"), "file_functions", None)


def path_or_handle(call: str, file: Any) -> bytes | int:
    if isinstance(file, str | bytes | os.PathLike):
        return os.fsencode(file)
    if is_of_mpi4py(file, "File"):
        return _handle_of(file, "File")
    raise TypeError(f"{call}: file must be a path or an mpi4py.MPI.File, not {type(file).__name__}")


def from_mpi(datatype: Any) -> Any:
    handle = _handle_of(datatype, "Datatype")
    return _mpi().from_mpi(handle)


def to_mpi(type_: Type) -> Any:
    handle = _mpi().to_mpi(type_)
    return _mpi4py().Datatype.fromhandle(handle)
