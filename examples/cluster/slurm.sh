#!/bin/bash
# Starts Ray on the allocation, and runs a sweep there: sbatch slurm.sh sweep.yaml
# Submit it from a folder that all nodes share. When the time is up, submit it again to go on.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@300
set -eu

head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN

# Without this file in its home, Ray's head asks the cloud metadata addresses.
home=$(mktemp -d)
echo '{}' > "$home/ray_bootstrap_config.yaml"
HOME=$home ray start --head --port=6379 --include-dashboard=false --num-cpus=0 --num-gpus=0

srun --overlap ray start --address="$head:6379" --block &
until python -c "import ray; ray.init('$head:6379'); exit(len(ray.nodes()) <= $SLURM_JOB_NUM_NODES)"; do sleep 5; done

# With exec, Slurm's SIGTERM reaches the driver, which lets its trials save.
exec sweep run "$@" --address "$head:6379"
