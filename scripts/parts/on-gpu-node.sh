#!/usr/bin/env bash
# The `run` command of the GPU bundle. It runs steps, and prints their figures and verdicts as they
# come. Everything that they write goes to the report at once, so a run that is cut short loses
# nothing. It exits 1 if a step fails. A missed speed target is counted, and is no failure.
#
#   run [OPTION...] [STEP...]      default: every step but recompile, in the order below
#
#   --report PATH      default: dtpack-gpu-report.txt
#   --seconds N        the whole run's time limit; default: 570
#   --races REGEX      only the races with such names, in the benchmarks and ncu
#   --source FOLDER    first take that checkout's changes, and recompile
#
#   recompile          rebuild the programs from the bundle's source/, with this node's nvcc
#   info               dtpack info, which runs a kernel on each GPU
#   main               dtpack bench: every named layout between two ranks, over CUDA-aware Open MPI
#   bench              the kernels against an empty launch, a copy, the floor, CUDA and Thrust
#   bench-mpi          two ranks against Open MPI's datatypes
#   bench-torch        against PyTorch
#   bench-torchrun     dtpack.torch against NCCL and DTensor, with a rank for each GPU
#   moves, messages, collectives, interposer       the device tests
#   nccl               the NCCL tests on one rank, and on up to four if each has a GPU
#   nccl-one-gpu       the same on two ranks that share a GPU
#   python, cupy, jax  the Python tests, with this node's PyTorch, CuPy and JAX
#   torchrun           the tests of Comm.from_torch on NCCL
#   examples           the PyTorch examples
#   memcheck, racecheck                            the kernels under compute-sanitizer
#   ncu                hardware counters for some of the benchmark's races
# shellcheck disable=SC2317  # Steps and judges are called by name.
set -uo pipefail

here=$(cd "$(dirname "$0")" && pwd)
all_steps=(info main bench bench-mpi bench-torch bench-torchrun moves messages collectives
  interposer nccl nccl-one-gpu python cupy jax torchrun examples memcheck racecheck ncu)

export OPAL_PREFIX=$here PRTE_PREFIX=$here PMIX_PREFIX=$here
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export HOME=${HOME:-$here} # Open MPI does not start without one.
export GTEST_COLOR=no BENCHMARK_COLOR=false PYTHONUNBUFFERED=1
export NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_DEBUG=WARN
export XLA_PYTHON_CLIENT_PREALLOCATE=false
export PATH=$here/bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
# conda-forge's build has CUDA turned off until it is asked for. Shared memory is chosen by
# ruling out the rest, since asking for smcuda by name is an error where there is no driver.
export OMPI_MCA_opal_cuda_support=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl='^tcp,ofi,uct,usnic'
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
python=(env "PYTHONPATH=$here/python" "MPI4PY_LIBMPI=$here/lib/libmpi.so.40" "${PYTHON:-python3}")
pytest=("${python[@]}" -m pytest -q --color=no -rfEs -m gpu)
torchrun=("${python[@]}" "$here/source/tests/python/support/torchrun.py")

# Running and recording

say() { printf '%s\n' "$@" | tee -a "$report"; }

# record NAME VERDICT. A verdict starts with passed, skipped or FAILED.
record() {
  verdicts+=("$(printf '%-44s %s' "$1" "$2")")
  say "${verdicts[-1]}"
  case $2 in
    passed*) ((++passed)) ;;
    skipped*) ((++skipped)) ;;
    *) ((++failed)) ;;
  esac
}

# Says so, and succeeds, if the run has no time left for this job.
is_too_late() {
  ((SECONDS >= seconds)) || return 1
  record "$1" "skipped: the run's time is up"
  unfinished+=("$step")
}

