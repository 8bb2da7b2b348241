#!/usr/bin/env bash
# pip_install.sh [PIP_ARGUMENT...]
# Installs the working tree from an sdist and from a git URL, each into a clean environment.
source "$(dirname "$0")/../../scripts/parts/common.sh"
source scripts/parts/python.sh

install_python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git init --quiet --bare --initial-branch=main "$work/dtpack.git"
in_copy() { git --git-dir="$work/dtpack.git" --work-tree=. "$@"; }
in_copy add --all
in_copy -c user.name=dtpack -c user.email= commit --quiet --message "The working tree"
"$python" -m build --quiet --sdist --outdir "$work"

# So that the second build finds the library's objects in the cache.
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=/
export CMAKE_CUDA_COMPILER_LAUNCHER='env;CCACHE_DEPEND=1;ccache'

for source in "$work"/dtpack-*.tar.gz "git+file://$work/dtpack.git"; do
  say "Installing $source"
  "$python" -m venv --clear --without-pip "$work/env"
  run_pip --python "$work/env" install --no-cache-dir -Cbuild-dir=build "$source" "$@"
  "$work/env/bin/python" -I - <<'PYTHON'
import importlib.metadata, importlib.resources, pathlib, sys, dtpack

assert bytes(dtpack.pack(memoryview(b"abcdef")[::-2])) == b"fdb"
assert [package.name for package in importlib.metadata.distributions()] == ["dtpack"]
assert importlib.metadata.version("dtpack") == dtpack.__version__
for name in "py.typed", "_core.pyi", "torch/__init__.py":
    assert (importlib.resources.files(dtpack) / name).is_file(), name
# The interpreter is conda's, whose PyTorch needs the libstdc++ beside it.
runtime = pathlib.Path(sys.base_prefix, "lib/libstdc++.so.6").resolve()
assert str(runtime) in pathlib.Path("/proc/self/maps").read_text()
assert callable(dtpack.Comm.from_torch)
if "mpi" not in dtpack.features:
    try:
        dtpack.Type("int32").to_mpi()
    except dtpack.Error as error:
        assert "built without MPI" in str(error)
    else:
        raise AssertionError("a build without MPI made an MPI datatype")
print(f"dtpack {dtpack.__version__} works, with {sorted(dtpack.features)}")
PYTHON
done
