"""Benchmarks that compare speech recognisers, or voices, over the same degraded lines."""
