#!/usr/bin/env bash
# Reads compiled kernels, and names each that has a stack frame or spills, divides integers, or
# lacks 16-byte accesses.
#
#   check_code.sh CUOBJDUMP OBJECT...
set -euo pipefail
cuobjdump=$1
shift

for object; do
  "$cuobjdump" --dump-resource-usage "$object"
  "$cuobjdump" --dump-ptx "$object"
done | c++filt | awk -f "$(dirname "$0")/check_code.awk"
