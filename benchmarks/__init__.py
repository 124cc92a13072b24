"""Benchmarks. Each is run as `python -m benchmarks.NAME`, and ends with one line of JSON."""
