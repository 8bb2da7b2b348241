import runpy
from pathlib import Path

import pytest
from support.torchrun import torchrun

DOCS = Path(__file__).parents[2] / "docs"
BLOCKS = runpy.run_path(DOCS / "pages.py")["blocks"]("python")


@pytest.mark.parametrize("page", sorted({b.page.name for b in BLOCKS if b.is_for_torchrun()}))
def test_a_pages_python_runs_under_torchrun(page):
    job = torchrun(2, DOCS / "run_python_blocks.py", page)
    assert job.returncode == 0, job.stdout
