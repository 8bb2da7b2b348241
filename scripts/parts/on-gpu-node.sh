#!/usr/bin/env bash
# The `run` command in the GPU bundle. It runs the device tests, compute-sanitizer, two ranks over
# CUDA-aware Open MPI 5, NCCL and the GPU benchmarks, and writes one report. The steps' time limits
# add up to less than 8 minutes. It exits 1 if a step fails, and reports skips where there is no GPU.
# A missed speed target is counted, and is no failure.
#
#   run [REPORT]     default: dtpack-gpu-report.txt
set -uo pipefail

here=$(cd "$(dirname "$0")" && pwd)
report=${1:-dtpack-gpu-report.txt}
: >"$report" || exit 1
log=$(mktemp)
trap 'rm -f "$log"' EXIT
summary=()
status=0

export OPAL_PREFIX=$here PRTE_PREFIX=$here PMIX_PREFIX=$here
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export HOME=${HOME:-$here}  # Open MPI does not start without one.
export GTEST_COLOR=no
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1
export PATH=$here/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin

card=$(timeout 10 nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader \
  2>/dev/null) || card=

# conda-forge's build has CUDA turned off until it is asked for. Shared memory is chosen by
# ruling out the rest, since asking for smcuda by name is an error where there is no driver.
mpirun=(mpirun --map-by :oversubscribe --mca opal_cuda_support 1
  --mca pml ob1 --mca btl '^tcp,ofi,uct,usnic')
two_ranks=("${mpirun[@]}" -n 2)

# record NAME VERDICT
record() {
  summary+=("$(printf '%-28s %s' "$1" "$2")")
  echo "${summary[-1]}"
  [[ $2 != FAILED* ]] || status=1
}

# The judges read the log of a step that exited 0, and print its verdict.

# A skip is a failure on a node whose card the programs cannot use.
without_gpu() {
  if [[ $card ]]; then echo "FAILED: the card was not used"; else echo "skipped: no GPU${1:-}"; fi
}

cases() { sed -En "s/^\[ +$1 +\] ([0-9]+) test.*/\1/p" "$log" | sort -n | tail -n 1; }

judge_tests() {
  local passed skipped
  passed=$(cases PASSED)
  skipped=$(cases SKIPPED)
  local counts="cases: ${passed:-0} passed, ${skipped:-0} skipped"
  if ((passed + skipped == 0)); then
    echo "FAILED: no case ran"
  elif [[ ! $card ]] || grep -q '^no GPU' "$log"; then
    without_gpu " ($counts)"
  else
    echo "passed ($counts)"
  fi
}

judge_ping_pong() {
  if ! grep -q '^Verified' "$log"; then
    echo "FAILED: it ended early"
  elif ! grep -q '^Memory: GPU' "$log"; then
    without_gpu " (host memory passed)"
  elif grep -q 'not CUDA-aware' "$log"; then
    echo "FAILED: Open MPI did not turn CUDA on"
  else
    echo passed
  fi
}

judge_benchmark() {
  local met
  if met=$(grep -Eo '^[0-9]+ of [0-9]+ targets met' "$log"); then
    echo "passed ($met)"
  else
    without_gpu
  fi
}

judge_python() {
  local counts
  counts=$(grep -Eo '^[0-9]+ (passed|skipped)(, [0-9]+ skipped)?' "$log" | tail -n 1)
  if [[ $counts == *passed* ]]; then echo "passed (cases: $counts)"; else without_gpu; fi
}

# step NAME SECONDS JUDGE COMMAND...
step() {
  local name=$1 limit=$2 judge=$3 start=$SECONDS verdict
  shift 3
  timeout --kill-after 2 "$limit" "$@" >"$log" 2>&1 </dev/null
  case $? in
    0) verdict=$("$judge") ;;
    124 | 137) verdict="FAILED: stopped at its limit of $limit s" ;;
    *) verdict="FAILED: exit code $?" ;;
  esac
  printf '\n===== %s (%d s): %s\n' "$name" $((SECONDS - start)) "$*" >>"$report"
  tr -d '\0' <"$log" >>"$report"  # Open MPI's error messages hold null bytes.
  record "$name" "$verdict"
}

