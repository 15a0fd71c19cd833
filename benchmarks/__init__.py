"""Speed and cost, as ratios from one run. See docs/performance.md."""

SEEDS = "BENCHMARK_SEEDS"
"""The variable that names the folder where the benchmarks of one run share seeded data."""
