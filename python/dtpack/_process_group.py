"""What `Comm.from_torch` takes from a process group: its ranks, its store and its transport."""

import atexit
import contextlib
import hashlib
import os
import time
import weakref
from datetime import timedelta
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.distributed_c10d import _world

from . import _core, _libraries
from ._error import Error, TimeoutError

Group: TypeAlias = dist.ProcessGroup | DeviceMesh | tuple[DeviceMesh, int | str] | None


def resolve_group(group: Any) -> tuple[dist.ProcessGroup, tuple[int, ...] | None]:
    """The process group, and which of its ranks are meant, unless all are, in their order."""
    if isinstance(group, dist.ProcessGroup):
        return group, None
    world = dist.group.WORLD
    if world is None:
        raise ValueError("there is no process group; call torch.distributed.init_process_group")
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


class GlooTransport:
    """Messages on the CPU for a group's Comms, which the threads of its `GroupLinks` pass.

    They take the group's gloo, the one backend that is known to accept a message which is shorter
    than its receive. The ranks of a group without that have a gloo of their `own`.
    """

    _TAG = 0x64747061  # The group's own messages must leave this tag and the next alone.
    # gloo closes all of a group's connections when a wait times out, so dtpack keeps the time.
    _FOREVER = timedelta(days=3650)

    def __init__(self, group: dist.ProcessGroup, own: Any = None) -> None:
        # A strong reference would keep gloo's threads running past `destroy_process_group`.
        self.group, self._own = weakref.ref(group), own
        self._was_registered = group in _world.pg_map
        self.links = _core.GroupLinks(self, (own or group).rank())

    def send(self, peer: int, message: memoryview) -> None:
        self._transfer("send", peer, message)

    def receive(self, peer: int, buffer: memoryview) -> None:
        self._transfer("recv", peer, buffer)

    def _transfer(self, method: str, peer: int, memory: memoryview) -> None:
        if (group := self.group()) is None:
            raise RuntimeError("the group has been destroyed")
        tensor = torch.frombuffer(memory, dtype=torch.uint8)
        getattr(self._own or group, method)([tensor], peer, self._TAG).wait(self._FOREVER)

    def has_ended(self) -> bool:
        """A thread that is still in a receive keeps even a destroyed group alive."""
        group = self.group()
        return group is None or (self._was_registered and group not in _world.pg_map)

    def close(self) -> None:
        self.links.close()

    def interrupt(self) -> None:
        """Lets a receive time out, which is the only way to end gloo's other waits."""
        if gloo := self._own or self.group():
            with contextlib.suppress(RuntimeError):
                gloo.recv_anysource([torch.empty(1)], self._TAG + 1).wait(timedelta(milliseconds=1))


# By the group's `id`, and the members of its own gloo.
_transports: dict[tuple[int, tuple[int, ...] | None], GlooTransport] = {}
_process = os.getpid()


@atexit.register
def _end_transfers() -> None:
    """A thread that came back from gloo after Python has ended would abort the process."""
    if os.getpid() != _process:  # A forked child has its parent's work, but none of its threads.
        return
    _core.finish_work_of_groups()
    for transport in _transports.values():
        transport.close()


