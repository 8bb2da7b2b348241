"""Runs the manual's Python on each rank. A block sees the names of those before it on its page."""

from collections import defaultdict

from mpi4py import MPI
from pages import blocks

names_by_page = defaultdict(dict)
for block in blocks("python"):
    code = compile("\n" * block.line + block.text, block.page, "exec")
    exec(code, names_by_page[block.page])

assert names_by_page
print(f"rank {MPI.COMM_WORLD.rank} of {MPI.COMM_WORLD.size} passed")
