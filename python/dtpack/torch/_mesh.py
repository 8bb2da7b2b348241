"""What `redistribute` needs of a DeviceMesh, which is slow to ask."""

import weakref
from itertools import product
from typing import NamedTuple

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .._core import Comm
from .._process_group import resolve_group
from ._comms import comm_of
from ._placements import Sizes


class MeshGroup(NamedTuple):
    comm: Comm
    #: Of each of its ranks. A process group need not order those as its mesh does.
    coordinates: tuple[Sizes, ...]


class Mesh:
    def __init__(self, mesh: DeviceMesh) -> None:
        self._mesh = weakref.ref(mesh)
        # By the default group, since a mesh may outlive it: DTensor's caches give the results of
        # operations an equal mesh of earlier times.
        self._groups: weakref.WeakKeyDictionary[dist.ProcessGroup, dict[int | None, MeshGroup]]
        self._groups = weakref.WeakKeyDictionary()
        self.shape: Sizes = tuple(mesh.shape)
        coordinate = mesh.get_coordinate()
        self.is_member = coordinate is not None
        self.coordinate: Sizes = tuple(coordinate or ())

    def group(self, mesh_dim: int | None) -> MeshGroup:
        """The ranks along one dimension, or else all. It is collective the first time."""
        if len(self.shape) == 1:
            mesh_dim = 0
        groups = self._groups.setdefault(resolve_group(None)[0], {})
        if mesh_dim not in groups:
            groups[mesh_dim] = self._connect(mesh_dim)
        return groups[mesh_dim]

    def _connect(self, mesh_dim: int | None) -> MeshGroup:
        mesh = self._mesh()
        assert mesh is not None
        everyone = tuple(product(*map(range, self.shape)))
        if mesh_dim is None:
            return MeshGroup(comm_of(mesh), everyone)
        of_rank = dict(zip(mesh.mesh.flatten().tolist(), everyone, strict=True))
        ranks = dist.get_process_group_ranks(mesh.get_group(mesh_dim))
        return MeshGroup(comm_of((mesh, mesh_dim)), tuple(of_rank[rank] for rank in ranks))


# By identity, since equal meshes may have different process groups.
_meshes: dict[int, Mesh] = {}


def mesh_of(mesh: DeviceMesh) -> Mesh:
    if id(mesh) not in _meshes:
        _meshes[id(mesh)] = Mesh(mesh)
        weakref.finalize(mesh, _meshes.pop, id(mesh))
    return _meshes[id(mesh)]
