"""The parts of compare.py. docs/benchmarks.md gives the method."""
