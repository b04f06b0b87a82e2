# shellcheck shell=bash
# What the lab's benchmarks share. Sourced, with `scripts` set to this folder.

export NCCL_DIAG=${NCCL_DIAG:-$scripts/../build/nccl-diag}
# Reports and logs of the trials that went wrong are kept here.
results=${RESULTS:-$(mktemp -d)}
mkdir -p "$results"

lab() { "$scripts/lab" "$@"; }
now_ms() { date +%s%3N; }
seconds() { awk -v ms="$1" 'BEGIN {printf "%.1f", ms / 1000}'; }
host_name() { printf node%02d "$1"; }

# Sets the array `shuffled` to the hosts 1 to N in an order that RANDOM decides.
shuffle_hosts() {
  local i j
  shuffled=()
  for ((i = 0; i < $1; i++)); do
    j=$((RANDOM % (i + 1)))
    shuffled[i]=${shuffled[j]:-}
    shuffled[j]=$(host_name $((i + 1)))
  done
}

# run_trials JOBS FUNCTION ARG...: FUNCTION ARG for each ARG, JOBS at a time. Each gets a lab of its
# own, and a folder `trial`, which is kept unless its last line of output starts with "ok".
run_trials() {
  local jobs=$1 function=$2 argument
  shift 2
  for argument; do
    while (($(jobs -rp | wc -l) >= jobs)); do wait -n || true; done
    (
      export LAB=trial$BASHPID
      trial=$results/${argument// /-}
      mkdir -p "$trial"
      trap 'lab down' EXIT
      # shellcheck disable=SC2086
      outcome=$("$function" $argument) || outcome="broken $argument"
      echo "$outcome" | tee -a "$results/outcomes" >&2
      [[ $outcome != ok* ]] || rm -r "$trial"
    ) &
  done
  wait
}
