#!/usr/bin/env bash
# Looks for a slow node, and then for a slow link. Arguments are flags for the nodes' runs.
#
#   sbatch --nodes=16 accept.sbatch --device=cpu
#   sbatch --nodes=16 --gpus-per-node=8 accept.sbatch --num_gpus=8 --variable_update=replicated
#
#SBATCH --job-name=cnnbench-accept
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00

results=cnnbench-$SLURM_JOB_ID
mkdir -p "$results" || exit

on_every_node() {
  # The first rank may still be judging when the others have gone, so --wait must not end it.
  srun --mpi=pmix --cpu-bind=none --wait=0 "${CNNBENCH:-cnnbench}" "$@"
}

on_every_node each host --model=resnet50 --batch_size=32 --num_warmup_batches=3 --num_batches=20 \
  --output_dir="$results/nodes" "$@"
nodes=$?
on_every_node all_reduce_benchmark pairs --strict --json="$results/links.json" || exit
exit "$nodes"
