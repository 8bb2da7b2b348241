"""The package as a whole: what it loads, its stubs, its memory and the GIL."""

import ast
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from support.frameworks import EMULATED
from support.memory import PARENT_SHAPE, check_memory_is_flat, loaded, slices_of

import dtpack
from dtpack import _core


def test_importing_and_packing_load_no_framework_mpi_nccl_or_driver():
    program = """
import sys, dtpack
assert bytes(dtpack.pack(memoryview(b"abcd")[::2])) == b"ac"
print(*sys.modules, open("/proc/self/maps").read())
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "libdtpack_python" in output
    assert not re.search(r"\b(numpy|torch|mpi4py|libmpi|libnccl|libcuda)\b", output)


def test_a_framework_that_is_imported_later_gets_its_own_cxx_runtime():
    """In a conda environment that is not the system's, which is too old for PyTorch."""
    program = """
import dtpack, torch
assert dtpack.pack(torch.arange(4)[::2]).tolist() == [0, 2]
print(open("/proc/self/maps").read())
"""
    maps = subprocess.check_output([sys.executable, "-c", program], text=True)
    # The tests themselves import PyTorch first.
    assert set(re.findall(r"/\S*/libstdc\+\+\.so\S*", maps)) == loaded(r"libstdc\+\+")


@pytest.mark.skipif("nccl" not in dtpack.features, reason="built without NCCL")
def test_pips_nccl_is_loaded_before_any_other(tmp_path):
    library = tmp_path / "nvidia/nccl/lib/libnccl.so.2"
    library.parent.mkdir(parents=True)
    library.write_text("It is no library, so the loader's error shows that it was chosen.")
    program = f"import sys, dtpack; sys.path.insert(0, '{tmp_path}'); dtpack.Comm.from_nccl(1)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert f"NCCL could not be loaded: {library}".encode() in result.stderr


@pytest.mark.gpu
@pytest.mark.skipif("nccl" not in dtpack.features or not EMULATED, reason="needs NCCL's double")
def test_a_comm_from_a_bootstrap_loads_no_mpi():
    program = """
import ctypes, os, pathlib, sys, types
import numpy as np
from support import emulated_cupy as cupy
import dtpack

sys.modules["cupy"] = cupy
ctypes.CDLL(pathlib.Path(os.environ["DTPACK_TEST_EMULATOR"]).parent / "without_mpi/libnccl.so.2")
comm = dtpack.Comm.nccl(types.SimpleNamespace(rank=0, size=1, all_gather=lambda own: [own]))
x, y, result = cupy.empty((6,), "f4"), cupy.empty((3,), "f4"), np.zeros(3, "f4")
cupy.copy_async(x.layout, np.arange(6, dtype="f4"))
comm.split(0).all_gather(x[::2], y, async_op=True).wait(timeout=60)
cupy.copy_async(result, y.layout)
comm.synchronize(0)
assert result.tolist() == [0, 2, 4]
print(*sys.modules, open("/proc/self/maps").read())
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, text=True
    )
    assert "dtpack._nccl" in output
    assert not re.search(r"\b(mpi4py|libmpi|dtpack\._mpi)\b", output)


def test_it_says_what_it_was_built_with():
    assert re.fullmatch(r"\d+\.\d+\.\d+", dtpack.__version__)
    folder = Path(_core.__file__).parent
    for feature in "mpi", "nccl":
        assert (feature in dtpack.features) == any(folder.glob(f"_{feature}.*.so"))


def parameters(function):
    """Names, kinds and defaults, but not annotations."""
    arguments = function.args
    positional = [argument.arg for argument in arguments.args if argument.arg != "self"]
    defaults = [ast.unparse(value) for value in arguments.defaults + arguments.kw_defaults]
    return positional, [argument.arg for argument in arguments.kwonlyargs], defaults


def check_stubs(nodes, owner):
    stubs = {}
    for node in nodes:
        stubs.setdefault(getattr(node, "name", None) or getattr(node.target, "id", None), node)
    public = {name for name in vars(owner) if not name.startswith("_")} - {"Iterator"}
    assert public == {name for name in stubs if not name.startswith("_")}
    for name, stub in stubs.items():
        if isinstance(stub, ast.ClassDef):
            check_stubs(stub.body, getattr(owner, name))
        elif isinstance(stub, ast.FunctionDef) and not isinstance(vars(owner)[name], property):
            signature = getattr(owner, name).__doc__.partition("\n")[0]
            assert parameters(stub) == parameters(ast.parse(f"def {signature}: ...").body[0]), name


def test_the_stubs_match_the_extension():
    folder = Path(_core.__file__).parent
    assert (folder / "py.typed").exists()
    nodes = ast.parse((folder / "_core.pyi").read_text()).body
    check_stubs([n for n in nodes if not isinstance(n, ast.ImportFrom | ast.Assign)], _core)


def test_memory_is_flat_over_changing_shapes(many_calls):
    numbers, tensor = np.zeros(PARENT_SHAPE, "uint8"), torch.zeros(PARENT_SHAPE, dtype=torch.uint8)

    def call(step):
        key = slices_of(step)
        dtpack.unpack(dtpack.pack(numbers[key]), tensor[key])
        if step % 10 == 0:
            record = np.dtype({"names": "ab", "formats": ["u1", "i2"], "offsets": [0, step + 1]})
            dtpack.pack(np.empty(1, record))

    check_memory_is_flat(call, many_calls)


def test_other_threads_run_during_a_move():
    """With switching all but off, the other thread runs only if a move releases the GIL."""
    x, out = np.zeros((512, 512)).T, np.zeros(512 * 512)
    may_start, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: may_start.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_start.set()
        deadline = time.monotonic() + 20
        while not has_run.is_set() and time.monotonic() < deadline:
            dtpack.pack(x, out)
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()
