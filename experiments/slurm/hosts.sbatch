#!/bin/bash
# A study as one job on several hosts. Activate the environment that has jaxbandits, then:
#
#   sbatch experiments/slurm/hosts.sbatch gambler results/large --set repetitions=1e7
#
# After a failure or the time limit, submit it again with as many tasks, and it resumes.
# Add your site's --partition and --account.
#SBATCH --job-name=jaxbandits
#SBATCH --nodes=2
# The tasks of a host share its GPUs out among themselves. One for each GPU keeps them busiest.
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

study=${1:?give a study, then an output folder} folder=${2:?give an output folder}
shift 2
# Some versions of srun do not inherit the cores, and give each task just one.
exec srun --kill-on-bad-exit ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} \
    jaxbandits run "$study" --out "$folder" --device gpu --distributed "$@"
