"""The Comm that each process group's calls share. The first call on a group makes it."""

import weakref

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .._core import Comm
from .._process_group import Group, resolve_group

# An entry ends with its group, to which a Comm has only a weak reference.
_comms: weakref.WeakKeyDictionary[dist.ProcessGroup, dict[tuple[int, ...] | None, Comm]]
_comms = weakref.WeakKeyDictionary()


def comm_of(group: Group | DeviceMesh) -> Comm:
    """It takes what `Comm.from_torch` does, and is collective the first time."""
    process_group, members = resolve_group(group)
    known = _comms.setdefault(process_group, {})
    if members not in known:
        known[members] = Comm.from_torch(group)
    return known[members]
