"""Whether a swarm finishes the job on a real model, beside its peers: `python -m benchmarks.tasks`."""
