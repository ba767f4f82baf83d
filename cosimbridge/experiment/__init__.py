"""The runner, the run folder, benchmarks and reports."""
