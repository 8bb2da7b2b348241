"""What `redistribute` needs of a DeviceMesh, which is slow to ask."""

import weakref
from itertools import product
from typing import NamedTuple

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from .._core import Comm
from ._comms import comm_of
from ._placements import Sizes


class MeshGroup(NamedTuple):
    comm: Comm
    #: Of each of its ranks. A process group need not order those as its mesh does.
    coordinates: tuple[Sizes, ...]


class Mesh:
    def __init__(self, mesh: DeviceMesh) -> None:
        self._mesh = weakref.ref(mesh)
        self._groups: dict[int | None, MeshGroup] = {}
        self.shape: Sizes = tuple(mesh.shape)
        coordinate = mesh.get_coordinate()
        self.is_member = coordinate is not None
        self.coordinate: Sizes = tuple(coordinate or ())

    def group(self, mesh_dim: int | None) -> MeshGroup:
        """The ranks along one dimension, or else all. It is collective the first time."""
        if len(self.shape) == 1:
            mesh_dim = 0
        if mesh_dim not in self._groups:
            mesh = self._mesh()
            assert mesh is not None
            everyone = tuple(product(*map(range, self.shape)))
            if mesh_dim is None:
                self._groups[None] = MeshGroup(comm_of(mesh), everyone)
            else:
                of_rank = dict(zip(mesh.mesh.flatten().tolist(), everyone, strict=True))
                ranks = dist.get_process_group_ranks(mesh.get_group(mesh_dim))
                coordinates = tuple(of_rank[rank] for rank in ranks)
                self._groups[mesh_dim] = MeshGroup(comm_of((mesh, mesh_dim)), coordinates)
        return self._groups[mesh_dim]


# By identity, since equal meshes may have different process groups.
_meshes: dict[int, Mesh] = {}


def mesh_of(mesh: DeviceMesh) -> Mesh:
    if id(mesh) not in _meshes:
        _meshes[id(mesh)] = Mesh(mesh)
        weakref.finalize(mesh, _meshes.pop, id(mesh))
    return _meshes[id(mesh)]
