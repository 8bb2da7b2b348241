#!/usr/bin/env bash
# fetched.sh [CMAKE_ARGUMENT...]
# An outside project takes the working tree through FetchContent, from a git URL.
source "$(dirname "$0")/common.sh"

quietly git init --bare --initial-branch=main dtpack.git
in_copy() { git -C "$here/../.." --git-dir="$work/dtpack.git" --work-tree=. "$@"; }
quietly in_copy add --all
quietly in_copy -c user.name=dtpack -c user.email= commit --message "The working tree"

# With paths relative to this folder, a second run comes from the compiler cache.
export CCACHE_BASEDIR=$work CMAKE_CXX_COMPILER_LAUNCHER=ccache
quietly cmake -S project -B build -G Ninja -DREPOSITORY="file://$work/dtpack.git" "$@"
quietly cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
expect_pack build/pack_c
expect_pack build/pack_cpp

rm build/pack_c
quietly cmake -S project -B build -DLANGUAGES=C
quietly cmake --build build
expect_pack build/pack_c
echo "An outside project built and ran through FetchContent"
