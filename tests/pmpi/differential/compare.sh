#!/usr/bin/env bash
# Plays the random programs of some seeds without the interposer, and then with it: forced, with its
# default settings, and forced on one rank alone. Every rank must see the same each time.
#
#   compare.sh MPIEXEC RANKS PROGRAM INTERPOSER FOLDER FIRST_SEED [LAST_SEED]
#
# The transcripts of a run that fails stay in FOLDER.
set -euo pipefail

if (($# < 6)); then
  sed -n '2,7s/^# \?//p' "$0" >&2
  exit 2
fi
mpiexec=$1 ranks=$2 program=$3 interposer=$4 folder=$5 first_seed=$6 last_seed=${7:-$6}
here=$(dirname "$(realpath "$0")")
most_seeds_shown=5
failed=false

# MPICH's single copy from a dense buffer into some long layouts fails in process_vm_readv.
export MPIR_CVAR_CH4_CMA_ENABLE=${MPIR_CVAR_CH4_CMA_ENABLE:-0}

# play RUN [COMMAND...]
# Starts each rank of the program through that command.
play() {
  local run=$folder/$1 rank
  local command=("${@:2}" "$program" "$run" "$first_seed" "$last_seed")
  rm -rf "$run"
  mkdir -p "$run"
  "${CMAKE_COMMAND:-cmake}" -DMPIEXEC="$mpiexec" -DRANKS="$ranks" -DPROGRAM=env \
    -DARGUMENTS="$(IFS=';' && echo "${command[*]}")" \
    -P "$here/../../support/run_ranks.cmake" &>"$run/log" && return
  grep -v '^dtpack: \(call\|handled\)=' "$run/log" | tail -n 60
  for ((rank = 0; rank < ranks; ++rank)); do
    echo "The $1 run failed. Rank $rank had come to:"
    tail -n 4 "$run/$rank" || true
  done
  return 1
}

# compare RUN
# Shows the round in which each seed first differs.
compare() {
  local rank round rounds same=true
  for ((rank = 0; rank < ranks; ++rank)); do
    cmp -s "$folder/plain/$rank" "$folder/$1/$rank" && continue
    same=false
    mapfile -t rounds < <(diff "$folder/plain/$rank" "$folder/$1/$rank" |
      awk -F '[ :]' '/^[<>]/ && !seen[$3]++ { print $2, $3, $4, $5, $6, $7 }')
    echo "In the $1 run, rank $rank differs for ${#rounds[@]} seeds."
    for round in "${rounds[@]:0:most_seeds_shown}"; do
      diff -U 20 --label "$round, plain" --label "$round, $1" \
        <(sed -n "s/^$round: //p" "$folder/plain/$rank") \
        <(sed -n "s/^$round: //p" "$folder/$1/$rank") || true
    done
  done
  $same
}

# check RUN [COMMAND...]
check() {
  local handled
  play "$@" || failed=true
  compare "$1" || failed=true
  handled=$(awk -F '[ =]' '/^dtpack: handled=/ { sum += $3 } END { print sum + 0 }' "$folder/$1/log")
  echo "In the $1 run, the interposer handled $handled calls."
  # The default settings may rightly pass on all that a few seeds do.
  ((handled > 0)) || [[ $1 == default && $first_seed == "$last_seed" ]] || failed=true
}

play plain
check forced DTPACK_STATS=1 DTPACK_FORCE=1 LD_PRELOAD="$interposer"
check default DTPACK_STATS=1 DTPACK_FORCE=0 LD_PRELOAD="$interposer"
check one-rank DTPACK_STATS=1 DTPACK_FORCE=1 "$here/preload_rank_1.sh" "$interposer"

if $failed; then
  echo "To play one seed alone: $0 ${*:1:5} SEED"
  exit 1
fi
rm -r "${folder:?}"/{plain,forced,default,one-rank}
