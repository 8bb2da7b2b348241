# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '== %d:%02d %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2; }
die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the calling script's opening comment, and exits, if the arguments ask for help.
offer_help() {
  [[ ${1:-} == -h || ${1:-} == --help ]] || return 0
  awk 'NR > 1 { if (!sub(/^# ?/, "")) exit; print }' "$0"
  exit 0
}

has_command() { command -v "$1" >/dev/null; }

# Compiles standard input, and looks in the prefixes where CMake will.
try_compiler() {
  local prefixes prefix flags=()
  IFS=: read -ra prefixes <<<"${CONDA_PREFIX:-}:${CMAKE_PREFIX_PATH:-}"
  for prefix in "${prefixes[@]}"; do
    [[ -z $prefix ]] || flags+=("-I$prefix/include" "-L$prefix/lib")
  done
  "${CXX:-c++}" -x c++ - -o /dev/null "${flags[@]}" "$@" &>/dev/null
}
has_header() { try_compiler -E <<<"#if !__has_include(<$1>)"$'\n#error\n#endif'; }
has_library() { try_compiler "-l$1" <<<'int main() {}'; }

# clang_tool NAME VERSION
# Prints the command for it, since other versions format and warn differently.
clang_tool() {
  local tool
  for tool in "$1-$2" "$1"; do
    [[ $("$tool" --version 2>/dev/null) == *"version $2."* ]] && echo "$tool" && return
  done
}
clang_format() { clang_tool clang-format 19; }
# From this version on it passes over the system's headers, which nearly halves its time.
clang_tidy() { clang_tool clang-tidy 22; }

# Prints the Debian packages that a group of dependencies lacks. It looks for the things
# themselves, so whatever conda or a module system provides counts too.
missing_packages() {
  case $1 in
    build)
      has_command "${CXX:-c++}" || echo g++
      has_command cmake || echo cmake
      has_command ninja || echo ninja-build
      has_command mpicxx || echo libopenmpi-dev
      has_command mpiexec || echo openmpi-bin
      has_header hwy/highway.h || echo libhwy-dev
      has_header dlpack/dlpack.h || echo libdlpack-dev
      has_header CLI/CLI.hpp || echo libcli11-dev
      ;;
    test)
      has_command ccache || echo ccache
      has_command pkg-config || echo pkgconf
      has_command git || echo git
      has_header gtest/gtest.h || echo libgtest-dev
      has_header gmock/gmock.h || echo libgmock-dev
      has_library boost_context || echo libboost-context-dev
      ;;
    bench) has_header benchmark/benchmark.h || echo libbenchmark-dev ;;
    fortran) has_command "${FC:-gfortran}" || echo gfortran ;;
    scalapack)
      has_library scalapack-openmpi || printf '%s\n' libscalapack-openmpi-dev libopenblas0-serial
      ;;
    aarch64)
      has_command aarch64-linux-gnu-g++ || echo g++-aarch64-linux-gnu
      has_command qemu-aarch64 || echo qemu-user
      has_command cmake || echo cmake
      has_command ninja || echo ninja-build
      has_command ccache || echo ccache
      ;;
    fuzz)
      has_command clang++-19 || echo clang-19
      [[ -d $(clang++-19 -print-resource-dir 2>/dev/null)/lib ]] || echo libclang-rt-19-dev
      ;;
    lint)
      clang_format >/dev/null || echo clang-format-19
      clang_tidy >/dev/null || echo clang-tidy-22
      has_command shellcheck || echo shellcheck
      ;;
  esac
}