# launch NAME SECONDS SHOWN COMMAND...
# Leaves the output in $log, and prints the lines that match SHOWN as they come. If the command
# does not end well, this records why and fails. A command skips itself with status 77, or by
# failing with words that match $refusal, which a step sets to what the machine says of its own limits.
launch() {
  local name=$1 limit=$2 shown=$3 status follower reason
  shift 3
  is_too_late "$name" && return 1
  local allowed=$((limit < seconds - SECONDS ? limit : seconds - SECONDS))
  printf '\n===== %s, at %d s: %s\n' "$name" "$SECONDS" "$*" >>"$report"
  # Through a file, since a rank that outlived its launcher would hold a pipe open.
  : >"$log"
  timeout --kill-after 2 "$allowed" "$@" >>"$log" 2>&1 </dev/null &
  running=$!
  tail -n +1 -f -s 0.05 --pid "$running" "$log" | tee -a "$report" |
    grep -aE --line-buffered "$shown" &
  follower=$!
  wait "$running" 2>/dev/null
  status=$?
  running=
  wait "$follower"
  grep -a '^MISSED' "$log" >>"$missed"

  ((status == 0)) && return
  if ((status == 77)); then
    record "$name" "skipped: $(tail -n 1 "$log")"
  elif reason=$(grep -aEo -m 1 "$refusal" "$log"); then
    record "$name" "skipped: this node does not allow it (${reason%%$'\n'*})"
  elif ((status != 124 && status != 137)); then
    conclude "$name" "FAILED: exit code $status"
  elif ((allowed == limit)) || ! is_too_late "$name"; then
    conclude "$name" "FAILED: killed, or stopped at its limit of $allowed s"
  fi
  return 1
}

conclude() {
  record "$1" "$2"
  # Open MPI's error messages hold null bytes.
  [[ $2 != FAILED* ]] || tail -n 15 "$log" | tr -d '\0' | cut -c 1-200 | sed 's/^/    | /'
}

# job NAME SECONDS JUDGE SHOWN COMMAND...
job() {
  local start=$SECONDS
  launch "$1" "$2" "${@:4}" && conclude "$1" "$("$3"), $((SECONDS - start)) s"
}

