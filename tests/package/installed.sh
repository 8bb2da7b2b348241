#!/usr/bin/env bash
# installed.sh BUILD_FOLDER MPIEXEC [COMPONENT...]
# Installs a build, moves the result, and has an outside project build and run against it.
build=$1 mpiexec=$2 components=("${@:3}")
source "$(dirname "$0")/common.sh"

has() { [[ " ${components[*]} " == *" $1 "* ]]; }
on_ranks() {
  quietly cmake -DMPIEXEC="$mpiexec" -DRANKS="$1" -DPROGRAM="$PWD/$2" \
    -P "$here/../support/run_ranks.cmake"
}
configure() { cmake -S project -DCMAKE_PREFIX_PATH="$prefix" "$@"; }

quietly cmake --install "$build" --prefix "$work/elsewhere"
prefix="$work/dtpack"
mv elsewhere "$prefix"
libdir=$(dirname "$(find "$prefix" -name libdtpack.so)")
PKG_CONFIG_PATH=$libdir/pkgconfig
export PKG_CONFIG_PATH

version=$(pkg-config --modversion dtpack)
[[ $(readlink "$libdir/libdtpack.so.0") == "libdtpack.so.$version" ]] || fail "no versioned library"
[[ $("$prefix/bin/dtpack" --version) == *"$version"* ]] || fail "the program does not run"

quietly configure -B both -DCOMPONENTS="$(IFS=';' && echo "${components[*]}")"
quietly cmake --build both --parallel 2
expect_pack both/pack_cpp
ldd both/pack_cpp >loaded
! grep -E 'lib(mpi|nccl|cuda)' loaded || fail "a host-only program loads these"
! has mpi || on_ranks 2 both/ranks_cpp
! has nccl || quietly both/nccl_c

quietly cmake -S project/first -B first -DCMAKE_PREFIX_PATH="$prefix"
quietly cmake --build first
expect_pack first/first

quietly configure -B only_c -DLANGUAGES=C
quietly cmake --build only_c
expect_pack only_c/pack_c

for component in cuda mpi nccl typo; do
  ! has $component || continue
  ! configure -B only_c -DCOMPONENTS=$component &>log || fail "found the component $component"
  grep -Eq "(built without|no component) $component" log || fail "no reason given: $(<log)"
done

# with_pkg_config PACKAGE SOURCE: makes ./program.
with_pkg_config() {
  local flags flag
  read -ra flags < <(pkg-config --cflags --libs "$1")
  for flag in "${flags[@]}"; do
    [[ $flag != /*.so ]] || flags+=("-Wl,-rpath,${flag%/*}")
  done
  quietly "${CC:-cc}" -std=c99 "$2" "${flags[@]}" -Wl,-rpath,"$libdir" -o program
}
with_pkg_config dtpack project/pack.c
expect_pack ./program
if has mpi; then
  with_pkg_config dtpack-mpi "$here/../../examples/c/halo.c"
  on_ranks 3 program
fi
if has nccl; then
  with_pkg_config dtpack-nccl project/nccl.c
  quietly ./program
fi
