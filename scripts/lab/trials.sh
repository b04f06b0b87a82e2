# shellcheck shell=bash
# What the lab's benchmarks share. Sourced, with `scripts` set to the folder above.

export NCCL_DIAG=${NCCL_DIAG:-$scripts/../build/nccl-diag}
# Reports and logs of the trials that went wrong are kept here.
results=${RESULTS:-$(mktemp -d)}
mkdir -p "$results"

lab() { "$scripts/lab/lab" "$@"; }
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

run_trial() {
  export LAB=trial$BASHPID
  trial=$results/${2// /-}
  mkdir -p "$trial"
  trap 'lab down' EXIT
  local outcome
  # shellcheck disable=SC2086
  outcome=$("$1" $2) || outcome="broken $2"
  echo "$outcome" | tee -a "$results/outcomes" >&2
  [[ $outcome != ok* ]] || rm -r "$trial"
}

# run_trials JOBS FUNCTION ARG...: FUNCTION ARG for each ARG, JOBS at a time. Each gets a lab of its
# own, and a folder `trial`, which is kept unless its output starts with "ok".
run_trials() {
  local argument
  for argument in "${@:3}"; do
    while (($(jobs -rp | wc -l) >= $1)); do wait -n || true; done
    (run_trial "$2" "$argument") &
  done
  wait
}
