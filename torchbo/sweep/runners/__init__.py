"""Ways to run trials: local processes, submitit jobs, and batches through any other Hydra launcher."""
