"""Includes point down only, and the core headers need no other library's."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# What each folder stands on. It may include those folders, and all that they may.
BENEATH = {
    "base": [],
    "type": ["base"],
    "arithmetic": ["type"],
    "plan": ["arithmetic"],
    "inspect": ["plan"],
    "kernels": ["arithmetic"],
    "host": ["plan"],
    "device": ["plan", "kernels"],
    "view": ["device", "host"],
    "move": ["view", "inspect"],
    "explain": ["move"],
    "external32": ["move"],
    "comm": ["explain", "external32"],
    "mpi": ["comm"],
    "nccl": ["comm"],
    "c": ["mpi", "nccl"],
    "pmpi": ["mpi"],
    "workloads": ["mpi"],
    "cli": ["workloads"],
    "python": ["mpi", "nccl"],
    "bench/harness": ["workloads"],
    "bench/host": ["bench/harness"],
    "bench/comm": ["bench/harness"],
    "bench/gpu": ["bench/harness"],
    "bench/pmpi": ["bench/harness"],
}

# The folder that implements each public header. Those that only define values are the lowest's.
PUBLIC = {
    "base": "config error integers list",
    "type": "basic constructors executor memory op type",
    "inspect": "inspect",
    "view": "dlpack view",
    "move": "batch move",
    "explain": "explain",
    "external32": "external32",
    "comm": "comm dispatch dtpack exchange patterns",
    "mpi": "file mpi window",
}


def folder_of(layer):
    is_outside = layer.startswith(("kernels", "python", "workloads", "bench/"))
    return ROOT / layer if is_outside else ROOT / "src" / layer


def within_reach(layer):
    return {layer}.union(*map(within_reach, BENEATH[layer]))


def layer_of(header):
    folder, _, name = header.partition("/")
    if folder == "bench":
        return f"bench/{name.partition('/')[0]}"
    if folder != "dtpack":
        return folder
    if name.startswith("c/") or name == "dtpack.h":
        return "c"
    return next((layer for layer in PUBLIC if Path(name).stem in PUBLIC[layer].split()), header)


def includes_in(paths):
    for path in paths:
        if path.suffix in (".cpp", ".hpp", ".cu", ".cuh", ".h"):
            for header in re.findall(r'^#\s*include "(.+)"', path.read_text(), re.MULTILINE):
                yield str(path.relative_to(ROOT)), header


def test_every_folder_has_its_place():
    homes = {folder_of(layer) for layer in BENEATH}
    for top in ("src", "bench"):
        for path, _ in includes_in((ROOT / top).rglob("*")):
            assert homes.intersection((ROOT / path).parents), path


@pytest.mark.parametrize("layer", BENEATH)
def test_includes_point_down(layer):
    includes = list(includes_in(folder_of(layer).rglob("*")))
    # The tests compile the kernels as C++ through a header of the emulator's.
    allowed = within_reach(layer) | ({"emulator"} if layer in ("kernels", "bench/gpu") else set())
    assert includes
    assert [pair for pair in includes if layer_of(pair[1]) not in allowed] == []


def test_public_headers_include_only_public_headers_beneath_them():
    for path, header in includes_in((ROOT / "include").rglob("*")):
        assert header.startswith("dtpack/"), path
        assert layer_of(header) in within_reach(layer_of(path.removeprefix("include/"))), path


@pytest.mark.parametrize("header", ["dtpack.hpp", "dtpack.h"])
def test_the_core_headers_need_no_other_library(header):
    folders = [f"-I{ROOT / 'include'}", f"-I{os.environ['DTPACK_TEST_CONFIG_INCLUDE']}"]
    command = [os.environ["CXX"], "-std=c++20", "-M", *folders, "-xc++", "-"]
    needed = subprocess.check_output(command, input=f"#include <dtpack/{header}>", text=True)
    names = [Path(path).name for path in needed.split()[1:]]
    assert "config.h" in names or "view.hpp" in names
    assert [name for name in names if re.match("cuda|driver_types|mpi|nccl|dlpack|hwy", name)] == []