# suites NAME SECONDS FILTER COMMAND...
# Gives each of a GoogleTest program's suites a process, since one bad access ends CUDA for all
# that follows in it. The command goes behind $wrapper, such as mpirun.
suites() {
  local name=$1 limit=$2 filter=$3 suite each others all
  shift 3
  launch "$name" 30 "$nothing" "$@" --gtest_list_tests "--gtest_filter=$filter" || return
  mapfile -t all < <(sed -En 's/^([[:alnum:]_/]+)\.( +#.*)?$/\1/p' "$log")
  ((${#all[@]})) || conclude "$name" "FAILED: no case matches $filter"
  [[ $filter == *-* ]] || filter+=-
  for suite in "${all[@]}"; do
    others=
    for each in "${all[@]}"; do [[ $each == "$suite" ]] || others+=":$each.*"; done
    job "$name $suite" "$limit" judge_tests "$nothing" "${wrapper[@]}" "$@" \
      "--gtest_filter=$filter$others"
  done
}

# The judges read the log of a command that exited 0, and print its verdict.

nothing='$^.'
figures='^(met|MISSED|timed) |ERROR OCCURRED'

has() { grep -aqE "$1" "$log"; }

# Fails, with a verdict, unless the command can have used a GPU and says that it did.
used_gpu() {
  if ((gpus == 0)); then
    echo "skipped: no GPU${1:-}"
  elif has 'no GPU|^Memory: host'; then
    echo "FAILED: it did not use the GPU"
  elif has 'not CUDA-aware'; then
    echo "FAILED: Open MPI did not turn CUDA on"
  else
    return 0
  fi
  return 1
}

# Some launchers report success when a rank has died.
all_ranks_ended() {
  ((ranks == 0 || $(grep -aEo "rank [0-9]+ of $ranks passed" "$log" | wc -l) == ranks)) && return
  echo "FAILED: a rank ended early"
  return 1
}

# judge_cases PASSED SKIPPED
judge_cases() {
  local counts="${1:-0} cases passed, ${2:-0} skipped"
  if ((${1:-0} + ${2:-0} == 0)); then
    echo "FAILED: no case ran"
  elif all_ranks_ended && used_gpu " ($counts)"; then
    if ((${1:-0} > 0)); then echo "passed ($counts)"; else echo "skipped: $(why_skipped)"; fi
  fi
}

why_skipped() {
  sed -En '/: Skipped$/ { n; p }; s/^SKIPPED [^ ]+ [^ ]+ //p' "$log" | grep -am 1 . ||
    echo "every case was skipped"
}

count_of() { sed -En "s/$1/\2/p" "$log" | head -n 1; }

judge_tests() {
  judge_cases "$(count_of '^(\[ +PASSED +\]) ([0-9]+) test.*')" \
    "$(count_of '^(\[ +SKIPPED +\]) ([0-9]+) test.*')"
}

judge_python() {
  judge_cases "$(count_of '^(.*, )?([0-9]+) passed.* in [0-9].*')" \
    "$(count_of '^(.*, )?([0-9]+) skipped.* in [0-9].*')"
}

judge_main() {
  if ! has '^Verified'; then
    echo "FAILED: it ended early"
  elif used_gpu " (it verified host memory)"; then
    echo passed
  fi
}

judge_benchmark() {
  local met
  used_gpu || return
  if ! met=$(grep -aEo '^[0-9]+ of [0-9]+ targets met on: .*' "$log"); then
    echo "FAILED: it ended early"
  elif all_ranks_ended; then
    echo "passed ($met)"
  fi
}

judge_torchrun_benchmark() {
  if ! has '^NumPy .*, PyTorch '; then
    echo "FAILED: it ended early"
  elif ! has ' GB/s$'; then
    echo "skipped: no race matches $races"
  elif ((torch_gpus == 0)); then
    echo "skipped: PyTorch has no GPU (it ran on the CPU)"
  elif ((torch_gpus == 1)); then
    echo "passed (on one GPU nothing travels, so these are not figures of communication)"
  else
    echo passed
  fi
}

# An example takes the CPU unless each of its ranks has a GPU.
judge_example() {
  if ((torch_gpus >= ranks)); then
    echo passed
  else
    echo "skipped: PyTorch has $torch_gpus GPUs for its $ranks ranks (it passed on the CPU)"
  fi
}

judge_ncu() {
  if has gpu__time_duration; then echo passed; else echo "FAILED: no kernel was profiled"; fi
}

judge_status() { echo passed; }

judge_info() {
  local card
  if has '^GPU [0-9]+:'; then
    echo passed
  elif card=$(grep -am 1 '^GPU [0-9]* is not usable' "$log"); then
    echo "FAILED: $card"
  elif card=$(timeout 10 nvidia-smi -L 2>/dev/null) && [[ $card == GPU* ]]; then
    echo "FAILED: dtpack cannot use ${card%% (*}"
  else
    echo "skipped: no GPU"
  fi
}

# Each of these fails, and records the step as skipped, if the node lacks something.

skip() {
  record "$step" "skipped: $1"
  return 1
}

need_gpu() { ((gpus > 0)) || skip "no GPU"; }
need_command() { command -v "$1" >/dev/null || skip "this node has no $1"; }

# need_python MODULE...
need_python() {
  local version lacking
  version=$(<"$here/python/version")
  lacking=$("${python[@]}" -c 'import sys, importlib.util as u
if "%d.%d" % sys.version_info[:2] != sys.argv[1]: print("that version")
else: print(*[name for name in sys.argv[2:] if not u.find_spec(name)], sep=", ")' \
    "$version" numpy torch "$@" 2>/dev/null) || lacking="a ${python[-1]} that starts"
  [[ -z $lacking ]] || skip "it needs Python $version, and this node lacks $lacking"
}

# The node's PyTorch may be one without CUDA, so it is asked for its own count.
need_torchrun() {
  need_python || return
  torch_gpus=$(timeout 60 "${python[@]}" -c 'import torch; print(torch.cuda.device_count())' \
    2>>"$report") || skip "this node's PyTorch does not start"
}

# NCCL is too large to carry, so it is the node's own or the one that PyTorch brings.
need_nccl() {
  local of_torch
  of_torch=$("${python[@]}" -c 'import nvidia.nccl as n; print(n.__path__[0])' 2>/dev/null)
  with_nccl=(env "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${of_torch:-$here}/lib")
  [[ $("${with_nccl[@]}" ldd "$here/bin/ranks_test" 2>&1) != *'libnccl.so.2 => not found'* ]] ||
    skip "this node has no libnccl.so.2"
}

# The steps. Those that need no GPU to start also run without one, which shows that they load.

on_ranks() {
  ranks=$1
  wrapper=(mpirun -n "$1" "${@:2}")
}

step_recompile() {
  local before=$passed
  job recompile 300 judge_status '^(Took|Recompiling|Rebuilt) ' "$here/recompile" "${checkout[@]}"
  gpus='' # The old code may not have run on this GPU.
  ((passed > before)) && return
  say "The run ends here, since the other steps would measure the old code."
  finish 1
}

step_info() { job info 30 judge_info . dtpack info; }

step_main() {
  local memory=auto
  ((gpus == 0)) || memory=device
  job main 90 judge_main . mpirun -n 2 dtpack bench all --memory "$memory" --seconds 0.03 \
    --mpi-limit 0.1
}

step_bench() {
  local group
  if ((gpus == 0)) || [[ $races != . ]]; then
    job bench 300 judge_benchmark "$figures" gpu_bench "--benchmark_filter=$races"
    return
  fi
  for group in small:45 grown:240 as_is:60; do
    job "bench ${group%:*}" "${group#*:}" judge_benchmark "$figures" \
      gpu_bench "--benchmark_filter=^${group%:*}/"
  done
}

step_bench-mpi() {
  on_ranks 2
  job "$step" 120 judge_benchmark "$figures" "${wrapper[@]}" gpu_mpi_bench \
    "--benchmark_filter=$races"
}

step_bench-torch() {
  need_python || return
  job "$step" 90 judge_benchmark "$figures" "${python[@]}" \
    "$here/source/bench/python/gpu_torch_bench.py" "--races=$races"
}

step_bench-torchrun() {
  need_torchrun || return
  local name count=8 options=(--device cuda)
  # The benchmarks' heads are divided evenly among the ranks.
  while ((count > torch_gpus)); do count=$((count / 2)); done
  ((count > 0)) || count=2 options=(--device cpu --quick)
  for name in sequence_parallel reshard; do
    job "$step $name on $count" 120 judge_torchrun_benchmark ' GB/s$' "${torchrun[@]}" "$count" \
      "$here/source/bench/python/${name}_bench.py" "${options[@]}" "--benchmark_filter=$races"
  done
}

step_moves() { suites moves 90 '*Device*' move_test; }

step_messages() {
  on_ranks 2
  suites messages 45 'Gpu*' comm_test
}

step_collectives() {
  need_nccl || return
  on_ranks 2
  suites collectives 45 'Gpu*' "${with_nccl[@]}" ranks_test
}

step_interposer() {
  on_ranks 2
  suites interposer 30 'Gpu*' env DTPACK_STATS=1 "LD_PRELOAD=$here/lib/libdtpack_pmpi.so" pmpi_test
}

step_nccl() {
  need_nccl || return
  local count
  for count in 1 $( ((gpus < 2)) || echo $((gpus < 4 ? gpus : 4))); do
    on_ranks "$count"
    suites "nccl on $count" 45 'Nccl*' "${with_nccl[@]}" ranks_test
  done
}

# NCCL refuses two ranks of one host on one GPU, so each is told that it is a host of its own. They
# then talk through loopback.
step_nccl-one-gpu() {
  need_gpu && need_nccl || return
  # shellcheck disable=SC2016  # Each rank's own shell expands it.
  on_ranks 2 sh -c 'NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK exec "$@"' -
  refusal='Duplicate GPU detected'
  local visible=${CUDA_VISIBLE_DEVICES:-0}
  suites "$step" 45 'Nccl*' "${with_nccl[@]}" "CUDA_VISIBLE_DEVICES=${visible%%,*}" ranks_test
}

step_python() {
  need_python || return
  local tests=$here/source/tests/python
  job python 150 judge_python "$nothing" "${pytest[@]}" "$tests" \
    "--ignore=$tests/"{ranks,torchrun,torchrun_jobs,test_cupy.py,test_jax.py}
  on_ranks 2
  job "python on two ranks" 150 judge_python "$nothing" "${wrapper[@]}" "${pytest[@]}" \
    "$tests/ranks"
}

test_library() {
  need_python "$step" || return
  job "$step" 90 judge_python "$nothing" "${pytest[@]}" "$here/source/tests/python/test_$step.py"
}
step_cupy() { test_library; }
step_jax() { test_library; }

step_torchrun() {
  need_torchrun || return
  local tests=$here/source/tests/python/torchrun_jobs/test_cuda.py
  job "$step" 120 judge_python "$nothing" "${python[@]}" -m pytest -q --color=no -rfEs "$tests"
  ((torch_gpus == 1)) || return 0
  # One rank has no peer, so two share the GPU, as in nccl-one-gpu.
  refusal='Duplicate GPU detected'
  # shellcheck disable=SC2016  # Each rank's own shell expands it.
  job "$step on two ranks of one GPU" 60 judge_status "$nothing" "${torchrun[@]}" 2 --no-python \
    sh -c 'NCCL_HOSTID=rank$RANK LOCAL_RANK=0 exec "$@"' - "${python[-1]}" "$tests" nccl
}

step_examples() {
  need_torchrun || return
  local example name
  for example in "$here"/source/examples/pytorch/*.py; do
    name=$(basename "$example" .py)
    ranks=$(sed -En 's/^ *torchrun --nproc-per-node ([0-9]+) .*/\1/p' "$example" | head -n 1)
    # These work on any number of ranks, so they can use a single GPU.
    [[ $name == @(process_group|sequence_parallel) ]] && ((torch_gpus > 0)) && ranks=$torch_gpus
    job "$step $name on $ranks" 90 judge_example "$nothing" "${torchrun[@]}" "$ranks" "$example"
  done
}

sanitize() {
  if ((gpus > 0)); then
    need_command compute-sanitizer || return
    refusal='Device not supported'
    wrapper=(compute-sanitizer --tool "$step" --error-exitcode 1)
  fi
  # Without the sweeps, which a sanitizer would slow to minutes.
  DTPACK_TEST_RANDOM_TYPES=20 suites "$step" 90 'DeviceKernels/*/chosen-*.Every*' move_test
}
step_memcheck() { sanitize; }
step_racecheck() { sanitize; }

step_ncu() {
  need_gpu && need_command ncu || return
  refusal='ERR_NVGPUCTRPERM|Failed to initialize the profiler'
  local chosen=$races race names metrics=(gpu__time_duration.sum smsp__inst_executed.sum
    dram__bytes_{read,write}.sum dram__throughput.avg.pct_of_peak_sustained_elapsed
    sm__warps_active.avg.pct_of_peak_sustained_active)
  if [[ $chosen == . ]]; then
    chosen='^small/halo_y3/pack|^grown/(rows_1KB/(pack|sum)|step_f32/narrow|square_f32/pack'
    chosen+='|indexed_14KB/atomic_sum|particles/pack)'
  fi
  launch ncu 30 "$nothing" gpu_bench --benchmark_list_tests "--benchmark_filter=$chosen" || return
  mapfile -t names < <(sed -n 's|/iterations:.*||p' "$log")
  ((${#names[@]})) || conclude ncu "FAILED: no race matches $chosen"
  for race in "${names[@]}"; do
    # The clocks are left alone, since the card may be shared.
    job "ncu $race" 45 judge_ncu '^ +([a-z]+__|.*Context [0-9])' ncu --clock-control none \
      --profile-from-start off --metrics "$(IFS=, && echo "${metrics[*]}")" \
      gpu_bench --verify_only "--benchmark_filter=^$race/"
  done
}

# The run

count_gpus() {
  timeout 30 dtpack info --gpus >"$log" 2>&1 </dev/null
  local status=$?
  # If dtpack fails on them all, the steps still try them, to show how.
  gpus=$(grep -acE '^GPU [0-9]+:' "$log") || gpus=$(grep -acE '^GPU [0-9]+ ' "$log")
  # A card that cannot be used must not pass for a node without one.
  [[ $status == [03] && $(judge_info) != FAILED* || " ${steps[*]} " == *' info '* ]] || step_info
}

# finish [STATUS]. The summary is short, since often only the end of the output is seen.
finish() {
  trap - TERM INT
  say "" "Summary, after $SECONDS s"
  local misses
  misses=$(wc -l <"$missed")
  ((misses == 0)) || say "$(head -n 30 "$missed" | tr -s ' ')" "MISSED in all: $misses"
  say "${verdicts[@]}" "$passed passed, $failed failed, $skipped skipped. The report is in $report"
  ((${#unfinished[@]} == 0)) ||
    say "To finish: $0 $(printf '%s\n' "${unfinished[@]}" | uniq | paste -sd ' ')"
  exit "${1:-$((failed > 0))}"
}

interrupt() {
  [[ -z $running ]] || kill "$running"
  wait
  [[ -z $running ]] || grep -a '^MISSED' "$log" >>"$missed"
  record "$step" "skipped: the run was interrupted"
  unfinished+=("${steps[@]:index}")
  finish 1
}

refuse() {
  echo "${0##*/}: $1; see --help" >&2
  exit 2
}

report=dtpack-gpu-report.txt seconds=570 races=. checkout=() steps=()
while (($#)); do
  [[ $1 != --@(report|seconds|races|source) ]] || (($# > 1)) || refuse "$1 needs a value"
  case $1 in
    -h | --help) exec awk 'NR > 1 { if (/shellcheck/ || !sub(/^# ?/, "")) exit; print }' "$0" ;;
    --report) report=$2 && shift ;;
    --seconds) seconds=$2 && shift ;;
    --races) races=$2 && shift ;;
    --source) checkout=("$2") && shift ;;
    *)
      [[ $(type -t "step_$1") == function ]] || refuse "there is no step or option '$1'"
      steps+=("$1")
      ;;
  esac
  shift
done
[[ $seconds =~ ^[1-9][0-9]*$ ]] || refuse "--seconds takes a positive whole number, not '$seconds'"
((${#steps[@]})) || steps=("${all_steps[@]}")
if ((${#checkout[@]})); then
  [[ -d ${checkout[0]}/kernels ]] || refuse "${checkout[0]} is not a checkout of dtpack"
  [[ ${steps[0]} == recompile ]] || steps=(recompile "${steps[@]}")
fi
: >"$report" || exit 2

log=$(mktemp) missed=$(mktemp)
trap 'rm -f "$log" "$missed"' EXIT
verdicts=() unfinished=() passed=0 failed=0 skipped=0 running='' gpus='' step=info index=0
trap interrupt TERM INT

say "dtpack $(<"$here/commit") on a GPU node, $(date -u '+%F %T UTC')"
say "$(timeout 10 nvidia-smi --query-gpu=name,memory.total,driver_version --format=csv,noheader \
  2>/dev/null || echo 'nvidia-smi shows no card')"

for index in "${!steps[@]}"; do
  step=${steps[index]} ranks=0 wrapper=() refusal=$nothing
  is_too_late "$step" && continue
  [[ -n $gpus || $step == recompile ]] || count_gpus
  "step_$step"
done
finish
