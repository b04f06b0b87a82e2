#!/usr/bin/env bash
# Diagnose some nodes of a Slurm cluster:   sbatch --nodes 16 nccl-diag.sbatch [OPTION...]
# The report is nccl-diag-JOBID.json, and the job fails unless the verdict is pass or warn.
#SBATCH --job-name=nccl-diag
#SBATCH --exclusive
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --time=35
set -uo pipefail
report=nccl-diag-$SLURM_JOB_ID.json

# The step must outlive a dead rank or node, and must end even if a frozen one never exits.
srun --mpi=pmix --cpu-bind=none --kill-on-bad-exit=0 --no-kill --wait=0 \
  "${NCCL_DIAG:-nccl-diag}" run --report "$report" "$@" &
step=$!
until grep -qs '"finished":true' "$report" || ! kill -0 "$step" 2>/dev/null; do sleep 1; done
sleep 2
kill "$step" 2>/dev/null

# srun's exit code is the worst of any rank's, so the verdict comes from the report.
grep -qE '"verdict":"(pass|warn)"' "$report"
