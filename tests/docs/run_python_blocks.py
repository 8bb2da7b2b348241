"""Runs the manual's Python on each rank. A block sees the names of those before it on its page.

Given a page, it runs that page's blocks for torchrun. Otherwise it runs all that are for mpiexec.
"""

import sys
from collections import defaultdict

from pages import blocks

names_by_page = defaultdict(dict)
for block in blocks("python"):
    if [block.page.name] == sys.argv[1:] if block.is_for_torchrun() else not sys.argv[1:]:
        code = compile("\n" * block.line + block.text, block.page, "exec")
        exec(code, names_by_page[block.page])

assert names_by_page
if not sys.argv[1:]:
    from mpi4py import MPI

    print(f"rank {MPI.COMM_WORLD.rank} of {MPI.COMM_WORLD.size} passed")
