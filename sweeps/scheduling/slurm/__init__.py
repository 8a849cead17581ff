"""`sweep submit`: the batch script, the calls of Slurm's commands, and Ray inside the job."""