# install_missing GROUP...
install_missing() {
  local group packages sudo=()
  mapfile -t packages < <(for group; do missing_packages "$group"; done)
  ((${#packages[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  if ! has_command apt-get || ! has_command "${sudo[0]:-env}"; then
    die "these are missing (Debian's names): ${packages[*]}
Install them, or without root: conda env create -f environment.yml && conda activate dtpack"
  fi
  say "Installing ${packages[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${packages[@]}"
}

# configure FOLDER [CMAKE_ARGUMENT...]
configure() {
  local folder=$1 cache=() output
  shift
  # Paths inside the folder count as relative, so that several folders share what is the same.
  local launcher="CCACHE_BASEDIR=$PWD/$folder;ccache"
  # For nvcc, ccache must go by the files read: preprocessing shows only one of nvcc's passes.
  has_command ccache && cache=("-DCMAKE_CXX_COMPILER_LAUNCHER=env;$launcher"
    "-DCMAKE_CUDA_COMPILER_LAUNCHER=env;CCACHE_DEPEND=1;$launcher")
  say "Configuring $folder"
  if ! output=$(CMAKE_GENERATOR=Ninja cmake -S . -B "$folder" "${cache[@]}" "$@" 2>&1); then
    echo "$output" >&2
    die "CMake could not configure $folder; environment.yml lists the versions needed"
  fi
  sed -n 's/^-- dtpack: /   /p' <<<"$output" >&2
}

# build FOLDER TARGET...
build() {
  say "Building $1"
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}" >&2
}

# run_on_two_ranks FOLDER COMMAND...
# Replaces this shell with the launcher of that folder's MPI.
run_on_two_ranks() {
  local mpiexec options=()
  mpiexec=$(sed -n 's/^MPIEXEC_EXECUTABLE:[A-Z]*=//p' "$1/CMakeCache.txt")
  mpiexec=${mpiexec:-mpiexec}
  # Open MPI refuses to start as root, or on fewer cores than ranks, unless it is told to.
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  # As in the tests, the ranks keep to shared memory and loopback. Each MPI still chooses its own
  # way through shared memory, and a setting that the caller has made stands.
  export OMPI_MCA_btl=${OMPI_MCA_btl:-^tcp,openib,ofi,uct,usnic} FI_PROVIDER=${FI_PROVIDER:-shm}
  export UCX_TLS=${UCX_TLS:-^tcp} NCCL_SOCKET_IFNAME=${NCCL_SOCKET_IFNAME:-lo}
  case $("$mpiexec" --version 2>&1) in
    # Open MPI 5 refuses this setting.
    *"(Open MPI) 4"* | *"(OpenRTE) 4"*)
      export OMPI_MCA_oob_tcp_if_include=${OMPI_MCA_oob_tcp_if_include:-lo}
      ;;
    *HYDRA*) options=(-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1) ;;
  esac
  exec "$mpiexec" "${options[@]}" -n 2 "${@:2}"
}

conda_tool() { command -v micromamba || command -v mamba || command -v conda; }

# install_from_conda NAME PACKAGE...
# Keeps these packages of conda-forge in build/mpi/NAME.
install_from_conda() {
  local prefix=$PWD/build/mpi/$1 tool
  [[ ! -e $prefix/complete ]] || return 0
  tool=$(conda_tool) || die "$1 comes from conda-forge, and needs micromamba, mamba or conda"
  say "Installing ${*:2} into build/mpi/$1"
  rm -rf "$prefix"
  "$tool" create -q -y -p "$prefix" --override-channels -c conda-forge "${@:2}" >/dev/null
  touch "$prefix/complete"
}

# install_mpi openmpi5|mpich
install_mpi() {
  local -A packages=([openmpi5]='openmpi=5' [mpich]='mpich=5')
  install_from_conda "$1" "${packages[$1]}"
  # No older gfortran reads MPICH's modules. It has a prefix of its own, so that its C compiler, its
  # linker and its headers lie where the C++ build never looks.
  if [[ $1 == mpich ]] && conda_tool >/dev/null; then install_from_conda gfortran 'gfortran>=15'; fi
}

# configure_with_mpi openmpi5|mpich [CMAKE_ARGUMENT...]
# Configures build/NAME against that MPI.
configure_with_mpi() {
  local name=$1 prefix=$PWD/build/mpi/$1 gfortran=$PWD/build/mpi/gfortran/bin/gfortran
  shift
  install_mpi "$name"
  # Not as an option: if that names a new compiler, CMake starts afresh and forgets which MPI it had.
  if [[ $name == mpich && -e $gfortran ]]; then local -x FC=$gfortran; fi
  # Its compiler wrapper would otherwise call conda's own compiler.
  OMPI_CXX=${CXX:-c++} MPICH_CXX=${CXX:-c++} configure "build/$name" -DDTPACK_MPI=ON \
    -DMPI_CXX_COMPILER="$prefix/bin/mpicxx" -DMPIEXEC_EXECUTABLE="$prefix/bin/mpiexec" \
    -DCMAKE_INSTALL_RPATH="$prefix/lib" \
    -DDTPACK_UNOPTIMISED_MPI=OFF "$@"
}
