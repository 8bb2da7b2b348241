"""What `Comm.from_torch` takes from a process group: its ranks, its store and its transport."""

import hashlib
import time
from typing import Any, TypeAlias

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

Group: TypeAlias = dist.ProcessGroup | DeviceMesh | tuple[DeviceMesh, int | str] | None


def resolve_group(group: Any) -> tuple[dist.ProcessGroup, tuple[int, ...] | None]:
    """The process group, and which of its ranks are meant, unless all are, in their order."""
    if isinstance(group, dist.ProcessGroup):
        return group, None
    if not dist.is_initialized():
        raise ValueError("there is no process group; call torch.distributed.init_process_group")
    world = dist.group.WORLD
    assert world is not None
    if group is None:
        return world, None
    is_dimension = isinstance(group, tuple) and len(group) == 2
    mesh, dimension = group if is_dimension else (group, None)
    if isinstance(mesh, DeviceMesh):
        if mesh.get_coordinate() is None:
            raise ValueError(f"rank {world.rank()} is not in {mesh}")
        if is_dimension or mesh.ndim == 1:
            return mesh.get_group(dimension), None
        members = tuple(mesh.mesh.flatten().tolist())
        return world, None if members == tuple(range(world.size())) else members
    if isinstance(group, int) and group == dist.GroupMember.NON_GROUP_MEMBER:
        raise ValueError(f"rank {world.rank()} is not in the group")
    raise TypeError(
        f"group must be a ProcessGroup, a DeviceMesh, (mesh, dimension) or None, not {group!r}"
    )


class StoreBootstrap:
    def __init__(self, given: Any) -> None:
        group, members = resolve_group(given)
        self.members = members or tuple(range(group.size()))
        self.rank, self.size = self.members.index(group.rank()), len(self.members)
        self._store = group.get_group_store()
        name = "dtpack/" + hashlib.sha256(repr(self.members).encode()).hexdigest()[:16]
        self._name = f"{name}/{self._store.add(f'{name}/made by/{self.rank}', 1)}"
        self._round = 0

    def all_gather(self, own: bytes) -> list[bytes]:
        self._round += 1
        key, length = f"{self._name}/{self._round}", 4 + len(own)
        self._store.append(key, self.rank.to_bytes(4, "big") + own)
        while len(records := self._store.get(key)) < self.size * length:
            time.sleep(0.001)
        return [
            r[4:] for r in sorted(records[i : i + length] for i in range(0, len(records), length))
        ]