sanitize() {
  if ! command -v compute-sanitizer >/dev/null; then
    record "compute-sanitizer $1" "skipped: this node has no compute-sanitizer"
    return
  fi
  [[ $card ]] || { record "compute-sanitizer $1" "skipped: no GPU" && return; }
  # The paths that force each kernel, without the sweeps that a sanitizer would slow to minutes.
  DTPACK_TEST_RANDOM_TYPES=20 step "compute-sanitizer $1" 35 judge_tests compute-sanitizer --tool "$1" --error-exitcode 1 \
    "$here/bin/move_test" \
    --gtest_filter='DeviceKernels/*/eager:DeviceKernels/*/words:DeviceKernels/*/general:DeviceKernels/ElementTest.*-*.Every*'
}

python_tests() {
  local python=(env "PYTHONPATH=$here/python" "MPI4PY_LIBMPI=$here/lib/libmpi.so.40"
    PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "${PYTHON:-python3}")
  if ! "${python[@]}" -c 'import sys; from importlib.util import find_spec as has
assert sys.version_info[:2] == (3, 12) and has("numpy") and has("torch")' 2>/dev/null; then
    record "Python" "skipped: ${PYTHON:-python3} is not 3.12 with NumPy and PyTorch"
    return
  fi
  local pytest=("${python[@]}" -m pytest -q --color=no -m gpu) tests=$here/tests/python
  step "Python" 30 judge_python "${pytest[@]}" "$tests" --ignore "$tests/ranks"
  step "two ranks: Python" 35 judge_python "${two_ranks[@]}" "${pytest[@]}" "$tests/ranks"
  step "benchmark: PyTorch" 25 judge_benchmark "${python[@]}" "$here/bench/python/gpu_torch_bench.py"
}

# NCCL is too large to carry, so it is the node's own or the one that PyTorch brings.
collective_tests() {
  local of_torch gpus ranks
  of_torch=$("${PYTHON:-python3}" -c 'import nvidia.nccl as n; print(n.__path__[0] + "/lib")' 2>/dev/null)
  local -x LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${of_torch:-$here/lib}
  if ldd "$here/bin/ranks_test" | grep -q 'libnccl.*not found'; then
    record "collectives and NCCL" "skipped: this node has no libnccl.so.2"
    return
  fi
  step "two ranks: collectives" 25 judge_tests "${two_ranks[@]}" ranks_test --gtest_filter='Gpu*'
  gpus=$(grep -c . <<<"$card")
  # NCCL takes one rank for each GPU.
  for ranks in 1 $((gpus > 4 ? 4 : gpus > 1 ? gpus : 0)); do
    ((ranks == 0)) || step "NCCL on $ranks" 20 judge_tests "${mpirun[@]}" -n "$ranks" \
      -x NCCL_DEBUG=VERSION ranks_test --gtest_filter='Nccl*'
  done
}

heading="dtpack on a GPU node
Commit:               $(<"$here/commit")
Card, memory, driver: ${card:-none}
Date:                 $(date -u '+%F %T UTC')
"
echo "$heading"

step "device tests" 50 judge_tests move_test --gtest_filter='*Device*'
sanitize memcheck
sanitize racecheck
step "two ranks: tests" 30 judge_tests "${two_ranks[@]}" comm_test --gtest_filter='Gpu*'
step "two ranks: interposer" 15 judge_tests "${two_ranks[@]}" env DTPACK_STATS=1 \
  "LD_PRELOAD=$here/lib/libdtpack_pmpi.so" pmpi_test --gtest_filter='Gpu*'
step "two ranks: dtpack bench" 20 judge_ping_pong "${two_ranks[@]}" dtpack bench
collective_tests
python_tests
step "benchmark: Open MPI" 15 judge_benchmark "${mpirun[@]}" -n 1 gpu_mpi_bench
step "benchmark" 120 judge_benchmark gpu_bench

# The logs went into the report as they came, in case the run is cut short; the summary goes on top.
cp "$report" "$log"
printf '%s\n' "$heading" "${summary[@]}" | cat - "$log" >"$report"
printf '\nThe report is in %s\n' "$report"
((status == 0))
