"""Moves particles through a periodic box that is cut into slabs, and hands each to its new owner.

Run it with: mpiexec -n 2 python particle_migration.py
"""

import numpy as np
from mpi4py import MPI

import dtpack

comm = dtpack.Comm(MPI.COMM_WORLD)

total, steps, cells_per_rank = 1000, 10, 4
cells = cells_per_rank * comm.size
record = np.dtype([("id", "i8"), ("position", "f8", 3), ("velocity", "f8", 3)])

random = np.random.default_rng(0)
everyone = np.zeros(total, record)
everyone["id"] = range(total)
everyone["position"] = random.random((total, 3))
everyone["velocity"] = random.normal(0, 0.1, (total, 3))
all_energies = random.integers(1, 3 * steps, total).astype("f4")


def advance(particles: np.ndarray, energies: np.ndarray) -> None:
    particles["position"] = (particles["position"] + particles["velocity"]) % 1
    energies -= 1


def cell_of(particles: np.ndarray) -> np.ndarray:
    return (particles["position"][:, 0] * cells).astype(int) % cells


particles = everyone[comm.rank :: comm.size].copy()
energies = all_energies[comm.rank :: comm.size].copy()
for _ in range(steps):
    advance(particles, energies)
    # A particle without energy goes nowhere. The others arrive sorted by cell.
    bins = np.where(energies > 0, cell_of(particles), -1)
    migration = dtpack.Dispatch(comm, bins, bins_per_rank=cells_per_rank)
    particles, energies = migration.forward([particles, energies])

# One process that follows all the particles must find the same ones in this rank's cells.
for _ in range(steps):
    advance(everyone, all_energies)
own_cells = range(comm.rank * cells_per_rank, (comm.rank + 1) * cells_per_rank)
for cell, found in zip(
    own_cells, np.split(particles, np.cumsum(migration.counts)[:-1]), strict=True
):
    expected = everyone[(cell_of(everyone) == cell) & (all_energies > 0)]
    assert np.array_equal(found[found["id"].argsort()], expected)
assert np.array_equal(energies, all_energies[particles["id"]])
print(f"rank {comm.rank}: its cells hold {migration.counts} particles")
