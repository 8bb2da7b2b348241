#!/usr/bin/env bash
# wheel.sh [PIP_ARGUMENT...]
# Makes a wheel of the working tree, installs it into a clean environment beside PyPI's PyTorch, and
# runs the PyTorch examples there without MPI. That PyTorch takes several GB of $TMPDIR.
source "$(dirname "$0")/../../scripts/parts/common.sh"
source scripts/parts/python.sh

install_python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

say "Making the wheel"
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=${CCACHE_BASEDIR:-/}
export CMAKE_CUDA_COMPILER_LAUNCHER='env;CCACHE_DEPEND=1;ccache'
run_pip wheel --wheel-dir "$work" . "$@"
wheel=$(echo "$work"/dtpack-*.whl)

say "Installing ${wheel##*/} and PyTorch"
"$python" -m venv --without-pip "$work/env"
run_pip --python "$work/env" install "${wheel}[torch]" pytest
for library in "$work"/env/lib/*/site-packages/dtpack/*.so; do
  [[ $(readelf --dynamic "$library") != *libmpi* ]] || die "${library##*/} is linked to MPI"
done

# This machine may have MPI, so the loader lists each library that any process asks for.
mkdir "$work/loaded"
in_environment() {
  env -u PYTHONPATH -u LD_LIBRARY_PATH LD_DEBUG=files "LD_DEBUG_OUTPUT=$work/loaded/by" \
    "$work/env/bin/python" "$@"
}

for imports in 'import dtpack, torch' 'import torch, dtpack' 'import dtpack.torch' \
  'import dtpack._libraries; load_nccl(); import torch'; do
  say "$imports"
  in_environment -I -W 'ignore:Failed to initialize NumPy' - "$imports" <<'PYTHON'
import importlib.util, re, sys


def load_nccl():
    if "nccl" in dtpack.features:
        dtpack._libraries.nccl()


exec(sys.argv[1])
import dtpack, dtpack._libraries, dtpack.torch, torch

load_nccl()
assert dtpack.__file__.startswith(sys.prefix) and not importlib.util.find_spec("mpi4py")
assert dtpack.pack(torch.arange(4)[::2]).tolist() == [0, 2]
libraries = set(re.findall(r"/\S*/libnccl\.so\S*", open("/proc/self/maps").read()))
assert len(libraries) == 1 and libraries.pop().startswith(sys.prefix), "NCCL is not PyTorch's"
print(f"dtpack with {sorted(dtpack.features)} works beside PyTorch {torch.__version__}")
PYTHON
done

say "Running the examples"
in_environment -m pytest -q -p no:cacheprovider --noconftest -o pythonpath=. \
  tests/python/torchrun_jobs/test_examples.py
grep -rq 'file=libdtpack_python' "$work/loaded" || die "the loader did not list the libraries"
if grep -rh 'file=[^ ]*libmpi' "$work/loaded"; then die "MPI was asked for"; fi
say "The wheel works without MPI"
