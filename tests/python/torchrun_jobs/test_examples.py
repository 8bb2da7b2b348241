"""Runs each of examples/pytorch by the torchrun command in its docstring."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from support.torchrun import torchrun

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    "example", sorted(ROOT.glob("examples/pytorch/*.py")), ids=lambda path: path.stem
)
def test_an_example_checks_its_own_result(example):
    docstring = ast.get_docstring(ast.parse(example.read_text()))
    script = re.escape(example.name)
    command = re.search(rf"torchrun .*--nproc[-_]per[-_]node[ =](\d+) \S*{script}(.*)", docstring)
    assert command, "the docstring must say: torchrun --nproc-per-node N " + example.name
    job = torchrun(int(command[1]), example, *shlex.split(command[2], comments=True))
    assert job.returncode == 0, job.stdout
