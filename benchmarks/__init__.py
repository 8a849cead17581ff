"""The benchmarks. `make bench` runs them all; docs/benchmarks.md has the method and the figures."""
