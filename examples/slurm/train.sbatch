#!/usr/bin/env bash
# Trains on all nodes together. Arguments are flags for cnnbench, and win over those below.
#
#   sbatch --nodes=4 train.sbatch --device=cpu
#   sbatch --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 train.sbatch --device=gpu --use_fp16
#
#SBATCH --job-name=cnnbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=1:00:00
# Two minutes before that limit, the ranks finish their step, and write the result and any checkpoint.
#SBATCH --signal=USR1@120

# The ranks of a node divide its CPUs among themselves, by NUMA node, so Slurm need not bind them.
exec srun --mpi=pmix --cpu-bind=none "${CNNBENCH:-cnnbench}" --variable_update=horovod \
  --model=resnet50 --batch_size=32 --json="cnnbench-$SLURM_JOB_ID.json" "$@"
