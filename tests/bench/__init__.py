"""Benchmarks: `make bench`. Their figures mean something only as ratios within one run."""
