"""Each `bench_*.py` has a `run()` that yields Comparisons. `python -m benchmarks` runs them."""
