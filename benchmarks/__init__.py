"""Benchmarks. `python -m benchmarks` runs them all; each compares within one run."""
