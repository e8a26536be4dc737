#!/usr/bin/env bash
#SBATCH --nodes=2 --ntasks-per-node=8 --gpus-per-node=8
# sbatch trace.sbatch ./my_mpi_program
set -euo pipefail

# roctap goes inside the launcher, so that each node unpacks its own plugin. Each rank keeps its
# newest 2 GB, and sends spans to its node's Collector (see ../collector), the way out of a cluster.
out=traces-$SLURM_JOB_ID
export OTEL_EXPORTER_OTLP_ENDPOINT=${OTEL_EXPORTER_OTLP_ENDPOINT:-http://localhost:4318}
status=0
srun roctap run --ucx-trace --keep 2GB -f pftrace,otlp -d "$out" -- "$@" || status=$?

# A job that failed has a trace too.
roctap merge "$out" -o "$out.pftrace"
roctap stats "$out.pftrace"
exit "$status"