class GroupRanks:
    """The ranks of a Comm that is being made. They meet in the group's store, as a bootstrap.

    Every backend has a store, and it lets some of a group's ranks meet without the others.
    """

    def __init__(self, given: Any) -> None:
        self._group, members = resolve_group(given)
        self.members = members or tuple(range(self._group.size()))
        self.rank, self.size = self.members.index(self._group.rank()), len(self.members)

        backends: dict[str, Any] = {
            device.type: self._group._get_backend(device) for device in self._group._device_types
        }
        self._backend_names = {kind: one.name() for kind, one in backends.items()}
        timeouts = [one.options._timeout for one in backends.values() if hasattr(one, "options")]
        self.timeout = max(timeouts, default=dist.default_pg_timeout).total_seconds()

        # A store outlives `destroy_process_group` and torchrun's restarts. Each rank counts its
        # attempts there, and one that has missed an attempt learns that the others have left it.
        self._store: Any = self._group.get_group_store()
        subject = self.members, os.environ.get("TORCHELASTIC_RESTART_COUNT")
        name = "dtpack/" + hashlib.sha256(repr(subject).encode()).hexdigest()[:16]
        while True:
            self._name = f"{name}/{self._store.add(f'{name}/attempts of {self.rank}', 1)}"
            if not self._store.check([f"{self._name}/left"]):
                break
        self._round = 0

    def all_gather(self, own: bytes) -> list[bytes]:
        try:
            return self._gather_in_store(own)
        except (TimeoutError, KeyboardInterrupt):
            self._store.set(f"{self._name}/left", "")
            raise

    def _gather_in_store(self, own: bytes) -> list[bytes]:
        """One key takes all the records, so that a rank's requests do not grow with the ranks."""
        self._round += 1
        key, length = f"{self._name}/{self._round}", 4 + len(own)
        self._store.append(key, self.rank.to_bytes(4, "big") + own)
        start = time.monotonic()
        while True:
            joined = self._store.get(key)
            records = sorted(joined[at : at + length] for at in range(0, len(joined), length))
            if len(records) >= self.size:
                return [record[4:] for record in records]
            if (waited := time.monotonic() - start) > self.timeout:
                present = {int.from_bytes(record[:4], "big") for record in records}
                raise TimeoutError(
                    f"Comm.from_torch: ranks {sorted(set(range(self.size)) - present)} have not "
                    f"made this call within the process group's timeout of {self.timeout:g} s",
                    "timeout",
                )
            time.sleep(min(0.0002 + waited / 10, 0.2))

    def connect(self) -> tuple[_core.GroupLinks, tuple[int, ...]]:
        """The links to the other ranks, and each member's rank in them."""
        for ended in [key for key, one in _transports.items() if one.has_ended()]:
            _transports.pop(ended).close()
        has_gloo = self._backend_names.get("cpu") == "gloo"
        key = id(self._group), None if has_gloo else self.members
        if key not in _transports:
            store, timeout = PrefixStore(self._name, self._store), timedelta(0, self.timeout)
            own = None if has_gloo else dist.ProcessGroupGloo(store, self.rank, self.size, timeout)
            _transports[key] = GlooTransport(self._group, own)
        return _transports[key].links, self.members if has_gloo else tuple(range(self.size))

    def choose_gpu(self, nccl: bool | None) -> int | None:
        """This rank's GPU, if CUDA tensors are to go over NCCL."""
        if not (self._backend_names.get("cuda") == "nccl" if nccl is None else nccl):
            return None
        _libraries.nccl()
        if _core.device_count() == 0:
            raise Error("Comm.from_torch: NCCL needs a GPU, and dtpack finds none", "cuda")
        if (bound := self._group.bound_device_id) is not None:
            return int(bound.index)
        return torch.cuda.current_device() if torch.cuda.is_available() else -1

    def compare_gpus(self, gpu: int | None) -> None:
        """NCCL would wait for a rank that does not come, and is curt about a GPU that two share."""
        uuid = "" if gpu is None or gpu < 0 else str(torch.cuda.get_device_properties(gpu).uuid)
        records = self.all_gather(f"{gpu is not None:d}{uuid:64}".encode())
        owners: dict[bytes, int] = {}
        for rank, record in enumerate(records):
            if record[0] != records[0][0]:
                raise ValueError(f"Comm.from_torch: ranks 0 and {rank} differ in the option nccl")
            if record[1:].strip() and owners.setdefault(record, rank) != rank:
                raise ValueError(
                    f"Comm.from_torch: ranks {owners[record]} and {rank} are on the same GPU, "
                    "which NCCL refuses; call torch.cuda.set_device first, or give nccl=False"
                )
