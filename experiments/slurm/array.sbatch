#!/bin/bash
# A study as independent jobs of one GPU each. Activate the environment that has jaxbandits, then:
#
#   job=$(sbatch --parsable experiments/slurm/array.sbatch gambler results/large --set repetitions=1e7)
#   sbatch --dependency="afterok:${job%%;*}" --mem=32G --wrap "jaxbandits merge results/large"
#
# After a failure or the time limit, submit the whole array again: each shard resumes, or is already done.
# Add your site's --partition and --account.
#SBATCH --job-name=jaxbandits
#SBATCH --array=1-8
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

study=${1:?give a study, then an output folder} folder=${2:?give an output folder}
shift 2
# exec, so that Slurm's SIGTERM reaches the run, which then saves its work.
exec jaxbandits run "$study" --out "$folder" --device gpu \
    --shard "$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))/$SLURM_ARRAY_TASK_COUNT" "$@"
